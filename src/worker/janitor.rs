//! Schedules a core's background work: tidying shards one at a time, then trimming their arenas.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Step;
use crate::shard::{Held, Patience, ShardSet};
use crate::storage::Arena;
use crate::types::ShardId;

/// Waste is often used again at once, or is only the start of more, so it is left for a while.
const GRACE: Duration = Duration::from_millis(250);

type Target = (Arc<ShardSet>, ShardId);

#[derive(Default)]
pub(super) struct Janitor {
    /// In the order of their times.
    later: VecDeque<(Instant, Target)>,
    due: VecDeque<Target>,
    to_trim: Vec<Arc<Arena>>,
}

impl Janitor {
    pub(super) fn tidy_later(&mut self, set: Arc<ShardSet>, shard: ShardId, now: Instant) {
        self.later.push_back((now + GRACE, (set, shard)));
    }

    pub(super) fn tidy_now(&mut self, set: Arc<ShardSet>, shard: ShardId) {
        self.due.push_back((set, shard));
    }

    /// Leaves only what is due. A closing store frees every shard and arena anyway.
    pub(super) fn drop_plans(&mut self) {
        self.later.clear();
        self.to_trim.clear();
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

    fn tidy(&mut self, (set, shard): Target) -> Step {
        let slice = Patience::OWNER.retry(|| Held::try_new(&set, shard)).map(|mut held| {
            let mut writer = held.writer();
            if !self.to_trim.iter().any(|arena| Arc::ptr_eq(arena, writer.records.arena())) {
                self.to_trim.push(writer.records.arena().clone());
            }
            writer.tidy()
        });
        match slice {
            Some(true) => {
                // A borrower that is waiting gets its turn between two slices.
                if !set.is_kept {
                    Patience::OWNER.retry(|| None::<()>);
                }
                self.due.push_front((set, shard));
            }
            Some(false) => {}
            None => {
                self.due.push_back((set, shard));
                return Step::Blocked;
            }
        }
        Step::Worked
    }
}
