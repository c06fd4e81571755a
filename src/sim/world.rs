//! A pretended machine with a store on it: cores that sleep and stall, NUMA nodes and a clock.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;
use std::time::{Duration, Instant};

use super::plan::{Dice, Plan};
use super::subject::Subject;
use super::{Report, Tally};
use crate::dispatch::Dispatcher;
use crate::message::Mailbox;
use crate::raw::{Doorbell, Persona, Region, ThreadToken};
use crate::reshard::Reshaper;
use crate::shard::{Catalog, Chores, Home, role};
use crate::storage::{Arena, Memory};
use crate::types::{CoreId, NodeId, StoreId};
use crate::worker::{Step, Worker};

const ARENA_BYTES: usize = 64 << 20;
/// More than any host has, so that a caller is on its pretended node wherever the thread runs.
const HOST_CPUS: usize = 8192;

/// A sleeper takes no step until it is woken, so a lost wake-up shows as work that never ends.
#[derive(Default)]
pub(super) struct Sleep(AtomicBool);

impl Sleep {
    pub(super) fn set(&self, is_asleep: bool) {
        self.0.store(is_asleep, Relaxed);
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Wake for Sleep {
    fn wake(self: Arc<Self>) {
        self.set(false);
    }
}

struct Core {
    worker: Worker,
    seat: Rc<Seat>,
    doorbell: Arc<Doorbell>,
    sleep: Arc<Sleep>,
    stalled_until: u64,
}

/// A thread that code can run on.
pub(super) struct Seat {
    persona: Persona,
    core: Option<CoreId>,
    pub(super) dispatcher: Rc<Dispatcher>,
    pub(super) has_stopped: Cell<bool>,
}

impl Seat {
    /// Makes the real thread this one.
    pub(super) fn take(&self) {
        self.persona.assume();
        self.core
            .map_or_else(role::leave_core, |core| role::become_core(self.dispatcher.store, core));
    }
}

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) plan: Plan,
    /// Whether faults and new work have stopped.
    pub(super) is_calm: bool,
    /// How many more flights may end in doubt in this storm. Each multiplies the orders to try.
    pub(super) doubts_left: usize,
    pub(super) catalog: Arc<Catalog>,
    pub(super) reshaper: Arc<Reshaper>,
    pub(super) memory: Arc<Memory>,
    /// A dropped one stays until its history has been judged.
    pub(super) tables: Vec<Rc<Subject>>,
    /// The number of the step, which is the time of histories.
    pub(super) tick: u64,
    now: Cell<Instant>,
    cores: Vec<Option<Core>>,
    /// A thread of the application on each node.
    outside: Vec<Rc<Seat>>,
    trace: DefaultHasher,
    is_verbose: bool,
    tally: Tally,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let (plan, store, catalog) =
            (Plan::draw(&mut dice), StoreId::fresh(), Arc::<Catalog>::default());
        let outside = |node| {
            let dispatcher = Rc::new(Dispatcher {
                store,
                catalog: catalog.clone(),
                reads_directly: !plan.is_mail_only,
                borrows: plan.borrows(),
                nodes_by_cpu: vec![
                    NodeId::new(node as u16);
                    if plan.nodes > 1 { HOST_CPUS } else { 0 }
                ]
                .into(),
            });
            Rc::new(Seat {
                persona: Persona::fresh(),
                core: None,
                dispatcher,
                has_stopped: false.into(),
            })
        };
        let mut world = Self {
            dice,
            plan,
            is_calm: false,
            doubts_left: 0,
            outside: (0..plan.nodes).map(outside).collect(),
            reshaper: Arc::new(Reshaper::new(catalog.clone())),
            catalog,
            memory: Arc::new(Memory::new(usize::MAX / 2)),
            tables: Vec::new(),
            tick: 0,
            now: Instant::now().into(),
            cores: Vec::new(),
            trace: DefaultHasher::new(),
            is_verbose: std::env::var_os("CORESHARD_SIM_TRACE").is_some(),
            tally: Tally::new(),
        };
        world.note("plan", format!("{plan:?}"));
        for _ in 0..plan.cores {
            let weight = world.dice.pick(&[1, 1, 2]);
            world.start_core(weight);
        }
        world
    }

    /// Counts an event, and adds it to the trace.
    pub(super) fn note(&mut self, event: &'static str, detail: impl Hash + std::fmt::Debug) {
        if self.is_verbose {
            println!("{:6} {event} {detail:?}", self.tick);
        }
        (self.tick, event, detail).hash(&mut self.trace);
        *self.tally.entry(event).or_default() += 1;
    }

    pub(super) fn report(self) -> Report {
        Report { digest: self.trace.finish(), tally: self.tally }
    }

    /// Starts a core, unless the last one with the free id has yet to stop.
    pub(super) fn start_core(&mut self, weight: u32) -> Option<CoreId> {
        let core = self.catalog.roster().free_id();
        self.cores.resize_with(self.cores.len().max(core.index() + 1), || None);
        if self.cores[core.index()].is_some() {
            return None;
        }
        let node = NodeId::new(self.dice.below(self.plan.nodes) as u16);
        let region = Region::reserve(ARENA_BYTES).expect("addresses for an arena");
        let (persona, doorbell) = (Persona::fresh(), Arc::<Doorbell>::default());
        let home = Arc::new(Home {
            core,
            node,
            mailbox: Arc::new(Mailbox::new(self.plan.mailbox_capacity, doorbell.clone())),
            chores: Arc::new(Chores::new(doorbell.clone())),
            arenas: vec![Arc::new(Arena::new(region, node, self.memory.clone()))],
            keeper: self.plan.is_dedicated.then(ThreadToken::current),
        });
        let queues = (home.mailbox.clone(), home.chores.clone());
        self.catalog.change_roster(|roster| roster.set(home, weight)).ok()?;
        let store = (self.catalog.clone(), self.reshaper.clone());
        let dispatcher = self.outside[node.index()].dispatcher.clone();
        self.cores[core.index()] = Some(Core {
            worker: Worker::new(core, queues, store, !self.plan.is_dedicated),
            seat: Rc::new(Seat {
                persona,
                core: Some(core),
                dispatcher,
                has_stopped: false.into(),
            }),
            doorbell,
            sleep: Arc::default(),
            stalled_until: 0,
        });
        Some(core)
    }

    pub(super) fn seat_of(&self, core: CoreId) -> Option<&Seat> {
        Some(&self.cores.get(core.index())?.as_ref()?.seat)
    }

    pub(super) fn outside_seat(&mut self) -> Rc<Seat> {
        self.dice.pick(&self.outside)
    }

    /// A thread of the application or, less often, a core.
    pub(super) fn any_seat(&mut self) -> Rc<Seat> {
        let place = self.dice.below(3 * self.cores.len());
        let on_core = self.cores.get(place).and_then(|core| Some(core.as_ref()?.seat.clone()));
        on_core.unwrap_or_else(|| self.outside_seat())
    }

    pub(super) fn live_tables(&self) -> Vec<Rc<Subject>> {
        self.tables.iter().filter(|table| !table.set.is_gone()).cloned().collect()
    }

    pub(super) fn running_cores(&self) -> usize {
        self.cores.iter().flatten().count()
    }

    /// Starts the next step. Now and then much time has passed, so that delayed tidying runs too.
    pub(super) fn pass_time(&mut self) {
        let most_us = if self.dice.one_in(100) { 300_000 } else { 20 };
        self.now.set(self.now.get() + Duration::from_micros(self.dice.below(most_us) as u64));
        self.tick += 1;
    }

    /// Moves the clock to the next time that a core waits for, and says whether there is one.
    pub(super) fn skip_to_next_due(&mut self) -> bool {
        let due = self.cores.iter().flatten().filter_map(|core| core.worker.next_due()).min();
        due.inspect(|&due| self.now.set(due.max(self.now.get()))).is_some()
    }

    pub(super) fn stall_a_core(&mut self) {
        let (place, steps) = (self.dice.below(self.cores.len()), self.dice.below(150));
        if let Some(core) = &mut self.cores[place] {
            core.stalled_until = self.tick + steps as u64;
            self.note("stall", (place, steps));
        }
    }

    /// Steps one of the cores that can run, and says whether there was one.
    pub(super) fn step_a_core(&mut self) -> bool {
        let can_run = |core: &Core| {
            let is_due = || core.worker.next_due().is_some_and(|due| due <= self.now.get());
            (self.is_calm || core.stalled_until <= self.tick)
                && (!core.sleep.is_asleep() || is_due())
        };
        let ready =
            (0..self.cores.len()).filter(|&place| self.cores[place].as_ref().is_some_and(can_run));
        let ready: Vec<_> = ready.collect();
        if ready.is_empty() {
            return false;
        }
        let (place, has_tasks) = (self.dice.pick(&ready), self.dice.one_in(4));
        let core = self.cores[place].as_mut().expect("a core that is ready runs");
        core.seat.take();
        core.doorbell.disarm();
        let now = || self.now.replace(self.now.get() + Duration::from_micros(1));
        let step = core.worker.step(now, has_tasks);
        core.sleep.set(false);
        if step == Step::Idle {
            core.doorbell.arm(&core.sleep.clone().into());
            core.sleep.set(!core.worker.has_news() && !core.worker.is_closing());
        } else if step == Step::Stopped {
            core.seat.has_stopped.set(true);
            self.cores[place] = None;
        }
        self.note(
            if step == Step::Blocked { "core blocked" } else { "core step" },
            (place, step as u8),
        );
        true
    }

    pub(super) fn close(&mut self) {
        self.catalog.close();
        self.reshaper.close();
        self.note("close", ());
    }
}
