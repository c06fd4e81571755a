//! Hosts that deny, ration or crowd. Each test restricts a child process of its own.

use std::time::Duration;
use std::{env, fs, thread};

use coreshard::{Backend, Builder, Error, Shortfall, Store};
use rustix::process::{Pid, Resource, getpid};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::process::{
    allowed_cpus, alone_with, descriptors_and_threads, limit, status_bytes,
};
use crate::support::{Setup, alone, eventually, numbers};

/// Makes a system call fail in this thread and in those that it starts, as a container's filter does.
fn deny(call: libc::c_long) {
    let (rules, denial) = ([(call, Vec::new())].into(), SeccompAction::Errno(libc::EPERM as u32));
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        denial,
        env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn pin(thread: Option<Pid>, cpu: usize) {
    let mut mask = CpuSet::new();
    mask.set(cpu);
    sched_setaffinity(thread, &mask).unwrap();
}

fn cpus_of(builder: Builder) -> Vec<usize> {
    builder.open().unwrap().stats().cores.iter().map(|core| core.cpu.index()).collect()
}

/// The file of this name for each of the cores' threads, and for those that glommio starts from them.
fn of_core_threads(file: &str) -> Vec<String> {
    let threads = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    let is_core =
        |name: String| name.starts_with("coreshard-") && name.trim().ends_with(char::is_numeric);
    let cores = threads.filter(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(is_core));
    cores.map(|thread| fs::read_to_string(thread.join(file)).unwrap()).collect()
}

fn serves(store: &Store) {
    let table = numbers(store);
    table.put_many((0..1000).map(|key| (key, key))).unwrap();
    assert_eq!((table.get(&999), table.len()), (Ok(Some(999)), Ok(1000)));
}

fn runs_and_says_once(remedy: &str) -> Store {
    let store = Store::builder().cores(3).mail_only().open().unwrap();
    serves(&store);
    let naming = store.shortfalls().iter().filter(|lack| lack.to_string().contains(remedy));
    assert_eq!(naming.count(), 1, "{:?}", store.shortfalls());
    store
}

fn falls_back_unless_glommio_is_demanded(remedy: &str) {
    let store = runs_and_says_once(remedy);
    assert!(store.stats().cores.iter().all(|core| core.backend == Backend::Threads));
    let demanded = Store::builder().backend(Backend::Glommio).open();
    assert!(matches!(&demanded, Err(Error::System(text)) if text.contains(remedy)), "{demanded:?}");
}

#[test]
fn io_uring_is_denied() {
    alone(|| {
        deny(libc::SYS_io_uring_setup);
        falls_back_unless_glommio_is_demanded("io_uring");
    });
}

#[test]
fn only_64_kib_may_be_locked() {
    alone(|| {
        limit(Resource::Memlock, 64 << 10);
        falls_back_unless_glommio_is_demanded("ulimit -l");
    });
}

#[test]
fn mbind_is_denied() {
    alone(|| {
        deny(libc::SYS_mbind);
        runs_and_says_once("`mbind`");
    });
}

#[test]
fn pinning_is_denied() {
    alone(|| {
        deny(libc::SYS_sched_setaffinity);
        assert!(
            runs_and_says_once("`sched_setaffinity`").stats().cores.iter().all(|core| !core.pinned)
        );
    });
}

/// Threads get stacks of 1 GiB, and there are addresses for two more.
#[test]
fn the_third_core_gets_no_thread() {
    alone_with(&[("RUST_MIN_STACK", "1073741824")], || {
        let builder = Store::builder().memory_limit(1 << 20).backend(Backend::Threads);
        let before = descriptors_and_threads();
        limit(Resource::As, status_bytes("VmSize") + (2800 << 20));
        let error = builder.clone().cores(3).open().unwrap_err();
        assert!(error.to_string().contains("fewer `cores`"), "{error}");
        eventually("the first two cores have stopped", || descriptors_and_threads() == before);
        serves(&builder.cores(2).open().unwrap());
    });
}

/// As the limit rises, each step of each core's start gets its turn to fail.
#[test]
fn descriptors_run_out_while_the_cores_start() {
    alone(|| {
        let builder = Store::builder().cores(3).mail_only();
        let threads = descriptors_and_threads()[1];
        let descriptors_at_rest = || {
            eventually("the store's threads are gone", || descriptors_and_threads()[1] == threads);
            descriptors_and_threads()[0]
        };
        drop(builder.clone().open().unwrap());
        let open = descriptors_at_rest();
        for spare in 0..24 {
            limit(Resource::Nofile, (open - 1 + spare) as u64);
            let store = builder.clone().open().unwrap();
            serves(&store);
            let has_plain_cores =
                store.stats().cores.iter().any(|core| core.backend == Backend::Threads);
            let reports =
                store.shortfalls().iter().filter(|lack| matches!(lack, Shortfall::Glommio(_)));
            assert_eq!(reports.count(), usize::from(has_plain_cores));
            drop(store);
            limit(Resource::Nofile, 256);
            assert_eq!(descriptors_at_rest(), open, "with {spare} to spare");
        }
    });
}

#[test]
fn a_store_keeps_to_the_process_mask_unless_told_otherwise() {
    alone(|| {
        let cpus = allowed_cpus();
        let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
        pin(Some(getpid()), last);
        pin(None, last);
        assert_eq!(cpus_of(Store::builder()), [last]);
        assert_eq!(cpus_of(Store::builder().cores(2)), [last, last]);
        let _store = Store::builder().cpus([first]).backend(Backend::Threads).open().unwrap();
        eventually("the earlier cores are gone", || of_core_threads("comm").len() == 1);
        assert!(of_core_threads("status")[0].contains(&format!("Cpus_allowed_list:\t{first}\n")));
        assert_eq!(allowed_cpus(), [last]);
    });
}

#[test]
fn a_pinned_caller_gets_the_whole_process_mask_and_keeps_its_own() {
    alone(|| {
        let unpinned = cpus_of(Store::builder());
        pin(None, unpinned[0]);
        assert_eq!(cpus_of(Store::builder()), unpinned);
        assert_eq!(allowed_cpus(), [unpinned[0]]);
    });
}

/// If waiters spun through their time slices, these calls would not meet the deadline.
#[test]
fn eight_callers_and_four_cores_share_one_cpu() {
    alone(|| {
        let cpu = allowed_cpus()[0];
        pin(None, cpu);
        for setup in Setup::all() {
            let table = numbers(&setup.builder().cpus([cpu]).cores(4).open().unwrap());
            let call = |key: u64| table.incr(&(key % 10), 1).map(drop);
            thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| (0..1000).try_for_each(call).unwrap());
                }
            });
            assert!((0..10).all(|key| table.get(&key) == Ok(Some(800))));
        }
    });
}

#[test]
fn an_idle_store_takes_no_cpu_and_does_not_wait_in_io_uring() {
    alone(|| {
        let store = Store::builder().open().unwrap();
        serves(&store);
        numbers(&store).clear().unwrap();
        store.spawn(store.cores().next().unwrap(), || async {}).unwrap().join().unwrap();
        let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
        eventually("a second takes under 1% of a CPU", || {
            let before = used();
            thread::sleep(Duration::from_secs(1));
            used() - before < Duration::from_millis(10)
        });
        // The kernel charges a wait in io_uring as iowait, and keeps that figure only by CPU.
        let calls = of_core_threads("syscall");
        assert!(calls.len() >= store.cores().len());
        assert!(
            calls.iter().all(|call| call.starts_with(&format!("{} ", libc::SYS_futex))),
            "{calls:?}"
        );
    });
}
