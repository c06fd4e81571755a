//! The message: operations on one table for one core. Their replies come back in the same buffers.

use std::any::Any;
use std::ops::Range;

use super::{Stages, WINDOW};
use crate::routing::{Key, KeyHash, ShardIndex};
use crate::shard::{Atlas, JobBox, Kind, Op, Reply, Status};
use crate::storage::{Layout, Shape, Sink, Span, Spot};
use crate::types::{Error, Refusal, TableId};

/// Stands for no value in a reply. No value is this long.
const NO_VALUE: u32 = u32::MAX;

/// One operation while it is pending, and then its reply. Two fit in a cache line.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) hash: KeyHash,
    pub(super) number: u64,
    /// Where the key starts in the input, and then where the value starts in the output.
    at: u32,
    key_len: u32,
    value_len: u32,
    pub(super) shard: ShardIndex,
    pub(super) kind: Kind,
    pub(super) status: Status,
}

impl Entry {
    #[inline(always)]
    pub(super) fn op<'a>(&self, shape: impl Shape, input: &'a [u8]) -> Op<'a> {
        let key_len = shape.layout().key.unwrap_or(self.key_len as usize);
        let (key, rest) = input[self.at as usize..].split_at(key_len);
        let key = Key { bytes: key, hash: self.hash };
        Op { kind: self.kind, key, value: &rest[..self.value_len as usize], number: self.number }
    }

    /// The key as it was given. That of a job for a whole shard is a token, of any length.
    pub(super) fn key<'a>(&self, input: &'a [u8]) -> Key<'a> {
        Key { bytes: Span { at: self.at, len: self.key_len }.of(input), hash: self.hash }
    }

    #[inline(always)]
    pub(super) fn answer(&mut self, reply: Reply) {
        let Span { at, len } = reply.value.unwrap_or(Span { at: 0, len: NO_VALUE });
        (self.status, self.number, self.at, self.value_len) = (reply.status, reply.number, at, len);
    }
}

/// Why a job did not run to its end.
pub(crate) enum Failure {
    Error(Error),
    /// The payload, until it has been handed to the caller.
    Panic(Option<Box<dyn Any + Send>>),
}

/// The fields that every trip touches come first.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Parcel {
    pub(super) entries: Vec<Entry>,
    pub(super) input: Vec<u8>,
    pub(crate) table: TableId,
    /// That of the map which the entries' shards are from.
    pub(crate) version: u64,
    pub(crate) stages: Option<&'static Stages>,
    /// All entries before this one have their reply.
    pub(super) next: usize,
    /// Whether any entry was refused or has failed.
    pub(super) has_failures: bool,
    pub(super) output: Vec<u64>,
    /// Those of the window's entries, once it has been staged.
    pub(super) spots: Vec<Spot>,
    pub(crate) jobs: Vec<Option<JobBox>>,
    /// The number of a failed entry is its place here.
    pub(crate) failures: Vec<Failure>,
}

impl Parcel {
    /// Adds a job, and returns the number by which an operation names it.
    pub(crate) fn add_job(&mut self, job: JobBox) -> Result<u64, Refusal> {
        self.jobs.try_reserve(1)?;
        self.jobs.push(Some(job));
        Ok(self.jobs.len() as u64 - 1)
    }

    /// Adds an operation, and returns its index.
    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op<'_>, shard: ShardIndex) -> Result<u32, Refusal> {
        let (index, at) = (self.entries.len(), self.input.len());
        self.input.try_reserve(op.key.bytes.len() + op.value.len())?;
        self.entries.try_reserve(1)?;
        self.input.extend_from_slice(op.key.bytes);
        self.input.extend_from_slice(op.value);
        self.entries.push(Entry {
            hash: op.key.hash,
            number: op.number,
            at: at as u32,
            key_len: op.key.bytes.len() as u32,
            value_len: op.value.len() as u32,
            shard,
            kind: op.kind,
            status: Status::Pending,
        });
        Ok(index as u32)
    }

    /// The operation at `index` and its job, if it has no reply yet. The job leaves the parcel.
    pub(crate) fn take_pending(&mut self, index: u32) -> Option<(Op<'_>, Option<JobBox>)> {
        let entry =
            self.entries.get(index as usize).filter(|entry| entry.status == Status::Pending)?;
        let job = entry.kind.is_job().then(|| self.jobs[entry.number as usize].take()).flatten();
        Some((entry.op(Layout { key: None, value: None }, &self.input), job))
    }

    /// Frees the room of requests once none is pending.
    pub(crate) fn forget_requests(&mut self) {
        self.input.clear();
        self.spots.clear();
    }

    /// Routes the pending entries by `atlas`, if another version routed them.
    #[inline(always)]
    pub(super) fn check_route(&mut self, atlas: &Atlas) {
        if self.version != atlas.map.version {
            self.route_again(atlas);
        }
    }

    #[cold]
    fn route_again(&mut self, atlas: &Atlas) {
        for entry in &mut self.entries[self.next..] {
            // One that has its reply has lost its key, but must still name some shard.
            let is_pending = entry.status == Status::Pending;
            entry.shard = if is_pending {
                atlas.index_of(entry.kind, entry.key(&self.input))
            } else {
                ShardIndex::default()
            };
        }
        self.version = atlas.map.version;
        self.spots.clear();
    }

    /// Refuses every entry that has no reply yet.
    pub(crate) fn refuse_rest(&mut self, refusal: Refusal) {
        let pending = self.entries.iter_mut().filter(|entry| entry.status == Status::Pending);
        pending.for_each(|entry| entry.answer(refusal.into()));
        (self.next, self.has_failures) = (self.entries.len(), true);
    }

    #[inline(always)]
    pub(crate) fn remaining(&self) -> usize {
        self.entries.len() - self.next
    }

    /// Whether every entry has been served, and none refused.
    #[inline]
    pub(crate) fn succeeded(&self) -> bool {
        self.remaining() == 0 && !self.has_failures
    }

    /// The entries that go through the stages together next.
    #[inline(always)]
    pub(super) fn window(&self) -> Range<usize> {
        self.next..self.entries.len().min(self.next + WINDOW)
    }

    /// The kind of an operation, its reply, and the buffer that has the reply's value.
    #[inline(always)]
    pub(crate) fn reply(&self, index: u32) -> (Kind, Reply, &[u8]) {
        let Entry { kind, status, number, at, value_len: len, .. } = self.entries[index as usize];
        let value = (len != NO_VALUE).then_some(Span { at, len });
        (kind, Reply { status, value, number }, self.output.bytes())
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.input.clear();
        self.output.clear();
        self.spots.clear();
        (self.next, self.has_failures) = (0, false);
        if !self.jobs.is_empty() {
            self.jobs.clear();
            self.failures.clear();
        }
    }

    /// Roughly what the parcel has allocated.
    pub(crate) fn capacity_bytes(&self) -> usize {
        size_of::<Self>()
            + self.entries.capacity() * size_of::<Entry>()
            + self.input.capacity()
            + self.output.capacity() * size_of::<u64>()
    }
}
