//! One change from start to finish: the tables that it goes through, and the way back.

use std::sync::Arc;

use super::goal::Goal;
use super::{Delay, Edit, Pace, Progress, Request, Stage, Ticket};
use crate::shard::{Catalog, Home, ShardSet};
use crate::types::{CoreId, Error, Result, TableId};

pub(super) struct Underway {
    request: Request,
    ticket: Arc<Ticket>,
    is_started: bool,
    /// The tables that have not been begun, each with its edit.
    ahead: Vec<(Arc<ShardSet>, Edit)>,
    /// The one in hand.
    goal: Option<Goal>,
    /// Those that are at their new layout.
    reached: Vec<Goal>,
    /// The weight that the core had before.
    old_weight: Option<(CoreId, u32)>,
    /// The tables that there were just before the weight changed.
    older_tables: Vec<TableId>,
    /// Why the change is being undone.
    undoing: Option<Error>,
    records_copied: u64,
    /// A core that has left the roster, and has yet to be told to stop.
    removed: Option<Arc<Home>>,
}

impl Underway {
    pub(super) fn new(request: Request, ticket: Arc<Ticket>) -> Self {
        let (is_started, ahead, goal, reached, old_weight, undoing, records_copied) =
            Default::default();
        Self {
            request,
            ticket,
            is_started,
            ahead,
            goal,
            reached,
            old_weight,
            older_tables: Vec::new(),
            undoing,
            records_copied,
            removed: None,
        }
    }

    pub(super) fn pace(&self) -> Pace {
        match self.request {
            _ if self.goal.as_ref().is_some_and(Goal::is_behind) => Pace::Behind,
            Request::Table(_, Edit::Fit) => Pace::Brisk,
            _ => Pace::Gentle,
        }
    }

    /// Takes one step, and returns whether the change is complete. It fails only with the layout as
    /// it was.
    pub(super) fn step(&mut self, catalog: &Catalog, here: CoreId) -> Result<bool, Delay> {
        if self.ticket.report(self.progress()) {
            self.turn_back(catalog, Error::ChangeCancelled)?;
        }
        if catalog.is_closed() {
            return Err(Error::Closed.into());
        }
        match self.advance(catalog, here) {
            // A table that is dropped during a change of cores has no layout left to change.
            Err(Delay::Failed(Error::TableDropped)) if self.old_weight.is_some() => {
                self.goal = None
            }
            Err(Delay::Failed(error)) if self.undoing.is_none() && error != Error::TableDropped => {
                self.turn_back(catalog, error)?;
            }
            // The way back needs memory that is not there now. Half a transit cannot be left.
            Err(Delay::Failed(Error::OutOfMemory)) if self.goal.is_some() => {
                return Err(Delay::Held);
            }
            other => return other,
        }
        Ok(false)
    }

    fn advance(&mut self, catalog: &Catalog, here: CoreId) -> Result<bool, Delay> {
        if !self.is_started {
            self.start(catalog)?;
        }
        if let Some(goal) = &mut self.goal {
            if goal.step(&catalog.roster(), here, &mut self.records_copied)? {
                self.reached.extend(self.goal.take().filter(|_| self.undoing.is_none()));
            }
        } else if let Some(goal) = self.reached.pop_if(|_| self.undoing.is_some()) {
            self.goal = Some(goal.reversed());
        } else if let Some((set, edit)) = self.ahead.last() {
            let layout = edit.layout(set, &catalog.roster(), here)?;
            self.goal = layout.map(|layout| Goal::new(set.clone(), layout));
            self.ahead.pop();
        } else if let Some(error) = &self.undoing {
            return Err(error.clone().into());
        } else {
            return self.complete(catalog, here).map(|()| true);
        }
        Ok(false)
    }

    fn start(&mut self, catalog: &Catalog) -> Result<()> {
        self.is_started = true;
        let roster = catalog.roster();
        self.request.check(&roster)?;
        self.ahead = match self.request {
            Request::Table(ref set, ref edit) => vec![(set.clone(), edit.clone())],
            Request::Weigh(core, weight) => {
                self.old_weight = Some((core, roster.weight(core)));
                self.older_tables = catalog.list().iter().map(|set| set.id).collect();
                weigh(catalog, core, weight.unwrap_or(0))?
            }
        };
        Ok(())
    }

    fn turn_back(&mut self, catalog: &Catalog, cause: Error) -> Result<()> {
        if self.undoing.is_none() {
            (self.undoing, self.is_started) = (Some(cause), true);
            self.goal = self.goal.take().map(Goal::reversed);
            // A table that was created meanwhile has no old layout, and is dealt by the old weights.
            let edits = self.old_weight.map(|(core, weight)| weigh(catalog, core, weight));
            self.ahead = edits.transpose()?.unwrap_or_default();
            self.ahead.retain(|(set, _)| !self.older_tables.contains(&set.id));
        }
        Ok(())
    }

    /// Takes a core that was to be removed, and is now empty, off the roster.
    fn complete(&mut self, catalog: &Catalog, here: CoreId) -> Result<(), Delay> {
        let (Request::Weigh(core, None), roster) = (&self.request, catalog.roster()) else {
            return Ok(());
        };
        if *core == here {
            return Err(Delay::Elsewhere(roster.shares()[0].core));
        }
        catalog.change_roster(|roster| roster.remove(*core))?;
        self.removed = Some(roster.home(*core)?.clone());
        Ok(())
    }

    fn progress(&self) -> Progress {
        let tables = self.reached.len() + usize::from(self.goal.is_some()) + self.ahead.len();
        let done = self.reached.len() as f64 + self.goal.as_ref().map_or(0.0, Goal::fraction);
        let stage = if self.undoing.is_some() { Stage::Undoing } else { Stage::Running };
        Progress {
            stage,
            fraction: done / tables.max(1) as f64,
            records_copied: self.records_copied,
        }
    }

    /// Reports the outcome. Returns a table whose sizes need another look.
    ///
    /// This runs users' wakers and drops, which may close the store, so no lock may be held.
    pub(super) fn finish(self, outcome: Result<()>) -> Option<Arc<ShardSet>> {
        self.removed.iter().for_each(|home| home.mailbox.close());
        self.ticket.report(self.progress());
        let did_fit = outcome.is_ok() && !self.reached.is_empty();
        self.ticket.finish(outcome);
        match self.request {
            Request::Table(set, Edit::Fit) if did_fit && set.ask_for_review() => Some(set),
            _ => None,
        }
    }
}

/// Gives a core a weight, and returns the edits that follow from that.
fn weigh(catalog: &Catalog, core: CoreId, weight: u32) -> Result<Vec<(Arc<ShardSet>, Edit)>> {
    let home = catalog.roster().home(core)?.clone();
    catalog.change_roster(|roster| roster.set(home, weight))?;
    Ok(catalog.list().into_iter().map(|set| (set, Edit::DealAgain)).collect())
}
