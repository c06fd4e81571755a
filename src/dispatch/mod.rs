//! The caller's end: the choice of a way to each shard, and the order of what is under way.

mod flight;
mod lane;
mod route;
mod sweep;
mod verdict;

pub(crate) use flight::{Flight, Progress, WhenFull};
pub(crate) use route::{Dispatcher, Route};
