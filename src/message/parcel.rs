//! A list of operations on one table, whose replies come to stand in the same buffers. A flight keeps
//! its operations in one, and a message to a core is another.

use std::any::Any;
use std::ops::Range;

use super::{Stages, WINDOW};
use crate::routing::{Key, KeyHash, ShardIndex};
use crate::shard::{Atlas, JobBox, Kind, Op, Reply, Status};
use crate::storage::{Shape, Sink, Span, Values, reserve_within};
use crate::types::limits::{MAX_BATCH_BYTES, MAX_BATCH_OPERATIONS};
use crate::types::{Error, Refusal, TableId};

/// Stands for no value in a reply. No value is this long.
const NO_VALUE: u32 = u32::MAX;

const SHORT_BYTES: usize = 32;

/// One operation while it is pending, and then its reply. Two fit in a cache line.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) hash: KeyHash,
    pub(super) number: u64,
    /// Where the key starts in the input, and then where the value starts in the output.
    at: u32,
    key_len: u32,
    value_len: u32,
    pub(crate) kind: Kind,
    pub(crate) status: Status,
}

impl Entry {
    #[inline(always)]
    pub(super) fn op<'a>(&self, shape: impl Shape, input: &'a [u8]) -> Op<'a> {
        let key_len = shape.layout().key.unwrap_or(self.key_len as usize);
        let (bytes, value) = input
            [self.at as usize..self.at as usize + key_len + self.value_len as usize]
            .split_at(key_len);
        Op { kind: self.kind, key: Key { bytes, hash: self.hash }, value, number: self.number }
    }

    #[inline(always)]
    pub(crate) fn route(&self, atlas: &Atlas, input: &[u8]) -> (ShardIndex, KeyHash) {
        (
            atlas.index_of(
                self.hash,
                #[inline(always)]
                || (self.kind, self.key(input).bytes),
            ),
            self.hash,
        )
    }

    /// The key as it was given. That of a job for a whole shard is a token, of any length.
    #[inline(always)]
    pub(crate) fn key<'a>(&self, input: &'a [u8]) -> Key<'a> {
        Key { bytes: Span { at: self.at, len: self.key_len }.of(input), hash: self.hash }
    }

    #[inline(always)]
    pub(super) fn answer(&mut self, reply: Reply) {
        let Span { at, len } = reply.value.unwrap_or(Span { at: 0, len: NO_VALUE });
        (self.status, self.number, self.at, self.value_len) = (reply.status, reply.number, at, len);
    }

    #[inline(always)]
    pub(crate) fn reply(&self) -> Reply {
        let value =
            (self.value_len != NO_VALUE).then_some(Span { at: self.at, len: self.value_len });
        Reply { status: self.status, value, number: self.number }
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
    pub(crate) entries: Vec<Entry>,
    pub(crate) input: Vec<u8>,
    pub(crate) table: TableId,
    pub(crate) stages: Option<&'static Stages>,
    /// No entry before this one is waiting to be served from this parcel.
    pub(crate) next: usize,
    /// Whether any entry was refused or has failed.
    pub(crate) has_failures: bool,
    pub(super) output: Values,
    /// The number of a job's entry is its place here.
    pub(crate) jobs: Vec<Option<JobBox>>,
    /// The number of a failed entry is its place here.
    pub(crate) failures: Vec<Failure>,
}

impl Parcel {
    /// Adds an operation, and returns its index.
    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op<'_>) -> Result<usize, Refusal> {
        self.make_room(op.key.bytes.len() + op.value.len())?;
        let (index, at) = (self.entries.len(), self.input.len() as u32);
        let (key_len, value_len) = (op.key.bytes.len() as u32, op.value.len() as u32);
        let Op { kind, key: Key { hash, .. }, number, .. } = op;
        self.entries.push(Entry {
            hash,
            number,
            at,
            key_len,
            value_len,
            kind,
            status: Status::Pending,
        });
        self.input.extend_from_slice(op.key.bytes);
        self.input.extend_from_slice(op.value);
        Ok(index)
    }

    pub(crate) fn push_job(
        &mut self,
        (kind, key): (Kind, Key<'_>),
        job: JobBox,
    ) -> Result<usize, Refusal> {
        self.jobs.try_reserve(1)?;
        let index = self.push(Op { kind, key, value: &[], number: self.jobs.len() as u64 })?;
        self.jobs.push(Some(job));
        Ok(index)
    }

    #[inline(always)]
    fn make_room(&mut self, bytes: usize) -> Result<(), Refusal> {
        let is_full = self.entries.len() == self.entries.capacity()
            || self.input.capacity() - self.input.len() < bytes;
        if is_full { self.grow(bytes) } else { Ok(()) }
    }

    /// No buffer grows past its limit, so the limits need no look while there is room.
    #[cold]
    #[inline(never)]
    fn grow(&mut self, bytes: usize) -> Result<(), Refusal> {
        reserve_within(&mut self.entries, 1, MAX_BATCH_OPERATIONS)?;
        reserve_within(&mut self.input, bytes, MAX_BATCH_BYTES)
    }

    /// Copies the entry at `index` to a message, which takes its job, and marks it as sent.
    #[inline(always)]
    pub(crate) fn send(&mut self, index: usize, message: &mut Self) -> Result<(), Refusal> {
        let entry = &mut self.entries[index];
        let bytes = Span { at: entry.at, len: entry.key_len + entry.value_len }.of(&self.input);
        message.make_room(bytes.len().max(SHORT_BYTES))?;
        let mut copy = Entry { at: message.input.len() as u32, ..*entry };
        if entry.kind.is_job() {
            message.jobs.try_reserve(1)?;
            copy.number = message.jobs.len() as u64;
            message.jobs.push(self.jobs[entry.number as usize].take());
        }
        message.entries.push(copy);
        // A copy of a constant length is a few instructions, where any other is a call.
        match self.input[entry.at as usize..].first_chunk::<SHORT_BYTES>() {
            Some(more) if bytes.len() <= SHORT_BYTES => {
                message.input.extend_from_slice(more);
                message.input.truncate(copy.at as usize + bytes.len());
            }
            _ => message.input.extend_from_slice(bytes),
        }
        entry.status = Status::Sent;
        Ok(())
    }

    /// Takes the replies and jobs from a message that is back, given the index here of each of its
    /// entries. One that it did not serve is pending again.
    #[inline]
    pub(crate) fn receive(&mut self, message: &mut Self, origins: &[u32]) {
        let (stored, failures_at) =
            (self.output.append(&mut message.output), self.failures.len() as u64);
        let values_at = stored.unwrap_or(0);
        if !message.jobs.is_empty() {
            self.failures.append(&mut message.failures);
            let jobs = origins
                .iter()
                .map(|&origin| self.entries[origin as usize])
                .filter(|own| own.kind.is_job());
            jobs.zip(&mut message.jobs)
                .for_each(|(own, job)| self.jobs[own.number as usize] = job.take());
        }
        for (&origin, served) in origins.iter().zip(&message.entries) {
            let own = &mut self.entries[origin as usize];
            match (served.status, stored) {
                (Status::Pending, _) => own.status = Status::Pending,
                (Status::Failed, _) => {
                    own.answer(Reply { number: failures_at + served.number, ..served.reply() })
                }
                (_, Err(_)) if served.value_len != NO_VALUE => own.answer(Status::ValueLost.into()),
                _ => *own = Entry { at: values_at.wrapping_add(served.at), ..*served },
            }
        }
        self.has_failures |= message.has_failures || stored.is_err();
    }

    #[cold]
    pub(crate) fn refuse(&mut self, index: usize, refusal: Refusal) {
        self.entries[index].answer(refusal.into());
        self.has_failures = true;
    }

    /// Refuses every entry that is pending.
    pub(crate) fn refuse_rest(&mut self, refusal: Refusal) {
        let pending = self.entries.iter_mut().filter(|entry| entry.status == Status::Pending);
        pending.for_each(|entry| entry.answer(refusal.into()));
        (self.next, self.has_failures) = (self.entries.len(), true);
    }

    #[inline(always)]
    pub(crate) fn remaining(&self) -> usize {
        self.entries.len() - self.next
    }

    /// The entries that go through the stages together next.
    #[inline(always)]
    pub(crate) fn window(&self) -> Range<usize> {
        self.next..self.entries.len().min(self.next + WINDOW)
    }

    /// The buffer that has the values of the replies.
    #[inline(always)]
    pub(crate) fn values(&self) -> &[u8] {
        self.output.bytes()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.input.clear();
        self.output.clear();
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
            + self.output.capacity_bytes()
    }
}
