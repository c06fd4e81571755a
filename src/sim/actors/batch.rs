//! Operations on keys: one alone, tried on the caller's thread first, or many in a flight.

use std::collections::BTreeMap;

use super::Task;
use super::errand::{Ending, Errand, Slot};
use crate::shard::{Kind, Lens, Op, OwnedJob, Reply, Site, Status};
use crate::sim::checks::{Act, Seen};
use crate::sim::subject::Subject;
use crate::sim::world::World;
use crate::storage::{Scratch, Sink};
use crate::types::{Error, Outcome, Result};

/// Half of all operations are on so many keys.
const HOT_KEYS: usize = 6;

const KINDS: [Kind; 16] = {
    use Kind::*;
    [
        Get,
        Get,
        Get,
        Contains,
        GetVersioned,
        Put,
        Put,
        Put,
        PutIfAbsent,
        Delete,
        Take,
        Incr,
        CompareAndSet,
        CompareAndDelete,
        Job,
        Job,
    ]
};

struct Entry {
    key: usize,
    act: Act,
    /// The value that a job found.
    found: Option<Slot<Option<u64>>>,
}

pub(super) struct Batch {
    entries: Vec<Entry>,
    called: u64,
    is_started: bool,
}

impl Entry {
    fn new(world: &mut World, table: &Subject, key: usize, kind: Kind) -> Self {
        let kind = if kind == Kind::Incr && !table.values().is_fixed { Kind::Job } else { kind };
        let number = match kind {
            Kind::Incr => world.dice.pick(&[1, 7, -1_i64]) as u64,
            _ if world.dice.one_in(4) => 0,
            _ => table.versions[key].get(),
        };
        let act = Act { kind, value: world.dice.word() >> 24, number };
        Self { key, act, found: (kind == Kind::Job).then(Slot::default) }
    }

    fn with_op<R>(&self, table: &Subject, next: impl FnOnce(Op<'_>) -> R) -> R {
        let Act { kind, value, number } = self.act;
        let value = match kind {
            Kind::Put | Kind::PutIfAbsent | Kind::CompareAndSet => table.values().encode(value),
            Kind::Incr => table.values().encode(0),
            _ => Vec::new(),
        };
        next(Op { kind, key: table.key(self.key), value: &value, number })
    }

    fn job(&self, table: &Subject) -> Option<impl FnOnce(Site<'_>) -> Result<()> + Send + use<>> {
        let (found, act) = (self.found.clone()?, self.act);
        let (values, layout) = (table.values(), table.set.schema.layout);
        Some(move |site: Site<'_>| {
            let mut scratch = Scratch::default();
            let (old, record) = site.open(layout, &mut scratch)?;
            let old = old.map(|bytes| values.decode(bytes));
            *found.lock().unwrap() = Some(old);
            let new = act.job_result(old).ok_or(Error::Overflow)?;
            Ok(record.commit(new.map(|new| values.encode(new)).as_deref())?)
        })
    }

    fn seen(&self, table: &Subject, answer: Result<(Reply, &[u8])>) -> Result<Seen> {
        match (answer, &self.found) {
            (Err(Error::Overflow), _) => Ok(Seen::OVERFLOW),
            (Err(error), _) => Err(error),
            (Ok(_), Some(found)) => {
                Ok(Seen::of_value(found.lock().unwrap().expect("the job has run")))
            }
            (Ok((reply, bytes)), None) => Ok(Seen::of_reply(table.values(), reply, bytes)),
        }
    }
}

impl Batch {
    fn of(world: &World, entries: Vec<Entry>) -> Self {
        Self { entries, called: world.tick, is_started: false }
    }

    /// Puts most keys, in order.
    pub(super) fn load(world: &mut World, table: &Subject) -> Self {
        let keys = 0..table.key_count() * world.dice.within(2..5) / 4;
        let entries = keys.map(|key| Entry::new(world, table, key, Kind::Put)).collect();
        Self::of(world, entries)
    }

    pub(super) fn draw(world: &mut World, table: &Subject) -> Self {
        let keys = table.key_count();
        let entries = if world.dice.one_in(25) {
            // A long run of one kind makes shards grow and shrink.
            let kind = world.dice.pick(&[Kind::Put, Kind::Put, Kind::Put, Kind::Delete, Kind::Get]);
            let run = (world.dice.below(keys)..keys).take(world.dice.within(1..keys / 2));
            run.map(|key| Entry::new(world, table, key, kind)).collect()
        } else {
            let len = world.dice.pick(&[1, 1, 1, 1, 1, 2, 3, 6, 12, 30, 90]);
            let entry = |place| {
                let is_hot = world.dice.one_in(if place < 12 { 2 } else { 10 });
                let key = if is_hot {
                    world.dice.below(HOT_KEYS) * keys / HOT_KEYS
                } else {
                    world.dice.below(keys)
                };
                let kind = world.dice.pick(&KINDS);
                Entry::new(world, table, key, kind)
            };
            (0..len).map(entry).collect()
        };
        Self::of(world, entries)
    }

    /// Gives the answer of a lone operation that needed no flight, and otherwise launches one.
    fn start(&self, world: &mut World, errand: &mut Errand) -> Option<Result<Seen>> {
        let table = errand.table.clone();
        if let [entry] = &self.entries[..] {
            if let Some(job) = entry.job(&table) {
                let ran = errand.visit(world, (Kind::Job, table.key(entry.key)), job)?;
                return Some(entry.seen(&table, ran.map(|()| (Status::Ran.into(), &[][..]))));
            }
            let (lens, route) = (Lens::new(table.some_atlas(world)), errand.route());
            let (layout, mut sink) = (table.set.schema.layout, Scratch::default());
            let here = |op: Op<'_>| {
                let is_direct = op.kind.is_read() && route.dispatcher.reads_directly;
                let quick = route.apply_quickly(&lens, layout, op, &mut sink);
                quick.or_else(|| is_direct.then(|| lens.read(layout, op, &mut sink))?)
            };
            if let Some(reply) = entry.with_op(&table, here) {
                world.note(if entry.act.kind.is_read() { "read here" } else { "written here" }, ());
                return Some(entry.seen(&table, Ok((reply, sink.bytes()))));
            }
        }
        let flight = &mut errand.flight;
        for entry in &self.entries {
            let pushed = match entry.job(&table) {
                Some(job) => {
                    flight.push_job((Kind::Job, table.key(entry.key)), OwnedJob::boxed(job))
                }
                None => entry.with_op(&table, |op| flight.push(op)),
            };
            pushed.expect("room in a flight");
        }
        if self.entries.len() == 1 {
            flight.avoid_direct_reads();
        }
        errand.launch();
        None
    }

    /// Writes the answers into the history. `None` stands for those of an abandoned flight.
    fn record(
        &self,
        world: &mut World,
        errand: &Errand,
        answer: impl Fn(usize) -> Option<Result<Seen>>,
    ) {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (position, &Entry { key, act, .. }) in self.entries.iter().enumerate() {
            let seen = match answer(position).transpose() {
                Ok(seen) => seen,
                Err(error) => {
                    errand.excuse(world, &error);
                    if error.outcome() == Outcome::NotApplied {
                        continue;
                    }
                    None
                }
            };
            if let Some(version) = seen.and_then(|seen| seen.version) {
                errand.table.versions[key].set(version);
            }
            world
                .note("answer", (key, act.kind as u8, seen.map(|seen| (seen.value, seen.version))));
            by_key.entry(key).or_default().push((act, seen));
        }
        let mut history = errand.table.history.borrow_mut();
        by_key.into_iter().for_each(|(key, acts)| history.add(key, self.called..=world.tick, acts));
    }
}

impl Task for Batch {
    fn step(&mut self, world: &mut World, errand: &mut Errand) -> bool {
        if !std::mem::replace(&mut self.is_started, true) {
            let Some(answer) = self.start(world, errand) else { return false };
            self.record(world, errand, |_| Some(answer.clone()));
            return true;
        }
        let Some(ending) = errand.fly(world) else { return false };
        let answer = |position| errand.flight.reply(errand.route(), position);
        self.record(world, errand, |position| {
            (ending != Ending::Abandoned)
                .then(|| self.entries[position].seen(&errand.table, answer(position)))
        });
        true
    }
}
