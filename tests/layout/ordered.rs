//! Scans of ordered tables against a `BTreeMap`, and what a table that lacks the order says.

use std::collections::BTreeMap;
use std::ops::Bound;

use coreshard::{Error, Table, TableOptions};
use futures_lite::future::block_on;
use rand::prelude::*;

use crate::support::{Numbers, by_key, filled, random_change, store, stores};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// Keys of few letters, so that many are prefixes of others, and some behind a long shared stem.
fn random_key(random: &mut StdRng) -> Vec<u8> {
    let mut key = vec![7; *[0, 0, 3, 60].choose(random).unwrap()];
    key.extend((0..random.random_range(0..9)).map(|_| [0, 1, 7, 255].choose(random).unwrap()));
    key
}

fn random_bound(random: &mut StdRng) -> Bound<Vec<u8>> {
    let kinds = [Bound::Included, Bound::Excluded, Bound::Included, |_| Bound::Unbounded];
    kinds.choose(random).unwrap()(random_key(random))
}

/// Reads or deletes a random range or prefix, in a random direction and in random steps.
fn check_a_scan(table: &Table<[u8], [u8]>, model: &mut Model, random: &mut StdRng) {
    let (prefix, bounds) = (random_key(random), (random_bound(random), random_bound(random)));
    let (by_prefix, reverse) = (random.random_ratio(1, 4), random.random());
    let is_in = |key: &Vec<u8>| match by_prefix {
        true => key.starts_with(&prefix),
        false => std::ops::RangeBounds::contains(&bounds, key),
    };
    let mut expected: Vec<_> = model.clone().into_iter().filter(|(key, _)| is_in(key)).collect();
    let scan =
        if by_prefix { table.prefix(&prefix) } else { table.range::<Vec<u8>>(bounds.clone()) };
    let mut scan = scan.unwrap();
    if reverse {
        expected.reverse();
        scan = scan.rev();
    }
    let limit = *[0, 1, 7, 700, usize::MAX].choose(random).unwrap();
    let first = &expected[..limit.min(expected.len())];
    match random.random_range(0..12) {
        0 => {
            let mut scan = if limit == usize::MAX { scan } else { scan.limit(limit) };
            assert_eq!(scan.delete(), Ok(first.len() as u64));
            first.iter().for_each(|(key, _)| drop(model.remove(key)));
        }
        1..3 => {
            let push = |all: &mut Vec<_>, key: &[u8], value: &[u8]| {
                all.push((key.to_vec(), value.to_vec()))
            };
            assert_eq!(scan.fold(Vec::new, push, |one, other| [one, other].concat()), Ok(expected));
        }
        3..5 => assert_eq!(scan.iter().collect::<Result<Vec<_>, _>>(), Ok(expected)),
        _ => {
            let mut scan = scan.limit(limit);
            assert_eq!(block_on(scan.to_vec_async()).as_deref(), Ok(first));
            let rest = scan.cursor().map(|cursor| table.resume(cursor).unwrap().to_vec().unwrap());
            assert_eq!(rest.unwrap_or_default(), expected[first.len()..]);
        }
    }
}

#[test]
fn a_key_range_table_matches_a_btree_map_while_it_is_reshaped() {
    for (seed, store) in stores().enumerate() {
        let random = &mut StdRng::seed_from_u64(seed as u64);
        // One shard that grows several branches, or many that split by themselves.
        let options =
            if seed == 0 { by_key().manual_splits() } else { by_key().max_shard_bytes(64 << 10) };
        let table: Table<[u8], [u8]> = store.table_with("table", options).unwrap();
        let (mut model, mut batch) = (Model::new(), table.batch());
        for round in 0..40 {
            for _ in 0..if round == 0 { 60_000 } else { 1500 } {
                let (key, value) = (random_key(random), vec![round; random.random_range(0..20)]);
                if round > 0 && random.random_ratio(1, 2) {
                    batch.delete(&key).map(|_| model.remove(&key)).unwrap();
                } else {
                    batch.put(&key, &value).map(|_| model.insert(key, value)).unwrap();
                }
            }
            batch.run().unwrap();
            if round > 10 {
                random_change(&table, random);
            }
            (0..3).for_each(|_| check_a_scan(&table, &mut model, random));
            assert_eq!(table.first().unwrap(), model.clone().pop_first());
            assert_eq!(table.last().unwrap(), model.clone().pop_last());
            assert_eq!(table.len(), Ok(model.len() as u64));
        }
    }
}

#[test]
fn fixed_width_records_scan_alike_with_and_without_versions() {
    let table = filled(&store(2), "table", by_key().split_points([500, 100]), 1000);
    (0..1000).step_by(3).for_each(|key| assert!(table.get_versioned(&key).unwrap().is_some()));
    let expected: Vec<_> = (90..=600).map(|key| (key, key)).collect();
    assert_eq!(table.range(90..=600).unwrap().to_vec(), Ok(expected));
    let keys: Vec<_> = table.shards().unwrap().iter().map(|shard| shard.keys).collect();
    assert_eq!(keys, [100, 400, 500]);
}

#[test]
fn a_partition_sits_in_one_shard_and_scans_in_order() {
    let store = store(3);
    let table: Table<(String, i64), u64> =
        store.table_with("table", TableOptions::new().compound()).unwrap();
    let names = ["", "a", "a\0", "a\0b", "ab", "b"];
    for name in names {
        table.put_many((-300..300).rev().map(|time| ((name, time), 1))).unwrap();
    }
    for name in names {
        let times = |mut scan: coreshard::Scan<'_, _, _>| {
            let found: Vec<((String, i64), u64)> = scan.to_vec().unwrap();
            assert!(found.iter().all(|((of, _), _)| of == name));
            found.into_iter().map(|((_, time), _)| time).collect::<Vec<_>>()
        };
        assert_eq!(times(table.prefix(&(name,)).unwrap()), Vec::from_iter(-300..300));
        assert_eq!(times(table.range((name, 297)..).unwrap()), [297, 298, 299]);
        assert_eq!(times(table.range(..=(name, -299)).unwrap().rev()), [-299, -300]);
        assert_eq!(table.shard_of(&(name, i64::MIN)), table.shard_of(&(name, i64::MAX)));
    }
    assert_eq!(table.all().to_vec().unwrap().len(), 600 * names.len());
    for refused in [table.range(("a", 0)..("b", 0)).err(), table.first().err()] {
        assert!(refused.unwrap().to_string().contains("within a partition"));
    }
}

#[test]
fn an_ordered_scan_of_a_hash_table_names_the_kinds_that_have_order() {
    let table = filled(&store(2), "table", TableOptions::new(), 10);
    let refusals = [
        table.range(1..5).err(),
        table.range::<u64>(..).err(),
        table.all().rev().to_vec().err(),
        table.all().limit(1).delete().err(),
        table.first().err(),
        table.last().err(),
    ];
    for refusal in refusals {
        let Some(Error::NotOrdered(text)) = refusal else { panic!("{refusal:?}") };
        assert!(text.contains("KeyRanges") && text.contains("compound"));
    }
    assert_eq!(table.len(), Ok(10));
}

#[test]
fn scans_and_changes_can_be_awaited_on_any_runtime() {
    async fn work(table: Numbers) -> coreshard::Result<u64> {
        table.split_at(table.token_of(&50)?)?.wait_async().await?;
        let mut sum = table.first_async().await?.unwrap().0 + table.last_async().await?.unwrap().0;
        table.range(10..20)?.for_each_async(|_, value| sum += value).await?;
        sum += table.range(90..)?.delete_async().await?;
        Ok(sum + table.all().fold_async(|| 0, |count, _, _| *count += 1, |a, b| a + b).await?)
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    for store in stores() {
        let [for_tokio, for_core] =
            ["tokio", "core"].map(|name| filled(&store, name, by_key(), 100));
        let on_core = store.spawn(store.cores().next().unwrap(), || work(for_core)).unwrap();
        let expected = Ok(99 + 145 + 10 + 90);
        assert_eq!(runtime.block_on(runtime.spawn(work(for_tokio))).unwrap(), expected);
        assert_eq!(on_core.join().unwrap(), expected);
    }
}
