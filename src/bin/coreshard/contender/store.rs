//! A table of the store as a contender.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use coreshard::{Backend, Scheme, ShardPages, Store, Table, TableOptions};

use super::store_client::{StoreClient, Stored};
use super::{Callers, Contender, Place};
use crate::driver::{Finished, Orders, drive};
use crate::reshaping::{self, Changes};
#[cfg(feature = "peers")]
use crate::traffic::Scanned;
use crate::traffic::{Arrays, Bytes, Layout, Script, Sizes, Texts, Words};

/// A table has settled when it has not changed for this long, and longer the more it holds.
const LEAST_QUIET: Duration = Duration::from_millis(100);
const BYTES_PER_QUIET_SECOND: f64 = 1e9;

/// How a store is opened. The default is the store's own.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub cpus: Option<Vec<usize>>,
    pub cores: Option<usize>,
    pub dedicated: bool,
    pub mail_only: bool,
    pub backend: Option<Backend>,
    /// A key-range table with default options, instead of a hash table.
    pub ordered: bool,
}

/// A store with one table, of any shape.
pub trait StoreContender: Contender {
    fn store(&self) -> &Store;

    fn locate_pages(&self) -> Result<Vec<ShardPages>>;

    /// Splits, moves and merges one shard.
    fn reshape_one(&self, changes: &Changes) -> Result<()>;

    /// Waits until the table has stopped splitting and merging by itself.
    fn settle(&self) {
        loop {
            let before = self.store().stats();
            let more = Duration::from_secs_f64(before.bytes as f64 / BYTES_PER_QUIET_SECOND);
            thread::sleep(LEAST_QUIET + more);
            if self.store().stats().reshapes == before.reshapes {
                return;
            }
        }
    }

    /// Checks every record on the core that owns it.
    #[cfg(feature = "peers")]
    fn fold_all(&self) -> Result<Scanned>;

    /// Makes room for `keys` keys, as the peers do when they are sized in advance.
    #[cfg(feature = "peers")]
    fn reserve(&self, keys: u64) -> Result<()>;
}

impl Settings {
    pub fn open(&self, sizes: Sizes) -> Result<Box<dyn StoreContender>> {
        let mut builder = Store::builder();
        if let Some(cpus) = &self.cpus {
            builder = builder.cpus(cpus.iter().copied());
        }
        if let Some(cores) = self.cores {
            builder = builder.cores(cores);
        }
        if self.dedicated {
            builder = builder.dedicated();
        }
        if self.mail_only {
            builder = builder.mail_only();
        }
        if let Some(backend) = self.backend {
            builder = builder.backend(backend);
        }
        let store = builder.open()?;
        match sizes.layout() {
            Layout::Words => StoreTable::<Words>::open(store, sizes, self.ordered),
            Layout::Arrays => StoreTable::<Arrays>::open(store, sizes, self.ordered),
            Layout::Bytes => StoreTable::<Bytes>::open(store, sizes, self.ordered),
            Layout::Texts => StoreTable::<Texts>::open(store, sizes, self.ordered),
        }
    }
}

/// Says on stderr what the host denied to `store`.
pub fn print_shortfalls(store: &Store) {
    for shortfall in store.shortfalls() {
        eprintln!("note: {shortfall}");
    }
}

struct StoreTable<S: Stored> {
    table: Table<S::Key, S::Value>,
    store: Store,
    sizes: Sizes,
    is_ordered: bool,
}

impl<S: Stored> StoreTable<S> {
    fn open(store: Store, sizes: Sizes, is_ordered: bool) -> Result<Box<dyn StoreContender>> {
        let scheme = if is_ordered { Scheme::KeyRanges } else { Scheme::HashRanges };
        let table = store.table_with("bench", TableOptions::new().scheme(scheme))?;
        Ok(Box::new(Self { table, store, sizes, is_ordered }))
    }

    fn run_on_cores(&self, scripts: Vec<Script>, orders: &Orders) -> Result<Vec<Finished>> {
        let cores: Vec<_> = self.store.cores().collect();
        let spawn = |(&core, script)| {
            let (table, orders) = (self.table.clone(), orders.clone());
            let call = move || drive(StoreClient::<S, true>::new(table), script, orders);
            self.store.spawn(core, call)
        };
        let tasks = cores.iter().cycle().zip(scripts).map(spawn).collect::<Result<Vec<_>, _>>()?;
        tasks.into_iter().map(|task| task.join()?).collect()
    }
}

impl<S: Stored> Contender for StoreTable<S> {
    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn is_ordered(&self) -> bool {
        self.is_ordered
    }

    #[cfg(feature = "peers")]
    fn scan_all(&self) -> Result<Option<Scanned>> {
        let mut scanned = Scanned::new(self.sizes.value);
        self.table.all().for_each(|key, value| scanned.see::<S>(key, value))?;
        Ok(Some(scanned))
    }

    fn run(
        &self,
        callers: &Callers,
        scripts: Vec<Script>,
        orders: &Orders,
    ) -> Result<Vec<Finished>> {
        let table = &self.table;
        match callers.place {
            Place::OnCore => self.run_on_cores(scripts, orders),
            Place::Threads => callers
                .run_on_threads(scripts, orders, || StoreClient::<S, false>::new(table.clone())),
            Place::Async => {
                callers.run_on_tokio(scripts, orders, || StoreClient::<S, true>::new(table.clone()))
            }
        }
    }
}

impl<S: Stored> StoreContender for StoreTable<S> {
    fn store(&self) -> &Store {
        &self.store
    }

    fn locate_pages(&self) -> Result<Vec<ShardPages>> {
        Ok(self.table.locate_pages()?)
    }

    fn reshape_one(&self, changes: &Changes) -> Result<()> {
        reshaping::reshape_one(&self.store, &self.table, changes)
    }

    #[cfg(feature = "peers")]
    fn fold_all(&self) -> Result<Scanned> {
        let lengths = self.sizes.value;
        Ok(self.table.all().fold(
            move || Scanned::new(lengths),
            Scanned::see::<S>,
            Scanned::then,
        )?)
    }

    #[cfg(feature = "peers")]
    fn reserve(&self, keys: u64) -> Result<()> {
        Ok(self.table.reserve(keys)?)
    }
}
