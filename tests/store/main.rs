//! The store through its public API, a module for each scenario.
//!
//! A failing seeded test prints its setup and seed. `CORESHARD_SEED` picks another run of seeds.

mod support;

mod closures;
mod codecs;
mod futures;
mod lifecycle;
mod limits;
mod linearizable;
mod machine;
mod memory;
mod order;
mod racing_reads;
mod scans;
mod sequential;
mod stats;
mod waiting;
