//! What a change shares with whoever asked for it: its progress, its outcome, and a wish to cancel.

use std::sync::Mutex;

use event_listener::Event;

use crate::raw::sync::unpoisoned;
use crate::types::{Error, Result};

/// How far a change of layout has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// An estimate of the share that is done, from 0 to 1.
    pub fraction: f64,
    /// The records copied from one shard to another. A move within a node copies none.
    pub records_copied: u64,
}

/// What a change of layout is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Waiting for the changes before it.
    #[default]
    Queued,
    /// On its way to the new layout.
    Running,
    /// On its way back to the old layout, after a cancellation or a failure.
    Undoing,
    /// At the new layout.
    Done,
    /// At the old layout, because it was cancelled.
    Cancelled,
    /// It could not be made. Waiting for it gives the reason.
    Failed,
}

#[derive(Default)]
pub(crate) struct Ticket {
    state: Mutex<State>,
    finished: Event,
}

#[derive(Default)]
struct State {
    progress: Progress,
    is_cancelled: bool,
    outcome: Option<Result<()>>,
}

impl Ticket {
    pub(crate) fn progress(&self) -> Progress {
        unpoisoned(self.state.lock()).progress
    }

    pub(crate) fn cancel(&self) {
        unpoisoned(self.state.lock()).is_cancelled = true;
    }

    pub(crate) fn outcome(&self) -> Option<Result<()>> {
        unpoisoned(self.state.lock()).outcome.clone()
    }

    pub(crate) async fn finished(&self) -> Result<()> {
        loop {
            let finished = self.finished.listen();
            match self.outcome() {
                Some(outcome) => return outcome,
                None => finished.await,
            }
        }
    }

    /// Publishes the progress, and returns whether the change has been cancelled.
    pub(super) fn report(&self, progress: Progress) -> bool {
        let mut state = unpoisoned(self.state.lock());
        state.progress = progress;
        state.is_cancelled
    }

    pub(super) fn finish(&self, outcome: Result<()>) {
        let mut state = unpoisoned(self.state.lock());
        (state.progress.stage, state.progress.fraction) = match outcome {
            Ok(()) => (Stage::Done, 1.0),
            Err(Error::ChangeCancelled) => (Stage::Cancelled, 0.0),
            Err(_) => (Stage::Failed, 0.0),
        };
        state.outcome = Some(outcome);
        drop(state);
        self.finished.notify(usize::MAX);
    }
}
