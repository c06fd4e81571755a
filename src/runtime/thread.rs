//! Starts a core: a pinned thread with a glommio executor or, where that cannot start, without one.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::{fmt, io};

use super::core_loop::CoreLoop;
use super::reactor::Executor;
use super::tasks::{Spawner, Tasks};
use crate::raw::{Doorbell, ThreadToken};
use crate::shard::role;
use crate::types::{CoreId, CpuId, Error, Result, StoreId};
use crate::worker::Worker;

/// What runs a core's loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// A glommio executor, on io_uring.
    Glommio,
    /// A plain thread.
    Threads,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Glommio => "glommio",
            Self::Threads => "threads",
        })
    }
}

pub(crate) struct CoreSpec {
    pub(crate) store: StoreId,
    pub(crate) core: CoreId,
    pub(crate) cpu: CpuId,
    pub(crate) backend: Backend,
    pub(crate) is_dedicated: bool,
    pub(crate) worker: Worker,
    pub(crate) doorbell: Arc<Doorbell>,
    pub(crate) spawner: Arc<Spawner>,
}

/// What a core got.
pub(crate) struct Started {
    pub(crate) token: ThreadToken,
    pub(crate) backend: Backend,
    pub(crate) is_pinned: bool,
    /// Why glommio did not start, if it was wanted.
    pub(crate) glommio_refusal: Option<String>,
}

/// Starts the core, and waits until it is up. `on_exit` is dropped when the core has stopped.
pub(crate) fn start_core(
    spec: CoreSpec,
    on_exit: impl Send + 'static,
) -> Result<(JoinHandle<()>, Started)> {
    let (report, started) = mpsc::sync_channel(1);
    let builder = thread::Builder::new().name(format!("coreshard-{}", spec.core));
    let thread = builder.spawn(move || {
        let _on_exit = on_exit;
        let CoreSpec { store, core, cpu, backend, is_dedicated, worker, doorbell, spawner } = spec;
        let is_pinned = cpu.index() < libc::CPU_SETSIZE as usize
            && core_affinity::set_for_current(core_affinity::CoreId { id: cpu.index() });
        role::become_core(store, core);
        let (executor, glommio_refusal) = match (backend == Backend::Glommio).then(Executor::new) {
            Some(Ok(executor)) => (Some(executor), None),
            Some(Err(refusal)) => (None, Some(refusal)),
            None => (None, None),
        };
        let backend = if executor.is_some() { Backend::Glommio } else { Backend::Threads };
        let _ = report.send(Started {
            token: ThreadToken::current(),
            backend,
            is_pinned,
            glommio_refusal,
        });
        let run =
            CoreLoop { worker, tasks: Tasks::new(spawner), doorbell, backend, is_dedicated }.run();
        match executor {
            Some(executor) => executor.run(run),
            None => futures_lite::future::block_on(run),
        }
    });
    let thread = thread.map_err(cannot_start)?;
    Ok((thread, started.recv().map_err(|gone| cannot_start(io::Error::other(gone)))?))
}

/// A waker that unparks the calling thread.
pub(super) fn unparker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}

pub(super) fn cannot_start(cause: io::Error) -> Error {
    let remedy = "raise the limit on processes (`ulimit -u`, `pids.max`) or set fewer `cores`";
    Error::System(format!("cannot start a thread: {cause}; {remedy}").into())
}
