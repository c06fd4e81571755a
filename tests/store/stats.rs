//! The figures of a store: operations by way, keys, bytes and placement.

use coreshard::{Backend, Operations, Shortfall, Store};

use crate::support::setup::Ways;
use crate::support::{Setup, each_setup, keys_on, numbers};

fn counted(store: &Store, calls: impl FnOnce()) -> Operations {
    let before = store.stats().operations;
    calls();
    store.stats().operations - before
}

#[test]
fn each_operation_is_counted_once_under_the_way_that_it_took() {
    each_setup(|setup| {
        let store = setup.builder().cores(1).open().unwrap();
        let (table, none) = (numbers(&store), Operations::default());
        let writes = counted(&store, || {
            table.put(&1, &1).unwrap();
            table.update(&1, |old| old).unwrap();
            table.put_many([(1, 1), (2, 2)]).unwrap();
        });
        let reads = counted(&store, || {
            table.get(&1).unwrap();
            table.get_many([1, 2, 3], |_, _| ()).unwrap();
        });
        let (mailed, direct) = (Operations { mailed: 4, ..none }, Operations { direct: 4, ..none });
        match setup.ways {
            Ways::Dedicated => assert_eq!((writes, reads), (mailed, direct)),
            Ways::MailOnly => assert_eq!((writes, reads), (mailed, mailed)),
            // A caller on another NUMA node mails.
            Ways::Shared => assert_eq!((writes.borrowed + writes.mailed, reads), (4, direct)),
        }
        let on_core = counted(&store, || {
            let task = store
                .spawn(table.core_of(&1).unwrap(), || async move { table.put_async(&1, &1).await });
            task.unwrap().join().unwrap().unwrap();
        });
        assert_eq!(on_core, Operations { on_core: 1, ..none });
    });
}

#[test]
fn keys_and_bytes_are_listed_under_their_owner() {
    each_setup(|setup| {
        let store = setup.open();
        let (table, owner) = (numbers(&store), store.cores().last().unwrap());
        table.put_many(keys_on::<500>(&table, owner).map(|key| (key, key))).unwrap();
        let stats = store.stats();
        let of_cores: Vec<_> = stats
            .cores
            .iter()
            .map(|core| (core.keys, core.operations.total(), core.bytes))
            .collect();
        assert_eq!(of_cores, [(0, 0, 0), (500, 500, stats.bytes)]);
        assert!((500 * 16..=stats.resident_bytes).contains(&stats.bytes));
        let used = stats.shards.iter().filter(|shard| shard.keys > 0);
        assert!(used.clone().all(|shard| shard.core == owner && &*shard.table == "numbers"));
        assert_eq!(used.map(|shard| shard.keys).sum::<u64>(), 500);
        let fell_back = store.shortfalls().iter().any(|lack| matches!(lack, Shortfall::Glommio(_)));
        let wanted = stats.cores.iter().all(|core| core.backend == setup.backend);
        assert_eq!(wanted, !fell_back || setup.backend == Backend::Threads);
    });
}

#[test]
fn the_seed_decides_where_keys_go() {
    let owners = |seed| {
        let table = numbers(&Setup::SHARED.builder().seed(seed).open().unwrap());
        Vec::from_iter((0..200).map(|key| table.core_of(&key).unwrap()))
    };
    assert_eq!(owners(1), owners(1));
    assert_ne!(owners(1), owners(2));
}
