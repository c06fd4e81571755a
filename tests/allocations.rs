//! Counts the allocations of the whole process, cores included, so each test runs in one of its own.

#[expect(dead_code, reason = "the other test binary uses the rest")]
#[path = "store/support"]
mod support {
    pub mod process;
    pub mod setup;
}

use std::alloc::System;
use std::hint::black_box;

use coreshard::{Backend, Batch, Pipeline, Result, Store, Table};
use futures_lite::future::{block_on, poll_once};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use support::process::{alone, eventually};
use support::setup::{Setup, numbers};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const KEYS: u64 = 200;
const VALUE: [u8; 600] = [7; 600];

fn allocations() -> usize {
    let stats = ALLOCATOR.stats();
    stats.allocations + stats.reallocations
}

/// A caller and all that it keeps between calls.
struct Caller {
    counts: Table<u64, u64>,
    pages: Table<(String, u64), [u8]>,
    batch: Batch<u64, u64>,
    pipeline: Pipeline<u64, u64>,
}

impl Caller {
    fn new(store: &Store) -> Self {
        let (counts, pages) = (numbers(store), store.table("pages").unwrap());
        Self { batch: counts.batch(), pipeline: counts.pipeline(), counts, pages }
    }

    fn load_batch(&mut self) -> Result<()> {
        for key in 0..KEYS {
            self.batch.get(&key)?;
            self.batch.incr(&key, 1)?;
            self.batch.update(&key, move |_| Some(key))?;
        }
        Ok(())
    }

    fn blocking_calls(&mut self) -> Result<()> {
        let Self { counts, pages, pipeline, .. } = self;
        for key in 0..8 {
            counts.take(&key)?;
            counts.try_put(&key, &1)?;
            counts.get(&key)?;
            counts.update(&key, |old| old.map(|old| old + key))?;
            let version = counts.get_versioned(&key)?.map(|(_, version)| version);
            counts.compare_and_set(&key, version, &2)?.unwrap();
            pages.put(&("page", key), &VALUE)?;
            pages.edit(&("page", key), |draft| draft.get_or_insert().push(1))?;
            pages.get_with(&("page", key), <[u8]>::len)?;
        }
        counts.put_many((0..KEYS).map(|key| (key, key)))?;
        counts.get_many(0..KEYS, |_, _| ())?;
        pages.get_many((0..8).map(|key| ("page", key)), |_, _| ())?;
        (0..3 * KEYS).try_for_each(|key| pipeline.incr(&(key % KEYS), 1))?;
        pipeline.flush()?;
        self.load_batch()?;
        self.batch.run()
    }

    async fn async_calls(&mut self) -> Result<()> {
        let Self { counts, pages, pipeline, .. } = self;
        for key in 0..8 {
            counts.incr_async(&key, 1).await?;
            counts.get_async(&key).await?;
            counts.update_with_async(&key, move |count| count.replace(key)).await?;
            pages.put_async(&("page", key), &VALUE).await?;
            pages.edit_async(&("page", key), |draft| draft.get_or_insert().push(1)).await?;
            pages.get_with_async(&("page", key), <[u8]>::len).await?;
        }
        counts.put_many_async((0..KEYS).map(|key| (key, key))).await?;
        counts.get_many_async(0..KEYS, |_, _| ()).await?;
        for key in 0..3 * KEYS {
            pipeline.update_async(&(key % KEYS), |old| old).await?;
        }
        pipeline.flush_async().await?;
        self.load_batch()?;
        self.batch.run_async().await
    }
}

/// Whether twenty rounds in a row allocate nothing, sooner or later. Buffers reach their sizes only
/// once each has had each job, and a thread's first sleep may come at any time.
async fn settles(mut round: impl AsyncFnMut() -> Result<()>) -> bool {
    let mut quiet_rounds = 0;
    for _ in 0..200 {
        let before = allocations();
        round().await.unwrap();
        quiet_rounds = if allocations() == before { quiet_rounds + 1 } else { 0 };
        if quiet_rounds == 20 {
            return true;
        }
    }
    false
}

fn holds_on(setups: impl Iterator<Item = Setup>, check: fn(&Store, Caller) -> bool) {
    let fails = |setup: &Setup| {
        let store = setup.open();
        !check(&store, Caller::new(&store))
    };
    let failed: Vec<_> = setups.filter(fails).collect();
    assert!(failed.is_empty(), "the warm path allocates on {failed:?}");
}

#[test]
fn warm_blocking_calls_allocate_nothing() {
    alone(|| {
        holds_on(Setup::all(), |_, mut caller| {
            // Not inside `block_on`, where the store's own nested one would need a new waker each time.
            let settled = std::pin::pin!(settles(async || caller.blocking_calls()));
            settled.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
                == true.into()
        })
    });
}

#[test]
fn warm_async_calls_allocate_nothing() {
    alone(|| {
        holds_on(Setup::all(), |_, mut caller| {
            block_on(settles(async || caller.async_calls().await))
        })
    });
}

/// glommio's reactor allocates for each of its turns while a core has tasks, whatever they call.
#[test]
fn warm_calls_on_a_core_allocate_nothing() {
    alone(|| {
        let plain = Setup::all().filter(|setup| setup.backend == Backend::Threads);
        holds_on(plain, |store, mut caller| {
            let task = || async move { settles(async || caller.async_calls().await).await };
            store.spawn(store.cores().next().unwrap(), task).unwrap().join().unwrap()
        })
    });
}

#[test]
fn an_allocation_on_a_core_is_counted() {
    alone(|| {
        let table = numbers(&Setup::MAIL_ONLY.open());
        let allocate = |_| Some(*black_box(Box::new(1)));
        assert!(!block_on(settles(async || table.update_async(&1, allocate).await)));
    });
}

#[test]
fn cancelled_calls_leave_the_heap_level() {
    alone(|| {
        let table = numbers(&Setup::MAIL_ONLY.builder().mailbox_capacity(4).open().unwrap());
        let table = table.with_timeout(std::time::Duration::from_secs(600));
        let live_bytes = || {
            let stats = ALLOCATOR.stats();
            stats.bytes_allocated as isize - stats.bytes_deallocated as isize
        };
        let before = live_bytes();
        for turn in 0..20_000 {
            let owned = vec![0u8; 1000];
            let mut call = Box::pin(table.update_async(&1, move |_| Some(owned.len() as u64)));
            (0..turn % 4).find_map(|_| block_on(poll_once(&mut call)));
        }
        eventually("the heap is level", || live_bytes() < before + (256 << 10));
    });
}
