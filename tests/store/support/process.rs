//! Deadlines that turn a hang into a failure, and a process of its own for a test that needs one.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

/// Far beyond what any step takes on a busy machine.
const DEADLINE: Duration = Duration::from_secs(60);
const IS_CHILD: &str = "CORESHARD_TEST_CHILD";

pub fn within_deadline(scenario: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _alive = alive;
        scenario();
    });
    assert_ne!(ended.recv_timeout(DEADLINE), Err(RecvTimeoutError::Timeout), "the scenario hangs");
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// Polls for an effect of background work.
#[track_caller]
pub fn eventually(effect: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE / 2, "waited in vain until {effect}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The message of the panic that `call` must end in.
#[track_caller]
pub fn panic_of<R>(call: impl FnOnce() -> R) -> &'static str {
    let payload = panic::catch_unwind(AssertUnwindSafe(call)).err().expect("a panic");
    *payload.downcast().expect("the scenario's own panic")
}

/// Runs the calling test again as the only one of a child process, and `scenario` in there.
pub fn alone(scenario: fn()) {
    alone_with(&[], scenario);
}

pub fn alone_with(variables: &[(&str, &str)], scenario: fn()) {
    if env::var_os(IS_CHILD).is_some() {
        return within_deadline(scenario);
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .envs(variables.iter().copied().chain([(IS_CHILD, "1")]))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[child.stdout, child.stderr].concat()).into_owned();
    assert!(child.status.success() && printed.contains(" 1 passed"), "{}\n{printed}", child.status);
}

/// The CPUs in the calling thread's mask.
pub fn allowed_cpus() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
}

/// A size from `/proc/self/status`, such as `RssAnon`.
pub fn status_bytes(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

/// How many descriptors and threads the process has.
pub fn descriptors_and_threads() -> [usize; 2] {
    ["/proc/self/fd", "/proc/self/task"].map(|folder| fs::read_dir(folder).unwrap().count())
}

/// Lowers or restores a soft limit of the process. Call it only inside [`alone`].
pub fn limit(resource: Resource, most: u64) {
    let maximum = getrlimit(resource).maximum;
    setrlimit(resource, Rlimit { current: Some(most.min(maximum.unwrap_or(most))), maximum })
        .unwrap();
}
