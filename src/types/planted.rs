//! The simulator's switches in the library: bugs that prove its checkers, and whether it is running.
//! Outside the crate's own tests each is the constant `false`.

/// A mistake that the library makes on purpose, at one point each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    ReadTrustsMiss,
    ReadPassesWrite,
    FlightGivesUp,
    MoveKeepsOwner,
    TransferHidesProgress,
    MergeLosesCount,
    ScanRepeatsKey,
    ScanIgnoresTarget,
    CancelGoesOn,
    DropKeepsPages,
    ChoreRingsNoBell,
}

#[cfg(test)]
thread_local! {
    /// Set while this thread runs a simulation, to the bug of that run.
    pub(crate) static SIMULATION: std::cell::Cell<Option<Option<Bug>>> =
        const { std::cell::Cell::new(None) };
}

#[inline(always)]
fn simulation() -> Option<Option<Bug>> {
    #[cfg(test)]
    return SIMULATION.get();
    #[cfg(not(test))]
    None
}

impl Bug {
    #[inline(always)]
    pub(crate) fn is_planted(self) -> bool {
        simulation() == Some(Some(self))
    }
}

/// Whether this thread plays every core and caller of a simulation.
#[inline(always)]
pub(crate) fn is_simulated() -> bool {
    simulation().is_some()
}
