//! `coreshard compare`: picks cells, measures the store and the peers by turns, and prints tables.

mod cells;
mod entrant;
mod figures;
mod lineup;
mod machine;
mod markdown;
mod ordered;
mod probe;
mod reshape;
mod rows;
mod steady;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use indicatif::ProgressBar;

use self::cells::{Cell, Test};
use self::entrant::{Rig, Setup};
use self::figures::{Figures, Series};
use self::machine::HugePages;
pub use self::probe::answer_probe;
use crate::contender::peers::DASHMAP_SHARDS_PER_CPU;
use crate::contender::store::print_shortfalls;
use crate::flags::{self, CpuList};
use crate::traffic::Sizes;
use crate::{host, progress};

const EXAMPLES: &str = "\
Examples:
  coreshard compare --quick               The headline cells, in about two minutes
  coreshard compare > tables.md           Every cell; 10M keys need about 16 GiB of memory
  coreshard compare --list                The cells' names
  coreshard compare cores/10M/8+8 hot     The cells with either text in their names
  coreshard compare strings,zipf          The cells with both";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Take the cells whose names contain any of these; commas join texts that must all be there
    filters: Vec<String>,
    /// Print the names of the chosen cells, and measure nothing
    #[arg(long)]
    list: bool,
    /// Take only the headline cells
    #[arg(long)]
    quick: bool,
    /// Turns that each contender gets in a cell [default: 5, or 3 with --quick]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// The length of a turn
    #[arg(long, default_value = "0.25", value_parser = flags::seconds)]
    round_seconds: Duration,
    /// Keys in a large table
    #[arg(long, default_value = "10M", value_parser = flags::key_count)]
    large_keys: u64,
    /// Keys in a small table
    #[arg(long, default_value = "100K", value_parser = flags::key_count)]
    small_keys: u64,
    /// The CPUs of every contender, such as 0-3,8 [default: all]
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuList>,
    /// Tasks on each CPU, for the store's on-core and async callers
    #[arg(long, default_value = "16", value_parser = value_parser!(u16).range(1..=1024))]
    tasks: u16,
}

impl Options {
    fn chooses(&self, cell: &Cell) -> bool {
        let mut filters = self.filters.iter();
        (cell.headline || !self.quick)
            && (self.filters.is_empty() || filters.any(|filter| matches(cell, filter)))
    }

    fn rig(&self) -> Result<Rig> {
        let cpus = match &self.cpus {
            Some(CpuList(cpus)) => cpus.clone(),
            None => host::allowed_cpus()?.into_iter().take(host::parallelism()).collect(),
        };
        host::check_allowed("--cpus", &cpus)?;
        Ok(Rig { cpus, tasks: self.tasks.into() })
    }
}

fn matches(cell: &Cell, filter: &str) -> bool {
    filter.split(',').all(|text| cell.name.contains(text))
}

/// What all the measurements share, and their results so far.
struct Run<'a> {
    rig: Rig,
    rounds: usize,
    round_time: Duration,
    bar: ProgressBar,
    huge_pages: HugePages,
    results: Vec<(&'a Cell, Figures)>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.small_keys < options.large_keys, "--small-keys must be under --large-keys");
    let all_cells = cells::all(options.large_keys, options.small_keys);
    let chosen: Vec<_> = all_cells.iter().filter(|cell| options.chooses(cell)).collect();
    for filter in &options.filters {
        ensure!(
            chosen.iter().any(|cell| matches(cell, filter)),
            "no cell matches `{filter}`; --list names them"
        );
    }
    let mut out = io::stdout().lock();
    if options.list {
        return Ok(chosen.iter().try_for_each(|cell| writeln!(out, "{}", cell.name))?);
    }
    if cfg!(debug_assertions) {
        eprintln!("note: this is not a release build, so its figures mean little");
    }

    let rig = options.rig()?;
    let backend = {
        let table = Setup::Threads.settings(&rig)?.open(Sizes::WORDS)?;
        print_shortfalls(table.store());
        table.store().stats().cores[0].backend
    };
    let mut run = Run {
        rig,
        rounds: options.rounds.unwrap_or(if options.quick { 3 } else { 5 }).into(),
        round_time: options.round_seconds,
        bar: progress::bar("comparing", chosen.len() as u64),
        huge_pages: HugePages::default(),
        results: Vec::new(),
    };
    // What was measured is worth printing even if a later cell failed.
    let measured = run.measure(&chosen);
    run.bar.finish_and_clear();
    if !run.results.is_empty() {
        run.write_method(&mut out, backend)?;
        markdown::write(&mut out, &all_cells, &run.results)?;
    }
    measured
}

impl<'a> Run<'a> {
    fn measure(&mut self, cells: &[&'a Cell]) -> Result<()> {
        // These go first, while this process is small and has no other store open.
        for &cell in cells {
            self.bar.set_message(cell.name.clone());
            let figures = match cell.test {
                Test::Steady(..) | Test::Ordered(..) | Test::Reshaping(..) => continue,
                Test::RoundTrip | Test::Growing(.., Setup::Remote)
                    if self.skips_on_one_cpu(cell) =>
                {
                    continue;
                }
                Test::Growing(data, growth, setup) => probe::measure(self, data, growth, setup),
                Test::RoundTrip => machine::round_trip(self),
                Test::Idle => machine::idle(self),
            };
            self.record(cell, figures.with_context(|| cell.name.clone())?);
        }
        reshape::measure_all(self, cells)?;
        steady::measure_all(self, cells)?;
        ordered::measure_all(self, cells)
    }

    /// Whether a cell that needs two CPUs has to be left out, which it then says.
    fn skips_on_one_cpu(&self, cell: &Cell) -> bool {
        let skips = self.rig.cpus.len() < 2;
        if skips {
            self.bar.suspend(|| eprintln!("note: skipped {}, which needs two CPUs", cell.name));
        }
        skips
    }

    fn record(&mut self, cell: &'a Cell, figures: Figures) {
        self.bar.inc(1);
        let (done, all) = (self.bar.position(), self.bar.length().unwrap_or(0));
        let score = markdown::score(cell.row, &figures);
        self.bar.suspend(|| eprintln!("[{done}/{all}] {}: {score}", cell.name));
        self.results.push((cell, figures));
    }

    fn write_method(&self, out: &mut impl Write, backend: coreshard::Backend) -> io::Result<()> {
        let Self { rig: Rig { cpus, tasks }, rounds, round_time, .. } = self;
        let model = host::proc_field("/proc/cpuinfo", "model name")
            .unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
        writeln!(out, "- Machine: {model}, CPUs {cpus:?} for every contender.")?;
        writeln!(out, "- Store: {backend} backend, {tasks} tasks a CPU where callers are tasks.")?;
        write!(out, "- Peers: foldhash, mimalloc, {DASHMAP_SHARDS_PER_CPU} dashmap shards a CPU")?;
        if let Some(percent) = self.huge_pages.percent() {
            write!(out, "; {percent:.0}% of the largest table's memory was in huge pages")?;
        }
        writeln!(
            out,
            ".\n- Figures: medians of {rounds} alternating rounds of {round_time:?}. A ratio is the median of"
        )?;
        writeln!(out, "  the rounds' ratios to the best peer, and its spread is their range.\n")
    }
}

/// Gives each of `entrants` a turn in each of `rounds`, and returns each one's figures. The first
/// turn moves on every round, so that drift within a round favours no one.
fn alternate(
    entrants: usize,
    rounds: usize,
    turn: impl FnMut(usize) -> Result<f64>,
) -> Result<Vec<Series>> {
    Ok(take_turns(entrants, rounds, turn)?.into_iter().map(Series).collect())
}

/// [`alternate`], for turns that come to more than one figure.
fn take_turns<T>(
    entrants: usize,
    rounds: usize,
    mut turn: impl FnMut(usize) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut series: Vec<_> = (0..entrants).map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for entrant in (round..round + entrants).map(|entrant| entrant % entrants) {
            series[entrant].push(turn(entrant)?);
        }
    }
    Ok(series)
}

/// The items without repeats, in the order in which they first come.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}
