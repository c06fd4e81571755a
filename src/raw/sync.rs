//! The primitives of the concurrent code: the standard ones, or loom's when it checks that code.

pub(crate) use std::sync::atomic::Ordering;

#[cfg(coreshard_loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence},
    sync::{Mutex, MutexGuard},
};
#[cfg(not(coreshard_loom))]
pub(crate) use std::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicBool, AtomicU32, AtomicU64, fence},
};

#[cfg(coreshard_loom)]
pub(crate) use loom::thread::yield_now;
#[cfg(not(coreshard_loom))]
pub(crate) use std::thread::yield_now;

/// Takes a lock that a panic cannot have left half changed, poisoned or not.
pub(crate) fn unpoisoned<Guard>(locked: std::sync::LockResult<Guard>) -> Guard {
    locked.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The standard cell with the interface of loom's, which records each access.
#[cfg(not(coreshard_loom))]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(coreshard_loom))]
impl<T> UnsafeCell<T> {
    pub(super) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(super) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
