//! What the scenarios share: stores to run on, a table as plain bytes, and judges of its replies.

pub mod calls;
pub mod driver;
pub mod history;
pub mod ledger;
pub mod model;
pub mod process;
pub mod setup;
pub mod stall;
pub mod steps;
pub mod workload;

pub use process::{alone, eventually, panic_of, within_deadline};
pub use setup::{Setup, each_setup, keys_on, numbers};
