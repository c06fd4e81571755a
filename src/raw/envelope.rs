//! A buffer that goes to another thread and comes back, with no allocation and no reference count.
//!
//! Sealing an [`Envelope`] gives a [`Letter`], which has the contents, and a [`Receipt`], which gets
//! them back when the letter is dropped. Either may be dropped or forgotten at any time.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::task::Waker;

use super::prefetch_for_write;
use super::sync::{AtomicU32, Ordering, UnsafeCell};

/// The letter is out. The waker's cell belongs to the receipt.
const AWAY: u32 = 0;
/// The letter is out and has a waker to call. Whoever changes this state gets the waker's cell.
const WATCHED: u32 = 1;
/// The letter is taking the waker, and is about to be `BACK`.
const WAKING: u32 = 2;
/// The letter is gone and everything belongs to the receipt.
const BACK: u32 = 3;
/// The receipt is gone and everything belongs to the letter.
const ABANDONED: u32 = 4;

#[repr(C, align(64))]
struct Shared<T> {
    state: AtomicU32,
    contents: UnsafeCell<T>,
    waker: UnsafeCell<Option<Waker>>,
}

/// A pointer to a `Shared` that lives until the last of its holders frees it.
struct Handle<T>(NonNull<Shared<T>>);

// SAFETY: one holder at a time reaches the contents, and the state orders the hand-overs.
unsafe impl<T: Send> Send for Handle<T> {}
// SAFETY: a shared reference to a holder gives at most a shared reference to the contents.
unsafe impl<T: Sync> Sync for Handle<T> {}

impl<T> Handle<T> {
    #[inline(always)]
    fn shared(&self) -> &Shared<T> {
        // SAFETY: no holder calls this after the state change that lets the other one free it.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn change(&self, from: u32, to: u32) -> Result<u32, u32> {
        // SAFETY: as in `shared`. The other holder may free the allocation as soon as this succeeds,
        // so the only reference in use is to the atomic itself, as in the drop of an `Arc`.
        let state = unsafe { &(*self.0.as_ptr()).state };
        state.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire)
    }

    /// # Safety
    /// The caller is the last holder, and does not use the handle again.
    unsafe fn free(&mut self) {
        // SAFETY: the pointer came from a box, and nobody else has it.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// The buffer while it is at home.
pub(crate) struct Envelope<T>(Handle<T>);

/// The buffer while it is away. Dropping this sends it back.
pub(crate) struct Letter<T>(Handle<T>);

/// The claim to a buffer that is away.
pub(crate) struct Receipt<T>(Handle<T>);

macro_rules! holds_contents {
    ($($holder:ident),*) => {$(
        impl<T> Deref for $holder<T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                // SAFETY: a buffer has one envelope or one letter, and a receipt never looks inside.
                self.0.shared().contents.with_mut(|contents| unsafe { &*contents })
            }
        }

        impl<T> DerefMut for $holder<T> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut T {
                // SAFETY: as in `deref`, and the holder is borrowed exclusively.
                self.0.shared().contents.with_mut(|contents| unsafe { &mut *contents })
            }
        }
    )*};
}

holds_contents!(Envelope, Letter);

impl<T: Default> Default for Envelope<T> {
    fn default() -> Self {
        Self(Handle(NonNull::from(Box::leak(Box::new(Shared {
            state: AtomicU32::new(BACK),
            contents: UnsafeCell::new(T::default()),
            waker: UnsafeCell::new(None),
        })))))
    }
}

impl<T> Envelope<T> {
    #[inline]
    pub(crate) fn seal(self) -> (Letter<T>, Receipt<T>) {
        let this = ManuallyDrop::new(self);
        this.0.shared().state.store(AWAY, Ordering::Relaxed);
        (Letter(Handle(this.0.0)), Receipt(Handle(this.0.0)))
    }
}

impl<T> Drop for Envelope<T> {
    fn drop(&mut self) {
        // SAFETY: an envelope is the only holder.
        unsafe { self.0.free() }
    }
}

impl<T> Letter<T> {
    /// Starts to fetch all of the contents' own cache lines at once.
    #[inline]
    pub(crate) fn prefetch(&self) {
        for offset in (0..size_of::<u64>() + size_of::<T>()).step_by(64) {
            prefetch_for_write(self.0.0.as_ptr().wrapping_byte_add(offset));
        }
    }
}

impl<T> Drop for Letter<T> {
    #[inline]
    fn drop(&mut self) {
        let mut waker = None;
        let mut from = AWAY;
        loop {
            let to = if from == WATCHED { WAKING } else { BACK };
            match self.0.change(from, to) {
                Ok(WATCHED) => {
                    // SAFETY: leaving `WATCHED` won the cell, and a receipt frees nothing while the
                    // state is `WAKING`.
                    waker = self.0.shared().waker.with_mut(|waker| unsafe { (*waker).take() });
                    from = WAKING;
                }
                Ok(_) => return waker.into_iter().for_each(Waker::wake),
                // SAFETY: the receipt is gone.
                Err(ABANDONED) => return unsafe { self.0.free() },
                Err(state) => from = state,
            }
        }
    }
}

impl<T> Receipt<T> {
    #[inline]
    pub(crate) fn is_back(&self) -> bool {
        self.0.shared().state.load(Ordering::Acquire) == BACK
    }

    /// The envelope, if it has come back.
    #[inline]
    pub(crate) fn redeem(self) -> Result<Envelope<T>, Self> {
        if self.is_back() { Ok(Envelope(Handle(ManuallyDrop::new(self).0.0))) } else { Err(self) }
    }

    /// Has `waker` woken once the envelope is back, or at once if that has happened or is about to.
    pub(crate) fn watch(&mut self, waker: &Waker) {
        if matches!(self.0.change(WATCHED, AWAY), Ok(_) | Err(AWAY)) {
            // SAFETY: the state is `AWAY`, from which the letter goes to `BACK` without a look at
            // the cell.
            self.0.shared().waker.with_mut(|cell| unsafe { *cell = Some(waker.clone()) });
            if self.0.change(AWAY, WATCHED).is_ok() {
                return;
            }
        }
        waker.wake_by_ref();
    }
}

impl<T> Drop for Receipt<T> {
    fn drop(&mut self) {
        let mut from = AWAY;
        loop {
            match self.0.change(from, ABANDONED) {
                Ok(_) => return,
                // SAFETY: the letter is gone.
                Err(BACK) => return unsafe { self.0.free() },
                Err(state) => from = state,
            }
        }
    }
}
