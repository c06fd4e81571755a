//! A thread-per-core sharded store that Rust services embed.
//!
//! One pinned executor per CPU owns its shards in memory of its own NUMA node. Any thread reads with no
//! lock, writes go to a shard by the cheapest safe way, and batches are prefetched in stages.
//!
//! ```
//! use coreshard::{Store, Table};
//!
//! # fn main() -> coreshard::Result<()> {
//! let store = Store::builder().open()?;
//! let hits: Table<u64, u64> = store.table("hits")?;
//!
//! hits.put(&7, &1)?;
//! hits.update(&7, |old| Some(old.unwrap_or(0) + 1))?;
//! assert_eq!(hits.get(&7)?, Some(2));
//!
//! hits.put_many([(&1, &10), (&2, &20)])?;
//! hits.get_many([&1, &2], |position, value| println!("{position}: {value:?}"))?;
//! # Ok(()) }
//! ```
//!
//! # Choosing a call
//!
//! | You have | Use |
//! | --- | --- |
//! | One key | [`Table::get`], [`Table::put`], [`Table::update`] and their kin |
//! | Many keys to read, or to write | [`Table::get_many`], [`Table::put_many`] |
//! | A mix of operations | A [`Batch`], which you keep and run again |
//! | A stream of writes whose answers you do not need | A [`Pipeline`] |
//! | A range of keys | A [`Scan`] of a table that [`TableOptions`] made ordered |
//! | Work that can go to its data | [`Table::core_of`] and [`Store::spawn`] |
//!
//! Calls on many keys are several times as fast per key as single ones. Every call that can wait has an
//! `_async` twin, which works on any runtime.
//!
//! # Shared and dedicated CPUs
//!
//! By default the store shares its CPUs with your threads. Its cores sleep when idle, and a caller
//! applies its own write under a short lock on one shard. With [`Builder::dedicated`] the cores poll,
//! only they write, and no write takes a lock; run your work on them or on other CPUs.
//!
//! # Consistency
//!
//! Operations on one key are linearizable, also while a table grows and while a [`Change`] splits,
//! merges or moves its shards. Batches and scans are atomic for each key and no further. Within one
//! batch or pipeline, the operations on a key keep their order. After an error,
//! [`Error::outcome`] says whether anything may have changed.
//!
//! No call returns a guard. A closure that reads runs on a copy. One that writes runs once, cannot call
//! the store, and changes nothing if it panics.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("coreshard runs on 64-bit Linux");

mod dispatch;
#[cfg(all(test, coreshard_loom))]
mod loom_models;
mod message;
mod partition;
mod raw;
mod reshard;
mod routing;
mod runtime;
mod shard;
#[cfg(all(test, not(coreshard_loom)))]
mod sim;
mod storage;
mod store;
mod table;
mod topology;
mod types;
mod worker;

pub use partition::Scheme;
pub use reshard::{Progress, Stage};
pub use routing::Token;
pub use runtime::{Backend, Task};
pub use store::{
    Builder, Change, CoreStats, Operations, ShardStats, Shortfall, Stats, Store, TableInfo,
};
#[cfg(feature = "serde")]
pub use table::Serde;
pub use table::{
    Answer, Batch, Codec, Conflict, Counter, Cursor, Draft, Encode, Page, Pipeline, Prefix, Scan,
    ShardInfo, ShardPages, Table, TableOptions,
};
pub use types::{CoreId, CpuId, Error, NodeId, Outcome, Result, ShardId, Version, limits};

/// Has the tests compile and run the code in the manual.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/tables.md"))]
struct Manual;
