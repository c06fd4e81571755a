//! The real world: threads, executors, clocks and waiting. Nothing else names glommio.

mod core_loop;
mod machine;
mod provisioner;
mod reactor;
mod tasks;
mod thread;
mod timer;
mod wait;

pub use tasks::Task;
pub use thread::Backend;

pub(crate) use machine::discover_machine;
pub(crate) use provisioner::start_provisioner;
pub(crate) use tasks::Spawner;
pub(crate) use thread::{CoreSpec, Started, start_core};
pub(crate) use timer::Timer;
pub(crate) use wait::{Waiter, end_turn};
