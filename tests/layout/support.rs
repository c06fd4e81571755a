//! The kinds of store and table, and random changes to a table's layout.

use std::time::{Duration, Instant};

use coreshard::{Builder, Change, Codec, Scheme, Store, Table, TableOptions};
use rand::prelude::*;

pub type Numbers = Table<u64, u64>;

/// Stores of three cores, in which writes are borrowed, applied by the owner, and mailed.
pub fn stores() -> impl Iterator<Item = Store> {
    let kinds = [|builder| builder, Builder::dedicated, Builder::mail_only];
    kinds.into_iter().map(|kind| kind(Store::builder().cores(3).seed(1)).open().unwrap())
}

pub fn store(cores: usize) -> Store {
    Store::builder().cores(cores).seed(1).open().unwrap()
}

pub fn by_key<K: Codec + ?Sized>() -> TableOptions<K> {
    TableOptions::new().scheme(Scheme::KeyRanges)
}

/// A table that maps each number below `keys` to itself.
pub fn filled(store: &Store, name: &str, options: TableOptions<u64>, keys: u64) -> Numbers {
    let table: Numbers = store.table_with(name, options).unwrap();
    table.put_many((0..keys).map(|key| (key, key))).unwrap();
    table
}

pub fn assert_filled(table: &Numbers, keys: u64) {
    assert_eq!(table.len(), Ok(keys));
    table.get_many(0..keys, |key, value| assert_eq!(value, Some(&(key as u64)))).unwrap();
}

/// Starts a split, a merge or a move, unless the one that it picked makes no sense.
pub fn random_change<K, V>(table: &Table<K, V>, random: &mut StdRng) -> Option<Change>
where
    K: Codec + ?Sized,
    V: Codec + ?Sized,
{
    let (shards, cores) = (table.shards().ok()?, table.store().cores());
    let at = random.random_range(..shards.len());
    match random.random_range(0..3) {
        0 => table.split(shards[at].id),
        1 => table.merge(shards[at].id, shards.get(at + 1)?.id),
        _ => table.move_shard(shards[at].id, cores.choose(random)?),
    }
    .ok()
}

/// Waits for something that happens in the background. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
