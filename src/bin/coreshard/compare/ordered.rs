//! The measurements of a key-range table beside the ordered peers. One load serves them all.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result, bail};

use super::cells::{BATCH, Cell, Data, Test};
use super::figures::{Figures, Series};
use super::lineup::{self, ENTRANTS, Lineup, Member};
use super::markdown::three_digits;
use super::steady::{WARM_UP_DIVISOR, warm_rate};
use super::{Run, alternate, distinct, take_turns};
use crate::contender::Callers;
use crate::contender::peers::OrderedPeer;
use crate::driver::{Latency, Timing, Until};
use crate::exercise::{self, Exercise};
use crate::host;
use crate::reshaping::RaiseOnDrop;
use crate::traffic::{Distribution, Mix, Scanned, Stream, Write};

/// In a round of YCSB-E or of ingest.
const MOST_OPERATIONS: u64 = 500_000;
/// The number of the first key to be ingested, beyond any that a load or YCSB-E inserts.
const INGEST_FROM: u64 = 1 << 40;

/// In the order in which they are taken: those that add keys come last.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Trial {
    Inserts,
    Gets,
    LongScan,
    YcsbE,
    ScanUnderIngest { quantile: f64 },
}

/// Measures those of `cells` that are of this kind.
pub fn measure_all<'a>(run: &mut Run<'a>, cells: &[&'a Cell]) -> Result<()> {
    let take_apart = |&cell: &&'a Cell| match cell.test {
        Test::Ordered(data, trial) => Some((cell, data, trial)),
        _ => None,
    };
    let mut cells: Vec<_> = cells.iter().filter_map(take_apart).collect();
    cells.sort_by(|a, b| a.2.partial_cmp(&b.2).expect("quantiles are numbers"));
    for data in distinct(cells.iter().map(|&(_, data, _)| data)) {
        run.bar.set_message("loading the ordered tables");
        let (lineup, stage_rates) = Lineup::load(run, data)?;
        let mut trials = Trials { lineup, stage_rates, scan_times: Vec::new() };
        for &(cell, _, trial) in cells.iter().filter(|cell| cell.1 == data) {
            run.bar.set_message(cell.name.clone());
            if matches!(trial, Trial::ScanUnderIngest { .. }) && run.skips_on_one_cpu(cell) {
                continue;
            }
            let figures = trials.take(run, trial).with_context(|| cell.name.clone())?;
            run.record(cell, figures);
        }
    }
    Ok(())
}

struct Trials {
    lineup: Lineup,
    stage_rates: Vec<Series>,
    /// Of each entrant's rounds under ingest, once they have been run.
    scan_times: Vec<Vec<Latency>>,
}

impl Trials {
    fn take(&mut self, run: &Run<'_>, trial: Trial) -> Result<Figures> {
        let lineup = &self.lineup;
        let series = match trial {
            Trial::Inserts if lineup.is_small() => whole_loads(run, lineup)?,
            Trial::Inserts => self.stage_rates.clone(),
            Trial::Gets => {
                let mix = Mix { write: Write::Update, ..ONLY_SCANS };
                race(run, lineup, mix, |exercise, _| warm_rate(exercise, run.round_time))?
            }
            Trial::LongScan => return long_scan(run, lineup),
            Trial::YcsbE => ycsb_e(run, lineup)?,
            Trial::ScanUnderIngest { quantile } => {
                if self.scan_times.is_empty() {
                    self.scan_times = scans_under_ingest(run, lineup)?;
                }
                let time = |latency: &Latency| latency.microseconds_at(quantile);
                self.scan_times.iter().map(|rounds| Series::of(rounds, time)).collect()
            }
        };
        Ok(lineup::figures(series))
    }
}

const ONLY_SCANS: Mix =
    Mix { write: Write::InsertAmongScans, write_percent: 0, distribution: Distribution::Uniform };

/// Calls `work`, which says how much it did and in what time, for at least `span`. Returns millions
/// a second.
fn repeat_for(span: Duration, mut work: impl FnMut() -> Result<(u64, Duration)>) -> Result<f64> {
    let (started, mut count, mut time) = (Instant::now(), 0, Duration::ZERO);
    while count == 0 || started.elapsed() < span {
        let (more, took) = work()?;
        count += more;
        time += took;
    }
    Ok(count as f64 / time.as_secs_f64() / 1e6)
}

/// A stage of a small load is too short to time, so each round loads new tables from empty.
fn whole_loads(run: &Run<'_>, lineup: &Lineup) -> Result<Vec<Series>> {
    alternate(ENTRANTS, run.rounds, |turn| {
        repeat_for(run.round_time, || {
            lineup.reload(turn).map(|(_, outcome)| (outcome.operations, outcome.elapsed))
        })
    })
}

/// Runs `mix` in batches on every entrant, with `round` for each turn.
fn race(
    run: &Run<'_>,
    lineup: &Lineup,
    mix: Mix,
    round: impl Fn(&mut Exercise<'_>, &Member) -> Result<f64>,
) -> Result<Vec<Series>> {
    let Lineup { data, callers, members, .. } = lineup;
    let stream = Arc::new(Stream::draw(mix, data.keys, callers.count(), BATCH));
    let mut exercises: Vec<_> = members
        .iter()
        .map(|member| Exercise::workload(member.contender(), callers, BATCH, &stream))
        .collect();
    let mut rates =
        alternate(ENTRANTS, run.rounds, |turn| round(&mut exercises[turn], &members[turn]))?;
    for (entrant, exercise) in exercises.into_iter().enumerate() {
        if !lineup::check_workload(run, entrant, mix, exercise.finish()?)? {
            rates[entrant].0.clear();
        }
    }
    Ok(rates)
}

/// A round is a number of operations and not a time, or the fastest would have the largest table.
fn ycsb_e(run: &Run<'_>, lineup: &Lineup) -> Result<Vec<Series>> {
    let mix = Mix { write_percent: 5, distribution: Distribution::Zipf, ..ONLY_SCANS };
    let each = (2 * lineup.data.keys).min(MOST_OPERATIONS) / lineup.callers.count() as u64;
    race(run, lineup, mix, |exercise, member| {
        exercise.run_until(Until::Operations(each / u64::from(WARM_UP_DIVISOR)), Timing::Off)?;
        let outcome = exercise.run_until(Until::Operations(each), Timing::Off)?;
        member.settle();
        Ok(outcome.operations_per_second() / 1e6)
    })
}

type WholeScan<'a> = &'a (dyn Fn() -> Result<Option<Scanned>> + Sync);

fn long_scan(run: &Run<'_>, lineup: &Lineup) -> Result<Figures> {
    let [Member::Store(table), Member::Peer(map), ..] = &lineup.members[..] else {
        bail!("the store and BTreeMap must lead the lineup");
    };
    // Each with the entrant that it belongs to.
    let scans: [(usize, WholeScan<'_>); 3] =
        [(0, &|| table.scan_all()), (1, &|| map.scan_all()), (0, &|| table.fold_all().map(Some))];
    let (Data { keys, .. }, cpu, round_time) = (lineup.data, run.rig.cpus[0], run.round_time);
    let round = |turn: usize| {
        let (entrant, scan) = scans[turn];
        repeat_for(round_time, || {
            let started = Instant::now();
            let scanned = scan()?.context("an entrant has no long scan")?;
            let took = started.elapsed();
            lineup::check(entrant, scanned.errors + scanned.records.abs_diff(keys))?;
            Ok((keys, took))
        })
    };
    let rates = alternate(scans.len(), run.rounds, |turn| {
        host::on_pinned_threads([(cpu, turn)], round).remove(0)
    })?;
    let bare = vec![(OrderedPeer::BTreeMap.name(), rates[1].clone())];
    let beside = vec![("coreshard's parallel fold, M records/s", three_digits(rates[2].median()))];
    Ok(Figures { beside, ..Figures::new(rates[0].clone(), bare) })
}

/// One thread times single scans, for as long as another takes to insert a fixed number of keys.
fn scans_under_ingest(run: &Run<'_>, lineup: &Lineup) -> Result<Vec<Vec<Latency>>> {
    let keys = lineup.data.keys;
    let stream = Arc::new(Stream::draw(ONLY_SCANS, keys, 1, 1));
    let on = |cpu| Callers { cpus: vec![cpu], ..lineup.callers.clone() };
    let (scanner, ingester) = (on(run.rig.cpus[0]), on(run.rig.cpus[1]));
    let mut next_keys = [INGEST_FROM; ENTRANTS];
    let mut is_sound = [true; ENTRANTS];
    let times = take_turns(ENTRANTS, run.rounds, |turn| {
        let fresh = lineup.is_small().then(|| lineup.reload(turn)).transpose()?;
        let member = fresh.as_ref().map_or(&lineup.members[turn], |(member, _)| member);
        member.settle();
        let new_keys = next_keys[turn]..next_keys[turn] + keys.min(MOST_OPERATIONS);
        next_keys[turn] = new_keys.end;

        let (contender, is_over) = (member.contender(), Arc::new(AtomicBool::new(false)));
        let mut scans = Exercise::workload(contender, &scanner, 1, &stream);
        let outcome = thread::scope(|scope| {
            let ingest = scope.spawn(|| {
                let _raise = RaiseOnDrop(&is_over);
                exercise::load(contender, &ingester, new_keys)
            });
            let outcome = scans.run_until(Until::Flag(is_over.clone()), Timing::EveryCall);
            ingest.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(outcome)
        })?;
        member.settle();
        is_sound[turn] &= lineup::check_workload(run, turn, ONLY_SCANS, scans.finish()?)?;
        Ok(outcome.latency)
    })?;
    let kept = |(rounds, is_sound)| if is_sound { rounds } else { Vec::new() };
    Ok(times.into_iter().zip(is_sound).map(kept).collect())
}
