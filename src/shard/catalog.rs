//! A store's tables, by name and by id.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::ShardSet;
use crate::raw::sync::unpoisoned;
use crate::types::{Error, Result, TableId};

#[derive(Default)]
pub(crate) struct Catalog(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    by_name: BTreeMap<String, Arc<ShardSet>>,
    by_id: HashMap<TableId, Arc<ShardSet>>,
    created: usize,
    is_closed: bool,
}

impl Catalog {
    fn with_open<R>(&self, use_tables: impl FnOnce(&mut Tables) -> R) -> Result<R> {
        let mut tables = unpoisoned(self.0.lock());
        if tables.is_closed { Err(Error::Closed) } else { Ok(use_tables(&mut tables)) }
    }

    /// The table of this name. If there is none, `create` is told how many there have been so far.
    pub(crate) fn open(
        &self,
        name: &str,
        create: impl FnOnce(usize) -> Arc<ShardSet>,
    ) -> Result<Arc<ShardSet>> {
        let created =
            self.with_open(|tables| tables.by_name.get(name).cloned().ok_or(tables.created))?;
        // The cores look here too, so the shards are not made under the lock.
        created.or_else(|created| {
            let new = create(created);
            self.with_open(|tables| {
                let set = tables.by_name.entry(name.into()).or_insert(new).clone();
                tables.by_id.insert(set.id, set.clone());
                tables.created += 1;
                set
            })
        })
    }

    pub(crate) fn find(&self, id: TableId) -> Option<Arc<ShardSet>> {
        unpoisoned(self.0.lock()).by_id.get(&id).cloned()
    }

    /// All tables, in the order of their names.
    pub(crate) fn list(&self) -> Vec<Arc<ShardSet>> {
        unpoisoned(self.0.lock()).by_name.values().cloned().collect()
    }

    /// Drops a table, and says whether there was one.
    pub(crate) fn remove(&self, name: &str) -> Result<bool> {
        self.with_open(|tables| {
            let Some(set) = tables.by_name.remove(name) else { return false };
            tables.by_id.remove(&set.id);
            // Under the lock, so that no core can have stopped before it gets the chore.
            set.retire();
            true
        })
    }

    /// Drops every table, and refuses new ones.
    pub(crate) fn close(&self) {
        let mut tables = unpoisoned(self.0.lock());
        let closed = Tables { is_closed: true, ..Tables::default() };
        std::mem::replace(&mut *tables, closed).by_name.values().for_each(ShardSet::retire);
    }

    pub(crate) fn is_closed(&self) -> bool {
        unpoisoned(self.0.lock()).is_closed
    }
}
