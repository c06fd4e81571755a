//! Questions to the kernel about CPUs, memory and pages.

use std::io;

use crate::types::{CpuId, NodeId};

pub(super) fn checked(returned: libc::c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn system_value(name: libc::c_int) -> Option<usize> {
    // SAFETY: `sysconf` takes no pointers.
    usize::try_from(unsafe { libc::sysconf(name) }).ok()
}

pub(super) fn page_bytes() -> usize {
    system_value(libc::_SC_PAGESIZE).expect("Linux always has a page size")
}

pub(crate) fn physical_memory_bytes() -> Option<usize> {
    system_value(libc::_SC_PHYS_PAGES)?.checked_mul(page_bytes())
}

/// The CPU that the calling thread was on a moment ago.
#[inline]
pub(crate) fn current_cpu() -> Option<CpuId> {
    // SAFETY: `sched_getcpu` takes no arguments.
    u16::try_from(unsafe { libc::sched_getcpu() }).ok().map(CpuId::new)
}

/// Lets the calling thread also run wherever the process's main thread may.
pub(crate) fn widen_affinity_to_process() -> io::Result<()> {
    let bytes = size_of::<libc::cpu_set_t>();
    // SAFETY: all zeros is an empty set, each call gets the true size of its set, and every CPU
    // number is below `CPU_SETSIZE`.
    unsafe {
        let (mut own, mut process) = std::mem::zeroed::<(libc::cpu_set_t, libc::cpu_set_t)>();
        checked(libc::sched_getaffinity(0, bytes, &mut own).into())?;
        checked(libc::sched_getaffinity(libc::getpid(), bytes, &mut process).into())?;
        (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &process))
            .for_each(|cpu| libc::CPU_SET(cpu, &mut own));
        checked(libc::sched_setaffinity(0, bytes, &own).into())
    }
}

/// The node that holds each address, or `None` for one with no memory behind it.
pub(crate) fn nodes_of(addresses: &[usize]) -> io::Result<Vec<Option<NodeId>>> {
    let mut nodes = vec![-1 as libc::c_int; addresses.len()];
    let no_targets = std::ptr::null::<libc::c_int>();
    // SAFETY: with no target nodes the call moves nothing, and both arrays have the length given.
    checked(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            0,
            addresses.len(),
            addresses.as_ptr(),
            no_targets,
            nodes.as_mut_ptr(),
            0,
        )
    })?;
    Ok(nodes.into_iter().map(|node| u16::try_from(node).ok().map(NodeId::new)).collect())
}
