//! A thread that faults in an arena's next huge page before a write needs it.
//!
//! A fault takes from tens of microseconds to, in a virtual machine, milliseconds. The thread is not
//! pinned, so the kernel runs it on a CPU that is idle if there is one. It sleeps unless a table grows.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::thread::{cannot_start, unparker};
use crate::raw::system;
use crate::storage::Memory;
use crate::types::Result;

/// It runs no user's code.
const STACK_BYTES: usize = 512 << 10;

/// The thread ends when the memory is closed.
pub(crate) fn start_provisioner(memory: Arc<Memory>) -> Result<JoinHandle<()>> {
    let run = move || {
        let _ = system::widen_affinity_to_process();
        let waker = unparker();
        while let Some(wanting) = memory.take_wanting(&waker) {
            if wanting.is_empty() {
                thread::park();
            }
            wanting.iter().for_each(|arena| arena.provision());
        }
    };
    thread::Builder::new()
        .name("coreshard-pages".into())
        .stack_size(STACK_BYTES)
        .spawn(run)
        .map_err(cannot_start)
}
