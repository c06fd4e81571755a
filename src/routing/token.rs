//! Tokens: the byte strings by which a table's keys are ordered and cut into shards.

use std::fmt;

use smallvec::SmallVec;

use super::{Key, KeyHasher, word_at};

/// The bytes of a hash at the start of a token.
pub(crate) const HASH_BYTES: usize = 8;

pub(crate) type TokenBytes = SmallVec<[u8; 48]>;

/// A point in the order by which a table is cut into shards. From
/// [`Table::token_of`](crate::Table::token_of).
///
/// It is the key's hash in a hash table, the encoded key in a key-range table, and the hash of the
/// partition and then the key in a table with compound keys.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub(crate) TokenBytes);

impl Token {
    /// The token of a hash, for a table that is cut by hashes.
    pub fn from_hash(hash: u64) -> Self {
        Self(TokenBytes::from_slice(&hash.to_be_bytes()))
    }

    /// The hash that the token starts with, in a table that is cut by hashes.
    pub fn hash(&self) -> u64 {
        word_at(&self.0, 0)
    }

    /// The bytes, which compare as tokens do. The first shard of a table starts at no bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(")?;
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        f.write_str(")")
    }
}

/// What a table's tokens are made of.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Hashes,
    Keys,
    Partitions {
        /// The length of the partition at the start of a key.
        partition_len: fn(&[u8]) -> usize,
        /// Whether a shard may start inside a partition.
        can_split: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Tokenizer {
    pub(crate) hasher: KeyHasher,
    pub(crate) order: Order,
}

impl Tokenizer {
    /// Whether shards keep their keys in the order of their tokens.
    #[inline(always)]
    pub(crate) fn is_ordered(&self) -> bool {
        !matches!(self.order, Order::Hashes)
    }

    /// Whether shards start only at whole hashes.
    pub(crate) fn cuts_at_hashes(&self) -> bool {
        matches!(self.order, Order::Hashes | Order::Partitions { can_split: false, .. })
    }

    #[inline(always)]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: self.hasher.hash(bytes) }
    }

    /// The token of a key, which may be built in `buffer`.
    #[inline(always)]
    pub(crate) fn token<'a>(&self, key: &'a [u8], buffer: &'a mut TokenBytes) -> &'a [u8] {
        if matches!(self.order, Order::Keys) { key } else { self.hashed_token(key, buffer) }
    }

    fn hashed_token<'a>(&self, key: &[u8], buffer: &'a mut TokenBytes) -> &'a [u8] {
        buffer.clear();
        buffer.extend_from_slice(&self.hasher.hash(self.partition(key)).token());
        if self.is_ordered() {
            buffer.extend_from_slice(key);
        }
        buffer
    }

    /// The part of a key that is hashed for its token.
    #[inline]
    pub(crate) fn partition<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        match self.order {
            Order::Partitions { partition_len, .. } => &key[..partition_len(key).min(key.len())],
            _ => key,
        }
    }
}
