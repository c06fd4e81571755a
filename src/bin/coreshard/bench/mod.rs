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
use crate::session::{self, Session};
use crate::traffic::Stream;
use crate::{host, progress};

const LONGEST_WARM_UP: Duration = Duration::from_millis(300);
/// The run is cut into rounds of about this length, and the progress bar is drawn between them.
const ROUND: Duration = Duration::from_millis(500);
const LOCAL_PAGES_PERCENT: f64 = 99.0;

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

    let stages = session::tenths(keys);
    let bar = progress::bar("loading", stages.len() as u64);
    for stage in bar.wrap_iter(stages) {
        session::load(&*table, &callers, stage)?;
    }
    drop(bar);
    let resident = host::resident_bytes()?.saturating_sub(resident_before);

    let mut session = Session::workload(&*table, &callers, batch, &stream);
    session.run(Some(LONGEST_WARM_UP.min(options.seconds / 10)), Timing::Off)?;
    let operations_before = store.stats().operations;
    let outcome = run_rounds(&mut session, options.seconds)?;
    let ways = Ways::from(store.stats().operations - operations_before);
    let tally = session.finish()?;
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
        pages: pages.as_deref().map(Pages::from),
    })
}

fn run_rounds(session: &mut Session<'_>, duration: Duration) -> Result<Outcome> {
    let rounds = duration.div_duration_f64(ROUND).ceil() as u32;
    let bar = progress::bar("measuring", rounds.into());
    let mut total = Outcome::default();
    for _ in 0..rounds {
        let round = session.run(Some(duration / rounds), Timing::Sampled)?;
        total.append(&round);
        bar.set_message(format!("{:.2} M ops/s", round.operations_per_second() / 1e6));
        bar.inc(1);
    }
    Ok(total)
}
