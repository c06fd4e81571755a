//! From a key to its shard and core.

mod hash;
mod map;

pub(crate) use hash::{KeyHash, KeyHasher, Position};
pub(crate) use map::RoutingMap;
