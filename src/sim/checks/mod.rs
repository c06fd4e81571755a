//! The judges. The first thing that one of them finds ends the run.

mod audit;
mod changes;
mod history;
mod model;

pub(super) use audit::{audit_at_rest, audit_running};
pub(super) use changes::{Layouts, Wish};
pub(super) use history::History;
pub(super) use model::{Act, Seen};

/// What the store promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    /// Each key's operations have an order that keeps to real time and to each batch's own.
    History,
    /// Every key and value that comes out went in.
    Bytes,
    /// No error comes without its cause.
    Errors,
    /// A scan keeps to its range and its order, and repeats nothing.
    Scan,
    /// Each token has one owner, the one that the newest map names.
    Owner,
    /// Each record is in the one shard that answers for it.
    Placement,
    Len,
    /// A change leaves what it was asked for or, if it fails, what it found.
    Change,
    /// Every page that is in use is a live shard's.
    Pages,
    /// All work finishes once faults stop.
    Progress,
    Panic,
}

#[derive(Debug)]
pub(super) struct Violation {
    pub(super) check: Check,
    pub(super) text: String,
}

/// Ends the run with a [`Violation`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $check:expr, $($text:tt)+) => {
        if !$holds {
            let violation = $crate::sim::checks::Violation { check: $check, text: format!($($text)+) };
            std::panic::resume_unwind(Box::new(violation));
        }
    };
}

pub(super) use ensure;
