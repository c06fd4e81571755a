//! Moves a range of records between two shards of one core, a slice at a time. A split, a merge and a
//! change of NUMA node are each one transfer.
//!
//! Each slice moves with both latches held, and the source's claim says how far things have come. So
//! a key is always in one shard, no write is made twice, and no overwrite sets a transfer back.

use std::sync::Arc;

use super::Delay;
use super::goal::hold;
use crate::routing::{Bounds, ShardIndex, Token, TokenBytes, TokenRange, word_at};
use crate::shard::{Atlas, Claim, Held, Home, Shard, ShardSet, Transit};
use crate::storage::{Selection, Slice};
use crate::types::{Bug, CoreId, Refusal, is_simulated};

const SLICE_RECORDS: u64 = 128;
/// A slice grows to this while the transfer is behind.
const LARGEST_SLICE_RECORDS: u64 = 2048;

pub(super) enum Purpose {
    /// The shard's tokens from `start` on go to a new shard.
    Split { start: Token, is_automatic: bool },
    /// Of the shard and the next, the smaller goes to the larger.
    Merge { is_upper_larger: bool },
    /// All of the shard goes to a new one, which takes its place.
    Rehouse,
}

pub(super) struct Transfer {
    /// The shard's place in the map.
    index: ShardIndex,
    purpose: Purpose,
    source: Arc<Shard>,
    target: Arc<Shard>,
    is_turning_back: bool,
    slice: Slice,
    /// The records that must move before the transfer may rest: two for each new one in the source,
    /// so that it gains on any rate of inserts.
    owed: u64,
    /// The source's [`Shard::added`] at the last step.
    added: u64,
    /// For the estimate of progress.
    fraction: f64,
}

impl Transfer {
    /// A new shard is owned by `here`, and has the memory of `host`.
    pub(super) fn begin(
        set: &Arc<ShardSet>,
        atlas: &Atlas,
        (index, purpose): (ShardIndex, Purpose),
        (here, host): (&Arc<Home>, &Home),
    ) -> Result<Self, Delay> {
        let (upper, new) = (ShardIndex::new(index.get() + 1), ShardIndex::new(atlas.map.len()));
        let (from, to) = match purpose {
            Purpose::Merge { is_upper_larger: true } => (index, upper),
            Purpose::Merge { is_upper_larger: false } => (upper, index),
            _ => (index, new),
        };
        let source = atlas.shard(from).clone();
        let mut giver = hold(&source, here.core)?;
        let target = if to == new { set.empty_shard(here, host) } else { atlas.shard(to).clone() };
        let mut taker = hold(&target, here.core)?;
        set.publish(|atlas| {
            atlas.shards.extend((to == new).then(|| target.clone()));
            atlas.transit = Some((from, to));
        })?;
        let range = match &purpose {
            Purpose::Split { start, .. } => {
                Bounds { start: start.as_bytes(), ..atlas.map.bounds(from) }
            }
            _ => atlas.map.bounds(from),
        };
        let first_mark = if atlas.tokenizer.is_ordered() { range.start } else { &[] };
        let moved = Bounds { start: first_mark, end: Some(first_mark) }.to_range();
        giver.parts().1.transit =
            Some(Box::new(Transit { range: range.to_range(), moved, target: target.clone() }));
        taker.parts().1.is_receiving = true;
        source.settle(None);
        drop((giver, taker));
        let added = source.added();
        Ok(Self {
            index,
            purpose,
            source,
            target,
            is_turning_back: false,
            slice: Slice::default(),
            owed: 0,
            added,
            fraction: 0.0,
        })
    }

    pub(super) fn turn_back(&mut self) {
        (self.is_turning_back, self.added) = (true, self.target.added());
    }

    pub(super) fn is_behind(&self) -> bool {
        self.owed > 0
    }

    pub(super) fn fraction(&self) -> f64 {
        if self.is_turning_back { 0.0 } else { self.fraction }
    }

    /// Moves one slice, and returns whether the transfer is over.
    pub(super) fn step(
        &mut self,
        set: &ShardSet,
        here: CoreId,
        copied: &mut u64,
    ) -> Result<bool, Delay> {
        let shards = (self.source.clone(), self.target.clone());
        let (mut source, mut target) = (hold(&shards.0, here)?, hold(&shards.1, here)?);
        if set.is_gone() {
            return Err(Refusal::Gone.into());
        }
        let added = if self.is_turning_back { &self.target } else { &self.source }.added();
        let new = added.wrapping_sub(std::mem::replace(&mut self.added, added)) as i64;
        self.owed = self.owed.saturating_add_signed(2 * new);
        // The simulator's small shards must take several slices too.
        let least = if is_simulated() { self.source.keys() / 4 + 2 } else { SLICE_RECORDS };
        let limit = self.owed.clamp(least.min(SLICE_RECORDS), LARGEST_SLICE_RECORDS) as usize;
        let transit = transit_of(&mut source);
        let (range, moved) = (transit.range.clone(), transit.moved.clone());
        let (giver, taker, marks) = match moved.end.as_deref() {
            Some(start) if !self.is_turning_back => {
                (&mut source, &mut target, Bounds { start, end: None })
            }
            _ => (&mut target, &mut source, moved.bounds()),
        };
        let selection = Selection { tokens: range.bounds(), marks, reverse: false, limit };
        giver.writer().select(set.schema.layout, selection, &mut self.slice)?;
        giver.hand_over(&self.slice, taker)?;
        *copied += self.slice.len() as u64;
        self.owed = self.owed.saturating_sub(self.slice.len() as u64);
        let Some(rest) = self.slice.rest.take() else {
            return Ok(self.end(set, source, target).map(|()| true)?);
        };
        self.estimate(set, &rest);
        let TokenRange { start, end } = &mut transit_of(&mut source).moved;
        if self.is_turning_back {
            *start = rest
        } else if !Bug::TransferHidesProgress.is_planted() {
            *end = Some(rest)
        }
        Ok(false)
    }

    fn estimate(&mut self, set: &ShardSet, mark: &TokenBytes) {
        self.fraction = if set.policy.tokenizer.is_ordered() {
            let left = self.source.keys() as f64 + 1.0;
            self.fraction + (1.0 - self.fraction) * (self.slice.len() as f64 / left).min(0.5)
        } else {
            word_at(mark, 0) as f64 / u64::MAX as f64
        };
    }

    /// Publishes the map that the transfer has led to, and makes the claims agree with it.
    fn end<'a>(
        &self,
        set: &ShardSet,
        mut source: Held<'a>,
        mut target: Held<'a>,
    ) -> Result<(), Refusal> {
        set.publish(|atlas| self.edit(atlas))?;
        let atlas = set.atlas();
        let range_of = |shard: &Arc<Shard>| {
            let mut near = (self.index.get()..atlas.map.len()).take(2).map(ShardIndex::new);
            near.find(|&index| Arc::ptr_eq(atlas.shard(index), shard))
                .map(|index| atlas.map.bounds(index))
        };
        let ranges = [range_of(&self.source), range_of(&self.target)];
        if ranges[0].is_none() {
            target.inherit_counts(
                &self.source,
                set.direct_reads(std::slice::from_ref(&self.source))[0],
            );
        }
        for ((shard, held), range) in
            [(&self.source, &mut source), (&self.target, &mut target)].into_iter().zip(ranges)
        {
            let (mut writer, claim) = held.parts();
            *claim = Claim::of(range.unwrap_or(Bounds::NONE));
            match range {
                Some(_) => writer.records.report_size(),
                None => writer.clear(),
            }
            if range.is_none() || Arc::ptr_eq(shard, &self.source) {
                shard.settle(range.map(|_| atlas.map.version));
            }
        }
        Ok(())
    }

    fn edit(&self, atlas: &mut Atlas) {
        let (index, target) = (self.index.get(), self.target.clone());
        atlas.transit = None;
        atlas.reshapes +=
            u64::from(!self.is_turning_back && !matches!(self.purpose, Purpose::Rehouse));
        let new = atlas.shards.drain(atlas.map.len()..).next();
        let gone = match self.purpose {
            _ if self.is_turning_back => new,
            Purpose::Split { ref start, is_automatic } => {
                atlas.map.split(self.index, start.as_bytes(), is_automatic);
                atlas.shards.insert(index + 1, target);
                None
            }
            Purpose::Merge { is_upper_larger } => {
                atlas.map.merge(self.index);
                Some(atlas.shards.remove(if is_upper_larger { index } else { index + 1 }))
            }
            Purpose::Rehouse => Some(std::mem::replace(&mut atlas.shards[index], target)),
        };
        let gone = gone.filter(|_| !Bug::MergeLosesCount.is_planted());
        atlas.added_before = atlas.added_before.wrapping_add(gone.map_or(0, |gone| gone.added()));
    }
}

fn transit_of<'a>(source: &'a mut Held<'_>) -> &'a mut Transit {
    source.parts().1.transit.as_mut().expect("the source of a transfer has a transit")
}
