//! Times the public calls from one plain thread, on a store with its default settings.
//!
//! The small table fits in a core's caches, and the large one in none.

use std::hint::black_box;

use coreshard::{Scheme, Store, Table, TableOptions};
use criterion::measurement::WallTime;
use criterion::{
    BatchSize, BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main,
};

const BATCH: usize = 64;
/// Powers of two, as [`Keys`] needs.
const TABLES: [(&str, u64); 2] = [("small", 1 << 12), ("large", 1 << 23)];

type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// Visits every key once a lap, in an order that no hardware prefetcher follows.
struct Keys {
    last: u64,
    count: u64,
}

impl Keys {
    fn one(&mut self) -> u64 {
        self.last =
            self.last.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1) & (self.count - 1);
        self.last
    }

    fn batch(&mut self) -> [u64; BATCH] {
        std::array::from_fn(|_| self.one())
    }
}

fn single_calls(group: &mut Group<'_>, table: &Table<u64, u64>, keys: &mut Keys) {
    group.throughput(Throughput::Elements(1));
    group.bench_function("get", |b| b.iter(|| table.get(&keys.one()).unwrap().unwrap()));
    group.bench_function("get_absent", |b| b.iter(|| table.get(&!keys.one()).unwrap()));
    group.bench_function("put", |b| b.iter(|| table.put(&keys.one(), &1).unwrap()));
    group.bench_function("incr", |b| b.iter(|| table.incr(&keys.one(), 1).unwrap()));
    group.bench_function("update", |b| {
        b.iter(|| table.update(&keys.one(), |old| old.map(|count| count + 1)).unwrap());
    });
    group.throughput(Throughput::Elements(2));
    group.bench_function("delete_then_put", |b| {
        b.iter(|| {
            let key = keys.one();
            assert!(table.delete(&key).unwrap());
            table.put(&key, &1).unwrap();
        });
    });
}

fn batched_calls(group: &mut Group<'_>, table: &Table<u64, u64>, keys: &mut Keys) {
    group.throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("get_many", |b| {
        b.iter(|| {
            let mut sum = 0;
            table.get_many(keys.batch(), |_, value| sum += value.unwrap()).unwrap();
            sum
        });
    });
    group.bench_function("put_many", |b| {
        b.iter(|| table.put_many(keys.batch().map(|key| (key, 1))).unwrap());
    });

    let mut batch = table.batch();
    group.bench_function("batch_half_puts", |b| {
        b.iter(|| {
            for _ in 0..BATCH / 2 {
                batch.get(&keys.one()).unwrap();
                batch.put(&keys.one(), &1).unwrap();
            }
            batch.run().unwrap();
            for answer in batch.answers() {
                black_box(answer.unwrap().value().unwrap());
            }
        });
    });
}

fn pipelined_calls(group: &mut Group<'_>, table: &Table<u64, u64>, keys: &mut Keys) {
    const PUTS: u64 = 1024;
    group.throughput(Throughput::Elements(PUTS));
    let mut pipeline = table.pipeline();
    group.bench_function("pipeline_puts_then_flush", |b| {
        b.iter(|| {
            for _ in 0..PUTS {
                pipeline.put(&keys.one(), &1).unwrap();
            }
            pipeline.flush().unwrap();
        });
    });
}

fn calls(criterion: &mut Criterion) {
    let store = Store::builder().open().unwrap();
    for (name, count) in TABLES {
        let table = store.table::<u64, u64>(name).unwrap();
        let mut keys = fill(&table, count);
        let mut group = criterion.benchmark_group(name);
        single_calls(&mut group, &table, &mut keys);
        batched_calls(&mut group, &table, &mut keys);
        pipelined_calls(&mut group, &table, &mut keys);
        group.finish();
    }
}

/// Loads every key once, in batches.
fn fill(table: &Table<u64, u64>, count: u64) -> Keys {
    let mut keys = Keys { last: 0, count };
    for _ in 0..count / BATCH as u64 {
        table.put_many(keys.batch().map(|key| (key, 1))).unwrap();
    }
    keys
}

fn ordered_table(store: &Store, name: &str) -> Table<u64, u64> {
    store.table_with(name, TableOptions::new().scheme(Scheme::KeyRanges)).unwrap()
}

fn short_scans(criterion: &mut Criterion) {
    const RECORDS: usize = 50;
    let store = Store::builder().open().unwrap();
    let mut group = criterion.benchmark_group("range_of_50");
    group.throughput(Throughput::Elements(RECORDS as u64));
    for (name, count) in TABLES {
        let table = ordered_table(&store, name);
        let mut keys = fill(&table, count);
        group.bench_function(name, |b| {
            b.iter(|| {
                let (mut scan, mut sum) = (table.range(keys.one()..).unwrap().limit(RECORDS), 0);
                scan.for_each(|_, value| sum += value).unwrap();
                sum
            });
        });
    }
    group.finish();
}

/// Each pass fills a new table, so that every key is new and the size does not depend on the speed.
fn ordered_inserts(criterion: &mut Criterion) {
    const KEYS: u64 = 1 << 17;
    let mut group = criterion.benchmark_group("ordered_inserts");
    group.throughput(Throughput::Elements(KEYS));
    let mut bench = |name, load: fn(&Table<u64, u64>)| {
        let open = || ordered_table(&Store::builder().open().unwrap(), name);
        group.bench_function(name, |b| {
            b.iter_batched_ref(open, |table| load(table), BatchSize::PerIteration);
        });
    };
    bench("put_many_scattered", |table| {
        fill(table, KEYS);
    });
    bench("put_many_ascending", |table| {
        for first in (0..KEYS).step_by(BATCH) {
            table.put_many((first..first + BATCH as u64).map(|key| (key, 1))).unwrap();
        }
    });
    bench("put_scattered", |table| {
        let mut keys = Keys { last: 0, count: KEYS };
        (0..KEYS).for_each(|_| table.put(&keys.one(), &1).unwrap());
    });
    group.finish();
}

criterion_group!(benches, calls, short_scans, ordered_inserts);
criterion_main!(benches);
