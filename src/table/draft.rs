//! The bytes of a value while a closure edits them.

use std::fmt;

use crate::types::Pooled;

/// A copy of one value's bytes, for [`Table::edit`](crate::Table::edit). What it holds when the
/// closure returns becomes the value. If it was only read, nothing is written.
pub struct Draft<'a> {
    stored: Option<&'a [u8]>,
    change: Change,
}

enum Change {
    None,
    Put(Pooled<Vec<u8>>),
    Delete,
}

impl<'a> Draft<'a> {
    #[inline(always)]
    pub(super) fn new(stored: Option<&'a [u8]>) -> Self {
        Self { stored, change: Change::None }
    }

    #[inline(always)]
    pub(super) fn is_changed(&self) -> bool {
        !matches!(self.change, Change::None)
    }

    /// The bytes, or `None` if the key has no value.
    #[inline]
    pub fn get(&self) -> Option<&[u8]> {
        match &self.change {
            Change::None => self.stored,
            Change::Put(bytes) => Some(bytes),
            Change::Delete => None,
        }
    }

    /// The bytes to change in place, or `None` if the key has no value.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut [u8]> {
        self.get()?;
        Some(self.get_or_insert())
    }

    /// The bytes to change, extend or cut. They start empty if the key has no value.
    #[inline]
    pub fn get_or_insert(&mut self) -> &mut Vec<u8> {
        if !matches!(self.change, Change::Put(_)) {
            let mut bytes = Pooled::<Vec<u8>>::default();
            bytes.extend_from_slice(self.get().unwrap_or_default());
            self.change = Change::Put(bytes);
        }
        match &mut self.change {
            Change::Put(bytes) => bytes,
            _ => unreachable!("it has just been set"),
        }
    }

    /// Replaces the bytes.
    #[inline]
    pub fn set(&mut self, bytes: &[u8]) {
        self.delete();
        self.get_or_insert().extend_from_slice(bytes);
    }

    /// Removes the key.
    #[inline]
    pub fn delete(&mut self) {
        self.change = Change::Delete;
    }
}

impl fmt::Debug for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Draft").field(&self.get()).finish()
    }
}
