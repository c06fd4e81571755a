//! A key-range table and the ordered peers, all with the same keys, and how they come to hold them.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::Run;
use super::cells::Data;
use super::entrant::{Entrant, Setup};
use super::figures::{Figures, Series};
use crate::contender::peers::OrderedPeer;
use crate::contender::store::{Settings, StoreContender};
use crate::contender::{Callers, Contender};
use crate::driver::Outcome;
use crate::exercise;
use crate::host;
use crate::traffic::{Mix, Tally, Write};

/// The store, which is entrant 0, and the peers.
pub const ENTRANTS: usize = 1 + OrderedPeer::ALL.len();
/// Up to this size, a table is loaded afresh for each round that would make it much larger.
const MOST_KEYS_RELOADED: u64 = 500_000;
/// Wrong answers that come more often than this are no race, and the peer's figure means nothing.
const LEAST_READS_PER_RACE: u64 = 100;
/// What a tree takes for a key beyond the key and its value, roughly.
const NODE_BYTES_PER_KEY: f64 = 50.0;

pub enum Member {
    Store(Box<dyn StoreContender>),
    Peer(Box<dyn Contender>),
}

impl Member {
    pub fn contender(&self) -> &dyn Contender {
        match self {
            Self::Store(table) => &**table,
            Self::Peer(tree) => &**tree,
        }
    }

    /// Lets the store end the splits that inserts have called for, so that they slow no one else.
    pub fn settle(&self) {
        if let Self::Store(table) = self {
            table.settle();
        }
    }
}

pub struct Lineup {
    pub data: Data,
    pub callers: Callers,
    pub members: Vec<Member>,
    settings: Settings,
}

impl Lineup {
    /// Loads every entrant in as many stages as there are rounds, by turns, and returns the stages'
    /// millions of inserts a second too.
    pub fn load(run: &Run<'_>, data: Data) -> Result<(Self, Vec<Series>)> {
        let bytes_per_key = ENTRANTS as f64 * (data.sizes.mean_bytes() + NODE_BYTES_PER_KEY);
        host::check_room(data.keys as f64 * bytes_per_key, "lower --large-keys")?;
        let mut lineup = Self {
            data,
            callers: Entrant::Store(Setup::Threads).callers(&run.rig),
            members: Vec::new(),
            settings: Settings { ordered: true, ..Setup::Threads.settings(&run.rig)? },
        };
        lineup.members =
            (0..ENTRANTS).map(|entrant| lineup.open(entrant)).collect::<Result<_>>()?;
        let stages = if lineup.is_small() { 1 } else { run.rounds };
        let mut loaded = [0; ENTRANTS];
        let rates = super::alternate(ENTRANTS, stages, |turn| {
            let member = &lineup.members[turn];
            let outcome =
                lineup.insert(member, exercise::stage(data.keys, loaded[turn], stages))?;
            loaded[turn] += 1;
            member.settle();
            Ok(outcome.operations_per_second() / 1e6)
        })?;
        for entrant in 0..ENTRANTS {
            lineup.read_back(entrant, &lineup.members[entrant])?;
        }
        Ok((lineup, rates))
    }

    pub fn is_small(&self) -> bool {
        self.data.keys <= MOST_KEYS_RELOADED
    }

    fn open(&self, entrant: usize) -> Result<Member> {
        Ok(match entrant.checked_sub(1) {
            None => Member::Store(self.settings.open(self.data.sizes)?),
            Some(peer) => Member::Peer(OrderedPeer::ALL[peer].open(self.data.sizes)?),
        })
    }

    /// Another table of an entrant, and the outcome of loading it.
    pub fn reload(&self, entrant: usize) -> Result<(Member, Outcome)> {
        let member = self.open(entrant)?;
        let outcome = self.insert(&member, 0..self.data.keys)?;
        self.read_back(entrant, &member)?;
        Ok((member, outcome))
    }

    fn insert(&self, member: &Member, keys: Range<u64>) -> Result<Outcome> {
        exercise::load(member.contender(), &self.callers, keys)
    }

    fn read_back(&self, entrant: usize, member: &Member) -> Result<()> {
        check(entrant, exercise::read_back(member.contender(), &self.callers, self.data.keys)?)
    }
}

/// The figures of a cell, from those of each entrant.
pub fn figures(mut series: Vec<Series>) -> Figures {
    let ours = series.remove(0);
    Figures::new(ours, OrderedPeer::ALL.map(OrderedPeer::name).into_iter().zip(series).collect())
}

fn name(entrant: usize) -> &'static str {
    entrant.checked_sub(1).map_or("coreshard", |peer| OrderedPeer::ALL[peer].name())
}

/// Fails if an entrant has given wrong answers.
pub fn check(entrant: usize, errors: u64) -> Result<()> {
    ensure!(errors == 0, "{} gave {errors} wrong answers", name(entrant));
    Ok(())
}

/// The same for a workload, but that a peer's scans may go wrong beside inserts, as masstree's do.
/// That is said, and the result is whether it was rare enough for the peer to keep its figure.
pub fn check_workload(run: &Run<'_>, entrant: usize, mix: Mix, tally: Tally) -> Result<bool> {
    let Tally { errors, reads_checked, .. } = tally;
    if errors == 0 || entrant == 0 || mix.write != Write::InsertAmongScans {
        return check(entrant, errors).map(|()| true);
    }
    let is_rare = errors <= reads_checked / LEAST_READS_PER_RACE;
    let (name, verdict) = (name(entrant), if is_rare { "" } else { ", and is left out" });
    run.bar.suspend(|| {
        eprintln!("note: {name} gave {errors} wrong answers in {reads_checked} records{verdict}");
    });
    Ok(is_rare)
}
