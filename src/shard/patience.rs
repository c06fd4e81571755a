//! A bounded wait for another thread: first spinning, then giving way to it.

/// A spin takes some tens of nanoseconds. A yield lets a thread on the same CPU finish.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) spins: u32,
    pub(crate) yields: u32,
}

impl Patience {
    /// A caller's wait for a held shard. It outlasts a split, and costs less than waking a core.
    pub(crate) const BORROWER: Self = Self { spins: 1000, yields: 8 };
    /// A core's wait for a held shard, after which it turns to other work.
    pub(crate) const OWNER: Self = Self { spins: 64, yields: 0 };

    /// Waits a moment, or returns `false` once patience has run out.
    #[inline]
    pub(crate) fn wait(&mut self) -> bool {
        // In a simulation there is no other thread to wait for.
        if crate::types::is_simulated() {
            return false;
        } else if self.spins > 0 {
            self.spins -= 1;
            std::hint::spin_loop();
        } else if self.yields > 0 {
            self.yields -= 1;
            std::thread::yield_now();
        } else {
            return false;
        }
        true
    }

    /// Repeats `attempt` until it gives something or patience runs out.
    #[inline(always)]
    pub(crate) fn retry<T>(mut self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        loop {
            let got = attempt();
            if got.is_some() || !self.wait() {
                return got;
            }
        }
    }
}
