//! The things that are measured, and where their callers run.
//!
//! A contender is reached through a trait object once a run. Below that, each has its own copy of
//! the driver's loop for each shape of record.

#[cfg(feature = "peers")]
pub mod peers;
pub mod store;
mod store_client;

use anyhow::Result;
use clap::ValueEnum;
use futures_lite::future::block_on;
use serde::Serialize;
use tokio::task::LocalSet;

use crate::driver::{Client, Finished, Orders, drive};
use crate::host;
#[cfg(feature = "peers")]
use crate::traffic::Scanned;
use crate::traffic::{Script, Shape, Sizes};

/// A table or map that callers can be run against.
pub trait Contender: Sync {
    fn sizes(&self) -> Sizes;

    /// Whether it keeps its keys in order.
    fn is_ordered(&self) -> bool;

    /// Runs one caller for each script, and waits for them all.
    fn run(
        &self,
        callers: &Callers,
        scripts: Vec<Script>,
        orders: &Orders,
    ) -> Result<Vec<Finished>>;

    /// Checks every record on this thread, if it is one of those whose long scans are measured.
    #[cfg(feature = "peers")]
    fn scan_all(&self) -> Result<Option<Scanned>> {
        Ok(None)
    }
}

/// Where callers run.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// Tasks on the store's own cores, making async calls
    OnCore,
    /// A pinned thread on each CPU, making blocking calls
    Threads,
    /// Tasks on a pinned tokio runtime on each CPU, making async calls
    Async,
}

#[derive(Clone)]
pub struct Callers {
    pub place: Place,
    /// For callers on the cores, these are the store's CPUs.
    pub cpus: Vec<usize>,
    /// Tasks on each CPU, where callers are tasks.
    pub tasks: usize,
}

impl Callers {
    pub fn count(&self) -> usize {
        match self.place {
            Place::Threads => self.cpus.len(),
            Place::OnCore | Place::Async => self.cpus.len() * self.tasks,
        }
    }

    fn run_on_threads<S: Shape, C: Client<S>>(
        &self,
        scripts: Vec<Script>,
        orders: &Orders,
        client: impl Fn() -> C + Sync,
    ) -> Result<Vec<Finished>> {
        let scripts = self.cpus.iter().copied().cycle().zip(scripts);
        let call = |script| block_on(drive(client(), script, orders.clone()));
        host::on_pinned_threads(scripts, call).into_iter().collect()
    }

    fn run_on_tokio<S: Shape, C: Client<S> + 'static>(
        &self,
        scripts: Vec<Script>,
        orders: &Orders,
        client: impl Fn() -> C + Sync,
    ) -> Result<Vec<Finished>> {
        let mut scripts = scripts.into_iter();
        let share = |&cpu| (cpu, scripts.by_ref().take(self.tasks).collect());
        let call = |scripts: Vec<Script>| -> Result<Vec<Finished>> {
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            let local = LocalSet::new();
            let spawn = |script| local.spawn_local(drive(client(), script, orders.clone()));
            let tasks: Vec<_> = scripts.into_iter().map(spawn).collect();
            tasks.into_iter().map(|task| local.block_on(&runtime, task)?).collect()
        };
        let mut finished = Vec::new();
        for share in host::on_pinned_threads(self.cpus.iter().map(share), call) {
            finished.extend(share?);
        }
        Ok(finished)
    }
}
