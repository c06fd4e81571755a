//! The words that every layer shares: ids, limits and errors.

mod error;
mod ids;
pub mod limits;
mod planted;
mod pool;

pub use error::{Error, Outcome, Result};
pub use ids::{CoreId, CpuId, NodeId, ShardId, Version};

pub(crate) use error::Refusal;
pub(crate) use ids::{StoreId, TableId};
#[cfg(all(test, not(coreshard_loom)))]
pub(crate) use planted::SIMULATION;
pub(crate) use planted::{Bug, is_simulated};
pub(crate) use pool::{Pooled, Reusable, Shelf};
