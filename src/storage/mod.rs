//! Records in memory: where they lie, how they are found, and how their memory comes back.
//!
//! An [`Arena`] deals pages to shards. A shard's [`Records`] is the state that only its writer has,
//! and its [`View`] is the part through which any thread reads.

mod arena;
mod bucket;
mod bytes;
mod directory;
mod heap;
mod index;
mod order;
mod page_map;
mod record;
mod records;
mod sink;
mod slice;
mod upkeep;
mod view;

pub(crate) use arena::{ARENA_BYTES, Arena, Memory};
pub(crate) use index::index_bytes_for;
pub(crate) use record::{Compact, Layout, Shape};
pub(crate) use records::{Records, Writer};
pub(crate) use sink::{Scratch, Sink, Small, Span, Values, reserve_within};
pub(crate) use slice::{Copied, Selection, Slice};
pub(crate) use view::{Located, Spot, View};
