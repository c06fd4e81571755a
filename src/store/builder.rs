//! A store's settings.

use std::time::Duration;

use super::Store;
use crate::runtime::Backend;
use crate::topology::Placement;
use crate::types::limits::{MAX_CORES, MAX_MAILBOX_CAPACITY, MAX_WEIGHT};
use crate::types::{Error, Result};

const MIN_MEMORY_LIMIT: usize = 1 << 20;

/// The settings of a store that is not open yet. From [`Store::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) placement: Placement,
    weights: Option<Vec<u32>>,
    pub(super) is_dedicated: bool,
    pub(super) is_mail_only: bool,
    pub(super) backend: Option<Backend>,
    pub(super) mailbox_capacity: usize,
    pub(super) memory_limit: Option<usize>,
    pub(super) seed: Option<u64>,
    pub(super) timeout: Option<Duration>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            placement: Placement::default(),
            weights: None,
            is_dedicated: false,
            is_mail_only: false,
            backend: None,
            mailbox_capacity: 1024,
            memory_limit: None,
            seed: None,
            timeout: None,
        }
    }
}

impl Builder {
    /// Runs a core on each of these CPUs, even outside the affinity mask.
    ///
    /// The default is every CPU in the masks of the calling thread and the process, or as many of
    /// them as the cgroup's quota keeps busy, with separate physical cores first.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.placement.cpus = Some(cpus.into_iter().take(MAX_CORES + 1).collect());
        self
    }

    /// Runs this many cores. If they are more than the CPUs, they share them in turn.
    pub fn cores(mut self, cores: usize) -> Self {
        self.placement.cores = Some(cores);
        self
    }

    /// Gives each core, in order, a share of every table in proportion to its weight, from 0 to 100.
    /// The default is 1 for all.
    pub fn weights(mut self, weights: impl IntoIterator<Item = u32>) -> Self {
        self.weights = Some(weights.into_iter().take(MAX_CORES + 1).collect());
        self
    }

    /// Gives the CPUs to the store. Its cores poll instead of sleeping, each keeps its CPU busy, and
    /// only they write, with no lock. Run callers on the cores or on other CPUs.
    pub fn dedicated(mut self) -> Self {
        self.is_dedicated = true;
        self
    }

    /// Turns direct reads and borrowing off, so that only a shard's owner ever touches it.
    pub fn mail_only(mut self) -> Self {
        self.is_mail_only = true;
        self
    }

    /// Insists on one backend. The default is glommio, and plain threads where it cannot start.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// How many messages a core's mailbox holds from outside, and as many again from other cores.
    /// A message is one call's operations for that core. The default is 1,024.
    pub fn mailbox_capacity(mut self, messages: usize) -> Self {
        self.mailbox_capacity = messages;
        self
    }

    /// The bytes that all records and indexes may take. A write that needs more fails with
    /// [`Error::OutOfMemory`]. The default is 80% of the machine's memory or of the cgroup's limit.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Seeds the key hash, so that stores with the same cores and shards place a key alike. The
    /// default is random. Whoever knows the seed can choose keys that collide.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// How long a call waits for a core before it fails with [`Error::Timeout`]. By default it waits
    /// until it is served or the store closes. [`Table::with_timeout`](crate::Table::with_timeout)
    /// sets another for one handle.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Starts the cores. [`Store::shortfalls`] lists anything that the host denied.
    pub fn open(self) -> Result<Store> {
        let capacity = self.mailbox_capacity;
        if !(1..=MAX_MAILBOX_CAPACITY).contains(&capacity) {
            return Err(Error::setting(format!(
                "`mailbox_capacity` is {capacity}, and must be 1 to {MAX_MAILBOX_CAPACITY}"
            )));
        }
        if let Some(limit) = self.memory_limit.filter(|&limit| limit < MIN_MEMORY_LIMIT) {
            return Err(Error::setting(format!(
                "`memory_limit` is {limit} bytes, and must be at least {MIN_MEMORY_LIMIT}"
            )));
        }
        super::start::start(self)
    }

    pub(super) fn weights_for(&self, cores: usize) -> Result<Vec<u32>> {
        let weights = self.weights.clone().unwrap_or_else(|| vec![1; cores]);
        let heaviest = weights.iter().copied().max().unwrap_or(0);
        if weights.len() != cores || !(1..=MAX_WEIGHT).contains(&heaviest) {
            return Err(Error::setting(format!(
                "`weights` is {weights:?}, and must have one of 0 to {MAX_WEIGHT} for each of {cores} cores, not all 0"
            )));
        }
        Ok(weights)
    }
}
