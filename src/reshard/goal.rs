//! Takes one table to a layout, from its lowest token up, by comparing the two at each step.

use std::sync::Arc;

use super::Delay;
use super::transfer::{Purpose, Transfer};
use crate::routing::{Cut, ShardIndex};
use crate::shard::{Atlas, Held, Roster, Shard, ShardSet};
use crate::types::{Bug, CoreId, Error};

/// A shard's latch, for its owner.
pub(super) fn hold(shard: &Arc<Shard>, here: CoreId) -> Result<Held<'_>, Delay> {
    if shard.owner() != here {
        return Err(Delay::Elsewhere(shard.owner()));
    }
    Held::briefly_wait_for(shard).ok_or(Delay::Held)
}

pub(super) struct Goal {
    set: Arc<ShardSet>,
    layout: Vec<Cut>,
    /// The layout that the table had.
    origin: Vec<Cut>,
    /// The shards before this one are as they should be.
    next: usize,
    transfer: Option<Transfer>,
    is_reversed: bool,
    /// How many shards of the layout are new, and how many of those are in place.
    new_shards: usize,
    finished_shards: usize,
    /// Whether the next shard has needed any step.
    is_next_new: bool,
}

impl Goal {
    pub(super) fn new(set: Arc<ShardSet>, layout: Vec<Cut>) -> Self {
        let origin = set.atlas().map.cuts();
        let is_new = |&index: &usize| {
            let old = origin.binary_search_by(|old| old.start.cmp(&layout[index].start));
            let end =
                |cuts: &[Cut], index: usize| cuts.get(index + 1).map(|next| next.start.clone());
            !old.is_ok_and(|old| {
                origin[old].core == layout[index].core && end(&origin, old) == end(&layout, index)
            })
        };
        let new_shards = (0..layout.len()).filter(is_new).count();
        let (next, transfer, is_reversed, finished_shards, is_next_new) = Default::default();
        Self {
            set,
            layout,
            origin,
            next,
            transfer,
            is_reversed,
            new_shards,
            finished_shards,
            is_next_new,
        }
    }

    /// The way back. A transfer that is under way returns its records first.
    pub(super) fn reversed(mut self) -> Self {
        if !Bug::CancelGoesOn.is_planted() {
            std::mem::swap(&mut self.layout, &mut self.origin);
        }
        self.transfer.iter_mut().for_each(Transfer::turn_back);
        Self { next: 0, is_reversed: true, finished_shards: 0, is_next_new: false, ..self }
    }

    pub(super) fn is_behind(&self) -> bool {
        self.transfer.as_ref().is_some_and(Transfer::is_behind)
    }

    /// An estimate of how much of the change stands.
    pub(super) fn fraction(&self) -> f64 {
        let shards =
            self.finished_shards as f64 + self.transfer.as_ref().map_or(0.0, Transfer::fraction);
        let done = (shards / self.new_shards.max(1) as f64).min(1.0);
        if self.is_reversed { 1.0 - done } else { done }
    }

    /// Takes one step, and returns whether the table has the layout.
    pub(super) fn step(
        &mut self,
        roster: &Arc<Roster>,
        here: CoreId,
        copied: &mut u64,
    ) -> Result<bool, Delay> {
        if self.set.is_gone() {
            return Err(Error::TableDropped.into());
        }
        if let Some(transfer) = &mut self.transfer {
            if transfer.step(&self.set, here, copied)? {
                self.transfer = None;
            }
            return Ok(false);
        }
        let atlas = self.set.atlas();
        while self.next < self.layout.len() {
            if self.mend_next(&atlas, roster, here)? {
                self.is_next_new = true;
                return Ok(false);
            }
            self.finished_shards += usize::from(std::mem::take(&mut self.is_next_new));
            self.next += 1;
        }
        Ok(true)
    }

    /// Starts on the first thing that is wrong with the next shard, and returns whether there was one.
    fn mend_next(
        &mut self,
        atlas: &Atlas,
        roster: &Arc<Roster>,
        here: CoreId,
    ) -> Result<bool, Delay> {
        let (index, wanted) = (ShardIndex::new(self.next), &self.layout[self.next]);
        let (shard, bounds) = (atlas.shard(index), atlas.map.bounds(index));
        let later = &self.layout[self.next + 1..];
        let inside = &later[..later.partition_point(|cut| bounds.contains(cut.start.as_bytes()))];
        // The middle cut first, so that a shard which becomes many is not copied many times.
        let (purpose, host) = if let Some(cut) = inside.get(inside.len() / 2) {
            (Purpose::Split { start: cut.start.clone(), is_automatic: cut.is_automatic }, cut.core)
        } else if later.first().map(|cut| cut.start.as_bytes()) != bounds.end {
            let upper = ShardIndex::new(self.next + 1);
            let is_upper_larger = atlas.shard(upper).keys() > shard.keys();
            let (source, target) = if is_upper_larger { (index, upper) } else { (upper, index) };
            if atlas.map.owner(source) != atlas.map.owner(target) {
                return self.hand_over(atlas, source, (roster, atlas.map.owner(target)), here);
            }
            (Purpose::Merge { is_upper_larger }, wanted.core)
        } else if atlas.map.owner(index) != wanted.core {
            return self.hand_over(atlas, index, (roster, wanted.core), here);
        } else if shard.node != roster.home(wanted.core)?.node {
            (Purpose::Rehouse, wanted.core)
        } else {
            return Ok(false);
        };
        let homes = (roster.home(here)?, &**roster.home(host)?);
        self.transfer = Some(Transfer::begin(&self.set, atlas, (index, purpose), homes)?);
        Ok(true)
    }

    /// Makes a shard another core's. Nothing of it is copied, and operations that were on their way
    /// to the old owner go back to their callers to be sent on.
    fn hand_over(
        &self,
        atlas: &Atlas,
        index: ShardIndex,
        (roster, to): (&Arc<Roster>, CoreId),
        here: CoreId,
    ) -> Result<bool, Delay> {
        let (mut held, home) = (hold(atlas.shard(index), here)?, roster.home(to)?);
        let edit = |atlas: &mut Atlas| {
            atlas.map.assign(index, if Bug::MoveKeepsOwner.is_planted() { here } else { to });
            atlas.roster = roster.clone();
            atlas.reshapes += 1;
        };
        self.set.publish_with(edit, || held.give_to(home))?;
        Ok(true)
    }
}
