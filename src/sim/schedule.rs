//! Picks who takes the next step. A run is a few storms, each followed by a calm in which all work
//! must finish and after which the tables are judged.

use super::Report;
use super::actors::{Client, Operator};
use super::checks::{self, Check, ensure};
use super::subject::Subject;
use super::world::World;
use crate::shard::Held;

/// Many times what the longest calm of a sound store takes.
const CALM_STEPS: usize = 200_000;
const DOUBTS_PER_STORM: usize = 4;
const MOST_SLOW_BORROWERS: usize = 2;

pub(super) struct Schedule {
    world: World,
    clients: Vec<Client>,
    operator: Operator,
    /// The shards that slow borrowers have now.
    borrowed: usize,
}

impl Schedule {
    pub(super) fn new(seed: u64) -> Self {
        let mut world = World::new(seed);
        let mut clients: Vec<_> = (0..world.plan.clients).map(|_| Client::default()).collect();
        for client in &mut clients[..world.dice.within(1..3)] {
            let table = Subject::create(&mut world);
            client.load(&mut world, table);
        }
        Self { world, clients, operator: Operator::default(), borrowed: 0 }
    }

    pub(super) fn run(mut self) -> Report {
        let plan = self.world.plan;
        // In the other runs the first storm meets tables that are still filling and splitting.
        if self.world.dice.one_in(2) {
            self.calm();
        }
        for storm in 1..=plan.storms {
            (self.world.is_calm, self.world.doubts_left) = (false, DOUBTS_PER_STORM);
            self.storm(plan.storm_steps);
            if storm == plan.storms {
                self.end_in_a_storm();
            }
            self.calm();
        }
        if !plan.closes_early {
            self.world.close();
            self.calm();
        }
        let running = self.world.running_cores();
        ensure!(running == 0, Check::Progress, "{running} cores outlive the close");
        self.world.report()
    }

    /// Closes the store or drops every table, with calls and changes under way.
    fn end_in_a_storm(&mut self) {
        if self.world.plan.closes_early {
            self.world.close();
        } else if self.world.dice.one_in(2) {
            self.calm();
        }
        for table in self.world.live_tables() {
            Operator::drop_table(&mut self.world, &table);
        }
    }

    fn storm(&mut self, steps: usize) {
        let end = self.world.tick + steps as u64;
        while self.world.tick < end {
            let world = &mut self.world;
            world.pass_time();
            if world.dice.one_in(world.plan.steps_per_change) {
                self.operator.act(world);
            } else if world.dice.one_in(80) {
                world.stall_a_core();
            } else if world.dice.one_in(60) {
                self.borrow_slowly();
            } else if world.dice.below(100) >= world.plan.core_percent || !world.step_a_core() {
                let client = world.dice.below(self.clients.len());
                self.clients[client].step(world);
            }
            self.watch();
        }
    }

    /// Holds a shard's latch, as a borrower that has lost its CPU does, while the storm goes on.
    fn borrow_slowly(&mut self) {
        let (tables, world) = (self.world.live_tables(), &mut self.world);
        if !world.plan.borrows() || self.borrowed == MOST_SLOW_BORROWERS {
            return;
        }
        let atlas = world.dice.pick(&tables).some_atlas(world);
        let (shard, steps) = (world.dice.pick(&atlas.shards), world.dice.below(40));
        if let Some(_held) = Held::try_new(&shard) {
            world.note("slow borrower", steps);
            self.borrowed += 1;
            self.storm(steps);
            self.borrowed -= 1;
        }
    }

    /// The checks that hold after every step.
    fn watch(&mut self) {
        self.operator.watch(&mut self.world);
        if self.borrowed == 0 {
            checks::audit_running(&mut self.world);
        }
    }

    fn calm(&mut self) {
        self.world.is_calm = true;
        let is_over = (0..CALM_STEPS).any(|_| !self.calm_step());
        ensure!(is_over, Check::Progress, "work goes on after {CALM_STEPS} calm steps");
        ensure!(
            self.clients.iter().all(Client::is_idle),
            Check::Progress,
            "a call sleeps for ever"
        );
        ensure!(self.operator.is_idle(), Check::Progress, "a change sleeps for ever");
        checks::audit_at_rest(&mut self.world);
    }

    /// Says whether anyone had anything to do.
    fn calm_step(&mut self) -> bool {
        self.world.pass_time();
        let mut worked = self.world.step_a_core();
        self.watch();
        for client in self.clients.iter_mut().filter(|client| client.can_run()) {
            self.world.pass_time();
            client.step(&mut self.world);
            worked = true;
        }
        worked || self.world.skip_to_next_due()
    }
}
