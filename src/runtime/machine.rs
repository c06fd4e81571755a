//! Reads the machine's CPUs and this process's share of them.

use std::num::NonZero;
use std::thread;

use crate::raw::system;
use crate::topology::{Cpu, Machine};
use crate::types::{CpuId, Error, NodeId, Result};

/// The allowed CPUs are those of the calling thread and of the process, so that a store opened from
/// a pinned thread does not crowd onto that thread's CPU.
pub(crate) fn discover_machine() -> Result<Machine> {
    // Both questions are about the thread that asks, and the caller's mask must not be touched.
    let probe = thread::Builder::new().spawn(|| {
        let _ = system::widen_affinity_to_process();
        let quota_cpus = thread::available_parallelism().map_or(1, NonZero::get);
        let allowed =
            core_affinity::get_core_ids().map(|cpus| cpus.iter().map(|cpu| cpu.id).collect());
        (allowed.unwrap_or_else(|| (0..quota_cpus).collect::<Vec<_>>()), quota_cpus)
    });
    let probed = probe.map_err(super::thread::cannot_start)?.join();
    let (allowed, quota_cpus) =
        probed.map_err(|_| Error::System("cannot read the CPU mask".into()))?;
    let cpu = |id: usize, node: usize, physical_core| Cpu {
        id: CpuId::new(id as u16),
        node: NodeId::new(node as u16),
        physical_core,
        allowed: allowed.contains(&id),
    };
    let online = glommio::CpuSet::online().ok().into_iter().flatten();
    let mut cpus: Vec<Cpu> =
        online.map(|at| cpu(at.cpu, at.numa_node, (at.package, at.core))).collect();
    // Without sysfs, the mask is all that there is to go by.
    if !cpus.iter().any(|cpu| cpu.allowed) {
        cpus = allowed.iter().map(|&id| cpu(id, 0, (0, id))).collect();
    }
    cpus.sort_by_key(|cpu| cpu.id);
    Ok(Machine { cpus, quota_cpus })
}
