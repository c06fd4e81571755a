//! The result of `coreshard bench`. Its fields are the JSON, and its `Display` is the text.

use std::fmt;
use std::time::Duration;

use coreshard::{Operations, ShardPages};
use indicatif::HumanCount;
use serde::Serialize;

use super::options::Workload;
use crate::contender::Place;
use crate::driver::Latency;
use crate::flags::{short_count, value_name};
use crate::traffic::{Distribution, Lengths};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub setup: Setup,
    pub backend: String,
    pub seconds: f64,
    pub operations: u64,
    pub ops_per_sec: f64,
    /// Of a whole call, which may be a batch.
    pub latency_ns: Percentiles,
    /// What opening and loading the store added to the process's resident memory.
    pub bytes_per_key: f64,
    pub ways: Ways,
    pub reads_checked: u64,
    pub errors: u64,
    /// The splits, merges and moves that `--reshard` completed. The table's own are not counted.
    pub reshapes: u64,
    /// Those of them that took a shard to another NUMA node.
    pub cross_node_moves: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<Pages>,
}

#[derive(Serialize)]
pub struct Setup {
    pub workload: Workload,
    pub distribution: Distribution,
    pub keys: u64,
    pub key_size: Lengths,
    pub value_size: Lengths,
    pub batch: usize,
    pub callers: Place,
    pub caller_count: usize,
    pub caller_cpus: Vec<usize>,
    pub cpus: Vec<usize>,
    pub dedicated: bool,
    pub mail_only: bool,
    pub ordered: bool,
    pub reshard: bool,
}

#[derive(Serialize)]
pub struct Percentiles {
    p50: u64,
    p99: u64,
    p999: u64,
    max: u64,
    samples: u64,
}

impl From<&Latency> for Percentiles {
    fn from(Latency(histogram): &Latency) -> Self {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|share| histogram.value_at_quantile(share));
        Self { p50, p99, p999, max: histogram.max(), samples: histogram.len() }
    }
}

/// The share of operations that took each way to a shard.
#[derive(Serialize)]
pub struct Ways {
    mailed: f64,
    on_core: f64,
    direct: f64,
    borrowed: f64,
}

impl From<Operations> for Ways {
    fn from(operations: Operations) -> Self {
        let share = |count| share(count, operations.total());
        Self {
            mailed: share(operations.mailed),
            on_core: share(operations.on_core),
            direct: share(operations.direct),
            borrowed: share(operations.borrowed),
        }
    }
}

#[derive(Serialize)]
pub struct Pages {
    pub local_percent: f64,
    shards: Vec<Shard>,
}

#[derive(Serialize)]
struct Shard {
    shard: usize,
    core: usize,
    node: usize,
    pages: u64,
    local_pages: u64,
}

impl From<&[ShardPages]> for Pages {
    fn from(located: &[ShardPages]) -> Self {
        let shard = |located: &ShardPages| Shard {
            shard: located.shard.index(),
            core: located.core.index(),
            node: located.node.index(),
            pages: located.pages,
            local_pages: located.local_pages,
        };
        let local = located.iter().map(|shard| shard.local_pages).sum();
        let all = located.iter().map(|shard| shard.pages).sum();
        Self {
            local_percent: 100.0 * share(local, all),
            shards: located.iter().map(shard).collect(),
        }
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_setup(f)?;
        writeln!(f)?;
        self.write_results(f)?;
        self.pages.iter().try_for_each(|pages| write!(f, "\n{pages}"))
    }
}

impl Report {
    fn write_setup(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Setup { key_size, value_size, cpus, caller_cpus, caller_count, .. } = &self.setup;
        let (workload, distribution) =
            (value_name(&self.setup.workload), value_name(&self.setup.distribution));
        let keys = short_count(self.setup.keys);
        writeln!(
            f,
            "workload    {workload}, {distribution}, {keys} keys of {key_size} with values of {value_size}"
        )?;

        let sharing = if self.setup.dedicated { "dedicated" } else { "shared" };
        let ways = if self.setup.mail_only { ", mail only" } else { "" };
        let table = if self.setup.ordered { "key-range" } else { "hash" };
        writeln!(
            f,
            "store       {} on {sharing} CPUs {cpus:?}{ways}, a {table} table",
            self.backend
        )?;

        let place = value_name(&self.setup.callers);
        let calls = match self.setup.batch {
            1 => "single calls".to_owned(),
            batch => format!("batches of {batch}"),
        };
        writeln!(f, "callers     {caller_count} ({place}) on CPUs {caller_cpus:?}, {calls}")
    }

    fn write_results(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "throughput  {} ops/s over {:.1} s",
            HumanCount(self.ops_per_sec as u64),
            self.seconds
        )?;

        let Percentiles { p50, p99, p999, max, samples } = self.latency_ns;
        let [p50, p99, p999, max] = [p50, p99, p999, max].map(Duration::from_nanos);
        let calls = if self.setup.batch == 1 { "calls" } else { "whole batches" };
        writeln!(
            f,
            "latency     p50 {p50:.1?}, p99 {p99:.1?}, p99.9 {p999:.1?}, max {max:.1?} ({} {calls} sampled)",
            HumanCount(samples)
        )?;

        let payload = self.setup.key_size.mean() + self.setup.value_size.mean();
        writeln!(
            f,
            "memory      {:.1} bytes per key, {payload} of them key and value",
            self.bytes_per_key
        )?;

        let Ways { mailed, on_core, direct, borrowed } = self.ways;
        let [mailed, on_core, direct, borrowed] =
            [mailed, on_core, direct, borrowed].map(|share| 100.0 * share);
        writeln!(
            f,
            "ways        {mailed:.1}% mailed, {on_core:.1}% on core, {direct:.1}% direct, {borrowed:.1}% borrowed"
        )?;
        if self.setup.reshard {
            writeln!(
                f,
                "reshapes    {} completed, {} of them moves between NUMA nodes",
                HumanCount(self.reshapes),
                HumanCount(self.cross_node_moves)
            )?;
        }
        writeln!(f, "checked     {} reads, {} errors", HumanCount(self.reads_checked), self.errors)
    }
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "shard  core  node     pages     local")?;
        for Shard { shard, core, node, pages, local_pages } in &self.shards {
            writeln!(f, "{shard:5} {core:5} {node:5} {pages:9} {local_pages:9}")?;
        }
        writeln!(f, "{:.1}% of pages are on their owner's node", self.local_percent)
    }
}
