//! A table's shards, and the one piece of code that applies an operation however it arrived.

mod apply;
mod catalog;
mod chores;
mod held;
mod job;
mod op;
mod patience;
pub(crate) mod role;
mod set;

pub(crate) use catalog::Catalog;
pub(crate) use chores::{Chore, Chores};
pub(crate) use held::{Held, Shard, Way};
pub(crate) use job::{JobBox, LentJob, OwnedJob, Site};
pub(crate) use op::{Kind, Op, Reply, Status};
pub(crate) use patience::Patience;
pub(crate) use set::{Home, Schema, ShardSet};
