//! Single changes of layout: what they do, what they cost, and how they end.

use std::sync::mpsc;

use coreshard::{Change, CoreId, Error, Scheme, ShardId, Stage, Store, TableOptions, Token};

use crate::support::{Numbers, assert_filled, by_key, eventually, filled, store};

const KEYS: u64 = 50_000;

fn one_shard_of_each_kind(store: &Store) -> [Numbers; 2] {
    let kinds = [("hashes", TableOptions::new().shards(1)), ("keys", by_key())];
    kinds.map(|(name, options)| filled(store, name, options.manual_splits(), KEYS))
}

fn layout(table: &Numbers) -> Vec<(Token, CoreId)> {
    table.shards().unwrap().into_iter().map(|shard| (shard.start, shard.core)).collect()
}

fn copied(change: coreshard::Result<Change>) -> u64 {
    let change = change.unwrap();
    change.wait().unwrap();
    assert_eq!((change.progress().stage, change.progress().fraction), (Stage::Done, 1.0));
    change.progress().records_copied
}

#[test]
fn a_split_halves_a_move_copies_nothing_and_a_merge_copies_the_smaller() {
    let store = store(2);
    let is_one_node = store.stats().cores.windows(2).all(|pair| pair[0].node == pair[1].node);
    for table in one_shard_of_each_kind(&store) {
        let (_, version) = table.get_versioned(&(KEYS - 1)).unwrap().unwrap();
        let upper_keys = copied(table.split(table.shards().unwrap()[0].id));
        let [lower, upper] = &table.shards().unwrap()[..] else { panic!("not two shards") };
        assert_eq!((lower.keys, upper.keys), (KEYS - upper_keys, upper_keys));
        assert!(upper_keys.abs_diff(KEYS / 2) < KEYS / 50);

        let other = store.cores().find(|&core| core != upper.core).unwrap();
        assert!(copied(table.move_shard(upper.id, other)) == 0 || !is_one_node);
        assert_eq!(table.shards().unwrap()[1].core, other);

        assert!(
            copied(table.merge(upper.id, lower.id)) == lower.keys.min(upper.keys) || !is_one_node
        );
        assert_eq!(
            table.shards().unwrap().iter().map(|shard| shard.id).collect::<Vec<_>>(),
            [lower.id]
        );
        assert_eq!(table.get_versioned(&(KEYS - 1)), Ok(Some((KEYS - 1, version))));
        assert_filled(&table, KEYS);
        store.drop_table(table.name()).unwrap();
    }
    eventually("the memory is back", || store.stats().resident_bytes < 9 << 20);
}

#[test]
fn a_cancelled_change_restores_the_layout_from_any_point() {
    let store = store(2);
    for table in one_shard_of_each_kind(&store) {
        let (before, mut cancelled) = (layout(&table), 0);
        for records in [0, 1, 2000, 12_000] {
            let change = table.split(table.shards().unwrap()[0].id).unwrap();
            while change.progress().records_copied < records && !change.is_finished() {
                std::thread::yield_now();
            }
            change.cancel();
            // A thread that loses its CPU here finds the change done.
            if change.wait() == Ok(()) {
                let shards = table.shards().unwrap();
                copied(table.merge(shards[0].id, shards[1].id));
            } else {
                assert_eq!(
                    (change.wait(), change.progress().stage),
                    (Err(Error::ChangeCancelled), Stage::Cancelled)
                );
                cancelled += 1;
            }
            assert_eq!(layout(&table), before);
            assert_filled(&table, KEYS);
        }
        assert!(cancelled > 0);
    }
}

#[test]
fn a_request_that_makes_no_sense_is_refused_and_changes_nothing() {
    let store = Store::builder().cores(2).weights([1, 0]).open().unwrap();
    let ranges = filled(&store, "ranges", by_key().split_points([10, 20, 1000]), 100);
    let slots = filled(&store, "slots", TableOptions::new().scheme(Scheme::Slots(4)), 100);
    let hashes = filled(&store, "hashes", TableOptions::new(), 100);
    let before = [&ranges, &slots, &hashes].map(layout);
    let (shard, core) = (|place: usize| ranges.shards().unwrap()[place].id, CoreId::new);
    let ended = |change: coreshard::Result<Change>| change?.wait();
    let refusals = [
        (ranges.merge(shard(0), shard(2)), "not neighbours"),
        (ranges.merge(shard(0), shard(0)), "not neighbours"),
        (ranges.split(ShardId::new(99)), "no shard 99"),
        (ranges.split(shard(3)), "too few keys"),
        (ranges.split_at(ranges.token_of(&20).unwrap()), "already"),
        (ranges.move_shard(shard(0), core(5)), "no core 5"),
        (ranges.move_shard(shard(0), core(1)), "weight 0"),
        (ranges.reshard(8), "no fixed number of slots"),
        (hashes.split_at(Token::default()), "cut at hashes"),
        (hashes.split_at(Token::from_hash(0)), "already"),
        (slots.split(ShardId::new(0)), "`reshard`"),
        (slots.reshard(0), "not 0"),
        (store.remove_core(core(0)), "the last"),
        (store.drain_core(core(0)), "the last"),
        (store.remove_core(core(9)), "no core 9"),
        (store.set_weight(core(0), 101), "not 101"),
        (store.add_core(60_000).map(|(_, change)| change), "CPU 60000"),
    ];
    for (change, cause) in refusals {
        let refusal = ended(change).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!([&ranges, &slots, &hashes].map(layout), before);
    assert_eq!(store.cores().len(), 2);
}

#[test]
fn counts_of_operations_survive_a_merge() {
    let store = store(2);
    let table = filled(&store, "table", by_key().split_points([300]), 1000);
    assert_filled(&table, 1000);
    let (before, shards) = (store.stats().operations, table.shards().unwrap());
    copied(table.merge(shards[0].id, shards[1].id));
    assert_eq!((store.stats().operations, before.direct), (before, 1000));
}

#[test]
fn a_pipeline_on_a_core_that_is_removed_still_flushes() {
    let (store, (sender, has_written)) = (store(2), mpsc::channel());
    let (table, core) = (filled(&store, "table", by_key(), 0), CoreId::new(1));
    let mut pipeline = table.pipeline();
    let write_and_wait = move || async move {
        sender.send(pipeline.put_async(&1, &7).await).unwrap();
        std::future::pending::<()>().await;
    };
    let task = store.spawn(core, write_and_wait).unwrap();
    assert_eq!(has_written.recv(), Ok(Ok(())));
    store.remove_core(core).unwrap().wait().unwrap();
    assert_eq!(task.join(), Err(Error::TaskCancelled));
    eventually("the write is there", || table.get(&1) == Ok(Some(7)));
}

#[test]
fn a_full_store_can_still_be_reshaped() {
    let store = Store::builder().cores(2).memory_limit(4 << 20).open().unwrap();
    let table: Numbers = store.table_with("table", by_key().manual_splits()).unwrap();
    let keys = (0..).find(|key| table.put(key, key) == Err(Error::OutOfMemory)).unwrap();
    assert_eq!(copied(table.split(table.shards().unwrap()[0].id)), keys.div_ceil(2));
    assert_filled(&table, keys);
}

#[test]
fn each_pair_of_clear_drop_change_and_close_ends() {
    type Act = fn(&Numbers) -> coreshard::Result<()>;
    let acts: [(&str, Act); 5] = [
        ("split", |table| table.split(table.shards()?[0].id)?.wait()),
        ("remove", |table| table.store().remove_core(table.shards()?[0].core)?.wait()),
        ("clear", Numbers::clear),
        ("drop", |table| table.store().drop_table(table.name()).map(drop)),
        ("close", |table| table.store().close()),
    ];
    for (first, second) in
        (0..acts.len()).flat_map(|first| (0..=first).map(move |second| (first, second)))
    {
        let (pair, (sender, ended)) = ([acts[first], acts[second]], mpsc::channel());
        let table = filled(&store(3), "table", by_key().manual_splits(), KEYS / 5);
        for (name, act) in pair {
            let (table, sender) = (table.clone(), sender.clone());
            std::thread::spawn(move || sender.send((name, act(&table))));
        }
        let has = |name| pair.iter().any(|&(other, _)| other == name);
        for _ in pair {
            let (name, outcome) = ended.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
            let may_fail =
                has("drop") || has("close") || has("split") && has("clear") || first == second;
            assert!(outcome.is_ok() || may_fail, "{name}: {outcome:?}");
        }
        match table.len() {
            Err(error) => {
                assert_eq!(error, if has("close") { Error::Closed } else { Error::TableDropped })
            }
            Ok(_) if has("drop") || has("close") => panic!("the table is still there"),
            Ok(_) => assert_filled(&table, if has("clear") { 0 } else { KEYS / 5 }),
        }
    }
}
