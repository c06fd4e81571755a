//! Opens a store: plans the cores, reserves their memory and starts their threads.

use std::sync::Arc;

use futures_channel::oneshot;
use futures_util::FutureExt;

use super::{Builder, Core, Inner, Shortfall, Store, Threads};
use crate::dispatch::{Dispatcher, Port};
use crate::message::Mailbox;
use crate::raw::sync::unpoisoned;
use crate::raw::{Doorbell, HUGE_PAGE_BYTES, Region};
use crate::routing::KeyHasher;
use crate::runtime::{self, Backend, CoreSpec, Spawner, Started};
use crate::shard::{Catalog, Chores, Home};
use crate::storage::{ARENA_BYTES, Arena, Memory};
use crate::topology::{self, Cpu};
use crate::types::{CoreId, Error, Result, StoreId};
use crate::worker::Worker;

/// Shared by the cores, so that the last one to stop gives all memory back.
struct LastRites {
    arenas: Vec<Arc<Arena>>,
    _stopped: oneshot::Sender<()>,
}

impl Drop for LastRites {
    fn drop(&mut self) {
        self.arenas.iter().for_each(|arena| arena.discard_all());
    }
}

/// The cores that have started. If a later one does not, dropping this stops them.
#[derive(Default)]
struct Starting {
    ports: Vec<Port>,
    threads: Threads,
}

impl Drop for Starting {
    fn drop(&mut self) {
        self.ports.iter().for_each(|port| port.mailbox.close());
        self.threads.join();
    }
}

pub(super) fn start(settings: &Builder) -> Result<Store> {
    let machine = runtime::discover_machine()?;
    let cpus = settings.placement.plan(&machine)?;
    let seed = settings.seed.map_or_else(getrandom::u64, Ok);
    let seed =
        seed.map_err(|cause| Error::System(format!("no random seed: {cause}; set `seed`").into()))?;
    let usable_bytes = topology::usable_memory_bytes().unwrap_or(ARENA_BYTES);
    let limit_bytes = settings.memory_limit.unwrap_or(usable_bytes / 5 * 4);
    let memory = Arc::new(Memory::new(limit_bytes));
    let mut shortfalls = Vec::new();
    let arenas =
        reserve_arenas(&cpus, limit_bytes.min(2 * usable_bytes), &memory, &mut shortfalls)?;

    let (store, catalog) = (StoreId::fresh(), Arc::new(Catalog::default()));
    let (_stopped, stopped) = oneshot::channel();
    let last_rites = Arc::new(LastRites { arenas: arenas.concat(), _stopped });
    let (mut starting, mut homes, mut cores) = (Starting::default(), Vec::new(), Vec::new());
    for (cpu, arenas) in cpus.into_iter().zip(arenas) {
        let core = CoreId::new(cores.len() as u16);
        let doorbell = Arc::new(Doorbell::default());
        let mailbox = Arc::new(Mailbox::new(settings.mailbox_capacity, doorbell.clone()));
        let chores = Arc::new(Chores::new(doorbell.clone()));
        let spawner = Arc::new(Spawner::new(doorbell.clone()));
        let spec = CoreSpec {
            store,
            core,
            cpu: cpu.id,
            backend: settings.backend.unwrap_or(Backend::Glommio),
            is_dedicated: settings.is_dedicated,
            worker: Worker::new(core, mailbox.clone(), chores.clone(), catalog.clone()),
            doorbell,
            spawner: spawner.clone(),
        };
        let (thread, started) = runtime::start_core(spec, last_rites.clone())?;
        let Started { token, backend, is_pinned, glommio_refusal } = started;
        starting.ports.push(Port { mailbox, node: cpu.node });
        unpoisoned(starting.threads.cores.get_mut()).push(thread);
        match glommio_refusal.map(Shortfall::Glommio) {
            Some(refusal) if settings.backend.is_some() => {
                return Err(Error::System(refusal.to_string().into()));
            }
            refusal => shortfalls.extend(refusal),
        }
        shortfalls.extend((!is_pinned).then_some(Shortfall::Pinning));
        homes.push(Home { arenas, keeper: settings.is_dedicated.then_some(token), chores });
        cores.push(Core { cpu, backend, is_pinned, spawner });
    }

    let dispatcher = Dispatcher {
        store,
        ports: std::mem::take(&mut starting.ports).into(),
        catalog,
        reads_directly: !settings.is_mail_only,
        borrows: !settings.is_mail_only && !settings.is_dedicated,
        nodes_by_cpu: machine.nodes_by_cpu(),
    };
    Ok(Store(Arc::new(Inner {
        dispatcher,
        memory,
        homes: homes.into(),
        cores: cores.into(),
        hasher: KeyHasher::new(seed),
        timeout: settings.timeout,
        shortfalls: report_once(shortfalls),
        stopped: stopped.shared(),
        threads: std::mem::take(&mut starting.threads),
    })))
}

fn report_once(all: Vec<Shortfall>) -> Vec<Shortfall> {
    let mut reported: Vec<Shortfall> = Vec::new();
    for shortfall in all {
        if !reported
            .iter()
            .any(|other| std::mem::discriminant(other) == std::mem::discriminant(&shortfall))
        {
            tracing::warn!("{shortfall}");
            reported.push(shortfall);
        }
    }
    reported
}

/// The arenas of each core. Addresses are cheap, so there are enough for twice the limit however
/// unevenly it is used, as far as the size of an arena allows.
fn reserve_arenas(
    cpus: &[Cpu],
    limit_bytes: usize,
    memory: &Arc<Memory>,
    shortfalls: &mut Vec<Shortfall>,
) -> Result<Vec<Vec<Arc<Arena>>>> {
    let wanted = (2 * limit_bytes).next_multiple_of(HUGE_PAGE_BYTES) + 4 * HUGE_PAGE_BYTES;
    let per_core = wanted.div_ceil(ARENA_BYTES * cpus.len());
    let reserve_all = |bytes| (0..cpus.len() * per_core).map(|_| Region::reserve(bytes)).collect();
    let mut bytes = wanted.min(ARENA_BYTES);
    let mut regions: std::io::Result<Vec<Region>> = reserve_all(bytes);
    while regions.is_err() && bytes > 4 * HUGE_PAGE_BYTES {
        bytes = (bytes / 2).next_multiple_of(HUGE_PAGE_BYTES);
        // Addresses are rationed, so take them only where as many again are left for the process.
        regions = reserve_all(2 * bytes).and_then(|trial: Vec<Region>| {
            drop(trial);
            reserve_all(bytes)
        });
    }
    let regions = regions.map_err(|cause| {
        Error::System(
            format!("cannot reserve addresses for records: {cause}; raise `ulimit -v`").into(),
        )
    })?;
    if bytes * regions.len() < limit_bytes {
        shortfalls.push(Shortfall::AddressSpace(bytes * regions.len()));
    }
    let mut arena = |region: &Region, cpu: &Cpu| {
        // A kernel built without NUMA has one node, and nothing to bind to.
        let refusal =
            region.bind(cpu.node).err().filter(|cause| cause.raw_os_error() != Some(libc::ENOSYS));
        shortfalls.extend(refusal.map(|cause| Shortfall::NumaBinding(cause.to_string())));
        Arc::new(Arena::new(region.clone(), memory.clone()))
    };
    let of_core =
        |(regions, cpu): (&[Region], _)| regions.iter().map(|region| arena(region, cpu)).collect();
    Ok(regions.chunks(per_core).zip(cpus).map(of_core).collect())
}
