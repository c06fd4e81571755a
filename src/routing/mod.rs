//! From a key to its token, and from there to its shard and core.

mod bounds;
mod fences;
mod hash;
mod map;
mod token;

pub(crate) use bounds::{Bounds, TokenRange};
pub(crate) use fences::{Fences, common_prefix, word_at};
pub(crate) use hash::{Key, KeyHash, KeyHasher, Position};
pub(crate) use map::{Cut, RoutingMap, ShardIndex};
pub use token::Token;
pub(crate) use token::{HASH_BYTES, Order, TokenBytes, Tokenizer};
