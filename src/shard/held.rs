//! The right to write one shard for a moment.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::claim::Holder;
use super::state::{Guarded, count};
use super::{Chore, Claim, Detour, Home, Kind, Op, Patience, Reply, Shard, Site, Way, apply, role};
use crate::raw::LatchGuard;
use crate::routing::Key;
use crate::storage::{Compact, Shape, Sink, Slice, Spot, Writer};
use crate::types::Refusal;

/// A shard whose latch this thread has.
pub(crate) struct Held<'a> {
    shard: &'a Shard,
    guarded: LatchGuard<'a, Guarded>,
    /// Whether the shard's figures may have changed.
    is_changed: bool,
}

impl<'a> Held<'a> {
    #[inline(always)]
    pub(crate) fn try_new(shard: &'a Shard) -> Option<Self> {
        Some(Self { shard, guarded: shard.hot.latch.try_hold()?, is_changed: false })
    }

    /// For a core, or for a thread that holds another shard and so must not wait long.
    pub(crate) fn briefly_wait_for(shard: &'a Shard) -> Option<Self> {
        Patience::OWNER.retry(|| Self::try_new(shard))
    }

    #[inline(always)]
    pub(crate) fn writer(&mut self) -> Writer<'_> {
        self.parts().0
    }

    #[inline(always)]
    pub(crate) fn parts(&mut self) -> (Writer<'_>, &mut Claim) {
        self.is_changed = true;
        let Guarded { records, claim, .. } = &mut *self.guarded;
        (Writer { records, view: &self.shard.view }, claim)
    }

    /// The cheapest try at an operation, which needs the second stage. It does nothing if it gives `None`.
    #[inline(always)]
    pub(crate) fn apply_guessed(
        &mut self,
        way: Way,
        shape: impl Shape,
        spot: Spot,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let writer = Writer { records: &mut self.guarded.records, view: &self.shard.view };
        let reply = apply::apply_guessed(writer, shape, spot, op, sink)?;
        count(&self.shard.hot.operations[way as usize], 1);
        Some(reply)
    }

    /// Applies an operation that a map of `version` routed here, if it is a usual case. Otherwise it
    /// does nothing and gives `None`, and the operation is one for [`apply`](Self::apply).
    #[inline(always)]
    pub(crate) fn apply_quickly(
        &mut self,
        (way, version): (Way, u64),
        shape: impl Shape,
        spot: Spot,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let shard = self.shard;
        if !shard.view.is_current(spot) {
            return None;
        }
        let owns_key = || shard.is_settled_by(version);
        let reply =
            apply::apply(self.writer(), Compact(shape), spot, op, sink, owns_key).ok()??;
        count(&shard.hot.operations[way as usize], 1);
        Some(reply)
    }

    /// Applies any operation that a map of `version` routed here, unless there is a detour.
    #[inline(never)]
    pub(crate) fn apply(
        &mut self,
        (way, version): (Way, u64),
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Result<Reply, Detour> {
        let mut apply = |held: &mut Held<'_>| {
            let (layout, writer) = (held.guarded.records.layout(), held.writer());
            let spot = writer.view.confirm(Spot::UNKNOWN, op.key.hash).ok_or(Refusal::Gone)?;
            Ok::<_, Refusal>(
                apply::apply(writer, layout, spot, op, sink, || true)?
                    .expect("the shard has the key's range"),
            )
        };
        let is_sure = self.shard.is_settled_by(version) || self.shard.view.is_gone();
        let applied = if is_sure { apply(self) } else { self.at_holder(op.key, apply)? };
        count(&self.shard.hot.operations[way as usize], 1);
        Ok(applied.unwrap_or_else(Reply::from))
    }

    /// Does `work` on the shard that has the key: this one, or the target of its transit.
    fn at_holder<R>(
        &mut self,
        key: Key<'_>,
        work: impl FnOnce(&mut Held<'_>) -> R,
    ) -> Result<R, Detour> {
        match self.guarded.claim.holder(self.guarded.records.tokenizer(), key) {
            Holder::Here => Ok(work(self)),
            Holder::Target(target) => {
                Ok(work(&mut Held::briefly_wait_for(target).ok_or(Detour::Held)?))
            }
            Holder::Elsewhere => Err(Detour::Moved),
        }
    }

    /// Runs a job of `kind` that a map of `version` routed here, unless there is a detour. During the
    /// job any call to a store is an error.
    #[inline(always)]
    pub(crate) fn run<R>(
        &mut self,
        (way, version): (Way, u64),
        (kind, key, spot): (Kind, Key<'_>, Spot),
        job: impl FnOnce(Site<'_>) -> R,
    ) -> Result<Result<R, Refusal>, Detour> {
        let ran = if self.shard.is_settled_by(version) {
            self.enter(key, spot, None, job)
        } else {
            self.run_by_claim(kind, key, job)?
        };
        count(&self.shard.hot.operations[way as usize], 1);
        Ok(ran)
    }

    #[cold]
    #[inline(never)]
    fn run_by_claim<R>(
        &mut self,
        kind: Kind,
        key: Key<'_>,
        job: impl FnOnce(Site<'_>) -> R,
    ) -> Result<Result<R, Refusal>, Detour> {
        if kind == Kind::Job {
            return self.at_holder(key, |held| held.enter(key, Spot::UNKNOWN, None, job));
        }
        if !self.guarded.claim.range.bounds().contains(key.bytes) {
            return Err(Detour::Moved);
        }
        let target = self.guarded.claim.transit.as_ref().map(|transit| transit.target.clone());
        let mut target = target
            .as_ref()
            .map(|target| Held::briefly_wait_for(target).ok_or(Detour::Held))
            .transpose()?;
        Ok(self.enter(key, Spot::UNKNOWN, target.as_mut().map(Held::writer), job))
    }

    #[inline(always)]
    fn enter<'s, R>(
        &'s mut self,
        key: Key<'s>,
        spot: Spot,
        target: Option<Writer<'s>>,
        job: impl FnOnce(Site<'_>) -> R,
    ) -> Result<R, Refusal> {
        let (writer, claim) = self.parts();
        let spot = writer.view.confirm(spot, key.hash).ok_or(Refusal::Gone)?;
        let _inside = role::InsideWrite::enter();
        Ok(job(Site { writer, claim, target, spot, key }))
    }

    /// Moves a slice of records to another shard, or on a refusal none of them.
    pub(crate) fn hand_over(
        &mut self,
        slice: &Slice,
        target: &mut Held<'_>,
    ) -> Result<(), Refusal> {
        self.writer().hand_over(slice, &mut target.writer())?;
        count(&self.shard.adopted, (slice.len() as u64).wrapping_neg());
        count(&target.shard.adopted, slice.len() as u64);
        Ok(())
    }

    /// Takes over the counts of a shard that is about to go.
    pub(crate) fn inherit_counts(&mut self, from: &Shard, direct_reads: u64) {
        let pairs = self.shard.hot.operations.iter().zip(&from.hot.operations);
        pairs.for_each(|(own, other)| count(own, other.load(Relaxed)));
        self.shard.direct_reads.fetch_add(direct_reads, Relaxed);
    }

    /// Spares the shard further tries at a split until it next reports its size.
    pub(crate) fn mark_unsplittable(&mut self) {
        self.shard.is_unsplittable.store(true, Relaxed);
    }

    /// Makes the shard another core's from the moment that this drops.
    pub(crate) fn give_to(&mut self, owner: &Arc<Home>) {
        self.shard.owner.store(owner.core.index() as u16, Relaxed);
        self.guarded.owner = owner.clone();
        self.guarded.leave_to(owner.keeper);
        self.writer().records.repeat_alarm();
    }

    #[cold]
    fn tell_owner(&mut self) {
        let Guarded { records, owner, set, this, .. } = &mut *self.guarded;
        if let Some(this) = this.upgrade().filter(|_| records.take_alarm()) {
            owner.chores.push(Chore::Tidy(this));
        }
        if let Some(size) = records.take_size() {
            self.shard.size_bytes.store(size, Relaxed);
            self.shard.is_unsplittable.store(false, Relaxed);
            if let Some(set) = set.upgrade().filter(|set| set.ask_for_review()) {
                owner.chores.push(Chore::Review(set));
            }
        }
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_changed {
            return;
        }
        let (shard, records) = (self.shard, &self.guarded.records);
        shard.hot.added.store(records.len().wrapping_sub(shard.adopted.load(Relaxed)), Relaxed);
        shard.hot.bytes.store(records.bytes(), Relaxed);
        if records.has_news() {
            self.tell_owner();
        }
    }
}
