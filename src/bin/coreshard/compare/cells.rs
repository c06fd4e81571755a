//! The list of cells: every measurement that `compare` can take, with its name and its row.

use super::entrant::Setup;
use super::ordered::Trial;
use super::probe::Growth;
use super::reshape::{Figure, Subject};
use super::rows::{self, Row};
use crate::flags::{short_count, value_name};
use crate::traffic::{Distribution, Lengths, Mix, Sizes, Write};

pub const BATCH: usize = 64;

const STRINGS: Sizes =
    Sizes { key: Lengths { min: 10, max: 40 }, value: Lengths { min: 16, max: 200 } };
const SHAPES: [(&str, Sizes); 3] =
    [("8+8", Sizes::WORDS), ("24+96", Sizes::ARRAYS), ("strings", STRINGS)];
const ORDERED_SHAPES: [(&str, Sizes); 2] = [("integers", Sizes::WORDS), ("text", Sizes::TEXTS)];
const HOT_KEYS: [u64; 2] = [4, 64];

pub struct Cell {
    pub name: String,
    pub row: &'static Row,
    /// Whether `--quick` takes it.
    pub headline: bool,
    pub test: Test,
}

#[derive(Clone, Copy)]
pub enum Test {
    /// Throughput on a loaded table.
    Steady(Data, Calls, Setup),
    /// Something about a table that grows from empty, in a process of its own.
    Growing(Data, Growth, Setup),
    /// A key-range table beside the ordered peers.
    Ordered(Data, Trial),
    /// A table that is being reshaped, beside itself at rest.
    Reshaping(Subject, Figure),
    RoundTrip,
    Idle,
}

/// The content of a table.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Data {
    pub sizes: Sizes,
    pub keys: u64,
}

/// What is asked of a loaded table.
#[derive(Clone, Copy, PartialEq)]
pub struct Calls {
    pub mix: Mix,
    pub batch: usize,
}

/// All cells, row by row, for tables of `large` and `small` keys.
pub fn all(large: u64, small: u64) -> Vec<Cell> {
    let mut cells = Cells { list: Vec::new(), large };
    for (row, keys, setup) in [
        (&rows::CORES, large, Setup::Cores),
        (&rows::MAIL, large, Setup::Mail),
        (&rows::THREADS, large, Setup::Threads),
        (&rows::SMALL, small, Setup::Cores),
    ] {
        cells.grid(row, "", keys, BATCH, &[0, 5, 50], setup);
    }
    for keys in HOT_KEYS {
        let test =
            Test::Steady(Data { sizes: Sizes::WORDS, keys }, only(Write::Count), Setup::Cores);
        cells.push(&rows::HOT, &format!("/{keys}-keys"), true, test);
    }
    cells.each_shape(&rows::LOAD, large, |data| Test::Growing(data, Growth::Load, Setup::Cores));
    for keys in [large, small] {
        cells.each_shape(&rows::CHURN, keys, |data| {
            Test::Steady(data, only(Write::Churn), Setup::Cores)
        });
    }
    for keys in [large, small] {
        cells.grid(&rows::GET, "", keys, 1, &[0], Setup::Threads);
    }
    for (style, setup) in [("/blocking", Setup::Threads), ("/async", Setup::Async)] {
        for keys in [large, small] {
            cells.grid(&rows::SINGLE, style, keys, 1, &[50], setup);
        }
    }
    cells.push(&rows::ROUND_TRIP, "", true, Test::RoundTrip);
    for (settings, setup) in [("default", Setup::Threads), ("dedicated", Setup::Remote)] {
        let test = Test::Growing(Data { sizes: Sizes::WORDS, keys: large }, Growth::Stalls, setup);
        cells.push(
            &rows::STALLS,
            &format!("/{}/{settings}", short_count(large)),
            setup == Setup::Threads,
            test,
        );
    }
    cells
        .each_shape(&rows::MEMORY, large, |data| Test::Growing(data, Growth::Memory, Setup::Cores));
    cells.push(&rows::IDLE, "", true, Test::Idle);
    cells.ordered(small);
    cells.reshaping(small);
    cells.list
}

/// Batches of nothing but one kind of write.
fn only(write: Write) -> Calls {
    Calls {
        mix: Mix { write, write_percent: 100, distribution: Distribution::Uniform },
        batch: BATCH,
    }
}

struct Cells {
    list: Vec<Cell>,
    large: u64,
}

impl Cells {
    fn push(&mut self, row: &'static Row, suffix: &str, headline: bool, test: Test) {
        self.list.push(Cell { name: format!("{}{suffix}", row.name), row, headline, test });
    }

    fn each_shape(&mut self, row: &'static Row, keys: u64, test: impl Fn(Data) -> Test) {
        for (shape, sizes) in SHAPES {
            let headline = sizes == Sizes::WORDS && keys == self.large;
            self.push(
                row,
                &format!("/{}/{shape}", short_count(keys)),
                headline,
                test(Data { sizes, keys }),
            );
        }
    }

    fn ordered(&mut self, small: u64) {
        for (row, trial) in [
            (&rows::ORDERED_GET, Trial::Gets),
            (&rows::ORDERED_INSERT, Trial::Inserts),
            (&rows::YCSB_E, Trial::YcsbE),
            (&rows::LONG_SCAN, Trial::LongScan),
            (&rows::SCAN_P50, Trial::ScanUnderIngest { quantile: 0.5 }),
            (&rows::SCAN_P99, Trial::ScanUnderIngest { quantile: 0.99 }),
        ] {
            for keys in [self.large, small] {
                for (shape, sizes) in ORDERED_SHAPES {
                    let headline = (keys, sizes) == (small, Sizes::WORDS)
                        && matches!(trial, Trial::Gets | Trial::YcsbE);
                    let test = Test::Ordered(Data { sizes, keys }, trial);
                    self.push(row, &format!("/{}/{shape}", short_count(keys)), headline, test);
                }
            }
        }
    }

    fn reshaping(&mut self, small: u64) {
        for (row, figure) in
            [(&rows::RESHAPE, Figure::Throughput), (&rows::RESHAPE_P99, Figure::P99)]
        {
            for keys in [self.large, small] {
                for (table, ordered) in [("hash", false), ("key-ranges", true)] {
                    for (settings, setup) in
                        [("default", Setup::Threads), ("dedicated", Setup::Cores)]
                    {
                        let subject = Subject { keys, ordered, setup };
                        let headline = keys == small && !ordered && setup == Setup::Threads;
                        let suffix = format!("/{}/{table}/{settings}", short_count(keys));
                        self.push(row, &suffix, headline, Test::Reshaping(subject, figure));
                    }
                }
            }
        }
    }

    /// Every shape and both distributions, at each share of writes.
    fn grid(
        &mut self,
        row: &'static Row,
        style: &str,
        keys: u64,
        batch: usize,
        write_percents: &[u32],
        setup: Setup,
    ) {
        for (shape, sizes) in SHAPES {
            for distribution in [Distribution::Uniform, Distribution::Zipf] {
                for &write_percent in write_percents {
                    let calls = Calls {
                        mix: Mix { write: Write::Update, write_percent, distribution },
                        batch,
                    };
                    let suffix = format!(
                        "{style}/{}/{shape}/{}/{write_percent:02}w",
                        short_count(keys),
                        value_name(&distribution)
                    );
                    // Batches show every shape at one mix, and single calls one shape.
                    let headline =
                        if batch > 1 { write_percent == 5 } else { sizes == Sizes::WORDS };
                    self.push(
                        row,
                        &suffix,
                        headline,
                        Test::Steady(Data { sizes, keys }, calls, setup),
                    );
                }
            }
        }
    }
}
