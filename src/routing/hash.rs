//! The hash of a key, and which of its bits decide what.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_inline};

/// Version 1 of the key hash: rapidhash V3, with secrets made from the seed.
/// It is the same on every platform.
#[derive(Clone, Copy)]
pub(crate) struct KeyHasher(RapidSecrets);

impl KeyHasher {
    pub(crate) fn new(seed: u64) -> Self {
        Self(RapidSecrets::seed(seed))
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(rapidhash_v3_inline::<true, true, false>(key, &self.0))
    }
}

/// An encoded key with its hash.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) hash: KeyHash,
}

/// A key's place in the order of one shard's index. It survives growth and shrinking.
pub(crate) type Position = u32;

/// From the top: the token that picks the shard, then 32 bits of position from bit 14, which pick
/// the segment, 6 bits for the bucket and 8 for the tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeyHash(pub(super) u64);

impl KeyHash {
    /// In a hash table, the hash of the keys at this token.
    pub(crate) fn of_token(token: &[u8]) -> Self {
        Self(super::word_at(token, 0))
    }

    /// The token of the key in a hash table.
    #[inline(always)]
    pub(crate) fn token(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    #[inline(always)]
    pub(crate) fn position(self) -> Position {
        (self.0 >> 14) as u32
    }

    /// The key's home among a segment's 64 buckets.
    #[inline(always)]
    pub(crate) fn bucket(self) -> usize {
        (self.0 >> 8) as usize & 63
    }

    /// Never 0, which marks an empty slot.
    #[inline(always)]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }
}
