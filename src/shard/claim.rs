//! The tokens that a shard answers for. This, and no routing map, is the truth.

use std::sync::Arc;

use super::Shard;
use crate::routing::{Bounds, Key, TokenBytes, TokenRange, Tokenizer};

pub(crate) struct Claim {
    pub(crate) range: TokenRange,
    pub(crate) transit: Option<Box<Transit>>,
    /// The shard also holds records of another's range, as the target of that one's transit.
    pub(crate) is_receiving: bool,
}

/// A part of the range on its way to another shard of the same core. Until all of it has arrived, its
/// operations still come here and are passed on.
pub(crate) struct Transit {
    pub(crate) range: TokenRange,
    /// The marks, within that range, of the records that the target has.
    pub(crate) moved: TokenRange,
    pub(crate) target: Arc<Shard>,
}

/// Who has a key.
pub(super) enum Holder<'a> {
    Here,
    Target(&'a Arc<Shard>),
    /// The shard does not know, and the newest map does.
    Elsewhere,
}

impl Claim {
    pub(crate) fn of(range: Bounds<'_>) -> Self {
        Self { range: range.to_range(), transit: None, is_receiving: false }
    }

    /// Whether the shard holds all of its range and nothing else.
    pub(crate) fn is_whole(&self) -> bool {
        self.transit.is_none() && !self.is_receiving
    }

    pub(super) fn holder(&self, tokenizer: &Tokenizer, key: Key<'_>) -> Holder<'_> {
        let (mut buffer, position) = (TokenBytes::new(), key.hash.position().to_be_bytes());
        let token = tokenizer.token(key.bytes, &mut buffer);
        let mark = if tokenizer.is_ordered() { token } else { &position };
        match &self.transit {
            _ if !self.range.bounds().contains(token) => Holder::Elsewhere,
            Some(transit)
                if transit.range.bounds().contains(token)
                    && transit.moved.bounds().contains(mark) =>
            {
                Holder::Target(&transit.target)
            }
            _ => Holder::Here,
        }
    }
}
