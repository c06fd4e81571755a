//! Past a limit or on a bad setting, the error names the cause and nothing changes.

use std::fmt::Debug;

use coreshard::limits::{MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_SHARDS, MAX_VALUE_BYTES};
use coreshard::{Error, Outcome, Result, Store, Table, TableOptions};

use crate::support::{Setup, each_setup, eventually, numbers};

#[track_caller]
fn is_refused_for(result: Result<impl Debug>, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(cause), "{error} does not name {cause}");
    assert_eq!(error.outcome(), Outcome::NotApplied);
}

fn bytes(store: &Store, shards: usize) -> Table<[u8], [u8]> {
    store.table_with("bytes", TableOptions::new().shards(shards)).unwrap()
}

#[test]
fn a_key_may_have_64_kib_and_no_more() {
    each_setup(|setup| {
        let table = bytes(&setup.open(), 3);
        let over = vec![7; (64 << 10) + 1];
        let (longest, shorter) = (&over[1..], &over[2..]);
        table.put_many([(longest, &b"longest"[..]), (shorter, b"")]).unwrap();
        let results = [
            table.get(&over).map(drop),
            table.put(&over, b""),
            table.edit(&over, |_| unreachable!()),
            table.get_many([&over], |_, _| unreachable!()),
            table.put_many([(&over, b"")]),
            table.batch().delete(&over).map(drop),
            table.pipeline().put(&over, b""),
            table.core_of(&over).map(drop),
        ];
        assert_eq!(results, [const { Err(Error::KeyTooLarge(MAX_KEY_BYTES + 1)) }; 8]);
        is_refused_for(table.get(&over), "65537");
        assert_eq!(
            (table.get(longest), table.get(shorter)),
            (Ok(Some(b"longest".into())), Ok(Some(vec![])))
        );
        assert_eq!(
            table.iter().map(|entry| entry.unwrap().0.len()).sum::<usize>(),
            2 * MAX_KEY_BYTES - 1
        );
    });
}

#[test]
fn a_value_may_have_64_mib_and_no_more() {
    let over = Vec::from_iter(0..=250).repeat(MAX_VALUE_BYTES / 251 + 1);
    let (over, longest) = (&over[..(64 << 20) + 1], &over[..64 << 20]);
    for setup in [Setup::SHARED, Setup::MAIL_ONLY] {
        let (table, key) = (bytes(&setup.open(), 1), &longest[..MAX_KEY_BYTES]);
        table.put(key, longest).unwrap();
        let results = [
            table.put(key, over),
            table.batch().put(key, over).map(drop),
            table.pipeline().put(key, over),
            table.update(key, |_| Some(over.into())),
            table.edit(key, |draft| draft.get_or_insert().push(0)),
        ];
        assert_eq!(results, [const { Err(Error::ValueTooLarge(MAX_VALUE_BYTES + 1)) }; 5]);
        assert!(table.get_versioned(key).unwrap().unwrap().0 == longest);
        assert_eq!(table.get_with(key, |value| value == longest), Ok(Some(true)));
    }
}

#[test]
fn a_table_is_opened_only_with_its_own_types_and_options() {
    let store = Setup::SHARED.open();
    numbers(&store).put(&1, &2).unwrap();
    is_refused_for(store.table::<u64, i64>("numbers"), "<u64, u64>, not <u64, i64>");
    is_refused_for(store.table::<[u8; 8], u64>("numbers"), "[u8; 8]");
    for (name, shards) in [("numbers", 5), ("new", 0), ("new", MAX_SHARDS + 1)] {
        is_refused_for(
            store.table_with::<u64, u64>(name, TableOptions::new().shards(shards)),
            "`shards`",
        );
    }
    for len in [0, MAX_NAME_BYTES + 1] {
        is_refused_for(store.table::<u64, u64>(&"n".repeat(len)), "name");
    }
    assert_eq!((store.tables().len(), numbers(&store).get(&1)), (1, Ok(Some(2))));
}

#[test]
fn a_bad_setting_is_named() {
    let builder = Store::builder;
    for (builder, setting) in [
        (builder().cores(0), "`cores`"),
        (builder().cores(usize::MAX), "`cores`"),
        (builder().cpus([]), "`cpus`"),
        (builder().cpus([0, 0]), "twice"),
        (builder().cpus([usize::MAX]), "`cpus`"),
        (builder().cpus(0..), "`cpus`"),
        (builder().mailbox_capacity(0), "`mailbox_capacity`"),
        (builder().mailbox_capacity(usize::MAX), "`mailbox_capacity`"),
        (builder().memory_limit(0), "`memory_limit`"),
    ] {
        is_refused_for(builder.open(), setting);
    }
}

#[test]
fn the_greatest_settings_work() {
    let store = Setup::MAIL_ONLY
        .builder()
        .memory_limit(usize::MAX)
        .timeout(std::time::Duration::MAX)
        .open()
        .unwrap();
    let table = bytes(&store, MAX_SHARDS);
    table.put(b"key", b"value").unwrap();
    assert_eq!(table.get(b"key"), Ok(Some(b"value".into())));
}

#[test]
fn a_core_or_an_answer_that_does_not_exist_is_named() {
    let store = Setup::SHARED.builder().cores(1).open().unwrap();
    let foreign = Setup::SHARED.open().cores().last().unwrap();
    is_refused_for(store.spawn(foreign, || async {}), "no core 1");
    let mut batch = numbers(&store).batch();
    batch.get(&1).unwrap();
    is_refused_for(batch.answer(0), "position 0");
    batch.run().unwrap();
    is_refused_for(batch.answer(1), "position 1");
}

#[test]
fn an_overflow_fails_its_own_operation_and_is_reported_once() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        let (mut batch, mut pipeline) = (table.batch(), table.pipeline());
        batch.incr(&1, -1).unwrap();
        assert_eq!((batch.run(), table.len()), (Err(Error::Overflow), Ok(0)));
        pipeline.incr(&1, -1).unwrap();
        (0..1000).for_each(|_| pipeline.incr(&1, 1).unwrap());
        assert_eq!(pipeline.flush(), Err(Error::Partial(Error::Overflow.into())));
        assert_eq!((pipeline.flush(), table.get(&1)), (Ok(()), Ok(Some(1000))));
    });
}

const LIMIT: usize = 2 << 20;

/// Adds records until one is refused, and returns how many went in.
fn fill(table: &Table<[u8], [u8]>, value: &[u8]) -> u32 {
    let refusal = |key: u32| Some((key, table.put(&key.to_le_bytes(), value).err()?));
    let (count, error) = (0..).find_map(refusal).unwrap();
    is_refused_for(Err::<(), _>(error), "`memory_limit`");
    count
}

#[test]
fn a_full_store_refuses_growth_and_keeps_what_it_has() {
    each_setup(|setup| {
        let store = setup.builder().memory_limit(LIMIT).open().unwrap();
        let (table, large) = (bytes(&store, 4), vec![2; 100_000]);
        let count = fill(&table, &[1; 900]);
        assert!(count as usize * 900 > LIMIT / 2 && store.stats().bytes <= LIMIT as u64);
        let key = &0u32.to_le_bytes();
        let results = [
            table.put(key, &large),
            table.put(b"new", &large),
            table.put_many([(key, &large)]),
            table.compare_and_set(b"new", None, &large).map(drop),
            table.edit(key, |draft| draft.set(&large)),
            table.reserve(1_000_000),
            table.reserve(u64::MAX),
        ];
        assert_eq!(results, [const { Err(Error::OutOfMemory) }; 7]);
        assert_eq!(table.len(), Ok(count.into()));
        assert_eq!(
            table.iter().filter(|entry| entry.as_ref().unwrap().1 == [1; 900]).count(),
            count as usize
        );
        assert_eq!(table.put(key, &[3; 900]), Ok(()), "a value of the same size needs no room");
    });
}

#[test]
fn deletes_a_clear_and_a_drop_make_room_in_a_full_store() {
    each_setup(|setup| {
        let store = setup.builder().memory_limit(LIMIT).open().unwrap();
        let (table, large) = (bytes(&store, 4), vec![2; LIMIT / 2]);
        let count = fill(&table, &[1; 900]);
        for key in (0..count).filter(|key| key % 10 != 0) {
            assert_eq!(table.delete(&key.to_le_bytes()), Ok(true));
        }
        eventually("deletes have made room", || table.put(b"large", &large).is_ok());
        fill(&table, &[1; 900]);
        table.clear().unwrap();
        assert_eq!(table.put(b"large", &large), Ok(()));
        store.drop_table("bytes").unwrap();
        eventually("the drop has made room", || bytes(&store, 1).put(b"large", &large).is_ok());
    });
}

#[test]
fn an_index_that_cannot_grow_loses_no_key() {
    let table = numbers(&Setup::SHARED.builder().memory_limit(LIMIT).open().unwrap());
    let stored: Vec<u64> = (0..200_000).filter(|key| table.put(key, key).is_ok()).collect();
    assert!((30_000..200_000).contains(&stored.len()), "{} went in", stored.len());
    assert_eq!(table.len(), Ok(stored.len() as u64));
    assert!(stored.iter().all(|key| table.take(key) == Ok(Some(*key))));
}

#[test]
fn a_tenth_of_the_budget_fits_in_one_value_with_one_shard_or_64() {
    for shards in [1, 64] {
        let table = bytes(&Setup::SHARED.builder().memory_limit(40 << 20).open().unwrap(), shards);
        table.put(b"key", &vec![1; 4 << 20]).unwrap();
        assert_eq!(table.get_with(b"key", <[u8]>::len), Ok(Some(4 << 20)));
    }
}
