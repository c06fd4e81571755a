//! Opens a store: plans its cores, and starts them one by one.

use std::sync::Arc;

use futures_channel::oneshot;
use futures_util::FutureExt;

use super::arenas::Arenas;
use super::cores::{Cores, LastRites};
use super::{Builder, Inner, Shortfall, Store};
use crate::dispatch::Dispatcher;
use crate::reshard::Reshaper;
use crate::routing::KeyHasher;
use crate::runtime::{self, Timer};
use crate::shard::Catalog;
use crate::types::{Error, Result, StoreId};

pub(super) fn start(settings: Builder) -> Result<Store> {
    let machine = runtime::discover_machine()?;
    let cpus = settings.placement.plan(&machine)?;
    let weights = settings.weights_for(cpus.len())?;
    let seed = settings.seed.map_or_else(getrandom::u64, Ok);
    let seed =
        seed.map_err(|cause| Error::System(format!("no random seed: {cause}; set `seed`").into()))?;
    let mut shortfalls = Vec::new();
    let arenas = Arc::new(Arenas::plan(settings.memory_limit, cpus.len(), &mut shortfalls)?);
    let (sender, stopped) = oneshot::channel();
    let last_rites = Arc::new(LastRites { arenas: arenas.clone(), _stopped: sender });
    let catalog = Arc::new(Catalog::default());
    // If a core fails to start, dropping this stops those that have.
    let mut inner = Inner {
        dispatcher: Dispatcher {
            store: StoreId::fresh(),
            catalog: catalog.clone(),
            reads_directly: !settings.is_mail_only,
            borrows: !settings.is_mail_only && !settings.is_dedicated,
            nodes_by_cpu: machine.nodes_by_cpu(),
        },
        reshaper: Arc::new(Reshaper::new(catalog)),
        arenas,
        timer: Timer::default(),
        cores: Cores::new(machine, Arc::downgrade(&last_rites)),
        hasher: KeyHasher::new(seed),
        settings,
        shortfalls: Vec::new(),
        stopped: stopped.shared(),
    };
    for (cpu, weight) in cpus.into_iter().zip(weights) {
        inner.start_core(cpu, weight, &mut shortfalls)?;
    }
    inner.shortfalls = Shortfall::report_new(shortfalls, &[]);
    Ok(Store(Arc::new(inner)))
}
