//! The store: its cores, its tables and its life.

mod arenas;
mod builder;
mod change;
mod cores;
mod shortfall;
mod start;
mod stats;

use std::fmt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub use builder::Builder;
pub use change::Change;
use futures_channel::oneshot;
use futures_util::future::Shared;
pub use shortfall::Shortfall;
pub use stats::{CoreStats, Operations, ShardStats, Stats};

use self::arenas::Arenas;
use self::cores::Cores;
use crate::dispatch::Dispatcher;
use crate::reshard::Reshaper;
use crate::routing::KeyHasher;
use crate::runtime::Timer;
use crate::shard::{Roster, Schema, ShardSet, role};
use crate::storage::Shape;
use crate::table::{Codec, Settings, Table, TableOptions, Widths};
use crate::types::limits::MAX_NAME_BYTES;
use crate::types::{Error, Result};

/// A set of cores and the tables that they own. Clones are handles to the same store.
///
/// The store closes on [`close`](Self::close), or when the last handle to it or to one of its tables
/// drops. A task that holds such a handle keeps it open.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) dispatcher: Dispatcher,
    pub(crate) arenas: Arc<Arenas>,
    pub(crate) timer: Timer,
    reshaper: Arc<Reshaper>,
    cores: Cores,
    hasher: KeyHasher,
    settings: Builder,
    shortfalls: Vec<Shortfall>,
    /// Completes when the last core has stopped and the memory is freed.
    stopped: Shared<oneshot::Receiver<()>>,
}

impl Inner {
    fn tell_cores_to_stop(&self) {
        self.dispatcher.catalog.close();
        self.reshaper.close();
    }

    /// Waits for cores that have been told to stop, and then ends the timer.
    fn join_threads(&self) {
        self.cores.join();
        let timer = self.timer.stop().filter(|timer| timer.thread().id() != thread::current().id());
        drop(timer.map(JoinHandle::join));
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.tell_cores_to_stop();
        // A core cannot wait for itself, nor a write closure for the core that wants its shard.
        if role::check_call(true).is_ok() {
            self.join_threads();
        }
        self.timer.stop();
    }
}

/// A table's name and the names of its types.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo {
    /// The name that the table was opened by.
    pub name: String,
    /// The [`Codec::type_name`] of its keys.
    pub key_type: String,
    /// The [`Codec::type_name`] of its values.
    pub value_type: String,
}

impl Store {
    /// Starts with the defaults: a core on each CPU that the process may use, sleeping when idle.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Opens the table of this name, and creates it if there is none.
    ///
    /// Fails with [`Error::WrongType`] if it exists with other types.
    pub fn table<K: Codec + ?Sized, V: Codec + ?Sized>(&self, name: &str) -> Result<Table<K, V>> {
        self.table_with(name, TableOptions::default())
    }

    /// Like [`table`](Self::table), with options. A table that exists must have been created with
    /// those that are set.
    pub fn table_with<K, V>(&self, name: &str, options: TableOptions<K>) -> Result<Table<K, V>>
    where
        K: Codec + ?Sized,
        V: Codec + ?Sized,
    {
        let (key_type, value_type) = (K::type_name(), V::type_name());
        let layout = Widths::<K, V>::default().layout();
        let set = self.open_set(
            Schema { name: name.into(), key_type, value_type, layout },
            options.into_settings(),
        )?;
        Ok(Table::new(self.clone(), set, self.0.settings.timeout))
    }

    fn open_set(&self, schema: Schema, settings: Settings) -> Result<Arc<ShardSet>> {
        role::check_call(false)?;
        if !(1..=MAX_NAME_BYTES).contains(&schema.name.len()) {
            let len = schema.name.len();
            return Err(Error::setting(format!(
                "a table's name has 1 to {MAX_NAME_BYTES} bytes, not {len}"
            )));
        }
        let policy = settings.policy(self.0.hasher)?;
        let create = |roster: Arc<Roster>, turn| {
            let cuts = settings.first_layout(&roster, turn)?;
            Ok(ShardSet::new(schema.clone(), policy, &cuts, roster, turn))
        };
        let set = self.0.dispatcher.catalog.open(&schema.name, create)?;
        if set.schema != schema {
            let types = |schema: &Schema| format!("<{}, {}>", schema.key_type, schema.value_type);
            let (name, stored, asked) = (&schema.name, types(&set.schema), types(&schema));
            return Err(Error::WrongType(
                format!("table {name:?} holds {stored}, not {asked}").into(),
            ));
        }
        settings.check_against(&schema.name, &set.policy)?;
        Ok(set)
    }

    /// The tables, in the order of their names.
    pub fn tables(&self) -> Vec<TableInfo> {
        let info = |set: Arc<ShardSet>| {
            let Schema { name, key_type, value_type, .. } = set.schema.clone();
            TableInfo { name, key_type, value_type }
        };
        self.0.dispatcher.catalog.list().into_iter().map(info).collect()
    }

    /// Drops a table, and says whether there was one. This does not wait: the cores free its memory
    /// in the background, and its handles fail with [`Error::TableDropped`] from now on.
    pub fn drop_table(&self, name: &str) -> Result<bool> {
        role::check_call(false)?;
        self.0.dispatcher.catalog.remove(name)
    }

    /// What the store asked of the host and did not get. It runs without, but more slowly.
    pub fn shortfalls(&self) -> &[Shortfall] {
        &self.0.shortfalls
    }

    /// Closes the store for all its handles, and waits until its threads have ended and its memory
    /// is freed. Each call in flight gets its result or [`Error::Closed`], and tasks are cancelled.
    pub fn close(&self) -> Result<()> {
        role::check_call(true)?;
        self.0.tell_cores_to_stop();
        self.0.join_threads();
        Ok(())
    }

    /// The async twin of [`close`](Self::close).
    pub async fn close_async(&self) -> Result<()> {
        role::check_call(false)?;
        self.0.tell_cores_to_stop();
        // Nothing is ever sent: the last core drops the sender.
        let _ = self.0.stopped.clone().await;
        self.0.timer.stop();
        Ok(())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<_> =
            self.cores().filter_map(|core| Some(self.0.cores.get(core)?.cpu.id.index())).collect();
        let tables: Vec<_> = self.tables().into_iter().map(|table| table.name).collect();
        let closed = self.0.dispatcher.catalog.is_closed();
        f.debug_struct("Store")
            .field("cpus", &cpus)
            .field("tables", &tables)
            .field("closed", &closed)
            .finish()
    }
}
