//! Shards that split and merge by themselves.

use coreshard::{Table, TableOptions};

use crate::support::{Numbers, assert_filled, by_key, eventually, filled, store};

const MAX_SHARD_BYTES: u64 = 64 << 10;
/// A record of two numbers is reckoned at 24 bytes, and a size is reported to within a fifth.
const MOST_KEYS: u64 = MAX_SHARD_BYTES / 24 * 5 / 4;

#[test]
fn a_table_splits_as_it_grows_and_merges_back_as_it_empties() {
    let store = store(2);
    for (name, options, first_shards) in
        [("hashes", TableOptions::new().shards(2), 2), ("keys", by_key().split_points([7]), 2)]
    {
        let table = filled(&store, name, options.max_shard_bytes(MAX_SHARD_BYTES), 100_000);
        let shards = || table.shards().unwrap();
        eventually("all shards are small", || shards().iter().all(|shard| shard.keys <= MOST_KEYS));
        assert!(shards().len() < 200);
        for core in store.cores() {
            let keys: u64 =
                shards().iter().filter(|shard| shard.core == core).map(|shard| shard.keys).sum();
            assert!(keys > 30_000, "{name}: core {core} has {keys} keys");
        }
        assert_filled(&table, 100_000);

        (10..100_000).for_each(|key| assert_eq!(table.delete(&key), Ok(true)));
        eventually("only the first boundaries are left", || shards().len() == first_shards);
        assert_filled(&table, 10);
    }
}

#[test]
fn appended_keys_split_at_the_end_and_a_trimmed_window_keeps_few_shards() {
    const STEP: u64 = 2000;
    const WINDOW: u64 = 20 * STEP;
    let table: Numbers = store(2).table_with("table", by_key().max_shard_bytes(256 << 10)).unwrap();
    let last_shard_keys = || table.shards().unwrap().last().unwrap().keys;
    // The second of these takes it over half the size, which is when an appended shard splits.
    table.put_many((0..5000).map(|key| (key, key))).unwrap();
    table.put_many((5000..7000).map(|key| (key, key))).unwrap();
    eventually("it has split", || table.shards().unwrap().len() == 2);
    assert!(last_shard_keys() <= 2001);

    for start in (0..10 * WINDOW).step_by(STEP as usize) {
        table.put_many((start..start + STEP).map(|key| (key, key))).unwrap();
        table.range(..(start + STEP).saturating_sub(WINDOW)).unwrap().delete().unwrap();
        eventually("the last shard has split", || last_shard_keys() < 14_000);
    }
    assert_eq!(table.len(), Ok(WINDOW));
    eventually("the emptied shards have merged", || table.shards().unwrap().len() <= 14);
}

#[test]
fn a_huge_partition_splits_only_where_that_is_allowed() {
    let store = store(2);
    let kinds = [
        ("whole", TableOptions::new().compound()),
        ("split", TableOptions::new().split_partitions()),
    ];
    let [whole, split] = kinds.map(|(name, options)| {
        let options = options.shards(1).max_shard_bytes(MAX_SHARD_BYTES);
        let table: Table<(u32, u64), ()> = store.table_with(name, options).unwrap();
        table
            .put_many(
                (0..20_000)
                    .map(|time| ((7u32, time), ()))
                    .chain((0..50).map(|sensor| ((sensor, 0u64), ()))),
            )
            .unwrap();
        table
    });
    let is_in_one_shard =
        |table: &Table<(u32, u64), ()>| table.shard_of(&(7, 0)) == table.shard_of(&(7, 19_999));
    eventually("the partition has split", || !is_in_one_shard(&split));
    eventually("the partition has a shard to itself", || {
        whole.shards().unwrap().iter().any(|shard| shard.keys == 20_000)
    });
    assert!(is_in_one_shard(&whole));
    for table in [whole, split] {
        let times = table.prefix(&(7,)).unwrap().iter().map(|record| record.unwrap().0.1);
        assert!(times.eq(0..20_000));
    }
}
