//! A store's tables, by name and by id, and its cores.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::{Roster, ShardSet};
use crate::raw::sync::unpoisoned;
use crate::types::{Error, Result, TableId};

#[derive(Default)]
pub(crate) struct Catalog(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    by_name: BTreeMap<String, Arc<ShardSet>>,
    by_id: HashMap<TableId, Arc<ShardSet>>,
    roster: Arc<Roster>,
    created: usize,
    is_closed: bool,
}

impl Catalog {
    fn with_open<R>(&self, work: impl FnOnce(&mut Contents) -> R) -> Result<R> {
        let mut contents = unpoisoned(self.0.lock());
        if contents.is_closed { Err(Error::Closed) } else { Ok(work(&mut contents)) }
    }

    /// The table of this name. If there is none, `create` is given the cores and the number of tables
    /// that there have been so far.
    pub(crate) fn open(
        &self,
        name: &str,
        create: impl Fn(Arc<Roster>, usize) -> Result<Arc<ShardSet>>,
    ) -> Result<Arc<ShardSet>> {
        loop {
            let (found, roster, created) = self.with_open(|contents| {
                (contents.by_name.get(name).cloned(), contents.roster.clone(), contents.created)
            })?;
            if let Some(set) = found {
                return Ok(set);
            }
            // The cores look here too, so the shards are not made under the lock. If the cores change
            // meanwhile, that change has missed the table, which is made again.
            let new = create(roster.clone(), created)?;
            self.with_open(|contents| {
                if Arc::ptr_eq(&roster, &contents.roster) && !contents.by_name.contains_key(name) {
                    contents.by_name.insert(name.into(), new.clone());
                    contents.by_id.insert(new.id, new.clone());
                    contents.created += 1;
                }
            })?;
        }
    }

    pub(crate) fn find(&self, id: TableId) -> Option<Arc<ShardSet>> {
        unpoisoned(self.0.lock()).by_id.get(&id).cloned()
    }

    /// All tables, in the order of their names.
    pub(crate) fn list(&self) -> Vec<Arc<ShardSet>> {
        unpoisoned(self.0.lock()).by_name.values().cloned().collect()
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        unpoisoned(self.0.lock()).roster.clone()
    }

    /// Changes the cores for the tables that are created from now on.
    pub(crate) fn change_roster(&self, edit: impl FnOnce(&mut Roster)) -> Result<()> {
        self.with_open(|contents| {
            let mut roster = Roster::clone(&contents.roster);
            edit(&mut roster);
            contents.roster = Arc::new(roster);
        })
    }

    /// Drops a table, and says whether there was one.
    pub(crate) fn remove(&self, name: &str) -> Result<bool> {
        self.with_open(|contents| {
            let Some(set) = contents.by_name.remove(name) else { return false };
            contents.by_id.remove(&set.id);
            // Under the lock, so that no core can have stopped before it gets the chore.
            set.retire(&contents.roster);
            true
        })
    }

    /// Drops every table, refuses new ones, and tells the cores to stop.
    pub(crate) fn close(&self) {
        let mut contents = unpoisoned(self.0.lock());
        contents.is_closed = true;
        contents.by_id.clear();
        let roster = contents.roster.clone();
        std::mem::take(&mut contents.by_name).values().for_each(|set| set.retire(&roster));
        drop(contents);
        roster.homes().for_each(|home| home.mailbox.close());
    }

    pub(crate) fn is_closed(&self) -> bool {
        unpoisoned(self.0.lock()).is_closed
    }
}
