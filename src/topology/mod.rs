//! The machine as plain data, and the choice of a CPU for each core.

mod memory;
mod placement;

pub(crate) use memory::usable_memory_bytes;
pub(crate) use placement::Placement;

use crate::types::{CpuId, NodeId};

/// One online CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cpu {
    pub(crate) id: CpuId,
    pub(crate) node: NodeId,
    /// The same for the SMT siblings of one physical core.
    pub(crate) physical_core: (usize, usize),
    /// Whether the affinity mask has it.
    pub(crate) allowed: bool,
}

/// What this process may use of its machine.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    /// In the order of their ids.
    pub(crate) cpus: Vec<Cpu>,
    /// How many CPUs the cgroup's quota keeps busy at once.
    pub(crate) quota_cpus: usize,
}

impl Machine {
    /// The node of each CPU by its id, or nothing if they all have the same.
    pub(crate) fn nodes_by_cpu(&self) -> Box<[NodeId]> {
        let mut nodes = Vec::new();
        if self.cpus.iter().any(|cpu| cpu.node != self.cpus[0].node) {
            for cpu in &self.cpus {
                nodes.resize(cpu.id.index() + 1, cpu.node);
            }
        }
        nodes.into()
    }
}
