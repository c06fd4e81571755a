//! Timeouts and `try_` calls, against a core that is kept from its mailbox.

use std::time::Duration;

use coreshard::{Builder, Error, Outcome, Table};
use futures_lite::future::{block_on, poll_once};

use crate::support::stall::{Stall, stalled};
use crate::support::{Setup, each_setup, eventually, keys_on, numbers, within_deadline};

const BRIEF: Duration = Duration::from_millis(5);

fn one_slot(builder: Builder) -> Builder {
    builder.mailbox_capacity(1)
}

/// Leaves a read of `key` in its core's mailbox.
fn take_a_slot(table: &Table<u64, u64>, key: u64) {
    assert_eq!(block_on(poll_once(table.get_async(&key))), None);
}

#[test]
fn a_timeout_says_whether_the_write_may_still_land() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, |builder| one_slot(builder).timeout(BRIEF));
        let posted = table.put(&1, &1).unwrap_err();
        assert_eq!(
            (posted.outcome(), posted),
            (Outcome::Unknown, Error::Timeout(Outcome::Unknown))
        );
        let mut batch = table.batch();
        batch.put(&2, &2).unwrap();
        let unposted = [
            table.put(&2, &2),
            block_on(table.put_async(&2, &2)),
            block_on(table.update_async(&2, |_| Some(2))),
            table.put_many([(2, 2)]),
            table.get_many([2], |_, _| unreachable!()),
            table.clear(),
            batch.run(),
        ];
        for error in unposted.map(Result::unwrap_err) {
            assert_eq!(
                (error.outcome(), error),
                (Outcome::NotApplied, Error::Timeout(Outcome::NotApplied))
            );
        }
        drop(stall);
        let patient = table.with_timeout(Duration::MAX);
        assert_eq!((patient.get(&1), patient.get(&2)), (Ok(Some(1)), Ok(None)));
    });
}

#[test]
fn a_blocking_closure_that_timed_out_never_runs() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, |builder| builder);
        let mut runs = 0;
        let result = table.with_timeout(BRIEF).update(&1, |_| {
            runs += 1;
            Some(1)
        });
        assert_eq!(result, Err(Error::Timeout(Outcome::NotApplied)));
        drop(stall);
        assert_eq!((table.update_with(&1, |value| *value), runs), (Ok(None), 0));
    });
}

#[test]
fn a_task_times_out_on_a_stalled_neighbour() {
    each_setup(|setup| {
        let table = numbers(&setup.builder().mail_only().timeout(BRIEF).open().unwrap());
        let (store, owner) = (table.store().clone(), table.core_of(&1).unwrap());
        let _stall = Stall::of(&store, owner);
        let neighbour = store.cores().find(|&core| core != owner).unwrap();
        let task = store.spawn(neighbour, || async move { table.put_async(&1, &1).await });
        assert_eq!(task.unwrap().join(), Ok(Err(Error::Timeout(Outcome::Unknown))));
    });
}

#[test]
fn try_calls_fail_on_a_full_mailbox_and_change_nothing() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, one_slot);
        take_a_slot(&table, 1);
        assert_eq!(table.store().stats().cores[0].mailbox_depth, 1);
        let mut batch = table.batch();
        batch.put(&1, &1).unwrap();
        let results = [
            table.try_get(&1).map(drop),
            table.try_put(&1, &1),
            table.try_incr(&1, 1).map(drop),
            table.try_update(&1, |_| Some(1)),
            table.try_edit(&1, |draft| draft.set(&[0; 8])),
            batch.try_run(),
            batch.answer(0).map(drop),
        ];
        assert_eq!(results, [const { Err(Error::Full) }; 7]);
        drop(stall);
        assert_eq!(table.get(&1), Ok(None));
    });
}

#[test]
fn a_batch_reports_for_each_key_when_one_of_its_cores_is_full() {
    within_deadline(|| {
        let table = numbers(&one_slot(Setup::MAIL_ONLY.builder()).open().unwrap());
        let cores: Vec<_> = table.store().cores().collect();
        let ([refused], [served]) = (keys_on(&table, cores[0]), keys_on(&table, cores[1]));
        let _stall = Stall::of(table.store(), cores[0]);
        take_a_slot(&table, refused);
        let mut batch = table.batch();
        for key in [refused, served] {
            batch.incr(&key, 1).unwrap();
        }
        let error = batch.try_run().unwrap_err();
        assert_eq!(
            (error.outcome(), error),
            (Outcome::Unknown, Error::Partial(Error::Full.into()))
        );
        let answers: Vec<_> = batch.answers().map(|answer| answer?.value()).collect();
        assert_eq!(answers, [Err(Error::Full), Ok(Some(1))]);
    });
}

#[test]
fn a_pipeline_is_bounded_and_loses_no_write_that_it_took() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, one_slot);
        let mut pipeline = table.with_timeout(BRIEF).pipeline();
        let taken = (0..10_000).take_while(|_| pipeline.try_incr(&1, 1).is_ok()).count();
        assert_eq!(pipeline.try_incr(&1, 1), Err(Error::Full));
        assert_eq!(pipeline.incr(&1, 1), Err(Error::Timeout(Outcome::NotApplied)));
        assert_eq!(pipeline.flush(), Err(Error::Timeout(Outcome::Unknown)));
        drop(stall);
        eventually("a flush succeeds", || pipeline.flush().is_ok());
        assert_eq!(table.get(&1), Ok(Some(taken as u64)));
    });
}
