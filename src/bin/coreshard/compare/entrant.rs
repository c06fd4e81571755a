//! Who takes part in a cell: a peer, or the store in one of its set-ups, all on the same CPUs.

use std::cell::RefCell;
use std::sync::mpsc;

use anyhow::{Result, ensure};
use coreshard::Store;
use serde::{Deserialize, Serialize};

use crate::contender::peers::{Peer, Tuning};
use crate::contender::store::{Settings, StoreContender};
use crate::contender::{Callers, Contender, Place};
use crate::traffic::Sizes;

/// The CPUs that each contender gets, for its callers and executors together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rig {
    pub cpus: Vec<usize>,
    /// On each CPU, where callers are tasks.
    pub tasks: usize,
}

impl Rig {
    /// A caller's CPU, and the others.
    pub fn split(&self) -> Result<(usize, &[usize])> {
        ensure!(self.cpus.len() > 1, "a caller beside a dedicated core needs two CPUs");
        Ok((self.cpus[0], &self.cpus[1..]))
    }
}

/// How the store is opened and called.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Setup {
    /// Tasks on dedicated cores.
    Cores,
    /// The same, with direct reads off.
    Mail,
    /// Default settings, and a blocking caller on every CPU.
    Threads,
    /// Default settings, and tokio tasks on every CPU.
    Async,
    /// One blocking caller, and dedicated cores on the other CPUs.
    Remote,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Entrant {
    Store(Setup),
    Peer(Peer),
}

impl Entrant {
    pub fn peers() -> impl Iterator<Item = Self> {
        Peer::ALL.into_iter().map(Self::Peer)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Store(_) => "coreshard",
            Self::Peer(peer) => peer.name(),
        }
    }

    /// The entrant whose table this one can use, since they differ only in their callers.
    pub fn table_owner(self) -> Self {
        if self == Self::Store(Setup::Async) { Self::Store(Setup::Threads) } else { self }
    }

    pub fn callers(self, rig: &Rig) -> Callers {
        let (place, cpus) = match self {
            Self::Store(Setup::Cores | Setup::Mail) => (Place::OnCore, &rig.cpus[..]),
            Self::Store(Setup::Threads) | Self::Peer(_) => (Place::Threads, &rig.cpus[..]),
            Self::Store(Setup::Async) => (Place::Async, &rig.cpus[..]),
            Self::Store(Setup::Remote) => (Place::Threads, &rig.cpus[..1]),
        };
        Callers { place, cpus: cpus.to_vec(), tasks: rig.tasks }
    }

    /// Opens an empty table with room for `capacity` keys.
    pub fn open(
        self,
        rig: &Rig,
        sizes: Sizes,
        capacity: u64,
        short_pauses: bool,
    ) -> Result<Opened> {
        match self {
            Self::Peer(peer) => {
                let tuning =
                    Tuning { capacity: capacity as usize, cpus: rig.cpus.len(), short_pauses };
                Ok(Opened::Peer(peer.open(sizes, tuning)))
            }
            Self::Store(setup) => {
                let settings = setup.settings(rig)?;
                let table = settings.open(sizes)?;
                if capacity > 0 {
                    table.reserve(capacity)?;
                }
                Ok(Opened::Store { hold: RefCell::default(), table, dedicated: settings.dedicated })
            }
        }
    }
}

impl Setup {
    pub fn settings(self, rig: &Rig) -> Result<Settings> {
        let cpus = if self == Self::Remote { rig.split()?.1 } else { &rig.cpus };
        Ok(Settings {
            cpus: Some(cpus.to_vec()),
            dedicated: !matches!(self, Self::Threads | Self::Async),
            mail_only: self == Self::Mail,
            ..Settings::default()
        })
    }
}

pub enum Opened {
    Peer(Box<dyn Contender>),
    Store {
        /// While these live, the cores are parked. They are first so that they drop first.
        hold: RefCell<Vec<mpsc::Sender<()>>>,
        table: Box<dyn StoreContender>,
        dedicated: bool,
    },
}

impl Opened {
    pub fn contender(&self) -> &dyn Contender {
        match self {
            Self::Peer(map) => &**map,
            Self::Store { table, .. } => &**table,
        }
    }

    /// Stops dedicated cores from polling, which would take CPU time from whoever is measured.
    pub fn park(&self) -> Result<()> {
        if let Self::Store { hold, table, dedicated: true } = self {
            hold.replace(block_cores(table.store())?);
        }
        Ok(())
    }

    /// Lets parked cores run for the length of `work`.
    pub fn unparked<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        if let Self::Store { hold, .. } = self {
            hold.borrow_mut().clear();
        }
        let result = work()?;
        self.park()?;
        Ok(result)
    }
}

/// Blocks the thread of every core until the sender returned for it is dropped.
fn block_cores(store: &Store) -> Result<Vec<mpsc::Sender<()>>> {
    let block = |core| {
        let (hold, released) = mpsc::channel();
        let (arrive, arrived) = mpsc::channel();
        let _task = store.spawn(core, move || async move {
            if arrive.send(()).is_ok() {
                released.iter().for_each(drop);
            }
        })?;
        arrived.recv()?;
        Ok(hold)
    };
    store.cores().map(block).collect()
}
