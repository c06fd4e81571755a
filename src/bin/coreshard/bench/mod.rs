//! `coreshard bench`: loads a table, runs one workload on it, and reports.

mod options;
mod report;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::options::Options;
use self::report::{Pages, Report, Setup, Ways};
use crate::contender::store::print_shortfalls;
use crate::driver::{Outcome, Timing};
use crate::exercise::{self, Exercise};
use crate::reshaping::{self, Changes};
use crate::traffic::Stream;
use crate::{host, progress};

const LONGEST_WARM_UP: Duration = Duration::from_millis(300);
/// The run is cut into rounds of about this length, and the progress bar is drawn between them.
const ROUND: Duration = Duration::from_millis(500);
const LOCAL_PAGES_PERCENT: f64 = 99.0;
/// Fewer moves between nodes than this would leave a check of the pages little to find.
const LEAST_CROSS_NODE_MOVES: u64 = 4;

pub fn run(options: &Options) -> Result<()> {
    options.check()?;
    let report = measure(options)?;
    let mut out = io::stdout().lock();
    if options.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else {
        write!(out, "{report}")?;
    }

    ensure!(report.errors == 0, "{} answers were wrong", report.errors);
    if let Some(pages) = &report.pages {
        ensure!(
            pages.local_percent >= LOCAL_PAGES_PERCENT,
            "{:.1}% of pages are on their owner's node, and {LOCAL_PAGES_PERCENT}% must be",
            pages.local_percent
        );
    }
    Ok(())
}

fn measure(options: &Options) -> Result<Report> {
    let (mix, keys, sizes, batch) =
        (options.mix(), options.keys(), options.sizes(), options.batch());
    let settings = options.settings()?;
    let stream = Arc::new(Stream::draw(mix, keys, options.most_callers()?, batch));

    let resident_before = host::resident_bytes()?;
    let table = settings.open(sizes)?;
    let store = table.store();
    print_shortfalls(store);
    let cores = store.stats().cores;
    let cpus: Vec<_> = cores.iter().map(|core| core.cpu.index()).collect();
    let callers = options.callers(&cpus, settings.dedicated)?;

    let stages = exercise::tenths(keys);
    let bar = progress::bar("loading", stages.len() as u64);
    for stage in bar.wrap_iter(stages) {
        exercise::load(&*table, &callers, stage)?;
    }
    drop(bar);
    if settings.ordered {
        table.settle();
    }
    let resident = host::resident_bytes()?.saturating_sub(resident_before);

    let mut exercise = Exercise::workload(&*table, &callers, batch, &stream);
    exercise.run(Some(LONGEST_WARM_UP.min(options.seconds / 10)), Timing::Off)?;
    let operations_before = store.stats().operations;
    let changes = Changes::default();
    let outcome = if options.reshard {
        let has_nodes = cores.iter().any(|core| core.node != cores[0].node);
        let least_moves =
            if options.verify_pages && has_nodes { LEAST_CROSS_NODE_MOVES } else { 0 };
        reshaping::during(&*table, &changes, |is_going| {
            let mut outcome = run_rounds(&mut exercise, options.seconds)?;
            while changes.cross_node_moves() < least_moves && is_going() {
                outcome.append(&exercise.run(Some(ROUND), Timing::Sampled)?);
            }
            Ok(outcome)
        })?
    } else {
        run_rounds(&mut exercise, options.seconds)?
    };
    let ways = Ways::from(store.stats().operations - operations_before);
    let tally = exercise.finish()?;
    if options.verify_pages {
        table.settle();
    }
    let pages = options.verify_pages.then(|| table.locate_pages()).transpose()?;
    store.close()?;

    Ok(Report {
        setup: Setup {
            workload: options.workload,
            distribution: mix.distribution,
            keys,
            key_size: sizes.key,
            value_size: sizes.value,
            batch,
            callers: callers.place,
            caller_count: callers.count(),
            caller_cpus: callers.cpus,
            cpus,
            dedicated: settings.dedicated,
            mail_only: settings.mail_only,
            ordered: settings.ordered,
            reshard: options.reshard,
        },
        backend: cores[0].backend.to_string(),
        seconds: outcome.elapsed.as_secs_f64(),
        operations: outcome.operations,
        ops_per_sec: outcome.operations_per_second(),
        latency_ns: (&outcome.latency).into(),
        bytes_per_key: resident as f64 / keys as f64,
        ways,
        reads_checked: tally.reads_checked,
        errors: tally.errors,
        reshapes: changes.completed(),
        cross_node_moves: changes.cross_node_moves(),
        pages: pages.as_deref().map(Pages::from),
    })
}

fn run_rounds(exercise: &mut Exercise<'_>, duration: Duration) -> Result<Outcome> {
    let rounds = duration.div_duration_f64(ROUND).ceil() as u32;
    let bar = progress::bar("measuring", rounds.into());
    let mut total = Outcome::default();
    for _ in 0..rounds {
        let round = exercise.run(Some(duration / rounds), Timing::Sampled)?;
        total.append(&round);
        bar.set_message(format!("{:.2} M ops/s", round.operations_per_second() / 1e6));
        bar.inc(1);
    }
    Ok(total)
}
