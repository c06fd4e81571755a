//! The reply to one operation, with the table's types put back on.

use std::fmt;
use std::marker::PhantomData;

use super::Codec;
use crate::shard::{Reply, Status};
use crate::types::{Result, Version};

/// A compare-and-set found another version than it expected, and changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is not at the expected version")]
pub struct Conflict;

/// What one operation of a [`Batch`](crate::Batch) found.
pub struct Answer<'a, V: ?Sized> {
    status: Status,
    value: Option<&'a [u8]>,
    number: u64,
    value_type: PhantomData<fn(&V)>,
}

impl<'a, V: Codec + ?Sized> Answer<'a, V> {
    #[inline(always)]
    pub(super) fn new((reply, buffer): (Reply, &'a [u8])) -> Self {
        let value = reply
            .value
            .map(|span| &buffer[span.at as usize..][..V::WIDTH.unwrap_or(span.len as usize)]);
        Self { status: reply.status, value, number: reply.number, value_type: PhantomData }
    }

    /// Whether the key had a record when the operation came. It is `false` after a conflict, and for
    /// an operation with a closure, which sees for itself.
    #[inline(always)]
    pub fn found(&self) -> bool {
        self.status == Status::Present
    }

    /// The value that a get or a take found, or the new count after an increment.
    #[inline(always)]
    pub fn value(&self) -> Result<Option<V::Owned>> {
        self.value.map(V::decode).transpose()
    }

    /// Lends that value to `look`, with no allocation.
    #[inline(always)]
    pub fn value_with<R>(&self, look: impl FnOnce(&V) -> R) -> Result<Option<R>> {
        self.value.map(|bytes| V::view(bytes, look)).transpose()
    }

    /// The version that a versioned get found, or that a compare-and-set gave.
    #[inline(always)]
    pub fn version(&self) -> Option<Version> {
        Version::new(self.number)
    }

    /// Whether a compare-and-set or a compare-and-delete found another version.
    #[inline(always)]
    pub fn conflicted(&self) -> bool {
        self.status == Status::Conflict
    }
}

impl<V: ?Sized> fmt::Debug for Answer<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("status", &self.status).field("value", &self.value).finish()
    }
}
