//! The simulator: the real cores, protocols and client retries on one thread, driven by a seed.
//!
//! The [`world`] is a pretended machine with a store on it. The [`actors`] use that store, the
//! [`schedule`] picks who takes the next step, and the [`checks`] judge. See `docs/simulator.md`.

mod actors;
mod checks;
mod plan;
mod schedule;
mod subject;
mod tests;
mod world;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use self::checks::{Check, Violation};
use crate::shard::role;
use crate::types::{Bug, SIMULATION};

/// How often each thing of note has happened.
type Tally = BTreeMap<&'static str, u64>;

/// What a run that passed has done.
#[derive(Debug, PartialEq)]
struct Report {
    /// Of every step and its result.
    digest: u64,
    tally: Tally,
}

fn run(seed: u64, bug: Option<Bug>) -> Result<Report, Violation> {
    SIMULATION.set(Some(bug));
    let ran = catch_unwind(|| schedule::Schedule::new(seed).run());
    SIMULATION.set(None);
    role::leave_core();
    ran.map_err(|payload| match payload.downcast() {
        Ok(violation) => *violation,
        Err(_) => Violation { check: Check::Panic, text: "see the panic above".into() },
    })
}
