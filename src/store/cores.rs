//! A store's cores: starting them, running tasks on them, and adding, draining and removing them.

use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

use futures_channel::oneshot;

use super::arenas::Arenas;
use super::{Change, Inner, Shortfall, Store};
use crate::message::Mailbox;
use crate::raw::Doorbell;
use crate::raw::sync::unpoisoned;
use crate::reshard::Request;
use crate::runtime::{self, Backend, CoreSpec, Spawner, Started, Task};
use crate::shard::{Chores, Home, role};
use crate::topology::{Cpu, Machine, Placement};
use crate::types::limits::MAX_CORES;
use crate::types::{CoreId, Error, Result};
use crate::worker::Worker;

/// Shared by the cores, so that the last one to stop gives all memory back.
pub(super) struct LastRites {
    pub(super) arenas: Arc<Arenas>,
    pub(super) _stopped: oneshot::Sender<()>,
}

impl Drop for LastRites {
    fn drop(&mut self) {
        self.arenas.discard_all();
    }
}

/// What a core got from the system.
#[derive(Clone)]
pub(super) struct Core {
    pub(super) cpu: Cpu,
    pub(super) backend: Backend,
    pub(super) is_pinned: bool,
    spawner: Arc<Spawner>,
}

pub(super) struct Cores {
    machine: Machine,
    last_rites: Weak<LastRites>,
    /// By id. That of a removed core stays until the id is used again.
    started: Mutex<Vec<Core>>,
    /// Locked for all the time that a core is starting or the cores are being joined.
    threads: Mutex<Vec<(CoreId, JoinHandle<()>)>>,
}

impl Cores {
    pub(super) fn new(machine: Machine, last_rites: Weak<LastRites>) -> Self {
        Self { machine, last_rites, started: Mutex::default(), threads: Mutex::default() }
    }

    pub(super) fn get(&self, core: CoreId) -> Option<Core> {
        unpoisoned(self.started.lock()).get(core.index()).cloned()
    }

    /// Waits for cores that have been told to stop. One that panicked has said why.
    pub(super) fn join(&self) {
        unpoisoned(self.threads.lock()).drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

impl Inner {
    pub(super) fn start_core(
        &self,
        cpu: Cpu,
        weight: u32,
        shortfalls: &mut Vec<Shortfall>,
    ) -> Result<CoreId> {
        let (settings, catalog) = (&self.settings, &self.dispatcher.catalog);
        let mut threads = unpoisoned(self.cores.threads.lock());
        let roster = catalog.roster();
        let core = roster.free_id();
        if core.index() >= MAX_CORES {
            return Err(Error::change(format!("a store has at most {MAX_CORES} cores")));
        }
        // A removed core of this id has been told to stop, and two must not run under one id.
        threads.extract_if(.., |(id, _)| *id == core).for_each(|(_, thread)| drop(thread.join()));
        let last_rites = self.cores.last_rites.upgrade().ok_or(Error::Closed)?;
        let arenas = self.arenas.for_core(
            (cpu.node, self.dispatcher.nodes_by_cpu.is_empty()),
            &roster,
            shortfalls,
        )?;
        let doorbell = Arc::new(Doorbell::default());
        let mailbox = Arc::new(Mailbox::new(settings.mailbox_capacity, doorbell.clone()));
        let chores = Arc::new(Chores::new(doorbell.clone()));
        let spawner = Arc::new(Spawner::new(doorbell.clone()));
        let (queues, store) =
            ((mailbox.clone(), chores.clone()), (catalog.clone(), self.reshaper.clone()));
        let spec = CoreSpec {
            store: self.dispatcher.store,
            core,
            cpu: cpu.id,
            backend: settings.backend.unwrap_or(Backend::Glommio),
            is_dedicated: settings.is_dedicated,
            worker: Worker::new(core, queues, store, !settings.is_dedicated),
            doorbell,
            spawner: spawner.clone(),
        };
        let (thread, Started { token, backend, is_pinned, glommio_refusal }) =
            runtime::start_core(spec, last_rites)?;
        threads.push((core, thread));
        let mut started = unpoisoned(self.cores.started.lock());
        let replaced = core.index()..started.len().min(core.index() + 1);
        started.splice(replaced, [Core { cpu, backend, is_pinned, spawner }]);
        drop(started);

        let keeper = settings.is_dedicated.then_some(token);
        let home = Arc::new(Home {
            core,
            node: cpu.node,
            mailbox: mailbox.clone(),
            chores,
            arenas,
            keeper,
        });
        let enrolled = match glommio_refusal.map(Shortfall::Glommio) {
            Some(refusal) if settings.backend.is_some() => {
                Err(Error::System(refusal.to_string().into()))
            }
            refusal => {
                shortfalls
                    .extend(refusal.into_iter().chain((!is_pinned).then_some(Shortfall::Pinning)));
                catalog.change_roster(|roster| roster.set(home, weight))
            }
        };
        enrolled.map(|()| core).inspect_err(|_| mailbox.close())
    }
}

impl Store {
    /// The store's cores.
    pub fn cores(&self) -> impl ExactSizeIterator<Item = CoreId> + use<> {
        let roster = self.0.dispatcher.catalog.roster();
        roster.homes().map(|home| home.core).collect::<Vec<_>>().into_iter()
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

    pub(crate) fn spawner(&self, core: CoreId) -> Result<Arc<Spawner>> {
        self.0.dispatcher.catalog.roster().home(core)?;
        Ok(self.0.cores.get(core).ok_or(Error::NoSuchCore(core))?.spawner)
    }

    /// Starts a core on a CPU, which may have one already, and gives it a weight of 1. Like
    /// [`open`](crate::Builder::open), it blocks until the thread is up.
    ///
    /// The change moves the core's share of every table to it. If that is cancelled, the core stays,
    /// with weight 0.
    pub fn add_core(&self, cpu: usize) -> Result<(CoreId, Change)> {
        role::check_call(true)?;
        let cpu = Placement { cpus: Some(vec![cpu]), cores: None }.plan(&self.0.cores.machine)?[0];
        let mut shortfalls = Vec::new();
        let core = self.0.start_core(cpu, 0, &mut shortfalls)?;
        Shortfall::report_new(shortfalls, &self.0.shortfalls);
        Ok((core, self.set_weight(core, 1)?))
    }

    /// Gives a core a weight of up to 100, and every table's shards to the cores in the new
    /// proportions. Shards that were moved by hand may move again.
    pub fn set_weight(&self, core: CoreId, weight: u32) -> Result<Change> {
        self.change(Request::Weigh(core, Some(weight)))
    }

    /// Moves all shards off a core, by giving it a weight of 0. It goes on running its tasks.
    pub fn drain_core(&self, core: CoreId) -> Result<Change> {
        self.set_weight(core, 0)
    }

    /// Drains a core and then stops it, which cancels its tasks. A later core may get its id.
    pub fn remove_core(&self, core: CoreId) -> Result<Change> {
        self.change(Request::Weigh(core, None))
    }
}
