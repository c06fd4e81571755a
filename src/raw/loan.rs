//! Lends a closure on one thread's stack to another thread, for as long as the lender stays in scope.

use std::ptr::NonNull;

use super::sync::{Mutex, unpoisoned};

/// Names the argument type of a lent closure, whatever its lifetime.
pub(crate) trait Argument: 'static {
    type For<'a>;
}

type Lent<'lender, A> = dyn for<'a> FnMut(<A as Argument>::For<'a>) + Send + 'lender;

/// The place through which a borrower reaches the closure while it is lent.
pub(crate) struct Loan<A: Argument>(Mutex<Option<NonNull<Lent<'static, A>>>>);

// SAFETY: the pointer stands for a `&mut` to a `Send` closure, and is used only under the mutex.
unsafe impl<A: Argument> Send for Loan<A> {}
// SAFETY: as for `Send`.
unsafe impl<A: Argument> Sync for Loan<A> {}

impl<A: Argument> Default for Loan<A> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<A: Argument> Loan<A> {
    /// Lends `closure` while `scope` runs. Neither returns nor unwinds during a call to it.
    pub(crate) fn lend<R>(&self, closure: &mut Lent<'_, A>, scope: impl FnOnce() -> R) -> R {
        struct Recall<'a, A: Argument>(&'a Loan<A>);
        impl<A: Argument> Drop for Recall<'_, A> {
            fn drop(&mut self) {
                *unpoisoned(self.0.0.lock()) = None;
            }
        }

        // SAFETY: this changes only the lifetime. `Recall` cannot be leaked, and removes the pointer
        // under the mutex before the true lifetime ends.
        let closure = unsafe {
            std::mem::transmute::<NonNull<Lent<'_, A>>, NonNull<Lent<'static, A>>>(closure.into())
        };
        let _recall = Recall(self);
        *unpoisoned(self.0.lock()) = Some(closure);
        scope()
    }

    /// Calls the closure, unless its lender has left.
    pub(crate) fn call(&self, argument: A::For<'_>) {
        let mut lent = unpoisoned(self.0.lock());
        if let Some(closure) = lent.as_mut() {
            // SAFETY: the lender does not touch the closure while it is lent, and cannot take it
            // back while this holds the mutex.
            (unsafe { closure.as_mut() })(argument);
        }
    }
}
