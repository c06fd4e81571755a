//! An operation on one key, and its reply, as bytes.

use crate::routing::Key;
use crate::storage::Span;
use crate::types::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Contains,
    /// Writes too, the first time: it gives the record a version if it has none.
    GetVersioned,
    Put,
    PutIfAbsent,
    Delete,
    Take,
    /// The value is the type's zero, and the number is the signed delta.
    Incr,
    /// The number is the expected version, or 0 for no record.
    CompareAndSet,
    /// The number is the expected version.
    CompareAndDelete,
    /// The number is the place of a job in the message.
    Job,
    /// A job for the shard that has a token, which stands in place of the key.
    ShardJob,
}

impl Kind {
    #[inline(always)]
    pub(crate) fn is_job(self) -> bool {
        matches!(self, Self::Job | Self::ShardJob)
    }

    #[inline(always)]
    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Contains | Self::GetVersioned)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Op<'a> {
    pub(crate) kind: Kind,
    pub(crate) key: Key<'a>,
    pub(crate) value: &'a [u8],
    pub(crate) number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// The key had no record.
    Absent,
    /// The key had a record.
    Present,
    /// The record was not at the expected version, and was left alone.
    Conflict,
    /// A job ran to its end.
    Ran,
    /// Not applied yet.
    Pending,
    /// In a message to its owner.
    Sent,
    /// Applied, but there was no room for the value that it gave.
    ValueLost,
    /// A job returned an error or panicked.
    Failed,
    Refused(Refusal),
}

impl Status {
    #[inline(always)]
    pub(crate) fn is_success(self) -> bool {
        matches!(self, Self::Absent | Self::Present | Self::Conflict | Self::Ran)
    }
}

/// Why an operation has to be tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detour {
    /// Another thread holds the shard.
    Held,
    /// The map that routed it is out of date.
    Moved,
}

#[derive(Clone, Copy)]
pub(crate) struct Reply {
    pub(crate) status: Status,
    /// Where in the sink the value went, if the operation gives one.
    pub(crate) value: Option<Span>,
    /// The version that the operation read or gave, or 0.
    pub(crate) number: u64,
}

impl From<Status> for Reply {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, value: None, number: 0 }
    }
}

impl From<Refusal> for Reply {
    #[inline(always)]
    fn from(refusal: Refusal) -> Self {
        Status::Refused(refusal).into()
    }
}
