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
use crate::shard::{Atlas, Detour, Lens, Status};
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
    /// Direct reads are avoided in a flight that has had a try, or whose reads have.
    #[inline]
    pub(super) fn restart(&mut self, avoids_direct_reads: bool) {
        (self.avoids_direct_reads, self.avoids_latches) = (avoids_direct_reads, false);
        self.written = None;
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

        let mut probes = Probes::new();
        for offset in offsets(direct) {
            let (index, hash) = entries[offset].route(atlas, input);
            probes.push(atlas.probe(index, hash, offset));
        }
        let (reads, caller, mut mailed) = (probes.len(), route.dispatcher.caller(), 0);
        let mut indexes = [ShardIndex::default(); WINDOW];
        if caller.borrows == Borrows::Everywhere
            && self.active.is_empty()
            && !self.sweep.avoids_latches
        {
            for offset in offsets(others) {
                let (index, hash) = entries[offset].route(atlas, input);
                probes.push(atlas.probe(index, hash, offset));
            }
        } else {
            // Two passes, because a branch on the owner would be mispredicted for every other key.
            for offset in offsets(others) {
                indexes[offset] = entries[offset].route(atlas, input).0;
                let owner = atlas.map.owner(indexes[offset]);
                let is_behind = !self.active.is_empty()
                    && self.lanes.get(owner.index()).is_some_and(|lane| !lane.is_empty());
                mailed |= u64::from(
                    !caller.reaches(atlas, owner) | is_behind | self.sweep.avoids_latches,
                ) << offset;
            }
            for offset in offsets(others & !mailed) {
                probes.push(atlas.probe(indexes[offset], entries[offset].hash, offset));
            }
        }

        let (reads, writes) = probes.split_at_mut(reads);
        if !reads.is_empty() {
            (stages.prefetch_records)(reads, false);
            (stages.prefetch_records)(writes, true);
            if !(stages.read)(&mut self.own, lens, reads) {
                self.sweep.avoids_direct_reads = true;
                return;
            }
        }
        for offset in offsets(mailed) {
            self.send(window.start + offset, atlas.map.owner(indexes[offset]));
        }
        // The owners can work meanwhile. A core has other tasks for that, and would only have the
        // fence after its own writes wait for the post.
        if window.end == self.len() && !writes.is_empty() && caller.core.is_none() {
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
            Ok(()) if is_first => self.active.push(to),
            Ok(()) => {}
            Err(refusal) => self.own.refuse(index, refusal),
        }
    }

    /// Leaves what is still pending to the next sweep.
    #[cold]
    fn end_sweep(&mut self) {
        (self.own.next, self.has_strays) = (self.len(), true);
    }
}
