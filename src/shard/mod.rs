//! A table's shards, and the one piece of code that applies an operation however it arrived.
//!
//! A routing map is only ever a hint, since the one in hand may be out of date. What makes that safe
//! is that a key's record is in one shard at a time. So a hit is always right. A miss is right if the
//! shard's range has not changed since that map, and otherwise the shard's [`Claim`] decides.

mod apply;
mod atlas;
mod catalog;
mod chores;
mod claim;
mod held;
mod job;
mod lens;
mod op;
mod patience;
pub(crate) mod role;
mod roster;
mod set;
mod state;
mod walk;

pub(crate) use atlas::{Atlas, Probe};
pub(crate) use catalog::Catalog;
pub(crate) use chores::{Chore, Chores};
pub(crate) use claim::{Claim, Transit};
pub(crate) use held::Held;
pub(crate) use job::{JobBox, LentJob, OwnedJob, Site};
pub(crate) use lens::Lens;
pub(crate) use op::{Detour, Kind, Op, Reply, Status};
pub(crate) use patience::Patience;
pub(crate) use roster::{Home, Roster};
pub(crate) use set::{Policy, Schema, ShardSet};
pub(crate) use state::{Shard, Way};
pub(crate) use walk::Walk;
