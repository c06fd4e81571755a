//! Closures and tasks that panic, call the store, or borrow from their caller.

use std::sync::{Barrier, mpsc};
use std::thread;

use coreshard::{Error, Result, Table};
use futures_lite::future::block_on;

use crate::support::{Setup, each_setup, keys_on, numbers, panic_of};

#[test]
fn a_closure_that_panics_changes_nothing_and_only_its_caller_sees_it() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        table.put(&1, &10).unwrap();
        let version = table.get_versioned(&1);
        assert_eq!(panic_of(|| table.update(&1, |_| panic!("update"))), "update");
        assert_eq!(panic_of(|| table.try_update(&2, |_| panic!("try"))), "try");
        assert_eq!(panic_of(|| table.get_with(&1, |_| panic!("read"))), "read");
        assert_eq!(panic_of(|| table.get_many([1], |_, _| panic!("many"))), "many");
        let half_done = table.edit_async(&1, |draft| {
            draft.delete();
            panic!("edit")
        });
        assert_eq!(panic_of(|| block_on(half_done)), "edit");
        assert_eq!((table.get_versioned(&1), table.len()), (version, Ok(1)));
        assert_eq!(table.incr(&1, 1), Ok(11));
    });
}

#[test]
fn a_panic_in_a_batch_or_a_pipeline_comes_once_and_spares_the_other_operations() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        let mut batch = table.batch();
        batch.incr(&1, 1).unwrap();
        let failed = batch.update(&1, |_| panic!("batch")).unwrap();
        let last = batch.incr(&1, 1).unwrap();
        assert_eq!(panic_of(|| batch.run()), "batch");
        assert_eq!(batch.answer(failed).unwrap_err(), Error::Panicked);
        assert_eq!(batch.answer(last).unwrap().value(), Ok(Some(2)));

        let mut pipeline = table.pipeline();
        pipeline.update(&1, |_| panic!("pipeline")).unwrap();
        pipeline.incr(&1, 1).unwrap();
        assert_eq!(panic_of(|| pipeline.flush()), "pipeline");
        pipeline.incr(&1, 1).unwrap();
        assert_eq!((pipeline.flush(), table.get(&1)), (Ok(()), Ok(Some(4))));
    });
}

#[test]
fn a_task_that_panics_leaves_its_core_serving() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        let (store, core) = (table.store(), table.core_of(&1).unwrap());
        let on_core = table.clone();
        let in_closure = store
            .spawn(core, || async move { on_core.update_async(&1, |_| panic!("closure")).await });
        assert_eq!(panic_of(|| in_closure.unwrap().join()), "closure");
        let at_start = store.spawn(core, || -> std::future::Ready<()> { panic!("start") });
        assert_eq!(panic_of(|| at_start.unwrap().join()), "start");
        let on_core = table.clone();
        let later = store.spawn(core, || async move { on_core.incr_async(&1, 1).await });
        assert_eq!(later.unwrap().join(), Ok(Ok(1)));
    });
}

/// The results of each family of blocking calls.
fn blocking_calls(table: &Table<u64, u64>, key: u64) -> Vec<Result<()>> {
    let mut batch = table.batch();
    batch.put(&key, &0).unwrap();
    vec![
        table.get(&key).map(drop),
        table.put(&key, &0),
        table.try_put(&key, &0),
        table.update(&key, |_| Some(0)),
        table.get_many([key], |_, _| ()),
        table.put_many([(key, 0)]),
        batch.run(),
        batch.try_run(),
        table.pipeline().put(&key, &0),
        table.pipeline().flush(),
        table.scan(None).map(drop),
        table.clear(),
        table.reserve(1),
        table.store().close(),
    ]
}

#[test]
fn every_call_from_inside_a_write_closure_is_an_error() {
    each_setup(|setup| {
        let (table, elsewhere) = (numbers(&setup.open()), numbers(&Setup::SHARED.open()));
        let results = table.update_with(&1, |value| {
            *value = Some(5);
            let store = table.store();
            let mut results = [blocking_calls(&table, 1), blocking_calls(&elsewhere, 1)].concat();
            results.extend([
                block_on(table.get_async(&2)).map(drop),
                block_on(table.update_async(&2, |_| Some(0))),
                table.len().map(drop),
                store.table::<u64, u64>("numbers").map(drop),
                store.drop_table("numbers").map(drop),
                store.spawn(table.core_of(&1).unwrap(), || async {}).map(drop),
            ]);
            results
        });
        let results = results.unwrap();
        assert_eq!(results, vec![Err(Error::InsideWriteClosure); results.len()]);
        assert_eq!((table.get(&1), table.len()), (Ok(Some(5)), Ok(1)));
    });
}

#[test]
fn two_closures_that_call_each_others_shards_both_get_an_error() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        let keys: Vec<_> =
            table.store().cores().map(|core| keys_on::<1>(&table, core)[0]).collect();
        let both_inside = Barrier::new(2);
        let cross = |own: usize| {
            table.update_with(&keys[own], |_| {
                both_inside.wait();
                table.put(&keys[1 - own], &0)
            })
        };
        thread::scope(|scope| {
            for caller in [0, 1].map(|own| scope.spawn(move || cross(own))) {
                assert_eq!(caller.join().unwrap(), Ok(Err(Error::InsideWriteClosure)));
            }
        });
    });
}

#[test]
fn every_blocking_call_on_a_core_is_an_error() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        for core in table.store().cores() {
            let on_core = table.clone();
            let task = table.store().spawn(core, move || async move {
                assert_eq!(on_core.store().current_core(), Some(core));
                let joined = on_core.store().spawn(core, || async {}).unwrap().join();
                [blocking_calls(&on_core, 1), vec![joined]].concat()
            });
            let results = task.unwrap().join().unwrap();
            assert_eq!(results, vec![Err(Error::BlockingOnCore); results.len()]);
        }
        assert_eq!((table.len(), table.store().current_core()), (Ok(0), None));
    });
}

#[test]
fn a_read_closure_runs_on_a_copy_and_may_write_its_own_key() {
    each_setup(|setup| {
        let table = setup.open().table::<u64, str>("texts").unwrap();
        table.put(&1, "first").unwrap();
        let seen = table.get_with(&1, |text| (table.put(&1, "other"), text.to_owned()));
        assert_eq!(seen, Ok(Some((Ok(()), "first".into()))));
        table.get_many([1], |_, text| table.put(&2, text.unwrap()).unwrap()).unwrap();
        assert_eq!(table.get(&2), Ok(Some("other".into())));
    });
}

#[test]
fn a_timeout_does_not_return_while_the_core_runs_a_borrowed_closure() {
    let table = numbers(&Setup::MAIL_ONLY.open());
    let timeout = std::time::Duration::from_millis(20);
    let (mut steps, hasty) = (Vec::new(), table.with_timeout(timeout));
    // An attempt whose closure had not started in time changes nothing, and is made again.
    while let Err(error) = hasty.update(&1, |_| {
        steps.push("started");
        thread::sleep(3 * timeout);
        steps.push("ended");
        Some(1)
    }) {
        assert_eq!(error, Error::Timeout(coreshard::Outcome::NotApplied));
    }
    assert_eq!((steps, table.get(&1)), (vec!["started", "ended"], Ok(Some(1))));
}

#[test]
fn a_shard_held_by_a_slow_closure_stops_neither_reads_nor_its_core() {
    crate::support::within_deadline(|| {
        let store = Setup::SHARED.builder().cores(1).open().unwrap();
        let (table, other) = (numbers(&store), store.table::<u64, u64>("other").unwrap());
        table.put(&1, &1).unwrap();
        let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            let slow = move |_| enter.send(()).ok().and_then(|()| released.recv().ok());
            scope.spawn(|| table.update(&1, slow).unwrap());
            entered.recv().unwrap();
            let waiter = scope.spawn(|| table.incr(&1, 1));
            assert_eq!(table.get(&1), Ok(Some(1)));
            let task = store
                .spawn(other.core_of(&1).unwrap(), || async move { other.incr_async(&1, 1).await });
            assert_eq!(task.unwrap().join(), Ok(Ok(1)));
            release.send(20).unwrap();
            assert_eq!(waiter.join().unwrap(), Ok(21));
        });
    });
}
