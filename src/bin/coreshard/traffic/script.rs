//! One caller's sequence of operations. It only ever reads or deletes keys that must be present.

use std::ops::Range;
use std::sync::Arc;

use super::stream::{Stream, Write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Read,
    /// Replaces the value of a key that is present.
    Update,
    /// Adds a key that is absent.
    Insert,
    /// Moves a value to its next revision, atomically.
    Modify,
    Delete,
    /// Reads some records in order, from a key that is present.
    Scan,
}

impl Operation {
    /// Whether it carries a value.
    #[inline]
    pub fn is_put(self) -> bool {
        matches!(self, Self::Update | Self::Insert)
    }
}

pub enum Script {
    /// One operation on each of some keys, and then the end.
    Sweep(Operation, Range<u64>),
    /// A workload, without end.
    Endless(Lane),
}

/// One caller's part of a stream. No two share steps, or one would warm the cache for the other.
pub struct Lane {
    stream: Arc<Stream>,
    steps: Range<usize>,
    position: usize,
    /// The keys that this caller inserts and deletes are those equal to `index` modulo `lanes`.
    index: u64,
    lanes: u64,
    inserted: u64,
    deleted: u64,
}

impl Script {
    /// Shares a sweep over `keys` among `callers` callers.
    pub fn sweeps(operation: Operation, keys: Range<u64>, callers: usize) -> Vec<Self> {
        let edge = |index| keys.start + (keys.end - keys.start) * index as u64 / callers as u64;
        (0..callers).map(|index| Self::Sweep(operation, edge(index)..edge(index + 1))).collect()
    }

    /// Shares `stream` among `callers` callers.
    pub fn lanes(stream: &Arc<Stream>, callers: usize) -> Vec<Self> {
        let length = stream.steps.len() / callers;
        let lane = |index| Lane {
            stream: Arc::clone(stream),
            steps: index * length..(index + 1) * length,
            position: index * length,
            index: index as u64,
            lanes: callers as u64,
            inserted: 0,
            deleted: 0,
        };
        (0..callers).map(lane).map(Self::Endless).collect()
    }

    pub fn scans(&self) -> bool {
        match self {
            Self::Sweep(..) => false,
            Self::Endless(lane) => lane.stream.mix.write == Write::InsertAmongScans,
        }
    }

    /// Hands `emit` each of `slots` with the next operation and key number, and says how many
    /// that was: fewer only at the end of a sweep.
    #[inline]
    pub fn advance<T>(
        &mut self,
        slots: &mut [T],
        mut emit: impl FnMut(&mut T, Operation, u64),
    ) -> usize {
        match self {
            Self::Sweep(operation, keys) => {
                let count = slots.len().min((keys.end - keys.start) as usize);
                for (slot, number) in slots[..count].iter_mut().zip(keys.start..) {
                    emit(slot, *operation, number);
                }
                keys.start += count as u64;
                count
            }
            Self::Endless(lane) => {
                lane.advance(slots, emit);
                slots.len()
            }
        }
    }
}

impl Lane {
    #[inline]
    fn advance<T>(&mut self, slots: &mut [T], mut emit: impl FnMut(&mut T, Operation, u64)) {
        if self.position + slots.len() > self.steps.end {
            self.position = self.steps.start;
        }
        let steps = &self.stream.steps[self.position..][..slots.len()];
        self.position += slots.len();
        let slots = slots.iter_mut().zip(steps);
        let keys = self.stream.keys;
        let own = |nth: u64| self.index + nth * self.lanes;

        match self.stream.mix.write {
            kind @ (Write::Update | Write::Modify | Write::Count) => {
                let write =
                    if kind == Write::Update { Operation::Update } else { Operation::Modify };
                for (slot, step) in slots {
                    let operation =
                        std::hint::select_unpredictable(step.writes(), write, Operation::Read);
                    emit(slot, operation, keys - 1 - step.age());
                }
            }
            // Another caller's insert may not have landed, so "latest" means this caller's own.
            Write::Insert => {
                for (slot, step) in slots {
                    self.inserted += u64::from(step.writes());
                    let (operation, age) = match step.writes() {
                        true => (Operation::Insert, 0),
                        false => (Operation::Read, step.age()),
                    };
                    let number = match self.inserted.checked_sub(age + 1) {
                        Some(nth) => keys + own(nth),
                        None => keys + self.inserted - age - 1,
                    };
                    emit(slot, operation, number);
                }
            }
            Write::InsertAmongScans => {
                for (slot, step) in slots {
                    if step.writes() {
                        emit(slot, Operation::Insert, keys + own(self.inserted));
                        self.inserted += 1;
                    } else {
                        emit(slot, Operation::Scan, keys - 1 - step.age());
                    }
                }
            }
            Write::Churn => {
                let loaded = keys.saturating_sub(self.index).div_ceil(self.lanes);
                for (slot, step) in slots {
                    let next = loaded + self.inserted;
                    let live = next - self.deleted;
                    let (operation, nth) = if !step.writes() && live > 0 {
                        (Operation::Read, next - 1 - step.age() % live)
                    } else if live > loaded {
                        self.deleted += 1;
                        (Operation::Delete, self.deleted - 1)
                    } else {
                        self.inserted += 1;
                        (Operation::Insert, next)
                    };
                    emit(slot, operation, own(nth));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::stream::{Distribution, Mix};
    use super::*;

    #[test]
    fn scripts_insert_only_absent_keys_and_use_only_present_ones() {
        const CALLERS: usize = 3;
        for (write, keys) in [
            (Write::Insert, 50),
            (Write::InsertAmongScans, 50),
            (Write::Churn, 50),
            (Write::Churn, 2),
        ] {
            let mix = Mix { write, write_percent: 50, distribution: Distribution::Latest };
            let stream = Arc::new(Stream::draw(mix, keys, CALLERS, 64));
            let mut present = HashSet::new();
            let mut scripts = Script::sweeps(Operation::Insert, 0..keys, CALLERS);
            scripts.extend(Script::lanes(&stream, CALLERS));
            for turn in 0..300 {
                scripts[turn % (2 * CALLERS)].advance(&mut [(); 64], |(), operation, number| {
                    let expected = match operation {
                        Operation::Insert => present.insert(number),
                        Operation::Delete => present.remove(&number),
                        _ => present.contains(&number),
                    };
                    assert!(expected, "{write:?}: {operation:?} of key {number}");
                });
            }
            let grew = present.len() > keys as usize + CALLERS;
            assert_eq!(grew, write != Write::Churn);
        }
    }
}
