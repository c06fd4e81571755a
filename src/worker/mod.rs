//! The core's end: one step takes mail in, serves some of it, and does a slice of background work.

mod janitor;
mod pacer;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use self::janitor::Janitor;
use self::pacer::Pacer;
use crate::message::{Access, Mailbox, Parcel, Probes, send_home};
use crate::raw::Letter;
use crate::reshard::Reshaper;
use crate::shard::{Catalog, Chore, Chores, Detour, Patience, ShardSet, Way};
use crate::types::{CoreId, Refusal, TableId};

/// The parcels that go through the stages together.
const ROUND_PARCELS: usize = 4;
/// With this many admitted and unfinished, the rest stay in the mailbox.
const MAX_OPEN_PARCELS: usize = 1024;

/// What came of a step. A later variant outranks an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    /// There is nothing to do until the doorbell rings or [`Worker::next_due`] comes.
    Idle,
    /// All the work that is left is for shards that borrowers hold.
    Blocked,
    Worked,
    /// The mailbox has closed, and nothing is left to do.
    Stopped,
}

pub(crate) struct Worker {
    mailbox: Arc<Mailbox>,
    chores: Arc<Chores>,
    tables: Tables,
    open: VecDeque<Letter<Parcel>>,
    /// How many parcels in a row have met a held shard.
    blocked: usize,
    janitor: Janitor,
    pacer: Pacer,
}

/// The tables that this core has had mail for, so that a message needs no count of references.
struct Tables {
    known: HashMap<TableId, Arc<ShardSet>, foldhash::fast::FixedState>,
    catalog: Arc<Catalog>,
}

impl Tables {
    #[inline]
    fn get(&mut self, id: TableId) -> Option<&ShardSet> {
        use std::collections::hash_map::Entry;
        Some(match self.known.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.catalog.find(id)?),
        })
    }
}

impl Worker {
    /// `is_shared` says whether other threads want the core's CPU.
    pub(crate) fn new(
        core: CoreId,
        (mailbox, chores): (Arc<Mailbox>, Arc<Chores>),
        (catalog, reshaper): (Arc<Catalog>, Arc<Reshaper>),
        is_shared: bool,
    ) -> Self {
        let tables = Tables { known: HashMap::default(), catalog };
        let open = VecDeque::with_capacity(4 * ROUND_PARCELS);
        let (janitor, pacer) = (Janitor::new(core), Pacer::new(core, reshaper, is_shared));
        Self { mailbox, chores, tables, open, blocked: 0, janitor, pacer }
    }

    /// `now` is called only while there is background work. `has_tasks` says whether the core has
    /// done other work than this since the last step.
    #[inline]
    pub(crate) fn step(&mut self, now: impl Fn() -> Instant, has_tasks: bool) -> Step {
        // Read first: the chores of a close are posted before its mailbox closes.
        let is_closing = self.mailbox.is_closed();
        let mut step = self.serve_mail();
        if !self.chores.is_empty() || self.janitor.has_plans() {
            step = step.max(self.do_chores(now(), is_closing));
        }
        if self.pacer.has_turn() && !is_closing {
            step = step.max(self.pacer.step(&now, has_tasks || step == Step::Worked));
        }
        // Chores that came from this step's own work are done before the core stops.
        if is_closing && step == Step::Idle && self.chores.is_empty() {
            Step::Stopped
        } else {
            step
        }
    }

    /// Whether something has come in that the last step did not see.
    pub(crate) fn has_news(&self) -> bool {
        let has_mail = self.open.len() < MAX_OPEN_PARCELS && self.mailbox.depth() > 0;
        has_mail || !self.chores.is_empty()
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.mailbox.is_closed()
    }

    /// When background work that is waiting for its time gets it.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.janitor.next_due().into_iter().chain(self.pacer.next_due()).min()
    }

    #[inline]
    fn serve_mail(&mut self) -> Step {
        let has_collected = self.open.len() < MAX_OPEN_PARCELS
            && self.mailbox.collect(ROUND_PARCELS, |letter| {
                letter.prefetch();
                self.open.push_back(letter);
                self.blocked = 0;
            });
        let step = if self.open.is_empty() { Step::Idle } else { self.serve_round() };
        // Last, when its fence has no stores left to wait for.
        if has_collected {
            self.mailbox.announce_room();
        }
        step
    }

    /// Serves one window of each of the first few parcels, as far as they are for one table.
    fn serve_round(&mut self) -> Step {
        let table = self.open[0].table;
        let round =
            self.open.iter().take(ROUND_PARCELS).take_while(|parcel| parcel.table == table).count();
        self.open.range(..round).for_each(|parcel| parcel.prefetch_requests());
        let Some(set) = self.tables.get(table) else {
            self.open.drain(..round).for_each(|mut parcel| {
                parcel.refuse_rest(Refusal::Gone);
                send_home(parcel);
            });
            return Step::Worked;
        };
        let patience = (!set.is_kept).then_some(Patience::OWNER);
        set.with_lens(|lens| {
            let access =
                Access { version: lens.map.version, way: Way::Mailed, own: None, patience };
            let stages = self.open[0].stages();
            // One by one, since an array expression would have all their room zeroed.
            let (mut a, mut b, mut c, mut d) =
                (Probes::new(), Probes::new(), Probes::new(), Probes::new());
            let windows: &mut [_; ROUND_PARCELS] = &mut [&mut a, &mut b, &mut c, &mut d];
            let windows = &mut windows[..round];
            self.open
                .iter()
                .zip(&mut *windows)
                .for_each(|(parcel, probes)| parcel.probe_window(lens, probes));
            windows.iter_mut().for_each(|probes| (stages.prefetch_records)(probes, true));
            for probes in windows {
                let Some(mut parcel) = self.open.pop_front() else { break };
                let served = (stages.apply)(&mut parcel, probes, access)
                    .map(|()| parcel.next = parcel.window().end);
                self.blocked = if served == Err(Detour::Held) { self.blocked + 1 } else { 0 };
                // What has moved goes back to the caller, who alone knows the order of its messages.
                if parcel.remaining() > 0 && served != Err(Detour::Moved) {
                    self.open.push_back(parcel);
                } else {
                    send_home(parcel);
                }
            }
        });
        if self.blocked >= self.open.len().max(1) { Step::Blocked } else { Step::Worked }
    }

    #[inline(never)]
    fn do_chores(&mut self, now: Instant, is_closing: bool) -> Step {
        while let Some(chore) = self.chores.pop() {
            match chore {
                Chore::Tidy(shard) => self.janitor.tidy_later(shard, now),
                Chore::Retire(set) => {
                    self.tables.known.remove(&set.id);
                    set.atlas()
                        .shards
                        .iter()
                        .for_each(|shard| self.janitor.tidy_now(shard.clone()));
                }
                Chore::Review(set) => self.pacer.review(set),
                Chore::Reshape => self.pacer.take_turn(),
            }
        }
        if is_closing {
            self.janitor.hurry();
        }
        self.janitor.step(now)
    }
}

/// However the core ends, no caller is left waiting for it.
impl Drop for Worker {
    fn drop(&mut self) {
        self.mailbox.close();
        self.chores.close();
    }
}
