//! All of the crate's `unsafe`, behind safe types: memory, hand-overs between threads, CPU
//! instructions and system calls.
#![allow(unsafe_code)]

mod cpu;
mod doorbell;
mod envelope;
mod latch;
mod loan;
mod region;
mod ring;
pub(crate) mod sync;
pub(crate) mod system;

pub(crate) use cpu::{equal_bytes, prefetch, prefetch_for_write};
pub(crate) use doorbell::Doorbell;
pub(crate) use envelope::{Envelope, Letter, Receipt};
#[cfg(all(test, not(coreshard_loom)))]
pub(crate) use latch::Persona;
pub(crate) use latch::{Latch, LatchGuard, ThreadToken};
pub(crate) use loan::{Argument, Loan};
pub(crate) use region::{HUGE_PAGE_BYTES, Region};
pub(crate) use ring::Ring;
