//! What the benchmarks ask of the operating system: CPUs, pinned threads and memory figures.

use std::sync::Once;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> Result<Vec<usize>> {
    let cpus = core_affinity::get_core_ids().context("cannot read this process's CPU affinity")?;
    Ok(cpus.into_iter().map(|cpu| cpu.id).collect())
}

/// How many CPUs this process can keep busy, which a container's quota may hold down.
pub fn parallelism() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Fails if `flag` names a CPU that this process may not run on.
pub fn check_allowed(flag: &str, cpus: &[usize]) -> Result<()> {
    let allowed = allowed_cpus()?;
    for cpu in cpus {
        ensure!(
            allowed.contains(cpu),
            "{flag} names CPU {cpu}, but this process may only use {allowed:?}"
        );
    }
    Ok(())
}

/// Gives each input a thread pinned to its CPU, and returns what `work` made of each, in order.
pub fn on_pinned_threads<T: Send, R: Send>(
    inputs: impl IntoIterator<Item = (usize, T)>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let work = &work;
    thread::scope(|scope| {
        let start = |(cpu, input)| {
            scope.spawn(move || {
                pin(cpu);
                work(input)
            })
        };
        let threads: Vec<_> = inputs.into_iter().map(start).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}

fn pin(cpu: usize) {
    static WARNING: Once = Once::new();
    if !core_affinity::set_for_current(core_affinity::CoreId { id: cpu }) {
        WARNING.call_once(|| eprintln!("note: cannot pin a caller to CPU {cpu}; it runs unpinned"));
    }
}

/// This process's resident memory.
pub fn resident_bytes() -> Result<u64> {
    proc_bytes("/proc/self/status", "VmRSS")
}

/// Fails with `remedy` if the machine cannot hold `bytes` more, before the kernel has to kill.
pub fn check_room(bytes: f64, remedy: &str) -> Result<()> {
    let available = proc_bytes("/proc/meminfo", "MemAvailable")?;
    ensure!(
        bytes <= available as f64,
        "this needs at least {} of memory, and {} is available; {remedy}",
        HumanBytes(bytes as u64),
        HumanBytes(available)
    );
    Ok(())
}

/// Reads a `Name: 123 kB` line of a file under `/proc`.
pub fn proc_bytes(path: &str, name: &str) -> Result<u64> {
    let field = proc_field(path, name)?;
    let kibibytes = field.trim_end_matches(" kB").parse::<u64>();
    Ok(kibibytes.with_context(|| format!("{name} in {path} is not a size"))? * 1024)
}

/// Reads the first `Name: text` line of a file under `/proc`.
pub fn proc_field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(found, _)| found.trim() == name);
    Ok(field.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}
