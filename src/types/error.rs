//! The one error type, and the one-byte form in which a shard refuses an operation.

use super::limits::{MAX_BATCH_BYTES, MAX_BATCH_OPERATIONS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use super::{CoreId, ShardId};

/// The result of a call to the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a failed call did to the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing changed, and nothing will.
    NotApplied,
    /// The change, or a part of it, may have been made or may yet be.
    Unknown,
}

/// Why a call failed. [`outcome`](Self::outcome) says whether it may have changed anything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The encoded key, whose length is given, is over the limit.
    #[error("a key of {0} bytes is over the limit of {MAX_KEY_BYTES}")]
    KeyTooLarge(usize),

    /// The encoded value, whose length is given, is over the limit.
    #[error("a value of {0} bytes is over the limit of {MAX_VALUE_BYTES}")]
    ValueTooLarge(usize),

    /// The batch has too many operations or bytes.
    #[error(
        "a batch holds at most {MAX_BATCH_OPERATIONS} operations and {MAX_BATCH_BYTES} bytes; \
         run it in parts"
    )]
    BatchTooLarge,

    /// The batch has not been run, or has no operation at this position.
    #[error("the batch has no answer at position {0}: it is shorter, or has not been run")]
    NoSuchAnswer(usize),

    /// The table exists with other key or value types.
    #[error("{0}")]
    WrongType(Box<str>),

    /// A key or value could not be turned into bytes, or bytes into one.
    #[error("cannot encode or decode: {0}")]
    Codec(Box<str>),

    /// A setting or an argument makes no sense. The text names it.
    #[error("invalid setting: {0}")]
    InvalidSetting(Box<str>),

    /// The store has no such core.
    #[error("the store has no core {0}")]
    NoSuchCore(CoreId),

    /// The table has no such shard, or has it no longer.
    #[error("the table has no shard {0}")]
    NoSuchShard(ShardId),

    /// A split, merge, move or change of cores makes no sense. The text says why.
    #[error("cannot reshape: {0}")]
    InvalidChange(Box<str>),

    /// A change was cancelled, and what it had done has been undone.
    #[error("the change was cancelled")]
    ChangeCancelled,

    /// The table does not keep these keys in order. The text says which kind of table does.
    #[error("{0}")]
    NotOrdered(&'static str),

    /// The store is at its memory limit, or the system would give no more.
    #[error("out of memory: delete some records or raise `memory_limit`")]
    OutOfMemory,

    /// Hundreds of keys have the same hash, which chance cannot bring about.
    #[error("too many keys have the same hash: open the store with a secret or random seed")]
    TooManyCollisions,

    /// An increment would leave the range of the value's type.
    #[error("the increment would overflow the counter")]
    Overflow,

    /// This operation's closure panicked. The call that ran it has passed the panic on.
    #[error("the closure panicked")]
    Panicked,

    /// A `try_` call met a full queue.
    #[error("the core's queue is full: try again, or use the call that waits")]
    Full,

    /// The call's timeout ran out.
    #[error("timed out; {}", match .0 {
        Outcome::NotApplied => "nothing was applied",
        Outcome::Unknown => "the operation may still be applied",
    })]
    Timeout(Outcome),

    /// The call failed for the reason given, and may have done a part of its work.
    #[error("the call was not completed: {0}")]
    Partial(Box<Error>),

    /// The store has been closed.
    #[error("the store is closed")]
    Closed,

    /// The table has been dropped.
    #[error("the table was dropped")]
    TableDropped,

    /// The task's core stopped before the task had finished.
    #[error("the store closed, or the core was removed, before the task finished")]
    TaskCancelled,

    /// A blocking call was made on an executor, where it would stop the core.
    #[error("a blocking call cannot run on a core's executor: use its `_async` twin")]
    BlockingOnCore,

    /// The store was called from inside a closure that writes.
    #[error("the store cannot be called from inside a write closure: make the call outside it")]
    InsideWriteClosure,

    /// The system refused something that the store cannot do without. The text has the remedy.
    #[error("{0}")]
    System(Box<str>),
}

impl Error {
    /// Whether the failed call may have changed the data.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Timeout(outcome) => *outcome,
            Self::Partial(_) | Self::TaskCancelled => Outcome::Unknown,
            _ => Outcome::NotApplied,
        }
    }

    /// The error for a [`Codec`](crate::Codec) or [`Encode`](crate::Encode) of your own to return.
    pub fn codec(cause: impl std::fmt::Display) -> Self {
        Self::Codec(cause.to_string().into())
    }

    pub(crate) fn setting(problem: impl Into<Box<str>>) -> Self {
        Self::InvalidSetting(problem.into())
    }

    pub(crate) fn change(problem: impl Into<Box<str>>) -> Self {
        Self::InvalidChange(problem.into())
    }

    /// This error as that of a call which is known to have changed nothing.
    pub(crate) fn into_not_applied(self) -> Self {
        if matches!(self, Self::Timeout(_)) { Self::Timeout(Outcome::NotApplied) } else { self }
    }

    /// This error as that of a call whose other operations may have been applied.
    pub(crate) fn into_partial(self) -> Self {
        match self.outcome() {
            Outcome::NotApplied => Self::Partial(Box::new(self)),
            Outcome::Unknown => self,
        }
    }
}

/// Why a shard left an operation unapplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    OutOfMemory,
    TooManyCollisions,
    Overflow,
    BatchTooLarge,
    /// The table was dropped, alone or with its store.
    Gone,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::OutOfMemory => Self::OutOfMemory,
            Refusal::TooManyCollisions => Self::TooManyCollisions,
            Refusal::Overflow => Self::Overflow,
            Refusal::BatchTooLarge => Self::BatchTooLarge,
            Refusal::Gone => Self::TableDropped,
        }
    }
}

impl From<std::collections::TryReserveError> for Refusal {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}
