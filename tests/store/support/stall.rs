//! Keeps a core from its mailbox, so that a test decides how long a call waits.

use std::sync::mpsc;

use coreshard::{Builder, CoreId, Store, Table};

use super::{Setup, numbers};

/// The core goes on when this drops.
pub struct Stall {
    _release: mpsc::Sender<()>,
}

impl Stall {
    pub fn of(store: &Store, core: CoreId) -> Self {
        let ((_release, released), (report, stalled)) = (mpsc::channel(), mpsc::channel());
        let block = move || async move {
            report.send(()).unwrap();
            released.recv().unwrap_err();
        };
        store.spawn(core, block).unwrap();
        stalled.recv().unwrap();
        Self { _release }
    }
}

/// An empty table whose calls all go by mail to one core, which is stalled.
pub fn stalled(setup: Setup, adjust: fn(Builder) -> Builder) -> (Table<u64, u64>, Stall) {
    let store = adjust(setup.builder().cores(1).mail_only()).open().unwrap();
    (numbers(&store), Stall::of(&store, store.cores().next().unwrap()))
}
