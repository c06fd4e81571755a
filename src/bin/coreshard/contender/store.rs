//! A table of the store as a contender.

use anyhow::Result;
use coreshard::{Backend, ShardPages, Store, Table};

use super::store_client::{StoreClient, Stored};
use super::{Callers, Contender, Place};
use crate::driver::{Finished, Orders, drive};
use crate::traffic::{Arrays, Bytes, Layout, Script, Sizes, Words};

/// How a store is opened. The default is the store's own.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub cpus: Option<Vec<usize>>,
    pub cores: Option<usize>,
    pub dedicated: bool,
    pub mail_only: bool,
    pub backend: Option<Backend>,
}

/// A store with one table, of any shape.
pub trait StoreContender: Contender {
    fn store(&self) -> &Store;

    fn locate_pages(&self) -> Result<Vec<ShardPages>>;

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
            Layout::Words => StoreTable::<Words>::open(store, sizes),
            Layout::Arrays => StoreTable::<Arrays>::open(store, sizes),
            Layout::Bytes => StoreTable::<Bytes>::open(store, sizes),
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
}

impl<S: Stored> StoreTable<S> {
    fn open(store: Store, sizes: Sizes) -> Result<Box<dyn StoreContender>> {
        Ok(Box::new(Self { table: store.table("bench")?, store, sizes }))
    }

    fn run_on_cores(&self, scripts: Vec<Script>, orders: Orders) -> Result<Vec<Finished>> {
        let cores: Vec<_> = self.store.cores().collect();
        let spawn = |(&core, script)| {
            let table = self.table.clone();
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

    fn run(
        &self,
        callers: &Callers,
        scripts: Vec<Script>,
        orders: Orders,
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

    #[cfg(feature = "peers")]
    fn reserve(&self, keys: u64) -> Result<()> {
        Ok(self.table.reserve(keys)?)
    }
}
