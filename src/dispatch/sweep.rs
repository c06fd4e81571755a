//! Goes through a flight's operations a window at a time, and gives each its way: read directly,
//! applied on this thread, or put in the message to its owner.
//!
//! Order on one key holds by four rules. A window's direct reads come before all else in it. A read
//! that comes after a write to its key takes that write's way. Once a core's message has anything in it,
//! all that is for that core follows. And if the map changes, the sweep ends, and the next starts only
//! when every message is back.

use super::flight::Flight;
use super::lane::Lane;
use super::route::{self, Borrows, Route};
use crate::message::{Probes, WINDOW, offsets};
use crate::routing::{KeyHash, ShardIndex};
use crate::shard::{Atlas, Detour, Lens, Status, Way};
use crate::types::{Bug, CoreId};

/// A Bloom filter of the keys that have been left to a writer. A false match only sends a read the
/// long way.
#[derive(Default)]
struct Written([u64; 32]);

impl Written {
    /// Notes a key if it is for the writer. Returns whether it is, or an earlier operation on it was.
    #[inline(always)]
    fn follows(&mut self, hash: KeyHash, is_write: bool) -> bool {
        let position = hash.position();
        let (word, bit) = (&mut self.0[position as usize % 32], 1 << ((position >> 5) % 64));
        *word |= bit * u64::from(is_write);
        *word & bit != 0 && (is_write || !Bug::ReadPassesWrite.is_planted())
    }
}

#[derive(Default)]
pub(super) struct Sweep {
    /// That of the map by which the messages so far were filled.
    version: u64,
    /// A direct read has failed, so the rest go to the writers.
    avoids_direct_reads: bool,
    /// A shard has stayed held, so the rest is mailed.
    avoids_latches: bool,
    /// Made when it is first needed, since most flights are all reads or all writes.
    written: Option<Written>,
}

impl Sweep {
    /// For a flight that has had a try, or whose reads have.
    pub(super) fn again() -> Self {
        Self { avoids_direct_reads: true, ..Self::default() }
    }
}

impl Flight {
    /// Does what can be done now with the next window.
    #[inline]
    pub(super) fn sweep_window(&mut self, route: Route<'_>, lens: &Lens) {
        let atlas: &Atlas = lens;
        if !self.active.is_empty() && self.sweep.version != atlas.map.version {
            return self.end_sweep();
        }
        self.sweep.version = atlas.map.version;
        let (window, stages) = (self.own.window(), self.own.stages());
        let (direct, others) = self.sort_reads(route.dispatcher.reads_directly);
        let (entries, input) = (&self.own.entries[window.clone()], &self.own.input[..]);
        let index_of = |offset: usize| {
            let entry = &entries[offset];
            (atlas.index_of(entry.hash, || (entry.kind, entry.key(input).bytes)), entry.hash)
        };

        let mut probes = Probes::new();
        for offset in offsets(direct) {
            let (index, hash) = index_of(offset);
            probes.push(atlas.probe(index, hash, offset));
        }
        let (reads, mut mailed, mut owners) = (probes.len(), 0, [CoreId::default(); WINDOW]);
        let caller = route.dispatcher.caller();
        let is_all_here = caller.borrows == Borrows::Everywhere
            && self.active.is_empty()
            && !self.sweep.avoids_latches;
        let is_here = |index: ShardIndex, owner: &mut CoreId| {
            *owner = atlas.map.owner(index);
            caller.way_to(atlas, *owner) != Way::Mailed
                && !self.sweep.avoids_latches
                && self.lanes.get(owner.index()).is_none_or(Lane::is_empty)
        };
        for offset in offsets(others) {
            let (index, hash) = index_of(offset);
            if is_all_here || is_here(index, &mut owners[offset]) {
                probes.push(atlas.probe(index, hash, offset));
            } else {
                mailed |= 1 << offset;
            }
        }

        let (reads, writes) = probes.split_at(reads);
        if !reads.is_empty() {
            (stages.prefetch_records)(reads, false);
            (stages.prefetch_records)(writes, true);
            if !(stages.read)(&mut self.own, lens, reads) {
                self.sweep.avoids_direct_reads = true;
                return;
            }
        }
        offsets(mailed).for_each(|offset| self.send(window.start + offset, owners[offset]));
        if window.end == self.len() && !writes.is_empty() {
            self.mail(route, atlas);
        }
        if !writes.is_empty() {
            if reads.is_empty() {
                (stages.prefetch_records)(writes, true);
            }
            let access = route.access(atlas, caller.core);
            let applied = (stages.apply)(&mut self.own, writes, access);
            route::publish_writes();
            match applied {
                Ok(()) => {}
                Err(Detour::Held) => return self.sweep.avoids_latches = true,
                Err(Detour::Moved) => return self.end_sweep(),
            }
        }
        self.own.next = window.end;
    }

    /// Masks of the window's pending entries: those to be read directly, and the others.
    #[inline(always)]
    fn sort_reads(&mut self, reads_directly: bool) -> (u64, u64) {
        let entries = &self.own.entries[self.own.window()];
        let all = u64::MAX.unbounded_shr((WINDOW - entries.len()) as u32);
        if self.sweep.avoids_direct_reads || self.sweep.avoids_latches {
            let pending = entries
                .iter()
                .rev()
                .fold(0, |mask, entry| mask << 1 | u64::from(entry.status == Status::Pending));
            return (0, pending);
        }
        if !(reads_directly && self.has_reads) {
            return (0, all);
        }
        if !self.has_writes {
            return (all, 0);
        }
        let (written, mut others) = (self.sweep.written.get_or_insert_default(), 0);
        for (offset, entry) in entries.iter().enumerate() {
            others |= u64::from(written.follows(entry.hash, !entry.kind.is_read())) << offset;
        }
        (all & !others, others)
    }

    #[inline(always)]
    fn send(&mut self, index: usize, to: CoreId) {
        if to.index() >= self.lanes.len() {
            self.lanes.resize_with(to.index() + 1, Lane::default);
        }
        let lane = &mut self.lanes[to.index()];
        let is_first = lane.is_empty();
        match lane.add(&mut self.own, index) {
            Ok(()) => self.active.extend(is_first.then_some(to)),
            Err(refusal) => self.own.refuse(index, refusal),
        }
    }

    /// Leaves what is still pending to the next sweep.
    #[cold]
    fn end_sweep(&mut self) {
        (self.own.next, self.has_strays) = (self.len(), true);
    }
}
