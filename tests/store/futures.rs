//! Async calls on any runtime, and futures that are moved, dropped or forgotten on the way.

use std::thread;
use std::time::Duration;

use coreshard::{Backend, Result, Table};
use futures_lite::future::{BoxedLocal, block_on, poll_once, yield_now};
use rand::RngExt;

use crate::support::stall::stalled;
use crate::support::workload::random;
use crate::support::{Setup, each_setup, numbers, within_deadline};

/// Makes every async call, with borrowed arguments held across awaits.
async fn every_call(texts: Table<str, str>, counts: Table<u64, u64>) -> Result<()> {
    let names = vec![String::from("a"), String::from("b")];
    let name = names[0].as_str();
    texts.reserve_async(10).await?;
    texts.put_many_async(names.iter().zip(&names)).await?;
    texts.put_many_async(names.iter().map(|name| (name, name.as_str()))).await?;
    let mut found = 0;
    texts.get_many_async(&names, |_, text| found += usize::from(text.is_some())).await?;
    texts
        .get_many_async(names.iter().map(|name| name.as_str()), |_, text| {
            found += text.map_or(0, str::len)
        })
        .await?;
    assert_eq!(found, 4);
    texts.put_async(name, name).await?;
    texts.update_async(name, |old| old.map(|old| old + "1")).await?;
    texts.update_with_async(name, |text| text.as_mut().unwrap().push('2')).await?;
    texts.edit_async(name, |draft| draft.get_or_insert().push(b'3')).await?;
    assert_eq!(texts.get_async(name).await?.unwrap(), "a123");
    assert_eq!(texts.get_with_async(name, |text| text.starts_with(name)).await?, Some(true));
    let version = texts.get_versioned_async(name).await?.unwrap().1;
    let version = texts.compare_and_set_async(name, Some(version), name).await?.unwrap();
    texts.compare_and_delete_async(name, version).await?.unwrap();
    assert!(!texts.contains_async(name).await? && texts.put_if_absent_async(name, name).await?);
    assert!(texts.take_async(name).await?.is_some() && !texts.delete_async(name).await?);
    assert_eq!(texts.scan_async(None).await?.entries, [("b".into(), "b".into())]);
    texts.clear_async().await?;
    // The host may deny the system call behind this one.
    let _ = texts.locate_pages_async().await;

    let mut pipeline = counts.pipeline();
    pipeline.delete_async(&1).await?;
    pipeline.put_async(&1, &1).await?;
    pipeline.put_if_absent_async(&1, &9).await?;
    pipeline.incr_async(&1, 1).await?;
    pipeline.update_async(&1, |old| old.map(|old| old * 10)).await?;
    pipeline.edit_async(&1, |draft| draft.get_mut().unwrap()[7] += 1).await?;
    pipeline.flush_async().await?;
    let mut batch = counts.batch();
    batch.incr(&1, 1)?;
    batch.run_async().await?;
    let (store, core) = (counts.store().clone(), counts.core_of(&1)?);
    assert_eq!(store.spawn(core, || async move { counts.incr_async(&1, 1).await })?.await??, 23);
    Ok(())
}

#[test]
fn every_future_is_send_and_completes_on_tokio_glommio_and_block_on() {
    each_setup(|setup| {
        let store = setup.open();
        let calls = || every_call(store.table("texts").unwrap(), numbers(&store));
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        tokio.block_on(tokio.spawn(calls())).unwrap().unwrap();
        block_on(calls()).unwrap();
        // An executor of the caller's own, where the host allows one.
        if let Ok(glommio) = glommio::LocalExecutorBuilder::default().io_memory(64 << 10).make() {
            glommio.run(calls()).unwrap();
        }
        let closing = store.clone();
        tokio.block_on(tokio.spawn(async move { closing.close_async().await })).unwrap().unwrap();
    });
}

/// The core's loop never goes idle here, so only its preemption lets the reactor see the timer.
#[test]
fn a_glommio_timer_fires_on_a_core_that_other_tasks_keep_busy() {
    each_setup(|setup| {
        let store = setup.open();
        let on_glommio =
            store.stats().cores.into_iter().filter(|core| core.backend == Backend::Glommio);
        for core in on_glommio {
            let busy = async || loop {
                yield_now().await
            };
            let timed = async || glommio::timer::sleep(Duration::from_millis(5)).await;
            store.spawn::<BoxedLocal<()>>(core.core, move || Box::pin(busy())).unwrap();
            assert_eq!(store.spawn(core.core, timed).unwrap().join(), Ok(()));
        }
    });
}

#[test]
fn a_thousand_tasks_on_one_thread_read_sleep_and_write_one_key() {
    each_setup(|setup| {
        let table = numbers(&setup.builder().mailbox_capacity(16).open().unwrap());
        let task = |table: Table<u64, u64>| async move {
            let before = table.get_async(&1).await.unwrap();
            tokio::time::sleep(Duration::from_millis(1)).await;
            assert!(table.incr_async(&1, 1).await.ok() > before);
        };
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let tasks: Vec<_> = (0..1000).map(|_| tokio.spawn(task(table.clone()))).collect();
        tasks.into_iter().for_each(|task| tokio.block_on(task).unwrap());
        assert_eq!(table.get(&1), Ok(Some(1000)));
    });
}

#[test]
fn a_pending_future_wakes_the_thread_that_polled_it_last() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, |builder| builder.mailbox_capacity(1));
        // The first waits for its reply, and the second for room.
        let mut calls = [(); 2].map(|()| Box::pin(table.incr_async(&1, 1)));
        assert!(calls.iter_mut().all(|call| block_on(poll_once(call)).is_none()));
        thread::scope(|scope| {
            let moved = calls.map(|call| scope.spawn(|| block_on(call)));
            thread::sleep(Duration::from_millis(10));
            drop(stall);
            assert_eq!(moved.map(|thread| thread.join().unwrap()), [Ok(1), Ok(2)]);
        });
    });
}

#[test]
fn dropped_and_forgotten_futures_hold_nobody_up() {
    each_setup(|setup| {
        let (table, stall) = stalled(setup, |builder| builder.mailbox_capacity(2));
        // Two of them find room, and two wait for it.
        for forgets in [true, false, true, false] {
            let mut call = Box::pin(table.update_async(&1, |old| Some(old.unwrap_or(0) + 1)));
            assert_eq!(block_on(poll_once(&mut call)), None);
            if forgets {
                std::mem::forget(call);
            }
        }
        let mut last = Box::pin(table.incr_async(&1, 100));
        assert_eq!(block_on(poll_once(&mut last)), None);
        drop(stall);
        assert_eq!(block_on(last), Ok(102));
        assert_eq!(table.store().close(), Ok(()));
    });
}

#[test]
fn calls_cancelled_at_random_apply_at_most_once_and_never_answer_another() {
    each_setup(|setup| {
        let (table, mut random) = (numbers(&setup.open()), random(0));
        table.put(&u64::MAX, &77).unwrap();
        let mut completed = Vec::new();
        for key in 0..2000 {
            let mut call = Box::pin(table.incr_async(&key, 1));
            if let Some(count) =
                (0..random.random_range(0..8)).find_map(|_| block_on(poll_once(&mut call)))
            {
                assert_eq!(count, Ok(1));
                completed.push(key);
            }
            drop(call);
            assert_eq!(table.update_with(&u64::MAX, |value| *value), Ok(Some(77)));
        }
        assert!(completed.iter().all(|key| table.contains(key).unwrap()));
        assert!((0..2000).all(|key| table.get(&key).unwrap() <= Some(1)));
    });
}

#[test]
fn a_cancelled_run_or_flush_goes_on_without_doubling_its_writes() {
    within_deadline(|| {
        let (table, stall) = stalled(Setup::MAIL_ONLY, |builder| builder.mailbox_capacity(1));
        let (mut batch, mut pipeline) = (table.batch(), table.pipeline());
        batch.incr(&1, 1).unwrap();
        pipeline.incr(&2, 1).unwrap();
        assert_eq!(block_on(poll_once(batch.run_async())), None);
        assert_eq!(block_on(poll_once(pipeline.flush_async())), None);
        pipeline.update(&2, |old| old.map(|old| old * 10)).unwrap();
        drop(stall);
        assert_eq!((batch.run(), pipeline.flush()), (Ok(()), Ok(())));
        assert_eq!(batch.answer(0).unwrap().value(), Ok(Some(1)));
        assert_eq!((table.get(&1), table.get(&2)), (Ok(Some(1)), Ok(Some(10))));
    });
}
