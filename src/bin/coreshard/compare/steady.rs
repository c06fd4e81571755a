//! Throughput on loaded tables. Cells share a table where they can, and the peers' rounds too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::cells::{Calls, Cell, Data, Test};
use super::entrant::{Entrant, Opened, Setup};
use super::figures::Figures;
use super::{Run, distinct};
use crate::driver::Timing;
use crate::exercise::{self, Exercise};
use crate::flags::short_count;
use crate::host;
use crate::traffic::{Stream, Write};

/// A warm-up of this part of a round refills the caches that the last contender emptied.
pub const WARM_UP_DIVISOR: u32 = 8;

/// A cell of this kind, taken apart.
#[derive(Clone, Copy)]
struct Steady<'a> {
    cell: &'a Cell,
    data: Data,
    calls: Calls,
    setup: Setup,
}

impl Steady<'_> {
    /// Cells can share tables if this is equal: churn and counting leave a table unfit for others.
    fn table(&self) -> (Data, Write) {
        (self.data, self.calls.mix.write)
    }
}

/// Measures those of `cells` that are of this kind.
pub fn measure_all<'a>(run: &mut Run<'a>, cells: &[&'a Cell]) -> Result<()> {
    let take_apart = |cell: &'a Cell| match cell.test {
        Test::Steady(data, calls, setup) => Some(Steady { cell, data, calls, setup }),
        _ => None,
    };
    let cells: Vec<_> = cells.iter().copied().filter_map(take_apart).collect();
    for table in distinct(cells.iter().map(Steady::table)) {
        let sharing: Vec<_> = cells.iter().copied().filter(|cell| cell.table() == table).collect();
        let tables = load(run, table.0, &sharing)?;
        for calls in distinct(sharing.iter().map(|cell| cell.calls)) {
            let alike: Vec<_> =
                sharing.iter().copied().filter(|cell| cell.calls == calls).collect();
            race(run, &tables, &alike)?;
        }
    }
    Ok(())
}

/// Millions of operations a second in one round, after a warm-up.
pub fn warm_rate(exercise: &mut Exercise<'_>, round_time: Duration) -> Result<f64> {
    exercise.run(Some(round_time / WARM_UP_DIVISOR), Timing::Off)?;
    Ok(exercise.run(Some(round_time), Timing::Off)?.operations_per_second() / 1e6)
}

fn entrants(cells: &[Steady<'_>]) -> Vec<Entrant> {
    distinct(cells.iter().map(|cell| Entrant::Store(cell.setup)).chain(Entrant::peers()))
}

fn load(run: &mut Run<'_>, data: Data, cells: &[Steady<'_>]) -> Result<Vec<(Entrant, Opened)>> {
    let Data { sizes, keys } = data;
    run.bar.set_message(format!(
        "loading {} keys of {} + {}",
        short_count(keys),
        sizes.key,
        sizes.value
    ));
    let mut tables = Vec::new();
    for entrant in distinct(entrants(cells).into_iter().map(Entrant::table_owner)) {
        // Indexes and allocators take up to as much again as the data.
        host::check_room(2.0 * keys as f64 * sizes.mean_bytes(), "lower --large-keys")?;
        let fill = || {
            let opened = entrant.open(&run.rig, sizes, keys, false)?;
            exercise::load(opened.contender(), &entrant.callers(&run.rig), 0..keys)?;
            Ok(opened)
        };
        let opened = match entrant {
            Entrant::Peer(_) => run.huge_pages.watch(fill)?,
            Entrant::Store(_) => fill()?,
        };
        opened.park()?;
        tables.push((entrant, opened));
    }
    Ok(tables)
}

/// Measures `cells`, which differ only in the store's set-up, and the peers once for them all.
fn race<'a>(run: &mut Run<'a>, tables: &[(Entrant, Opened)], cells: &[Steady<'a>]) -> Result<()> {
    let Steady { cell, data, calls, .. } = cells[0];
    run.bar.set_message(cell.name.clone());
    let most_callers = run.rig.cpus.len() * run.rig.tasks;
    let stream = Arc::new(Stream::draw(calls.mix, data.keys, most_callers, calls.batch));

    let entrants = entrants(cells);
    let table_of = |entrant: &Entrant| {
        let table = tables.iter().find(|(owner, _)| *owner == entrant.table_owner());
        &table.expect("every entrant's table was loaded").1
    };
    let callers: Vec<_> = entrants.iter().map(|entrant| entrant.callers(&run.rig)).collect();
    let start = |(entrant, callers)| {
        Exercise::workload(table_of(entrant).contender(), callers, calls.batch, &stream)
    };
    let mut exercises: Vec<_> = entrants.iter().zip(&callers).map(start).collect();

    let rates = super::alternate(entrants.len(), run.rounds, |turn| {
        table_of(&entrants[turn]).unparked(|| warm_rate(&mut exercises[turn], run.round_time))
    })?;
    for (entrant, exercise) in entrants.iter().zip(exercises) {
        let errors = table_of(entrant).unparked(|| exercise.finish())?.errors;
        ensure!(errors == 0, "{} gave {errors} wrong answers in {}", entrant.name(), cell.name);
    }
    for steady in cells {
        run.record(steady.cell, Figures::against_peers(steady.setup, &entrants, &rates));
    }
    Ok(())
}
