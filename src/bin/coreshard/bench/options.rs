//! The flags of `coreshard bench`, their defaults, and the combinations that make no sense.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use coreshard::{Backend, limits};
use serde::Serialize;

use crate::contender::store::Settings;
use crate::contender::{Callers, Place};
use crate::flags::{self, CpuList};
use crate::host;
use crate::traffic::{Distribution, Lengths, Mix, Sizes, Write};

const DEFAULT_KEYS: u64 = 1_000_000;
const DEFAULT_BATCH: u32 = 64;
const DEFAULT_COUNTERS: u64 = 16;
/// Large records get fewer keys by default, so that a small container has room.
const DEFAULT_DATA_BYTES: u64 = 256 << 20;

const EXAMPLES: &str = "\
Examples:
  coreshard bench
      The tuned path: batches of 64 from tasks on dedicated cores
  coreshard bench --workload ycsb-a --keys 10M --key-size 24 --value-size 96
      Half writes, on a table far larger than the caches
  coreshard bench --key-size 10-40 --value-size 16-200 --distribution uniform
      Strings of many lengths
  coreshard bench --workload ycsb-e
      Short scans and inserts on a key-range table
  coreshard bench --workload ycsb-a --reshard
      Half writes, while shards split, move and merge
  coreshard bench --callers threads --batch 1
      Single blocking calls on the store's default settings
  coreshard bench --callers async --dedicated --cpus 2-3 --caller-cpus 0-1 --json
      tokio tasks that mail to two dedicated cores";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The mix of operations
    #[arg(long, value_enum, default_value = "ycsb-b")]
    pub workload: Workload,
    /// Keys to load first, such as 5000 or 10M [default: 1M, fewer for large records, 16 counters]
    #[arg(long, value_parser = flags::key_count)]
    keys: Option<u64>,
    /// Bytes in a key, or a range such as 10-40. With --value-size, 8 + 8 and 24 + 96 use
    /// fixed-width types, 20 + 8 text keys and integers, and all other sizes byte strings
    #[arg(long, value_name = "BYTES", default_value = "8")]
    #[arg(value_parser = |text: &str| lengths(text, limits::MAX_KEY_BYTES))]
    key_size: Lengths,
    /// Bytes in a value, or a range such as 16-200
    #[arg(long, value_name = "BYTES", default_value = "8")]
    #[arg(value_parser = |text: &str| lengths(text, limits::MAX_VALUE_BYTES))]
    value_size: Lengths,
    /// How keys are chosen [default: the workload's]
    #[arg(long, value_enum)]
    distribution: Option<Distribution>,
    /// Operations in a call; 1 makes single calls [default: 64, or 1 for ycsb-e]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1 << 16))]
    batch: Option<u32>,
    /// How long to measure, after loading and a short warm-up
    #[arg(long, default_value = "9", value_parser = flags::seconds)]
    pub seconds: Duration,

    /// Where callers run [default: on-core, or threads for ycsb-e]
    #[arg(long, value_enum, help_heading = "Callers")]
    callers: Option<Place>,
    /// Tasks on each CPU, for on-core and async callers
    #[arg(long, default_value = "8", value_parser = value_parser!(u16).range(1..=1024), help_heading = "Callers")]
    tasks: u16,
    /// CPUs for thread and async callers [default: the store's if shared, the rest if dedicated]
    #[arg(long, value_name = "LIST", help_heading = "Callers")]
    caller_cpus: Option<CpuList>,

    /// The store's CPUs, such as 0-3,8 [default: all, or half if dedicated beside other callers]
    #[arg(long, value_name = "LIST", help_heading = "Store")]
    cpus: Option<CpuList>,
    /// How many CPUs the store takes, of its own choosing
    #[arg(long, conflicts_with = "cpus", value_parser = value_parser!(u16).range(1..), help_heading = "Store")]
    cores: Option<u16>,
    /// Cores poll and never sleep [default for on-core callers]
    #[arg(long, help_heading = "Store")]
    dedicated: bool,
    /// Idle cores sleep, and callers may borrow their shards [default for other callers]
    #[arg(long, conflicts_with = "dedicated", help_heading = "Store")]
    shared: bool,
    /// Turn direct reads and borrowing off
    #[arg(long, help_heading = "Store")]
    mail_only: bool,
    /// What runs the cores [default: glommio where it can start]
    #[arg(long, value_enum, help_heading = "Store")]
    backend: Option<BackendName>,
    /// Use a key-range table instead of a hash table [default for ycsb-e]
    #[arg(long, help_heading = "Store")]
    ordered: bool,
    /// Split, move and merge shards without pause while measuring
    #[arg(long, help_heading = "Store")]
    pub reshard: bool,

    /// Ask the kernel where each shard's pages are, and fail if under 99% are on its owner's node.
    /// With --reshard, the run first goes on until a few shards have moved between nodes
    #[arg(long, help_heading = "Output")]
    pub verify_pages: bool,
    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// 50% reads, 50% updates; Zipf
    YcsbA,
    /// 95% reads, 5% updates; Zipf
    YcsbB,
    /// Only reads; Zipf
    YcsbC,
    /// 95% reads, 5% inserts, so the table grows throughout; latest
    YcsbD,
    /// 95% scans of 1 to 100 records, 5% inserts, on a key-range table; Zipf
    YcsbE,
    /// 50% reads, 50% read-modify-writes; Zipf
    YcsbF,
    /// Only increments, each returning its count; uniform
    Counter,
    /// 45% inserts of new keys, 45% deletes of the oldest, 10% reads; uniform
    Churn,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Glommio,
    Threads,
}

fn lengths(text: &str, limit: usize) -> Result<Lengths> {
    let range = flags::range::<u32>(text, "a number of bytes, or a range such as 10-40")?;
    ensure!(*range.end() as usize <= limit, "the store's limit is {limit} bytes");
    Ok(Lengths { min: *range.start(), max: *range.end() })
}

impl Options {
    pub fn mix(&self) -> Mix {
        let (write, write_percent, distribution) = match self.workload {
            Workload::YcsbA => (Write::Update, 50, Distribution::Zipf),
            Workload::YcsbB => (Write::Update, 5, Distribution::Zipf),
            Workload::YcsbC => (Write::Update, 0, Distribution::Zipf),
            Workload::YcsbD => (Write::Insert, 5, Distribution::Latest),
            Workload::YcsbE => (Write::InsertAmongScans, 5, Distribution::Zipf),
            Workload::YcsbF => (Write::Modify, 50, Distribution::Zipf),
            Workload::Counter => (Write::Count, 100, Distribution::Uniform),
            Workload::Churn => (Write::Churn, 90, Distribution::Uniform),
        };
        Mix { write, write_percent, distribution: self.distribution.unwrap_or(distribution) }
    }

    pub fn sizes(&self) -> Sizes {
        Sizes { key: self.key_size, value: self.value_size }
    }

    pub fn batch(&self) -> usize {
        self.batch.unwrap_or(if self.scans() { 1 } else { DEFAULT_BATCH }) as usize
    }

    fn scans(&self) -> bool {
        self.workload == Workload::YcsbE
    }

    fn is_ordered(&self) -> bool {
        self.ordered || self.scans()
    }

    /// A thread scans a shard by borrowing it, where a task on another core has to send mail.
    fn place(&self) -> Place {
        self.callers.unwrap_or(if self.scans() { Place::Threads } else { Place::OnCore })
    }

    pub fn keys(&self) -> u64 {
        self.keys.unwrap_or_else(|| match self.workload {
            Workload::Counter => DEFAULT_COUNTERS,
            _ => DEFAULT_KEYS
                .min(self.sizes().records_in(DEFAULT_DATA_BYTES))
                .min(self.distinct_keys()),
        })
    }

    fn distinct_keys(&self) -> u64 {
        256u64.saturating_pow(self.key_size.min)
    }

    /// No fewer callers than the run will have. The store has yet to choose its CPUs.
    pub fn most_callers(&self) -> Result<usize> {
        let cpus = match self
            .caller_cpus
            .as_ref()
            .or(self.cpus.as_ref().filter(|_| self.place() == Place::OnCore))
        {
            Some(cpus) => cpus.0.clone(),
            None => host::allowed_cpus()?,
        };
        Ok(self.callers_on(cpus).count())
    }

    pub fn check(&self) -> Result<()> {
        let (sizes, keys) = (self.sizes(), self.keys());
        ensure!(
            self.workload != Workload::Counter || sizes == Sizes::WORDS,
            "--workload counter needs --key-size 8 and --value-size 8"
        );
        ensure!(
            keys <= self.distinct_keys(),
            "--key-size {} allows only {} keys, and --keys is {keys}",
            sizes.key.min,
            self.distinct_keys()
        );
        ensure!(
            !matches!(self.mix().write, Write::Insert | Write::Churn) || sizes.key.min >= 8,
            "this workload keeps adding keys, so it needs a --key-size of 8 or more"
        );
        ensure!(
            !self.is_ordered() || sizes.key.min >= 8,
            "a key-range table gets random keys, so it needs a --key-size of 8 or more"
        );
        ensure!(
            self.caller_cpus.is_none() || self.place() != Place::OnCore,
            "--caller-cpus needs --callers threads or async; on-core callers run on --cpus"
        );
        for (flag, cpus) in [("--cpus", &self.cpus), ("--caller-cpus", &self.caller_cpus)] {
            cpus.iter().try_for_each(|cpus| host::check_allowed(flag, &cpus.0))?;
        }
        // A batch is held twice: by the caller, and by the store.
        let records = keys + 2 * (self.most_callers()? * self.batch()) as u64;
        host::check_room(records as f64 * sizes.mean_bytes(), "lower --keys, --batch or the sizes")
    }

    pub fn settings(&self) -> Result<Settings> {
        let dedicated = self.dedicated || (self.place() == Place::OnCore && !self.shared);
        let mut cpus = self.cpus.clone().map(|cpus| cpus.0);
        let mut cores = self.cores.map(usize::from);
        // Polling cores and outside callers cannot share a CPU, so leave the callers theirs.
        if dedicated && self.place() != Place::OnCore && cpus.is_none() {
            match &self.caller_cpus {
                Some(taken) => {
                    let mut rest = cpus_beside(&taken.0)?;
                    let wanted = cores.take().unwrap_or(rest.len());
                    ensure!(wanted <= rest.len(), "--caller-cpus leaves too few CPUs for --cores");
                    rest.truncate(wanted);
                    cpus = Some(rest);
                }
                None => cores = cores.or(Some(host::parallelism().div_ceil(2))),
            }
        }
        let backend = self.backend.map(|name| match name {
            BackendName::Glommio => Backend::Glommio,
            BackendName::Threads => Backend::Threads,
        });
        Ok(Settings {
            cpus,
            cores,
            dedicated,
            mail_only: self.mail_only,
            backend,
            ordered: self.is_ordered(),
        })
    }

    /// The callers of a store whose cores are on `store_cpus`.
    pub fn callers(&self, store_cpus: &[usize], dedicated: bool) -> Result<Callers> {
        let cpus = match &self.caller_cpus {
            Some(cpus) => {
                ensure!(
                    !dedicated || !cpus.0.iter().any(|cpu| store_cpus.contains(cpu)),
                    "--caller-cpus overlaps the dedicated CPUs {store_cpus:?}; add --shared instead"
                );
                cpus.0.clone()
            }
            None if dedicated && self.place() != Place::OnCore => {
                let mut rest = cpus_beside(store_cpus)?;
                rest.truncate(host::parallelism().saturating_sub(store_cpus.len()).max(1));
                rest
            }
            None => store_cpus.to_vec(),
        };
        Ok(self.callers_on(cpus))
    }

    fn callers_on(&self, cpus: Vec<usize>) -> Callers {
        Callers { place: self.place(), cpus, tasks: self.tasks.into() }
    }
}

fn cpus_beside(taken: &[usize]) -> Result<Vec<usize>> {
    let mut rest = host::allowed_cpus()?;
    rest.retain(|cpu| !taken.contains(cpu));
    ensure!(
        !rest.is_empty(),
        "dedicated cores and outside callers need CPUs of their own, and {taken:?} are all there \
         are; name fewer, or use --shared"
    );
    Ok(rest)
}
