//! A scan, a range delete or a clear: a walk between whose steps anything may happen.
//!
//! To each key in its range, a walk is one read or one delete at some moment while it lasts. So the
//! history also judges the keys that a scan left out, and those that a delete left behind.

use std::collections::BTreeMap;

use super::Task;
use super::errand::{Ending, Errand, Slot};
use crate::routing::TokenRange;
use crate::shard::{Atlas, Site, Walk};
use crate::sim::checks::{Act, Check, Seen, ensure};
use crate::sim::subject::Subject;
use crate::sim::world::World;
use crate::storage::{Copied, Slice};
use crate::types::{Error, Outcome, Result};

pub(super) struct Sweep {
    range: TokenRange,
    /// The walk in parts, as a fold cuts it, the next one last.
    parts: Vec<Walk>,
    deletes: bool,
    called: u64,
    /// The most records in a step.
    limit: usize,
    /// In a storm it takes a step at one of so many chances.
    slowness: usize,
    /// Where the step under way leaves the rest of the walk and its records.
    stepped: Slot<(Walk, Copied)>,
    found: BTreeMap<usize, u64>,
    last_key: Option<usize>,
}

impl Sweep {
    pub(super) fn draw(world: &mut World, table: &Subject) -> Self {
        let (dice, is_ordered) = (&mut world.dice, table.set.policy.tokenizer.is_ordered());
        let (deletes, mut range) = (dice.one_in(6), TokenRange::default());
        if is_ordered && !dice.one_in(3) {
            let mut ends = [(); 2].map(|()| dice.pick(&table.tokens));
            ends.sort();
            let [start, end] = ends;
            range = TokenRange { start, end: Some(end).filter(|_| !dice.one_in(4)) };
        }
        let mut walk = Walk::over(range.clone());
        walk.reverse = is_ordered && dice.one_in(2);
        Self {
            range,
            parts: vec![walk],
            deletes,
            called: world.tick,
            limit: 1 + table.key_count() / dice.pick(&[1, 4, 16, 50]),
            slowness: dice.pick(&[1, 1, 4]),
            stepped: Slot::default(),
            found: BTreeMap::new(),
            last_key: None,
        }
    }

    /// Starts the next step, and gives its outcome if it needed no flight.
    fn visit(
        &mut self,
        world: &mut World,
        errand: &mut Errand,
        mut walk: Walk,
    ) -> Option<Result<()>> {
        let address = walk.address(&errand.table.some_atlas(world));
        // A step that was given up may still run, and must not be taken for this one.
        self.stepped = Slot::default();
        let (stepped, deletes, limit) = (self.stepped.clone(), self.deletes, self.limit);
        let job = move |site: Site<'_>| {
            let (layout, mut copied) = (site.writer.records.layout(), Copied::default());
            let slice = (limit, &mut Slice::default());
            if deletes {
                walk.delete_step(site, slice, false)?;
            } else {
                walk.step(site, layout, slice, |writer, slice| {
                    writer.copy_out(layout, slice, &mut copied)
                })?;
            }
            *stepped.lock().unwrap() = Some((walk, copied));
            Ok(())
        };
        errand.visit(world, Atlas::address(&address), job)
    }

    fn take_step(&mut self, world: &mut World, table: &Subject) {
        let (walk, copied) = self.stepped.lock().unwrap().take().expect("the step has run");
        let name = table.name();
        for (key, value) in copied.iter(table.set.schema.layout) {
            let (key, value) = (table.key_of(key), table.values().decode(value));
            let token = &table.tokens[key];
            ensure!(
                self.range.bounds().contains(token),
                Check::Scan,
                "{name}: key {key} is out of range"
            );
            ensure!(
                self.found.insert(key, value).is_none(),
                Check::Scan,
                "{name}: key {key} came twice"
            );
            if let Some(last) = self.last_key.replace(key)
                && table.set.policy.tokenizer.is_ordered()
            {
                let falls = *token < table.tokens[last];
                ensure!(falls == walk.reverse, Check::Scan, "{name}: key {key} came after {last}");
            }
        }
        world.note(
            if walk.reverse { "step down" } else { "step up" },
            (self.deletes, self.last_key),
        );
        self.parts.pop();
        if world.dice.one_in(20) {
            self.parts.extend(
                walk.by_shard(&table.some_atlas(world)).into_iter().rev().map(|part| part.1),
            );
        } else {
            self.parts.extend((!walk.is_finished()).then_some(walk));
        }
    }

    /// Writes into the history what the walk has done to each key, or if not `is_complete` may have.
    fn record(&self, world: &World, table: &Subject, is_complete: bool) {
        let in_range = |&key: &usize| self.range.bounds().contains(&table.tokens[key]);
        for key in (0..table.key_count()).filter(in_range) {
            let act = match self.found.get(&key).copied() {
                _ if self.deletes => (Act::ERASE, is_complete.then_some(Seen::ERASED)),
                None if !is_complete => continue,
                value => (Act::GET, Some(Seen::of_value(value))),
            };
            table.history.borrow_mut().add(key, self.called..=world.tick, vec![act]);
        }
    }
}

impl Task for Sweep {
    fn step(&mut self, world: &mut World, errand: &mut Errand) -> bool {
        let table = errand.table.clone();
        let Some(walk) = self.parts.last().cloned() else {
            self.record(world, &table, true);
            world.note(if self.deletes { "range deleted" } else { "scanned" }, self.found.len());
            return true;
        };
        let outcome = if errand.flight.is_flying() {
            errand.fly(world).map(|ending| match ending {
                Ending::Abandoned => Err(None),
                _ => errand.flight.reply(errand.route(), 0).map(drop).map_err(Some),
            })
        } else if walk.is_finished() {
            self.parts.pop();
            None
        } else if world.is_calm || world.dice.one_in(self.slowness) {
            self.visit(world, errand, walk).map(|ran| ran.map_err(Some))
        } else {
            None
        };
        match outcome {
            None => {}
            Some(Ok(())) => self.take_step(world, &table),
            // The walk goes on from where it was, unless the table is gone.
            Some(Err(error)) => {
                error.iter().for_each(|error| errand.excuse(world, error));
                let is_over = matches!(error, Some(Error::TableDropped | Error::Closed));
                let is_in_doubt = error.is_none_or(|error| error.outcome() == Outcome::Unknown);
                if is_over || self.deletes && is_in_doubt {
                    self.record(world, &table, false);
                }
                return is_over;
            }
        }
        false
    }
}
