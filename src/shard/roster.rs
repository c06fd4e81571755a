//! A store's cores, as shards and callers need to know them.

use std::sync::Arc;

use super::Chores;
use crate::message::Mailbox;
use crate::partition::Share;
use crate::raw::ThreadToken;
use crate::storage::Arena;
use crate::types::{CoreId, Error, NodeId, Result};

/// What a core gives to the shards that it owns.
pub(crate) struct Home {
    pub(crate) core: CoreId,
    pub(crate) node: NodeId,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) chores: Arc<Chores>,
    pub(crate) arenas: Vec<Arc<Arena>>,
    /// The core's thread, if no other may write its shards.
    pub(crate) keeper: Option<ThreadToken>,
}

/// The cores at one time, by id, each with its weight. A core of weight 0 is dealt no shards.
#[derive(Clone, Default)]
pub(crate) struct Roster(Vec<Option<(Arc<Home>, u32)>>);

impl Roster {
    #[inline(always)]
    pub(crate) fn get(&self, core: CoreId) -> Option<&Arc<Home>> {
        self.0.get(core.index())?.as_ref().map(|(home, _)| home)
    }

    pub(crate) fn home(&self, core: CoreId) -> Result<&Arc<Home>> {
        self.get(core).ok_or(Error::NoSuchCore(core))
    }

    pub(crate) fn homes(&self) -> impl Iterator<Item = &Arc<Home>> {
        self.0.iter().flatten().map(|(home, _)| home)
    }

    pub(crate) fn weight(&self, core: CoreId) -> u32 {
        self.0.get(core.index()).and_then(Option::as_ref).map_or(0, |&(_, weight)| weight)
    }

    /// The cores that take shards. There is always one.
    pub(crate) fn shares(&self) -> Vec<Share> {
        let share = |home: &Arc<Home>| Share { core: home.core, weight: self.weight(home.core) };
        self.homes().map(share).filter(|share| share.weight > 0).collect()
    }

    /// The lowest id that no core has.
    pub(crate) fn free_id(&self) -> CoreId {
        CoreId::new(self.0.iter().position(Option::is_none).unwrap_or(self.0.len()) as u16)
    }

    /// Adds a core, or gives it another weight.
    pub(crate) fn set(&mut self, home: Arc<Home>, weight: u32) {
        let index = home.core.index();
        self.0.resize(self.0.len().max(index + 1), None);
        self.0[index] = Some((home, weight));
    }

    pub(crate) fn remove(&mut self, core: CoreId) {
        self.0[core.index()] = None;
    }
}
