//! Changes of layout: splits, merges, moves, and cores that come and go.
//!
//! A change names the layout that a table should have. One step at a time takes the table there, and a
//! cancellation just names the old layout again. A store makes one change at a time. Its steps run on
//! whichever core owns the shard in question, so the turn passes from core to core as a chore.

mod change;
mod goal;
mod request;
mod sizing;
mod ticket;
mod transfer;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use self::change::Underway;
pub(crate) use self::request::{Edit, Request};
pub(crate) use self::ticket::Ticket;
pub use self::ticket::{Progress, Stage};
use crate::raw::sync::unpoisoned;
use crate::shard::{Catalog, Chore, ShardSet};
use crate::types::limits::MAX_QUEUED_CHANGES;
use crate::types::{CoreId, Error, Result};

/// Why a step could not be taken just now.
enum Delay {
    /// It needs a shard of this other core.
    Elsewhere(CoreId),
    /// A borrower holds the shard.
    Held,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Delay {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// How much of a busy core's time a change should have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Gentle,
    /// For automatic changes: a table must not outgrow its shards faster than they split.
    Brisk,
    /// Records are coming in faster than they are being moved.
    Behind,
}

/// What the core that has the turn should do next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    /// Take another step, after a rest if it has other work.
    Again(Pace),
    /// Try again soon: a borrower holds the shard.
    Blocked,
    /// Nothing: another core has the turn, or there is no more to do.
    Over,
}

#[derive(Default)]
struct Inbox {
    requests: VecDeque<(Request, Arc<Ticket>)>,
    /// Tables whose shards may have grown too large or too small.
    reviews: VecDeque<Arc<ShardSet>>,
    /// Whether some core has the turn.
    is_running: bool,
    /// The two queues take turns.
    last_was_review: bool,
}

pub(crate) struct Reshaper {
    catalog: Arc<Catalog>,
    inbox: Mutex<Inbox>,
    /// Locked by the core that has the turn, and by a close.
    underway: Mutex<Option<Underway>>,
}

impl Reshaper {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, inbox: Mutex::default(), underway: Mutex::default() }
    }

    /// Queues a change, unless it makes no sense as things stand. It is checked again in its turn.
    pub(crate) fn submit(&self, request: Request) -> Result<Arc<Ticket>> {
        let mut inbox = unpoisoned(self.inbox.lock());
        if self.catalog.is_closed() {
            return Err(Error::Closed);
        }
        request.check(&self.catalog.roster())?;
        if inbox.requests.len() >= MAX_QUEUED_CHANGES {
            return Err(Error::Full);
        }
        let ticket = Arc::new(Ticket::default());
        inbox.requests.push_back((request, ticket.clone()));
        self.start(&mut inbox, None);
        Ok(ticket)
    }

    /// Queues a look at the sizes of a table's shards.
    pub(crate) fn review(&self, set: Arc<ShardSet>, here: CoreId) {
        let mut inbox = unpoisoned(self.inbox.lock());
        inbox.reviews.push_back(set);
        self.start(&mut inbox, Some(here));
    }

    /// Gives some core the turn if none has it. Cores leave only during a turn, so this one stays.
    fn start(&self, inbox: &mut Inbox, preferred: Option<CoreId>) {
        if !std::mem::replace(&mut inbox.is_running, true) {
            let roster = self.catalog.roster();
            let home =
                preferred.and_then(|core| roster.get(core)).or_else(|| roster.homes().next());
            home.into_iter().for_each(|home| home.chores.push(Chore::Reshape));
        }
    }

    /// Takes one short step, on the core that has the turn.
    pub(crate) fn step(&self, here: CoreId) -> Turn {
        let mut underway = unpoisoned(self.underway.lock());
        if underway.is_none() {
            *underway = self.next();
        }
        let Some(change) = underway.as_mut() else { return Turn::Over };
        let outcome = match change.step(&self.catalog, here) {
            Ok(false) => return Turn::Again(change.pace()),
            Ok(true) => Ok(()),
            Err(Delay::Held) => return Turn::Blocked,
            Err(Delay::Elsewhere(core)) => {
                drop(underway);
                self.catalog
                    .roster()
                    .get(core)
                    .into_iter()
                    .for_each(|home| home.chores.push(Chore::Reshape));
                return Turn::Over;
            }
            Err(Delay::Failed(_)) if self.catalog.is_closed() => Err(Error::Closed),
            Err(Delay::Failed(error)) => Err(error),
        };
        let change = underway.take();
        drop(underway);
        let again = change.and_then(|change| change.finish(outcome));
        unpoisoned(self.inbox.lock()).reviews.extend(again);
        Turn::Again(Pace::Brisk)
    }

    fn next(&self) -> Option<Underway> {
        let mut inbox = unpoisoned(self.inbox.lock());
        let is_review =
            inbox.requests.is_empty() || !(inbox.last_was_review || inbox.reviews.is_empty());
        inbox.last_was_review = is_review;
        let next = if is_review {
            inbox.reviews.pop_front().map(|set| (Request::Table(set, Edit::Fit), Arc::default()))
        } else {
            inbox.requests.pop_front()
        };
        inbox.is_running = next.is_some();
        next.map(|(request, ticket)| Underway::new(request, ticket))
    }

    /// Fails every change. The catalog has been closed.
    pub(crate) fn close(&self) {
        let mut underway = unpoisoned(self.underway.lock());
        let (change, inbox) =
            (underway.take(), std::mem::take(&mut *unpoisoned(self.inbox.lock())));
        drop(underway);
        change.and_then(|change| change.finish(Err(Error::Closed)));
        inbox.requests.into_iter().for_each(|(_, ticket)| ticket.finish(Err(Error::Closed)));
    }
}
