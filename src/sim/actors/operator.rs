//! Changes the layout and the cores, cancels some of that, and creates and drops tables.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::reshard::{Edit, Request, Stage, Ticket};
use crate::routing::ShardIndex;
use crate::shard::Roster;
use crate::sim::checks::{Layouts, Wish};
use crate::sim::subject::Subject;
use crate::sim::world::World;
use crate::types::CoreId;

const MOST_CHANGES: usize = 3;
const MOST_CORES: usize = 64;
const MOST_TABLES: usize = 3;

struct Change {
    name: &'static str,
    wish: Wish,
    ticket: Arc<Ticket>,
    /// As the change found them.
    before: Option<Layouts>,
    /// The steps for which it runs until it is cancelled, if it is to be.
    fuse: Option<usize>,
}

#[derive(Default)]
pub(in crate::sim) struct Operator {
    /// In the order in which the store makes them.
    changes: VecDeque<Change>,
    /// As it was a step ago.
    roster: Arc<Roster>,
}

/// Some of these make no sense, or will not by their turn.
fn draw(world: &mut World, table: &Subject) -> Option<(&'static str, Wish)> {
    let (atlas, roster) = (table.some_atlas(world), world.catalog.roster());
    let cores: Vec<CoreId> = roster.homes().map(|home| home.core).collect();
    let (dice, shards) = (&mut world.dice, atlas.map.len());
    let id = |index: usize| atlas.map.id(ShardIndex::new(index % shards));
    let (index, core) = (dice.below(shards), dice.pick(&cores));
    let edit = |name, edit| Some((name, Wish::Edit(table.set.clone(), edit)));
    match dice.below(16) {
        0..=7 if table.set.policy.scheme.slots().is_some() => {
            edit("reslot", Edit::Reslot(dice.below(10)))
        }
        0 | 1 => {
            edit("split at token", Edit::SplitAt(table.cut_near(dice.below(table.key_count()))))
        }
        2 | 3 => edit("split at median", Edit::SplitAtMedian(id(index))),
        4..=7 => edit("merge", Edit::Merge(id(index), id(index + 1))),
        8..=11 => edit("move", Edit::Move(id(index), core)),
        12 if cores.len() < MOST_CORES => {
            Some(("add core", Wish::Weigh(world.start_core(0)?, Some(1))))
        }
        13 => Some(("drain core", Wish::Weigh(core, Some(0)))),
        14 => Some(("weigh core", Wish::Weigh(core, Some(dice.within(1..4) as u32)))),
        _ => Some(("remove core", Wish::Weigh(core, None))),
    }
}

impl Operator {
    pub(in crate::sim) fn is_idle(&self) -> bool {
        self.changes.is_empty()
    }

    pub(in crate::sim) fn drop_table(world: &mut World, table: &Subject) {
        world.catalog.remove(table.name()).expect("the store is open");
        world.note("drop table", table.name());
    }

    pub(in crate::sim) fn act(&mut self, world: &mut World) {
        let tables = world.live_tables();
        let table = world.dice.pick(&tables);
        if world.dice.one_in(50) {
            if tables.len() < MOST_TABLES {
                Subject::create(world);
            }
            if tables.len() > 1 {
                Self::drop_table(world, &table);
            }
        } else if self.changes.len() < MOST_CHANGES
            && let Some((name, wish)) = draw(world, &table)
        {
            self.submit(world, name, wish);
        }
    }

    fn submit(&mut self, world: &mut World, name: &'static str, wish: Wish) {
        world.note("submit", (name, wish.to_string()));
        let request = match wish.clone() {
            Wish::Edit(set, edit) => Request::Table(set, edit),
            Wish::Weigh(core, weight) => Request::Weigh(core, weight),
        };
        let ticket = match world.reshaper.submit(request) {
            Ok(ticket) => ticket,
            Err(error) => return wish.excuse(world, &error, false),
        };
        let longest = world.dice.pick(&[1, 10, 40, 150]);
        let fuse = world.dice.one_in(3).then(|| world.dice.below(longest));
        if fuse == Some(0) {
            ticket.cancel();
        }
        self.changes.push_back(Change { name, wish, ticket, before: None, fuse });
    }

    /// Follows the change that is running. Called after every step, so that it sees the layouts just
    /// as the change found them and left them.
    pub(in crate::sim) fn watch(&mut self, world: &mut World) {
        let roster = std::mem::replace(&mut self.roster, world.catalog.roster());
        while let Some(change) = self.changes.front_mut() {
            let progress = change.ticket.progress();
            if progress.stage == Stage::Queued {
                return;
            }
            let before = change.before.get_or_insert_with(|| Layouts::of(world, roster.clone()));
            let Some(outcome) = change.ticket.outcome() else {
                change.fuse = change.fuse.map(|steps| steps.saturating_sub(1));
                if change.fuse == Some(0) {
                    change.ticket.cancel();
                }
                return;
            };
            change.wish.judge(world, before, &outcome, change.fuse == Some(0));
            let event = match progress.stage {
                Stage::Done => change.name,
                Stage::Cancelled if progress.records_copied > 0 => "copy undone",
                _ => "change not made",
            };
            world.note(event, progress.records_copied);
            if change.name == "move" && progress.records_copied > 0 {
                world.note("move across nodes", ());
            }
            self.changes.pop_front();
        }
    }
}
