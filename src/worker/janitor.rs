//! Schedules a core's background work: tidying shards one at a time, then trimming their arenas.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Step;
use crate::shard::{Held, Patience, Shard};
use crate::storage::Arena;
use crate::types::Bug;
use crate::types::CoreId;

/// Waste is often used again at once, or is only the start of more, so it is left for a while.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct Janitor {
    core: CoreId,
    /// In the order of their times.
    later: VecDeque<(Instant, Arc<Shard>)>,
    due: VecDeque<Arc<Shard>>,
    to_trim: Vec<Arc<Arena>>,
}

impl Janitor {
    pub(super) fn new(core: CoreId) -> Self {
        Self { core, later: VecDeque::new(), due: VecDeque::new(), to_trim: Vec::new() }
    }

    pub(super) fn tidy_later(&mut self, shard: Arc<Shard>, now: Instant) {
        self.later.push_back((now + GRACE, shard));
    }

    pub(super) fn tidy_now(&mut self, shard: Arc<Shard>) {
        self.due.extend(
            (shard.owner() == self.core && !Bug::DropKeepsPages.is_planted()).then_some(shard),
        );
    }

    /// Makes everything due, because the core is about to stop.
    pub(super) fn hurry(&mut self) {
        self.due.extend(self.later.drain(..).map(|(_, shard)| shard));
    }

    #[inline]
    pub(super) fn has_plans(&self) -> bool {
        !(self.later.is_empty() && self.due.is_empty() && self.to_trim.is_empty())
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.later.front().map(|&(due, _)| due)
    }

    /// Does one slice of work.
    pub(super) fn step(&mut self, now: Instant) -> Step {
        while self.next_due().is_some_and(|due| due <= now) {
            self.due.extend(self.later.pop_front().map(|(_, target)| target));
        }
        if let Some(target) = self.due.pop_front() {
            return self.tidy(target);
        }
        match self.to_trim.last() {
            Some(arena) if arena.trim() => {}
            Some(_) => drop(self.to_trim.pop()),
            None => return Step::Idle,
        }
        Step::Worked
    }

    fn tidy(&mut self, shard: Arc<Shard>) -> Step {
        // A shard that has moved has told its new owner.
        if shard.owner() != self.core {
            return Step::Worked;
        }
        let slice = Held::briefly_wait_for(&shard).map(|mut held| {
            let mut writer = held.writer();
            if !self.to_trim.iter().any(|arena| Arc::ptr_eq(arena, writer.records.arena())) {
                self.to_trim.push(writer.records.arena().clone());
            }
            writer.tidy()
        });
        match slice {
            Some(true) => {
                // A borrower that is waiting gets its turn between two slices.
                Patience::OWNER.retry(|| None::<()>);
                self.due.push_front(shard);
            }
            Some(false) => {}
            None => {
                self.due.push_back(shard);
                return Step::Blocked;
            }
        }
        Step::Worked
    }
}
