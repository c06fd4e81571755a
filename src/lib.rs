//! A thread-per-core sharded store that Rust services embed.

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
