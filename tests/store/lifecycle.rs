//! The ends of stores, tables, tasks and pipelines.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use coreshard::{Error, Result, Table};
use futures_lite::future::{block_on, pending};

use crate::support::stall::stalled;
use crate::support::{Setup, each_setup, eventually, numbers, panic_of};

fn every_call_fails_with(table: &Table<u64, u64>, error: Error) {
    let (mut batch, mut pipeline) = (table.batch(), table.pipeline());
    batch.get(&1).unwrap();
    batch.put(&2, &2).unwrap();
    let results = [
        table.get(&1).map(drop),
        table.contains(&u64::MAX).map(drop),
        table.put(&1, &1),
        table.try_delete(&1).map(drop),
        table.update(&1, |_| unreachable!()),
        block_on(table.update_async(&1, |_| unreachable!())),
        table.get_many([1], |_, _| unreachable!()),
        table.put_many([(1, 1)]),
        batch.run(),
        table.len().map(drop),
        table.scan(None).map(drop),
        table.clear(),
        table.reserve(1),
    ];
    assert_eq!(Vec::from(results), vec![Err(error.clone()); 13]);
    let flushed = pipeline.put(&1, &1).and_then(|()| pipeline.flush());
    assert_eq!(flushed, Err(Error::Partial(error.into())));
}

/// Keeps callers of each kind busy while `end` runs, and returns the errors that stopped them.
fn errors_under_load(table: &Table<u64, u64>, end: impl FnOnce()) -> Vec<Error> {
    type Caller = fn(&Table<u64, u64>) -> Result<()>;
    let callers: [Caller; 4] = [
        |table| table.get(&0).map(|value| assert_eq!(value, Some(7))),
        |table| table.update(&1, |old| Some(old.unwrap_or(0) + 1)),
        |table| block_on(table.incr_async(&2, 1)).map(drop),
        |table| table.put_many((3..300).map(|key| (key, key))),
    ];
    table.put(&0, &7).unwrap();
    let busy = &AtomicU64::new(0);
    thread::scope(|scope| {
        let callers = callers.map(|call| {
            scope.spawn(move || {
                call(table).unwrap();
                busy.fetch_add(1, Ordering::Relaxed);
                std::iter::repeat_with(|| call(table)).find_map(Result::err).unwrap()
            })
        });
        eventually("all callers are busy", || busy.load(Ordering::Relaxed) == 4);
        end();
        let cause = |error| if let Error::Partial(cause) = error { *cause } else { error };
        callers.map(|caller| cause(caller.join().unwrap())).into()
    })
}

#[test]
fn calls_in_flight_at_a_close_get_their_result_or_closed() {
    each_setup(|setup| {
        let store = setup.builder().mailbox_capacity(1).open().unwrap();
        let table = numbers(&store);
        assert_eq!(errors_under_load(&table, || store.close().unwrap()), vec![Error::Closed; 4]);
        every_call_fails_with(&table, Error::Closed);
        assert_eq!(store.table::<u64, u64>("new").err(), Some(Error::Closed));
        assert_eq!(store.spawn(table.core_of(&1).unwrap(), || async {}).err(), Some(Error::Closed));
        assert_eq!((store.close(), store.stats().resident_bytes), (Ok(()), 0));
    });
}

#[test]
fn a_dropped_table_fails_its_handles_and_frees_its_name() {
    each_setup(|setup| {
        let store = setup.open();
        let (table, kept) = (numbers(&store), store.table::<str, [u8]>("kept").unwrap());
        let listed = || {
            Vec::from_iter(
                store
                    .tables()
                    .into_iter()
                    .map(|table| [table.name, table.key_type, table.value_type]),
            )
        };
        assert_eq!(listed(), [["kept", "str", "[u8]"], ["numbers", "u64", "u64"]]);
        kept.put("key", b"value").unwrap();
        let errors =
            errors_under_load(&table, || assert_eq!(store.drop_table("numbers"), Ok(true)));
        assert_eq!(errors, vec![Error::TableDropped; 4]);
        assert_eq!((store.drop_table("numbers"), listed().len()), (Ok(false), 1));
        assert_eq!(store.table::<str, str>("numbers").unwrap().is_empty(), Ok(true));
        every_call_fails_with(&table, Error::TableDropped);
        assert_eq!(kept.get("key"), Ok(Some(b"value".into())));
    });
}

#[test]
fn a_close_does_not_wait_for_a_core_to_free_those_who_wait_for_it() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, |builder| builder.mailbox_capacity(1));
        thread::scope(|scope| {
            let callers = [(); 2].map(|()| scope.spawn(|| table.put(&1, &1)));
            eventually("the mailbox is full", || table.store().stats().cores[0].mailbox_depth == 1);
            scope.spawn(|| table.store().close().unwrap());
            assert_eq!(
                callers.map(|caller| caller.join().unwrap()),
                [const { Err(Error::Closed) }; 2]
            );
            drop(stall);
        });
    });
}

#[test]
fn a_close_cancels_and_drops_unfinished_tasks() {
    each_setup(|setup| {
        let (store, token) = (setup.open(), Arc::new(()));
        let held = token.clone();
        let task = store.spawn(store.cores().next().unwrap(), || async move {
            let _held = held;
            pending::<()>().await
        });
        block_on(store.close_async()).unwrap();
        assert_eq!(
            (task.unwrap().join(), Arc::strong_count(&token)),
            (Err(Error::TaskCancelled), 1)
        );
    });
}

#[test]
fn a_task_may_drop_the_last_handle_to_its_own_store() {
    each_setup(|setup| {
        let (table, (go, told)) = (numbers(&setup.open()), mpsc::channel());
        let on_core = table.clone();
        let task = table.store().spawn(table.core_of(&1).unwrap(), move || async move {
            told.recv().unwrap();
            on_core.incr_async(&1, 1).await
        });
        drop(table);
        go.send(()).unwrap();
        assert_eq!(task.unwrap().join(), Ok(Ok(1)));
    });
}

#[test]
fn a_dropped_pipeline_is_flushed_wherever_it_drops() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        let loaded = |key| {
            let mut pipeline = table.pipeline();
            (0..700).for_each(|_| pipeline.incr(&key, 1).unwrap());
            pipeline
        };
        drop(loaded(1));
        assert_eq!(table.get(&1), Ok(Some(700)));

        let (in_task, in_closure) = (loaded(2), loaded(3));
        table.store().spawn(table.core_of(&1).unwrap(), || async { drop(in_task) }).unwrap();
        table.update_with(&3, |_| drop(in_closure)).unwrap();
        panic_of(|| {
            let _in_panic = loaded(4);
            panic!("unwinding")
        });
        eventually("all writes have landed", || {
            (2..=4).all(|key| table.get(&key) == Ok(Some(700)))
        });
    });
}

#[test]
fn debug_output_describes_a_table_and_hides_its_records() {
    let table = numbers(&Setup::SHARED.open());
    table.put(&987_654, &987_654).unwrap();
    let text = format!("{table:?} {:?}", table.store());
    assert!(
        ["\"numbers\"", "u64", "len: 1", "closed: false"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert!(!text.contains("987654"));
}
