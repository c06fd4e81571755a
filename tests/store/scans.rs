//! Scans of a table that changes between their pages.

use coreshard::Error;

use crate::support::driver::{Opener, open};
use crate::support::model::Model;
use crate::support::steps::{Call, Form, Op, Step};
use crate::support::workload::key;
use crate::support::{Setup, each_setup, eventually, numbers};

const STEADY: u64 = 3000;
const PASSING: u64 = 30_000;

/// After the first page the table grows tenfold, and after the third it shrinks back.
fn untouched_keys_come_once(setup: Setup, open: Opener, shards: usize) {
    let store = setup.open();
    let table = open(&store, "scanned", shards);
    let (shape, mut model) = (table.shape(), Model::of(&*table));
    let steps = |keys: std::ops::Range<u64>, op: fn(u64) -> Op| -> Vec<Step> {
        keys.map(|number| Step { key: key(shape, number), op: op(number) }).collect()
    };
    let put = |number: u64| Op::Put(number.to_le_bytes().into());
    model.run(Call::PutMany, Form::Blocking, &steps(0..STEADY, put));
    let mut pages = 0;
    model.check_scan(Form::Async, |model| {
        pages += 1;
        let changes = match pages {
            1 => steps(STEADY..PASSING, put),
            3 => steps(STEADY..PASSING, |_| Op::Delete),
            _ => return Vec::new(),
        };
        let before = store.stats().bytes;
        model.run(Call::Pipeline, Form::Blocking, &changes);
        if pages == 3 {
            eventually("the table has shrunk", || store.stats().bytes < before / 2);
        }
        changes
    });
    assert!(pages > 3, "the scan ended before the table had grown and shrunk");
}

#[test]
fn one_shard_of_fixed_records_grows_and_shrinks_between_pages() {
    each_setup(|setup| untouched_keys_come_once(setup, open::<u64, u64>, 1));
}

#[test]
fn several_shards_of_variable_records_grow_and_shrink_between_pages() {
    each_setup(|setup| untouched_keys_come_once(setup, open::<[u8], [u8]>, 3));
}

#[test]
fn a_cursor_can_be_used_twice_and_outlives_a_clear() {
    let table = numbers(&Setup::SHARED.open());
    table.put_many((0..5000).map(|key| (key, key))).unwrap();
    let cursor = table.scan(None).unwrap().next;
    assert!(cursor.is_some());
    assert_eq!(
        table.scan(cursor.clone()).unwrap().entries,
        table.scan(cursor.clone()).unwrap().entries
    );
    table.clear().unwrap();
    let page = table.scan(cursor).unwrap();
    assert_eq!((page.entries, page.next), (vec![], None));
}

#[test]
fn a_cursor_is_refused_by_a_later_table_of_the_same_name() {
    let store = Setup::SHARED.open();
    numbers(&store).put_many((0..5000).map(|key| (key, key))).unwrap();
    let cursor = numbers(&store).scan(None).unwrap().next;
    store.drop_table("numbers").unwrap();
    assert!(matches!(numbers(&store).scan(cursor), Err(Error::InvalidSetting(_))));
}

#[test]
fn the_iterator_gives_every_record_and_ends_after_an_error() {
    let table = numbers(&Setup::SHARED.open());
    let records: Vec<_> = (0..5000).map(|key| (key, key * 3)).collect();
    table.put_many(records.clone()).unwrap();
    let mut scanned: Vec<_> = table.iter().map(Result::unwrap).collect();
    scanned.sort_unstable();
    assert_eq!(scanned, records);
    table.store().close().unwrap();
    assert_eq!(table.iter().take(2).collect::<Vec<_>>(), [Err(Error::Closed)]);
}
