//! Operations, their replies and the interfaces that carry them, as plain data over encoded bytes.

use coreshard::{CoreId, Draft, Version};

pub type Bytes = Vec<u8>;

#[derive(Clone, Debug)]
pub struct Step {
    pub key: Bytes,
    pub op: Op,
}

#[derive(Clone, Debug)]
pub enum Op {
    Get,
    GetWith,
    Contains,
    GetVersioned,
    Put(Bytes),
    PutIfAbsent(Bytes),
    Delete,
    Take,
    CompareAndSet(Option<Version>, Bytes),
    CompareAndDelete(Version),
    Incr(i64),
    /// The closures reply with the value that they were shown.
    Update(Option<Bytes>),
    UpdateWith(Option<Bytes>),
    Edit(Edit),
}

#[derive(Clone, Debug)]
pub enum Edit {
    Look,
    Delete,
    Set(Bytes),
    Invert,
    Append(Bytes),
}

impl Edit {
    pub fn apply(&self, draft: &mut Draft<'_>) {
        match self {
            Self::Look => {}
            Self::Delete => draft.delete(),
            Self::Set(bytes) => draft.set(bytes),
            Self::Invert => draft.get_mut().into_iter().flatten().for_each(|byte| *byte = !*byte),
            Self::Append(tail) => draft.get_or_insert().extend_from_slice(tail),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// The interface acknowledges the operation and says no more.
    Silent,
    Found(bool),
    Value(Option<Bytes>),
    Versioned(Option<(Bytes, Version)>),
    Set(Version),
    Conflict,
    Overflow,
}

/// The family of calls that carries some steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Single,
    GetMany,
    PutMany,
    Batch,
    Pipeline,
}

impl Call {
    pub const ALL: [Self; 5] =
        [Self::Single, Self::GetMany, Self::PutMany, Self::Batch, Self::Pipeline];

    pub fn carries(self, op: &Op) -> bool {
        use Op::*;
        match self {
            Self::Single => true,
            Self::GetMany => matches!(op, Get),
            Self::PutMany => matches!(op, Put(_)),
            Self::Batch => !matches!(op, UpdateWith(_)),
            Self::Pipeline => {
                matches!(op, Put(_) | PutIfAbsent(_) | Delete | Incr(_) | Update(_) | Edit(_))
            }
        }
    }
}

/// How and where the caller waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Blocking,
    Trying,
    Async,
    OnCore(CoreId),
}

impl Form {
    pub fn all(store: &coreshard::Store) -> Vec<Self> {
        [Self::Blocking, Self::Trying, Self::Async]
            .into_iter()
            .chain(store.cores().map(Self::OnCore))
            .collect()
    }
}
