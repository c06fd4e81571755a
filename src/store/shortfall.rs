//! What a host can deny without stopping the store.

use std::fmt;
use std::mem::discriminant;

/// Something that the store runs without. Its `Display` gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shortfall {
    /// glommio did not start, for the reason given, so some or all cores are plain threads.
    Glommio(String),
    /// Some or all cores could not be pinned to their CPUs.
    Pinning,
    /// Memory could not be bound to NUMA nodes, for the reason given.
    NumaBinding(String),
    /// Only this many bytes of addresses could be reserved, fewer than the memory limit calls for.
    AddressSpace(usize),
}

impl Shortfall {
    /// Logs and returns one of each kind that is not known yet.
    pub(super) fn report_new(all: Vec<Self>, known: &[Self]) -> Vec<Self> {
        let mut new: Vec<Self> = Vec::new();
        for shortfall in all {
            if !known
                .iter()
                .chain(&new)
                .any(|other| discriminant(other) == discriminant(&shortfall))
            {
                tracing::warn!("{shortfall}");
                new.push(shortfall);
            }
        }
        new
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Glommio(cause) => write!(
                f,
                "glommio cannot start ({cause}); it needs io_uring to be allowed, a few descriptors \
                 and 512 KiB of locked memory (`ulimit -l`)"
            ),
            Self::Pinning => f.write_str(
                "cores cannot be pinned to their CPUs; allow `sched_setaffinity`, and list only CPUs \
                 of the process's cpuset",
            ),
            Self::NumaBinding(cause) => write!(
                f,
                "memory cannot be bound to NUMA nodes ({cause}), so pages land where they are first \
                 written; allow `mbind` (in Docker, `--cap-add SYS_NICE`)"
            ),
            Self::AddressSpace(bytes) => write!(
                f,
                "only {} MiB of addresses could be reserved for records; raise `ulimit -v`, or allow \
                 overcommit",
                bytes >> 20
            ),
        }
    }
}
