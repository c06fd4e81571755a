//! What each operation should do to one key, said without the store.

use crate::shard::{Kind, Reply, Status};
use crate::sim::subject::Values;
use crate::types::Refusal;

/// A version that has been given, and that no caller has seen yet.
const UNSEEN: u64 = u64::MAX;

/// A key's value and version, which is 0 if it has none.
pub(super) type State = Option<(u64, u64)>;

#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct Act {
    pub(in crate::sim) kind: Kind,
    pub(in crate::sim) value: u64,
    /// As in an [`Op`](crate::shard::Op).
    pub(in crate::sim) number: u64,
}

/// What a caller learnt.
#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct Seen {
    status: Status,
    pub(in crate::sim) value: Option<u64>,
    /// `None` where the answer has no place for one.
    pub(in crate::sim) version: Option<u64>,
}

fn status_of(is_present: bool) -> Status {
    if is_present { Status::Present } else { Status::Absent }
}

impl Seen {
    pub(in crate::sim) const ERASED: Self =
        Self { status: Status::Ran, value: None, version: None };
    pub(in crate::sim) const OVERFLOW: Self =
        Self { status: Status::Refused(Refusal::Overflow), ..Self::ERASED };

    pub(in crate::sim) fn of_value(value: Option<u64>) -> Self {
        Self { status: status_of(value.is_some()), value, version: None }
    }

    pub(in crate::sim) fn of_reply(values: Values, reply: Reply, bytes: &[u8]) -> Self {
        let value = reply.value.map(|span| values.decode(span.of(bytes)));
        Self { status: reply.status, value, version: Some(reply.number) }
    }
}

impl Act {
    pub(in crate::sim) const GET: Self = Self { kind: Kind::Get, value: 0, number: 0 };
    /// A range delete, as one key meets it.
    pub(in crate::sim) const ERASE: Self = Self { kind: Kind::ShardJob, ..Self::GET };

    /// What a job makes of a value. `None` if it fails.
    pub(in crate::sim) fn job_result(self, old: Option<u64>) -> Option<Option<u64>> {
        match self.value % 8 {
            0 => None,
            1 => Some(None),
            _ => Some(Some(old.unwrap_or(0) + self.value)),
        }
    }

    /// The status and value of the answer, the state afterwards, and whether its version is told.
    fn effect(self, old: State) -> (Status, Option<u64>, State, bool) {
        let (found, value) = (status_of(old.is_some()), old.map(|(value, _)| value));
        let version = old.map(|(_, version)| version);
        let written = |value| Some((value, if version.unwrap_or(0) == 0 { 0 } else { UNSEEN }));
        let is_expected = version == (self.number != 0).then_some(self.number);
        let overflow = (Seen::OVERFLOW.status, None, old, false);
        match self.kind {
            Kind::GetVersioned if version == Some(0) => {
                (found, value, value.zip(Some(UNSEEN)), true)
            }
            Kind::Get | Kind::GetVersioned => (found, value, old, true),
            Kind::Contains => (found, None, old, true),
            Kind::PutIfAbsent if old.is_some() => (found, None, old, false),
            Kind::Put | Kind::PutIfAbsent => (found, None, written(self.value), true),
            Kind::CompareAndSet | Kind::CompareAndDelete if !is_expected => {
                (Status::Conflict, None, old, false)
            }
            Kind::CompareAndSet => (found, None, Some((self.value, UNSEEN)), true),
            Kind::Delete | Kind::CompareAndDelete => (found, None, None, false),
            Kind::Take => (found, value, None, false),
            Kind::Incr => {
                let sum = value.unwrap_or(0).checked_add_signed(self.number as i64);
                sum.map_or(overflow, |sum| (found, Some(sum), written(sum), true))
            }
            Kind::Job => self
                .job_result(value)
                .map_or(overflow, |new| (found, value, new.and_then(written), false)),
            Kind::ShardJob => (Status::Ran, None, None, false),
        }
    }

    /// The state after this act, unless its caller cannot have seen what it did.
    pub(super) fn after(self, old: State, seen: Option<Seen>) -> Option<State> {
        let (status, value, new, tells_version) = self.effect(old);
        let Some(seen) = seen else { return Some(new) };
        if (seen.status, seen.value) != (status, value) {
            return None;
        }
        match (new, seen.version.filter(|_| tells_version)) {
            (Some((value, UNSEEN)), Some(told)) => {
                let is_new = told != 0 && old.is_none_or(|(_, version)| version != told);
                is_new.then_some(Some((value, told)))
            }
            (Some((_, version)), Some(told)) if version != told => None,
            _ => Some(new),
        }
    }
}
