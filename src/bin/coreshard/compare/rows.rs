//! The targets: each row says what is measured, how a cell is scored, and what it must reach.

/// How a cell's score comes from the store's figure and from the best of the others'.
#[derive(Clone, Copy, PartialEq)]
pub enum Scoring {
    /// The store's rate over the highest other. More is better.
    Faster,
    /// The lowest other time over the store's. More is better.
    Shorter,
    /// The store's time over the other. Less is better.
    Multiple,
    /// The store's own figure. Less is better.
    Absolute,
}

/// The score that a row must reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// In the geometric mean of its cells.
    Mean(f64),
    /// In every cell.
    Each(f64),
}

#[derive(PartialEq)]
pub struct Row {
    /// The first part of its cells' names.
    pub name: &'static str,
    pub title: &'static str,
    /// Of the contenders' own figures.
    pub unit: &'static str,
    pub scoring: Scoring,
    pub targets: &'static [Target],
    pub aim: Option<f64>,
}

use Target::{Each, Mean};

const fn throughput(
    name: &'static str,
    title: &'static str,
    targets: &'static [Target],
    aim: f64,
) -> Row {
    Row { name, title, unit: "M ops/s", scoring: Scoring::Faster, targets, aim: Some(aim) }
}

pub static CORES: Row = throughput(
    "cores",
    "Batches of 64, large table, callers on dedicated cores",
    &[Mean(3.0), Each(2.0)],
    4.0,
);
pub static MAIL: Row =
    throughput("mail", "Batches of 64, large table, dedicated cores, mail only", &[Mean(2.0)], 3.0);
pub static THREADS: Row = throughput(
    "threads",
    "Batches of 64, large table, plain threads, default settings",
    &[Mean(2.5)],
    4.0,
);
pub static SMALL: Row = throughput(
    "small",
    "Batches of 64, small table, callers on dedicated cores",
    &[Mean(1.5)],
    2.0,
);
pub static HOT: Row = throughput("hot", "Batched increments of a few hot keys", &[Each(2.0)], 4.0);
pub static LOAD: Row = throughput("load", "Batched load from empty", &[Each(2.0)], 4.0);
pub static CHURN: Row = throughput("churn", "Batched insert and delete churn", &[Each(2.0)], 4.0);
pub static GET: Row = throughput("get", "Single gets, default settings", &[Mean(1.0)], 1.5);
pub static SINGLE: Row = throughput(
    "single",
    "Single blocking and async calls, 50% writes, default settings",
    &[Mean(0.8)],
    1.2,
);

pub static ROUND_TRIP: Row = Row {
    name: "round-trip",
    title: "One mailed put to a dedicated core, median, in bare round trips",
    unit: "ns",
    scoring: Scoring::Multiple,
    targets: &[Each(4.0)],
    aim: Some(2.5),
};

pub static STALLS: Row = Row {
    name: "stalls",
    title: "The 100 slowest single inserts from empty, added up: how many times shorter",
    unit: "ms",
    scoring: Scoring::Shorter,
    targets: &[Each(10.0)],
    aim: Some(50.0),
};

pub static MEMORY: Row = Row {
    name: "memory",
    title: "Resident bytes per key beyond key and value, averaged over ten sizes",
    unit: "B",
    scoring: Scoring::Absolute,
    targets: &[Each(20.0)],
    aim: Some(12.0),
};

pub static IDLE: Row = Row {
    name: "idle",
    title: "An idle store, default settings",
    unit: "% of a CPU",
    scoring: Scoring::Absolute,
    targets: &[Each(1.0)],
    aim: None,
};

pub static ORDERED_GET: Row = Row {
    name: "ordered-get",
    title: "Key ranges: gets in batches of 64",
    unit: "M ops/s",
    scoring: Scoring::Faster,
    targets: &[Each(2.0)],
    aim: None,
};
pub static ORDERED_INSERT: Row = Row {
    name: "ordered-insert",
    title: "Key ranges: inserts of new keys in random order, in batches of 64",
    ..ORDERED_GET
};
pub static YCSB_E: Row =
    throughput("ycsb-e", "Key ranges: YCSB-E, 95% short scans and 5% inserts", &[Each(2.0)], 3.0);

pub static LONG_SCAN: Row = Row {
    name: "long-scan",
    title: "Key ranges: a scan of the whole table on one thread",
    unit: "M records/s",
    scoring: Scoring::Faster,
    targets: &[Each(1.0)],
    aim: None,
};

pub static SCAN_P50: Row = Row {
    name: "ingest-scan-p50",
    title: "Key ranges: one short scan under ingest, median, in times the best peer's",
    unit: "µs",
    scoring: Scoring::Multiple,
    targets: &[],
    aim: None,
};
pub static SCAN_P99: Row = Row {
    name: "ingest-scan-p99",
    title: "Key ranges: one short scan under ingest, p99, in times the best peer's",
    ..SCAN_P50
};

pub static RESHAPE: Row = Row {
    name: "reshape",
    title: "Reshaping without pause: share of steady throughput, batches of 64, 50% writes",
    targets: &[Each(0.8)],
    ..ORDERED_GET
};
pub static RESHAPE_P99: Row = Row {
    name: "reshape-p99",
    title: "Reshaping without pause: p99 of a batch, in times the steady p99",
    targets: &[Each(2.0)],
    ..SCAN_P50
};

impl Scoring {
    pub fn more_is_better(self) -> bool {
        matches!(self, Self::Faster | Self::Shorter)
    }
}
