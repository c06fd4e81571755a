//! Turns the user's wishes and the machine into a CPU for each core.

use super::{Cpu, Machine};
use crate::types::limits::MAX_CORES;
use crate::types::{Error, Result};

/// What the user asked for. What is left out comes from the machine.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub(crate) cpus: Option<Vec<usize>>,
    pub(crate) cores: Option<usize>,
}

impl Placement {
    /// The CPU of each core. More cores than CPUs share them in turn.
    pub(crate) fn plan(&self, machine: &Machine) -> Result<Vec<Cpu>> {
        let (cpus, default_cores) = match &self.cpus {
            Some(listed) => (listed_cpus(listed, machine)?, listed.len()),
            None => {
                let cpus = physical_cores_first(machine);
                let within_quota = cpus.len().min(machine.quota_cpus).min(MAX_CORES);
                (cpus, within_quota)
            }
        };
        if cpus.is_empty() {
            return Err(Error::setting("`cpus` is empty: list at least one CPU"));
        }
        let cores = self.cores.unwrap_or(default_cores);
        if !(1..=MAX_CORES).contains(&cores) {
            return Err(Error::setting(format!(
                "`cores` is {cores}, and must be 1 to {MAX_CORES}"
            )));
        }
        Ok(cpus.into_iter().cycle().take(cores).collect())
    }
}

fn listed_cpus(listed: &[usize], machine: &Machine) -> Result<Vec<Cpu>> {
    let find = |(place, &wanted): (usize, &usize)| {
        if listed[..place].contains(&wanted) {
            return Err(Error::setting(format!(
                "`cpus` lists CPU {wanted} twice: set `cores` for several cores on one CPU"
            )));
        }
        let cpu = machine.cpus.iter().find(|cpu| cpu.id.index() == wanted);
        cpu.copied().ok_or_else(|| {
            let online: Vec<_> = machine.cpus.iter().map(|cpu| cpu.id.index()).collect();
            Error::setting(format!("`cpus` lists CPU {wanted}, and those online are {online:?}"))
        })
    };
    listed.iter().enumerate().map(find).collect()
}

/// The allowed CPUs, with every physical core's first before any core's second.
fn physical_cores_first(machine: &Machine) -> Vec<Cpu> {
    let allowed: Vec<Cpu> = machine.cpus.iter().copied().filter(|cpu| cpu.allowed).collect();
    let mut ordered = allowed.clone();
    ordered.sort_by_cached_key(|cpu| {
        allowed
            .iter()
            .filter(|other| other.physical_core == cpu.physical_core && other.id < cpu.id)
            .count()
    });
    ordered
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{CpuId, NodeId};

    /// 64 CPUs with siblings side by side, of which the mask allows 8 and up.
    fn planned(placement: Placement, quota_cpus: usize) -> Vec<usize> {
        let cpu = |id: u16| Cpu {
            id: CpuId::new(id),
            node: NodeId::new(id / 32),
            physical_core: (0, usize::from(id / 2)),
            allowed: id >= 8,
        };
        let machine = Machine { cpus: (0..64).map(cpu).collect(), quota_cpus };
        placement.plan(&machine).unwrap().iter().map(|cpu| cpu.id.index()).collect()
    }

    #[test]
    fn a_quota_of_two_gets_two_allowed_physical_cores() {
        assert_eq!(planned(Placement::default(), 2), [8, 10]);
        assert_eq!(planned(Placement::default(), 64).len(), 56);
    }

    #[test]
    fn explicit_settings_win_over_the_mask_and_the_quota() {
        assert_eq!(planned(Placement { cpus: None, cores: Some(3) }, 2), [8, 10, 12]);
        assert_eq!(planned(Placement { cpus: Some(vec![5, 1, 2]), cores: None }, 2), [5, 1, 2]);
        assert_eq!(planned(Placement { cpus: Some(vec![1]), cores: Some(2) }, 2), [1, 1]);
    }
}
