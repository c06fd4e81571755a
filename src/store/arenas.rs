//! Reserves the addresses of a store's arenas, binds them to nodes, and deals them to cores.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::Shortfall;
use crate::raw::sync::unpoisoned;
use crate::raw::{HUGE_PAGE_BYTES, Region};
use crate::runtime;
use crate::shard::Roster;
use crate::storage::{ARENA_BYTES, Arena, Memory};
use crate::topology;
use crate::types::{Error, NodeId, Result};

const LEAST_ARENA_BYTES: usize = 4 * HUGE_PAGE_BYTES;

pub(crate) struct Arenas {
    pub(crate) memory: Arc<Memory>,
    bytes_each: usize,
    per_core: usize,
    /// An arena outlives its core, since shards that have moved within the node stay in it.
    all: Mutex<Vec<Arc<Arena>>>,
    provisioner: Mutex<Option<JoinHandle<()>>>,
}

fn no_addresses(cause: io::Error) -> Error {
    Error::System(
        format!("cannot reserve addresses for records: {cause}; raise `ulimit -v`").into(),
    )
}

impl Arenas {
    /// Addresses are cheap, so each arena can take twice the limit if its size allows. Arenas are not,
    /// since each keeps some spare pages, so there are only enough for the limit and a half.
    pub(super) fn plan(
        limit_bytes: Option<usize>,
        cores: usize,
        shortfalls: &mut Vec<Shortfall>,
    ) -> Result<Self> {
        let usable_bytes = topology::usable_memory_bytes().unwrap_or(ARENA_BYTES);
        let limit_bytes = limit_bytes.unwrap_or(usable_bytes / 5 * 4);
        let needed = limit_bytes.min(2 * usable_bytes);
        let wanted = (2 * needed).next_multiple_of(HUGE_PAGE_BYTES) + LEAST_ARENA_BYTES;
        let per_core = (needed + needed / 2).div_ceil(ARENA_BYTES * cores);
        let mut bytes_each = wanted.min(ARENA_BYTES);
        // Where addresses are rationed, as many again are left for the rest of the process.
        let try_twice = |bytes| {
            (0..2 * cores * per_core)
                .map(|_| Region::reserve(bytes))
                .collect::<io::Result<Vec<_>>>()
        };
        while let Err(cause) = try_twice(bytes_each) {
            if bytes_each <= LEAST_ARENA_BYTES {
                return Err(no_addresses(cause));
            }
            bytes_each = (bytes_each / 2).next_multiple_of(HUGE_PAGE_BYTES);
        }
        let total = bytes_each * cores * per_core;
        shortfalls.extend((total < needed).then_some(Shortfall::AddressSpace(total)));
        let memory = Arc::new(Memory::new(limit_bytes));
        let provisioner = Mutex::new(Some(runtime::start_provisioner(memory.clone())?));
        Ok(Self { memory, provisioner, bytes_each, per_core, all: Mutex::default() })
    }

    /// Arenas on `node` that no core of the roster has: those of a removed core, or new ones.
    pub(super) fn for_core(
        &self,
        (node, has_one_node): (NodeId, bool),
        roster: &Roster,
        shortfalls: &mut Vec<Shortfall>,
    ) -> Result<Vec<Arc<Arena>>> {
        let mut all = unpoisoned(self.all.lock());
        let is_taken = |arena| {
            roster.homes().flat_map(|home| &home.arenas).any(|taken| Arc::ptr_eq(taken, arena))
        };
        let spare = all.iter().filter(|arena| arena.node() == node && !is_taken(arena));
        let mut arenas: Vec<_> = spare.take(self.per_core).cloned().collect();
        while arenas.len() < self.per_core {
            let region = Region::reserve(self.bytes_each).map_err(no_addresses)?;
            // A kernel built without NUMA has one node, and nothing to bind to.
            let refusal =
                region.bind(node).err().filter(|cause| cause.raw_os_error() != Some(libc::ENOSYS));
            // Unbound pages land on the node of the thread that touches them, so then only writers may.
            let is_placed = refusal.is_none() || has_one_node;
            shortfalls.extend(refusal.map(|cause| Shortfall::NumaBinding(cause.to_string())));
            arenas.push(Arc::new(Arena::new(region, node, self.memory.clone())));
            all.extend(arenas.last().cloned());
            arenas.last().filter(|_| is_placed).into_iter().for_each(|arena| arena.provision());
        }
        Ok(arenas)
    }

    pub(super) fn resident_bytes(&self) -> u64 {
        unpoisoned(self.all.lock()).iter().map(|arena| arena.resident_bytes() as u64).sum()
    }

    /// Ends the provisioner, and gives all memory back.
    pub(super) fn discard_all(&self) {
        self.memory.close();
        drop(unpoisoned(self.provisioner.lock()).take().map(JoinHandle::join));
        unpoisoned(self.all.lock()).iter().for_each(|arena| arena.discard_all());
    }
}
