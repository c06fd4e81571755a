//! The guard of a shard: a try-lock that costs no atomic read-modify-write when one thread keeps it.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::sync::{AtomicU64, Ordering, UnsafeCell, fence};

const FREE: u64 = 0;
const HELD: u64 = 1;

/// Names one thread, and no other in the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadToken(u64);

#[cfg(not(coreshard_loom))]
thread_local!(static TOKEN: Cell<u64> = const { Cell::new(FREE) });
#[cfg(coreshard_loom)]
loom::thread_local!(static TOKEN: Cell<u64> = Cell::new(FREE));

impl ThreadToken {
    pub(crate) fn current() -> Self {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(HELD + 1);
        TOKEN.with(|token| {
            if token.get() == FREE {
                token.set(NEXT.fetch_add(1, Ordering::Relaxed));
            }
            Self(token.get())
        })
    }
}

/// A pretended thread, for the simulator. It cannot leave the real thread that made it, so its token
/// is still never that of two threads, which is all that a kept latch relies on.
#[cfg(all(test, not(coreshard_loom)))]
pub(crate) struct Persona(ThreadToken, std::marker::PhantomData<*const ()>);

#[cfg(all(test, not(coreshard_loom)))]
impl Persona {
    /// Gives this thread a token that it has not had before.
    pub(crate) fn fresh() -> Self {
        TOKEN.set(FREE);
        Self(ThreadToken::current(), std::marker::PhantomData)
    }

    pub(crate) fn assume(&self) {
        TOKEN.set(self.0.0);
    }
}

/// A value that one thread at a time may use. Nobody waits on it.
#[repr(C)]
pub(crate) struct Latch<T> {
    /// `FREE`, `HELD`, or the token of the only thread that may take it.
    state: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Latch<T> {}

impl<T> Latch<T> {
    /// A latch for any thread or, given a keeper, for that thread alone.
    pub(crate) fn new(value: T, keeper: Option<ThreadToken>) -> Self {
        let state = AtomicU64::new(keeper.map_or(FREE, |keeper| keeper.0));
        Self { state, value: UnsafeCell::new(value) }
    }

    /// Takes the latch, unless it is held or kept by another thread.
    #[inline(always)]
    pub(crate) fn try_hold(&self) -> Option<LatchGuard<'_, T>> {
        let state = self.state.load(Ordering::Acquire);
        if state == FREE {
            self.state.compare_exchange(FREE, HELD, Ordering::Acquire, Ordering::Relaxed).ok()?;
        } else if state == TOKEN.with(Cell::get) {
            // No other thread changes a state that is not `FREE`, so a plain store is enough.
            self.state.store(HELD, Ordering::Relaxed);
        } else {
            return None;
        }
        // A reader that takes no latch, and sees a store of this holder's, must also see those by
        // which earlier holders freed that memory. On x86-64 this is no instruction.
        fence(Ordering::Release);
        Some(LatchGuard { latch: self, value: self.value.with_mut(|value| value), rest: state })
    }
}

/// Sole use of a latch's value.
pub(crate) struct LatchGuard<'a, T> {
    latch: &'a Latch<T>,
    value: *mut T,
    rest: u64,
}

impl<T> LatchGuard<'_, T> {
    /// Says who may take the latch once this guard drops: any thread, or the keeper alone.
    pub(crate) fn leave_to(&mut self, keeper: Option<ThreadToken>) {
        self.rest = keeper.map_or(FREE, |keeper| keeper.0);
    }
}

impl<T> Deref for LatchGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the state is `HELD` from this guard's making to its drop, so there is no other.
        unsafe { &*self.value }
    }
}

impl<T> DerefMut for LatchGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.value }
    }
}

impl<T> Drop for LatchGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.latch.state.store(self.rest, Ordering::Release);
    }
}
