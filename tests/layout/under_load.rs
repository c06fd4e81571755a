//! Changes of layout while every way to a shard is in use.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use coreshard::{Error, Scheme, Store, TableOptions};
use rand::prelude::*;

use crate::support::{Numbers, by_key, filled, random_change, stores};

/// The keys take turns at four roles, so that every shard has some of each.
const KEYS: u64 = 8000;
const STILL: u64 = 0;
const COUNTED: u64 = 1;
const PIPED: u64 = 2;
const ABSENT: u64 = 3;

fn keys_of(role: u64) -> impl Iterator<Item = u64> + Clone {
    (role..KEYS).step_by(4)
}

/// Raises each counter once a round, by turns in a batch and alone, and checks each new count.
fn count(table: &Numbers, is_over: &AtomicBool) {
    let mut batch = table.batch();
    for round in (1..).take_while(|_| !is_over.load(Relaxed)) {
        for key in keys_of(COUNTED) {
            if key % 64 == COUNTED {
                assert_eq!(table.incr(&key, 1), Ok(key + round));
            } else {
                batch.incr(&key, 1).and_then(|_| batch.get(&key)).unwrap();
            }
        }
        batch.run().unwrap();
        let expected = keys_of(COUNTED)
            .filter(|key| key % 64 != COUNTED)
            .flat_map(|key| [Some(key + round); 2]);
        assert!(batch.answers().map(|answer| answer.unwrap().value().unwrap()).eq(expected));
    }
}

/// Sends several writes to each key, of which only the last may stand.
fn pipe(table: &Numbers, is_over: &AtomicBool) {
    let mut pipeline = table.pipeline();
    for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
        let last = |key: u64| (key / 4 + round).is_multiple_of(2).then_some(round);
        for key in keys_of(PIPED) {
            pipeline.put(&key, &u64::MAX).and_then(|()| pipeline.delete(&key)).unwrap();
        }
        for (key, value) in keys_of(PIPED).filter_map(|key| Some((key, last(key)?))) {
            pipeline.update(&key, move |old| old.or(Some(value))).unwrap();
        }
        pipeline.flush().unwrap();
        let check = |place: usize, value: Option<&u64>| {
            assert_eq!(value.copied(), last(4 * place as u64 + PIPED))
        };
        table.get_many(keys_of(PIPED), check).unwrap();
    }
}

/// Reads and scans the keys that nobody writes.
fn read(table: &Numbers, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        for key in keys_of(STILL).step_by(5) {
            assert_eq!(
                (table.get(&key), table.contains(&(key + ABSENT))),
                (Ok(Some(key)), Ok(false))
            );
        }
        let still = table.iter().map(|record| record.unwrap().0).filter(|key| key % 4 == STILL);
        let mut still: Vec<_> = still.collect();
        still.sort_unstable();
        assert!(still.into_iter().eq(keys_of(STILL)));
    }
}

fn under_load(
    store: &Store,
    name: &str,
    options: TableOptions<u64>,
    reshape: impl FnOnce(&Numbers),
) {
    struct Ends<'a>(&'a AtomicBool);
    impl Drop for Ends<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (table, is_over) = (filled(store, name, options, KEYS), AtomicBool::new(false));
    keys_of(ABSENT).for_each(|key| assert_eq!(table.delete(&key), Ok(true)));
    thread::scope(|scope| {
        let _ends = Ends(&is_over);
        for load in [count, pipe, read] {
            let (table, is_over) = (&table, &is_over);
            scope.spawn(move || load(table, is_over));
        }
        reshape(&table);
    });
    assert_eq!(table.len(), Ok(table.iter().count() as u64));
}

#[test]
fn no_write_is_lost_doubled_reordered_or_revived_by_changes_and_cancellations() {
    for (seed, store) in stores().enumerate() {
        let random = &mut StdRng::seed_from_u64(seed as u64);
        for (name, options) in [("hashes", TableOptions::new().shards(2)), ("keys", by_key())] {
            under_load(&store, name, options, |table| {
                for _ in 0..40 {
                    let Some(change) = random_change(table, random) else { continue };
                    let cancel_at = random.random_range(0..3000);
                    while !change.is_finished() {
                        if change.progress().records_copied >= cancel_at {
                            change.cancel();
                        }
                        thread::sleep(std::time::Duration::from_micros(200));
                    }
                    let outcome = change.wait();
                    assert!(
                        matches!(
                            outcome,
                            Ok(()) | Err(Error::ChangeCancelled | Error::InvalidChange(_))
                        ),
                        "{outcome:?}"
                    );
                }
            });
        }
        assert!(store.stats().reshapes > 10);
    }
}

#[test]
fn slots_and_cores_change_under_load() {
    for store in stores() {
        under_load(&store, "slots", TableOptions::new().scheme(Scheme::Slots(4)), |table| {
            for slots in [7, 3] {
                table.reshard(slots).unwrap().wait().unwrap();
                assert_eq!(table.shards().unwrap().len(), slots);
                let first = store.stats().cores.remove(0);
                store.remove_core(first.core).unwrap().wait().unwrap();
                store.add_core(first.cpu.index()).unwrap().1.wait().unwrap();
            }
        });
    }
}

#[test]
fn a_scan_gives_untouched_keys_once_whatever_happens_between_its_pages() {
    let (store, random) = (stores().next().unwrap(), &mut StdRng::seed_from_u64(9));
    let kinds = [("hashes", TableOptions::new().shards(2)), ("up", by_key()), ("down", by_key())];
    for (name, options) in kinds {
        let table: Numbers = store.table_with(name, options).unwrap();
        table.put_many((0..KEYS).map(|key| (4 * key, key))).unwrap();
        let (mut scan, mut seen) =
            (if name == "down" { table.all().rev() } else { table.all() }, Vec::new());
        for page in 0.. {
            seen.extend(scan.next_page().unwrap().entries.into_iter().map(|(key, _)| key));
            let Some(cursor) = scan.cursor() else { break };
            let others = (0..4 * KEYS).filter(|key| key % 4 != 0);
            match page % 8 {
                0 => table.put_many(others.map(|key| (key, key))).unwrap(),
                4 => others.for_each(|key| assert_eq!(table.delete(&key), Ok(true))),
                // Some changes are still under way during the next pages.
                odd => drop(
                    random_change(&table, random)
                        .filter(|_| odd % 2 == 1)
                        .map(|change| change.wait()),
                ),
            }
            scan = table.resume(cursor).unwrap();
        }
        assert_eq!(seen.len(), BTreeSet::from_iter(&seen).len());
        assert!(name == "hashes" || seen.is_sorted_by(|one, next| (one < next) == (name == "up")));
        assert_eq!(seen.iter().filter(|&key| key % 4 == 0).count() as u64, KEYS);
    }
}
