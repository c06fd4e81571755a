//! The changes that can be asked for, whether they make sense, and the layout that each names.

use std::sync::Arc;

use super::{Delay, sizing};
use crate::partition;
use crate::routing::{Bounds, Cut, HASH_BYTES, ShardIndex, Token, TokenBytes, word_at};
use crate::shard::{Atlas, Held, Roster, ShardSet};
use crate::storage::{Selection, Slice};
use crate::types::limits::{MAX_SHARDS, MAX_WEIGHT};
use crate::types::{CoreId, Error, Result, ShardId};

pub(crate) enum Request {
    Table(Arc<ShardSet>, Edit),
    /// Gives a core a weight and deals every table again. `None` then removes the core as well.
    Weigh(CoreId, Option<u32>),
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    SplitAt(Token),
    SplitAtMedian(ShardId),
    Merge(ShardId, ShardId),
    Move(ShardId, CoreId),
    Reslot(usize),
    /// The one split or merge that the sizes of the shards call for, if any.
    Fit,
    /// Follows a change of the cores.
    DealAgain,
}

impl Request {
    pub(super) fn check(&self, roster: &Roster) -> Result<()> {
        match *self {
            Self::Table(ref set, _) if set.is_gone() => Err(Error::TableDropped),
            Self::Table(ref set, ref edit) => edit.check(set, &set.atlas(), roster),
            Self::Weigh(core, weight) => {
                roster.home(core)?;
                let weight = weight.unwrap_or(0);
                if weight > MAX_WEIGHT {
                    return Err(Error::change(format!(
                        "a weight is 0 to {MAX_WEIGHT}, not {weight}"
                    )));
                }
                if weight == 0 && roster.shares().iter().all(|share| share.core == core) {
                    return Err(Error::change(format!(
                        "core {core} is the last that takes shards"
                    )));
                }
                Ok(())
            }
        }
    }
}

fn find(atlas: &Atlas, shard: ShardId) -> Result<ShardIndex> {
    atlas.map.find(shard).ok_or(Error::NoSuchShard(shard))
}

impl Edit {
    fn check(&self, set: &ShardSet, atlas: &Atlas, roster: &Roster) -> Result<()> {
        let (name, has_slots) = (&set.schema.name, set.policy.scheme.slots().is_some());
        let problem = match *self {
            Self::SplitAt(_) | Self::SplitAtMedian(_) | Self::Merge(..) if has_slots => {
                format!("table {name:?} has a fixed number of slots, which `reshard` changes")
            }
            Self::SplitAt(_) | Self::SplitAtMedian(_) if atlas.map.len() >= MAX_SHARDS => {
                format!("table {name:?} has the most shards that a table can have, {MAX_SHARDS}")
            }
            Self::SplitAt(ref token)
                if atlas.tokenizer.cuts_at_hashes() && token.0.len() != HASH_BYTES =>
            {
                format!("table {name:?} is cut at hashes, and {token:?} is not one")
            }
            Self::SplitAt(ref token)
                if !is_inside(atlas, atlas.map.index_of_token(&token.0), &token.0) =>
            {
                format!("a shard of table {name:?} starts at {token:?} already")
            }
            Self::SplitAtMedian(shard) => return find(atlas, shard).map(drop),
            Self::Merge(one, other)
                if find(atlas, one)?.get().abs_diff(find(atlas, other)?.get()) != 1 =>
            {
                format!("shards {one} and {other} of table {name:?} are not neighbours")
            }
            Self::Move(shard, core) if roster.weight(roster.home(core)?.core) == 0 => {
                format!("core {core} has weight 0, and so cannot take shard {shard}")
            }
            Self::Move(shard, _) => return find(atlas, shard).map(drop),
            Self::Reslot(_) if !has_slots => {
                format!("table {name:?} has no fixed number of slots: split or merge its shards")
            }
            Self::Reslot(slots) if !(1..=MAX_SHARDS).contains(&slots) => {
                format!("a table has 1 to {MAX_SHARDS} slots, not {slots}")
            }
            _ => return Ok(()),
        };
        Err(Error::change(problem))
    }

    /// The layout that this edit makes of the present one, or `None` if it finds nothing to do.
    pub(super) fn layout(
        &self,
        set: &ShardSet,
        roster: &Roster,
        here: CoreId,
    ) -> Result<Option<Vec<Cut>>, Delay> {
        let atlas = &*set.atlas();
        self.check(set, atlas, roster)?;
        let split = |start: TokenBytes, core: Option<CoreId>| {
            let (mut cuts, index) = (atlas.map.cuts(), atlas.map.index_of_token(&start));
            let (is_automatic, core) = (core.is_some(), core.unwrap_or(atlas.map.owner(index)));
            cuts.insert(index.get() + 1, Cut { start: Token(start), core, is_automatic });
            cuts
        };
        // The larger of the two stays where it is.
        let merge = |lower: usize| {
            let mut cuts = atlas.map.cuts();
            let upper = cuts.remove(lower + 1);
            if atlas.shards[lower + 1].keys() > atlas.shards[lower].keys() {
                cuts[lower].core = upper.core;
            }
            cuts
        };
        Ok(Some(match *self {
            Self::SplitAt(ref token) => split(token.0.clone(), None),
            Self::SplitAtMedian(shard) => {
                let unsplittable = || {
                    Error::change(format!("shard {shard} has too few keys or partitions to split"))
                };
                split(
                    split_point(atlas, find(atlas, shard)?, here, false)?
                        .ok_or_else(unsplittable)?,
                    None,
                )
            }
            Self::Merge(one, other) => {
                merge(find(atlas, one)?.get().min(find(atlas, other)?.get()))
            }
            Self::Move(shard, core) => {
                let mut cuts = atlas.map.cuts();
                cuts[find(atlas, shard)?.get()].core = core;
                cuts
            }
            Self::Reslot(slots) => {
                set.policy.scheme.lay_out(partition::equal_ranges(slots), &roster.shares(), 0)
            }
            Self::DealAgain => {
                let sizes: Vec<u64> =
                    atlas.map.indexes().map(|index| atlas.shard(index).bytes()).collect();
                set.policy.scheme.check(&roster.shares())?;
                set.policy.scheme.deal_again(atlas.map.cuts(), &sizes, &roster.shares())
            }
            Self::Fit => {
                set.begin_review();
                let (sizes, shares) =
                    (sizing::Sizes::of(&set.policy, atlas, roster), roster.shares());
                for index in sizes.too_large() {
                    if let Some(start) = split_point(atlas, index, here, true)? {
                        return Ok(Some(split(
                            start,
                            Some(sizes.core_for_half_of(index, &shares)),
                        )));
                    }
                }
                return Ok(sizes.too_small().map(merge));
            }
        }))
    }
}

/// Whether a split of the shard at `token` would leave tokens on both sides.
fn is_inside(atlas: &Atlas, index: ShardIndex, token: &[u8]) -> bool {
    let bounds = atlas.map.bounds(index);
    let is_first_hash = atlas.tokenizer.cuts_at_hashes() && word_at(token, 0) == 0;
    bounds.contains(token) && token != bounds.start && !is_first_hash
}

/// Where to split a shard so that both parts have keys, if there is such a place. A shard that has
/// none is left out of reviews until it has grown again.
fn split_point(
    atlas: &Atlas,
    index: ShardIndex,
    here: CoreId,
    allow_for_appends: bool,
) -> Result<Option<TokenBytes>, Delay> {
    let hash = |hash: u64| Token::from_hash(hash).0;
    if !atlas.tokenizer.is_ordered() {
        // Hashes are spread evenly, so the middle of the range is the median.
        let Bounds { start, end } = atlas.map.bounds(index);
        let middle = hash(word_at(start, 0).midpoint(end.map_or(u64::MAX, |end| word_at(end, 0))));
        return Ok(Some(middle).filter(|middle| is_inside(atlas, index, middle)));
    }
    let mut held = super::goal::hold(atlas.shard(index), here)?;
    let point = held.writer().split_point(allow_for_appends && !atlas.tokenizer.cuts_at_hashes());
    let point = match point {
        Some(median) if atlas.tokenizer.cuts_at_hashes() => {
            let (partition, own) = (word_at(&median, 0), atlas.map.bounds(index));
            let around = [partition, partition.saturating_add(1)].map(hash);
            around.into_iter().find(|cut| {
                is_inside(atlas, index, cut)
                    && has_keys(&mut held, Bounds { end: Some(cut), ..own })
                    && has_keys(&mut held, Bounds { start: cut, ..own })
            })
        }
        point => point,
    };
    if point.is_none() {
        held.mark_unsplittable();
    }
    Ok(point)
}

fn has_keys(held: &mut Held<'_>, tokens: Bounds<'_>) -> bool {
    let (mut writer, mut slice) = (held.writer(), Slice::default());
    let selection = Selection { tokens, marks: Bounds::ALL, reverse: false, limit: 1 };
    writer.select(writer.records.layout(), selection, &mut slice).is_ok() && slice.len() > 0
}
