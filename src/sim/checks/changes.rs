//! What a change of layout must leave behind: what was asked for, or else what it found.

use std::fmt;
use std::sync::Arc;

use super::{Check, ensure};
use crate::reshard::Edit;
use crate::shard::{Atlas, Roster, ShardSet};
use crate::sim::world::World;
use crate::types::{CoreId, Error, Result};

/// A request that is kept after it has been submitted.
#[derive(Clone)]
pub(in crate::sim) enum Wish {
    Edit(Arc<ShardSet>, Edit),
    Weigh(CoreId, Option<u32>),
}

/// The cores and every table's map at one time.
pub(in crate::sim) struct Layouts {
    roster: Arc<Roster>,
    tables: Vec<(Arc<ShardSet>, Arc<Atlas>)>,
}

impl Layouts {
    /// A change's first step sets a weight and touches no table, so `roster` is from before that.
    pub(in crate::sim) fn of(world: &World, roster: Arc<Roster>) -> Self {
        let tables = world.catalog.list().into_iter().map(|set| (set.clone(), set.atlas()));
        Self { roster, tables: tables.collect() }
    }
}

impl Wish {
    /// Checks that something has happened which explains an error.
    pub(in crate::sim) fn excuse(&self, world: &World, error: &Error, is_cancelled: bool) {
        let has_cause = match (error, self) {
            (Error::ChangeCancelled, _) => is_cancelled,
            (Error::Closed, _) => world.catalog.is_closed(),
            (Error::TableDropped, Self::Edit(set, _)) => set.is_gone(),
            (Error::NoSuchShard(shard), Self::Edit(set, _)) => {
                set.atlas().map.find(*shard).is_none()
            }
            (Error::NoSuchCore(core), _) => world.catalog.roster().get(*core).is_none(),
            _ => matches!(error, Error::InvalidChange(_)),
        };
        ensure!(has_cause, Check::Errors, "{self}: {error:?} has no cause");
    }

    pub(in crate::sim) fn judge(
        &self,
        world: &World,
        before: &Layouts,
        outcome: &Result<()>,
        is_cancelled: bool,
    ) {
        let roster = world.catalog.roster();
        let mut tables = before.tables.iter().filter(|(set, _)| !set.is_gone());
        if let Err(error) = outcome {
            // A core that was missing at the start may have a successor by now.
            if !matches!(*error, Error::NoSuchCore(core) if before.roster.get(core).is_none()) {
                self.excuse(world, error, is_cancelled);
            }
            for (set, old) in tables {
                let (old, new) = (old.map.cuts(), set.atlas().map.cuts());
                ensure!(
                    old == new,
                    Check::Change,
                    "{self} ended in {error:?}, and made {old:?} into {new:?}"
                );
            }
            let is_kept = |core| before.roster.weight(core) == roster.weight(core);
            let are_kept = before.roster.homes().all(|home| is_kept(home.core));
            ensure!(
                are_kept || *error == Error::Closed,
                Check::Change,
                "{self} ended in {error:?}, and changed a weight"
            );
        } else {
            let is_granted = match self {
                Self::Edit(table, edit) => tables
                    .find(|(set, _)| set.id == table.id)
                    .is_none_or(|(set, old)| is_edited(edit, old, &set.atlas())),
                Self::Weigh(core, weight) => {
                    roster.get(*core).map(|_| roster.weight(*core)) == *weight
                }
            };
            ensure!(is_granted, Check::Change, "{self} is done, and does not show");
        }
        for set in world.catalog.list() {
            let idle = set.atlas().map.cuts().into_iter().find(|cut| roster.weight(cut.core) == 0);
            ensure!(
                idle.is_none(),
                Check::Change,
                "after {self}, {:?} has {idle:?} on a core of weight 0",
                set.schema.name
            );
        }
    }
}

fn is_edited(edit: &Edit, old: &Atlas, new: &Atlas) -> bool {
    let (old, new) = (&old.map, &new.map);
    match *edit {
        Edit::SplitAt(ref token) => {
            new.len() == old.len() + 1 && new.cuts().iter().any(|cut| cut.start == *token)
        }
        Edit::SplitAtMedian(_) => new.len() == old.len() + 1,
        Edit::Merge(one, other) => {
            new.len() == old.len() - 1 && new.find(one).is_some() != new.find(other).is_some()
        }
        Edit::Move(shard, core) => new.find(shard).is_some_and(|index| new.owner(index) == core),
        Edit::Reslot(slots) => new.len() == slots,
        _ => unreachable!("only the store asks for other edits"),
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edit(set, edit) => write!(f, "{edit:?} of {:?}", set.schema.name),
            Self::Weigh(core, weight) => write!(f, "weight {weight:?} for core {core}"),
        }
    }
}
