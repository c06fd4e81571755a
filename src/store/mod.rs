//! The store: its cores, its tables and its life.

mod builder;
mod shortfall;
mod start;
mod stats;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use builder::Builder;
use futures_util::future::Shared;
pub use shortfall::Shortfall;
pub use stats::{CoreStats, Operations, ShardStats, Stats};

use crate::dispatch::Dispatcher;
use crate::raw::sync::unpoisoned;
use crate::routing::KeyHasher;
use crate::runtime::{Backend, Spawner, Task, Timer};
use crate::shard::{Home, Schema, ShardSet, role};
use crate::storage::{Memory, Shape};
use crate::table::{Codec, Table, TableOptions, Widths};
use crate::topology::Cpu;
use crate::types::limits::MAX_NAME_BYTES;
use crate::types::{CoreId, Error, Result};

/// A set of cores and the tables that they own. Clones are handles to the same store.
///
/// The store closes on [`close`](Self::close), or when the last handle to it or to one of its tables
/// drops. A task that holds such a handle keeps it open.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) dispatcher: Dispatcher,
    pub(crate) memory: Arc<Memory>,
    homes: Arc<[Home]>,
    cores: Box<[Core]>,
    hasher: KeyHasher,
    timeout: Option<Duration>,
    shortfalls: Vec<Shortfall>,
    /// Completes when the last core has stopped and the memory is freed.
    stopped: Shared<futures_channel::oneshot::Receiver<()>>,
    pub(crate) threads: Threads,
}

struct Core {
    cpu: Cpu,
    backend: Backend,
    is_pinned: bool,
    spawner: Arc<Spawner>,
}

#[derive(Default)]
pub(crate) struct Threads {
    cores: Mutex<Vec<JoinHandle<()>>>,
    pub(crate) timer: Timer,
}

impl Threads {
    /// Waits for cores that have been told to stop, and then ends the timer.
    fn join(&self) {
        // A core that panicked has closed its mailbox and said why.
        unpoisoned(self.cores.lock()).drain(..).for_each(|core| drop(core.join()));
        let timer = self.timer.stop().filter(|timer| timer.thread().id() != thread::current().id());
        drop(timer.map(JoinHandle::join));
    }
}

impl Inner {
    fn tell_cores_to_stop(&self) {
        self.dispatcher.catalog.close();
        self.dispatcher.ports.iter().for_each(|port| port.mailbox.close());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.tell_cores_to_stop();
        // A core cannot wait for itself, nor a write closure for the core that wants its shard.
        if role::check_call(true).is_ok() {
            self.threads.join();
        }
        self.threads.timer.stop();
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

    /// Like [`table`](Self::table), with options. A table that exists must already have them.
    pub fn table_with<K, V>(&self, name: &str, options: TableOptions) -> Result<Table<K, V>>
    where
        K: Codec + ?Sized,
        V: Codec + ?Sized,
    {
        let (key_type, value_type) = (K::type_name(), V::type_name());
        let layout = Widths::<K, V>::default().layout();
        let set =
            self.open_set(Schema { name: name.into(), key_type, value_type, layout }, options)?;
        Ok(Table::new(self.clone(), set, self.0.timeout))
    }

    fn open_set(&self, schema: Schema, options: TableOptions) -> Result<Arc<ShardSet>> {
        role::check_call(false)?;
        if !(1..=MAX_NAME_BYTES).contains(&schema.name.len()) {
            let len = schema.name.len();
            return Err(Error::setting(format!(
                "a table's name has 1 to {MAX_NAME_BYTES} bytes, not {len}"
            )));
        }
        let Inner { dispatcher, hasher, homes, .. } = &*self.0;
        let shards = options.shards_on(homes.len())?;
        let create = |turn| ShardSet::new(schema.clone(), *hasher, shards, homes.clone(), turn);
        let set = dispatcher.catalog.open(&schema.name, create)?;
        if set.schema != schema {
            let types = |schema: &Schema| format!("<{}, {}>", schema.key_type, schema.value_type);
            let (name, stored, asked) = (&schema.name, types(&set.schema), types(&schema));
            return Err(Error::WrongType(
                format!("table {name:?} holds {stored}, not {asked}").into(),
            ));
        }
        options.check_against(&set)?;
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

    /// The store's cores.
    pub fn cores(&self) -> impl ExactSizeIterator<Item = CoreId> + use<> {
        (0..self.0.cores.len() as u16).map(CoreId::new)
    }

    /// The core that the calling thread is, if it is one of this store's.
    pub fn current_core(&self) -> Option<CoreId> {
        role::core_of(self.0.dispatcher.store)
    }

    /// Runs a task on a core, where operations on that core's keys need no mail. `start` is called
    /// there, so its future need not be `Send`.
    ///
    /// The task shares a thread with the core's shards. It must use the `_async` calls, and must not
    /// block or compute for long between awaits.
    ///
    /// ```
    /// # fn main() -> coreshard::Result<()> {
    /// let store = coreshard::Store::builder().open()?;
    /// let hits = store.table::<str, u64>("hits")?;
    /// let core = hits.core_of("home")?;
    /// let task = store.spawn(core, move || async move { hits.incr_async("home", 1).await })?;
    /// assert_eq!(task.join()??, 1);
    /// # Ok(()) }
    /// ```
    pub fn spawn<Fut>(
        &self,
        core: CoreId,
        start: impl FnOnce() -> Fut + Send + 'static,
    ) -> Result<Task<Fut::Output>>
    where
        Fut: Future<Output: Send + 'static> + 'static,
    {
        role::check_call(false)?;
        self.spawner(core)?.spawn(start)
    }

    pub(crate) fn spawner(&self, core: CoreId) -> Result<&Spawner> {
        Ok(&self.0.cores.get(core.index()).ok_or(Error::NoSuchCore(core))?.spawner)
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
        self.0.threads.join();
        Ok(())
    }

    /// The async twin of [`close`](Self::close).
    pub async fn close_async(&self) -> Result<()> {
        role::check_call(false)?;
        self.0.tell_cores_to_stop();
        // Nothing is ever sent: the last core drops the sender.
        let _ = self.0.stopped.clone().await;
        self.0.threads.timer.stop();
        Ok(())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<_> = self.0.cores.iter().map(|core| core.cpu.id.index()).collect();
        let tables: Vec<_> = self.tables().into_iter().map(|table| table.name).collect();
        let closed = self.0.dispatcher.catalog.is_closed();
        f.debug_struct("Store")
            .field("cpus", &cpus)
            .field("tables", &tables)
            .field("closed", &closed)
            .finish()
    }
}
