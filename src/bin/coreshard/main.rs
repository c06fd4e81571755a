//! The `coreshard` command: benchmarks of the store, alone and beside other concurrent maps.
//!
//! `traffic` makes requests and checks answers, `driver` is the one loop that times them, and
//! `contender` connects that loop to the store or to a peer. `bench` and `compare` are the commands.

mod bench;
#[cfg(feature = "peers")]
mod compare;
mod contender;
mod driver;
mod exercise;
mod flags;
mod host;
mod progress;
mod reshaping;
mod traffic;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The peers keep their records on the heap, and mimalloc asks for huge pages as the store does.
#[cfg(feature = "peers")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks for coreshard, a thread-per-core sharded store.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  coreshard bench              The tuned path, in about ten seconds
  coreshard bench --help       Other workloads, records and callers
  coreshard compare --quick    Beside other maps and trees (build with --features peers)";

#[derive(Subcommand)]
enum Command {
    /// Run one workload on the store, and print throughput, latency and bytes per key
    Bench(bench::Options),
    /// Measure the store beside other concurrent maps and trees, and print Markdown tables
    #[cfg(feature = "peers")]
    Compare(compare::Options),
    /// Take one measurement for `compare` in a process of its own
    #[cfg(feature = "peers")]
    #[command(hide = true)]
    Probe { json: String },
    /// Measure the store beside other maps (needs a build with --features peers)
    #[cfg(not(feature = "peers"))]
    Compare {
        #[arg(hide = true, allow_hyphen_values = true)]
        ignored: Vec<String>,
    },
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Bench(options) => bench::run(&options),
        #[cfg(feature = "peers")]
        Command::Compare(options) => compare::run(&options),
        #[cfg(feature = "peers")]
        Command::Probe { json } => compare::answer_probe(&json),
        #[cfg(not(feature = "peers"))]
        Command::Compare { .. } => Err(anyhow::anyhow!(
            "this build has no peers; run `cargo run --release --features peers -- compare`"
        )),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
