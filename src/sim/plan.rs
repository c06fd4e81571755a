//! The one source of chance, and the settings that a seed draws from it.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub(super) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub(super) fn word(&mut self) -> u64 {
        self.0.random()
    }

    pub(super) fn within(&mut self, range: Range<usize>) -> usize {
        self.0.random_range(range)
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        self.within(0..end)
    }

    pub(super) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

/// What is fixed for a run. Seeds differ widely here, since a fault that is rare under one mix of
/// speeds is common under another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) cores: usize,
    pub(super) nodes: usize,
    pub(super) is_dedicated: bool,
    pub(super) is_mail_only: bool,
    pub(super) mailbox_capacity: usize,
    pub(super) clients: usize,
    /// The most keys of a table.
    pub(super) keys: usize,
    pub(super) storms: usize,
    pub(super) storm_steps: usize,
    /// The share of a storm's steps that go to cores.
    pub(super) core_percent: usize,
    /// A storm has about one change of layout in so many steps.
    pub(super) steps_per_change: usize,
    /// Whether the store is closed in the middle of the last storm.
    pub(super) closes_early: bool,
}

impl Plan {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let most_cores = dice.pick(&[2, 3, 4, 4, 4, 8, 8, 16, 64]);
        Self {
            cores: if dice.one_in(2) { most_cores } else { 1 + dice.below(most_cores) },
            nodes: dice.within(1..4),
            is_dedicated: dice.one_in(2),
            is_mail_only: dice.one_in(4),
            mailbox_capacity: dice.pick(&[1, 1, 2, 4, 64]),
            clients: dice.within(2..7),
            keys: dice.pick(&[12, 60, 300, 300, 700, 700, 1500, 4000]),
            storms: dice.within(2..5),
            storm_steps: dice.pick(&[300, 600, 1000]),
            core_percent: dice.pick(&[20, 40, 60, 80]),
            steps_per_change: dice.pick(&[8, 25, 100]),
            closes_early: dice.one_in(5),
        }
    }

    pub(super) fn borrows(&self) -> bool {
        !self.is_dedicated && !self.is_mail_only
    }
}
