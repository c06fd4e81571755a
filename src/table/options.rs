//! A table's settings.

use crate::shard::ShardSet;
use crate::types::limits::MAX_SHARDS;
use crate::types::{Error, Result};

/// The settings of a table, for [`Store::table_with`](crate::Store::table_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableOptions {
    shards: Option<usize>,
}

impl TableOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cuts the table into this many shards. One that has keys takes at least 8 KiB, and holds at
    /// most 16 GiB. The default is 32 a core, falling to 4 a core from 64 cores on.
    pub fn shards(mut self, shards: usize) -> Self {
        self.shards = Some(shards);
        self
    }

    pub(crate) fn shards_on(&self, cores: usize) -> Result<usize> {
        match self.shards.unwrap_or(cores * (256 / cores).clamp(4, 32)) {
            shards @ 1..=MAX_SHARDS => Ok(shards),
            shards => {
                Err(Error::setting(format!("`shards` is {shards}, and must be 1 to {MAX_SHARDS}")))
            }
        }
    }

    pub(crate) fn check_against(&self, set: &ShardSet) -> Result<()> {
        let (name, has) = (&set.schema.name, set.map.shards().len());
        match self.shards.filter(|&asked| asked != has) {
            Some(asked) => {
                Err(Error::setting(format!("`shards` is {asked}, and table {name:?} has {has}")))
            }
            None => Ok(()),
        }
    }
}
