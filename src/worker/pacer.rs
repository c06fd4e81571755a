//! Takes a core's turn at changes of layout, with rests between the steps so that callers come first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Step;
use crate::reshard::{Pace, Reshaper, Turn};
use crate::shard::ShardSet;
use crate::types::CoreId;

/// A busy core rests for this many times as long as a step took.
fn rest_per_step(pace: Pace) -> u32 {
    match pace {
        Pace::Gentle => 12,
        Pace::Brisk => 1,
        Pace::Behind => 0,
    }
}

const LONGEST_STEP: Duration = Duration::from_micros(200);
const MOST_CREDIT: Duration = Duration::from_millis(4);

pub(super) struct Pacer {
    core: CoreId,
    reshaper: Arc<Reshaper>,
    /// On a shared CPU the core cannot see the callers that it takes time from, so it always rests.
    is_shared: bool,
    has_turn: bool,
    /// Whether the core has had other work since the last step.
    was_busy: bool,
    rests_until: Option<Instant>,
}

impl Pacer {
    pub(super) fn new(core: CoreId, reshaper: Arc<Reshaper>, is_shared: bool) -> Self {
        Self { core, reshaper, is_shared, has_turn: false, was_busy: false, rests_until: None }
    }

    pub(super) fn review(&self, set: Arc<ShardSet>) {
        self.reshaper.review(set, self.core);
    }

    pub(super) fn take_turn(&mut self) {
        self.has_turn = true;
    }

    #[inline]
    pub(super) fn has_turn(&self) -> bool {
        self.has_turn
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.rests_until.filter(|_| self.has_turn)
    }

    #[inline(never)]
    pub(super) fn step(&mut self, now: &dyn Fn() -> Instant, is_busy: bool) -> Step {
        self.was_busy |= is_busy;
        let start = now();
        if self.rests_until.is_some_and(|until| start < until) {
            return Step::Idle;
        }
        let must_rest = std::mem::take(&mut self.was_busy) || self.is_shared;
        // Rest beyond what was due is credit, or a core that wakes late would take one step a wake.
        let earliest = start.checked_sub(MOST_CREDIT).unwrap_or(start);
        let due = self.rests_until.take().map_or(start, |due| due.max(earliest));
        match self.reshaper.step(self.core) {
            Turn::Again(pace) if must_rest => {
                let end = now();
                // A step during which the thread lost its CPU says nothing about what a step costs.
                self.rests_until =
                    Some(due + (end - start).min(LONGEST_STEP) * (1 + rest_per_step(pace)));
            }
            Turn::Again(_) => {}
            Turn::Blocked => return Step::Blocked,
            Turn::Over => self.has_turn = false,
        }
        Step::Worked
    }
}
