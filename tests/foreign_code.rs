//! Wakers and drops that come at the worst moment for the store.

use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use coreshard::{CoreId, Error, Store};

const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps a core from its mail and its chores until the result drops.
fn stall(store: &Store, core: CoreId) -> mpsc::Sender<()> {
    let ((release, released), (stalled, is_stalled)) = (mpsc::channel(), mpsc::channel());
    let task = move || async move { stalled.send(()).map(|()| released.recv()) };
    store.spawn(core, task).unwrap();
    is_stalled.recv().unwrap();
    release
}

/// Like the waker of a runtime that has shut down, which drops the task that it is asked to wake.
struct DropsTheStore(Mutex<Option<Store>>, mpsc::Sender<()>);

impl Wake for DropsTheStore {
    fn wake(self: Arc<Self>) {
        drop(self.0.lock().unwrap().take());
        self.1.send(()).unwrap();
    }
}

#[test]
fn the_waker_of_a_change_may_drop_the_last_handle() {
    let store = Store::builder().cores(1).open().unwrap();
    let core = store.cores().next().unwrap();
    let release = stall(&store, core);
    let change = store.set_weight(core, 2).unwrap();
    let (dropped, is_dropped) = mpsc::channel();
    let waker = Waker::from(Arc::new(DropsTheStore(Mutex::new(Some(store)), dropped)));
    // Leaked, since dropping it would wait for a core that is stuck in the waker.
    let mut wait = Box::pin(change.wait_async());
    assert!(wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    std::mem::forget(wait);
    drop(release);
    assert_eq!(is_dropped.recv_timeout(PATIENCE), Ok(()));
}

struct Panics;

impl Drop for Panics {
    fn drop(&mut self) {
        panic!("in a drop");
    }
}

#[test]
fn a_close_outlives_a_panic_in_the_drop_of_an_abandoned_closure() {
    let store = Store::builder().cores(1).mail_only().open().unwrap();
    let table = store.table::<u64, u64>("table").unwrap();
    let release = stall(&store, store.cores().next().unwrap());
    let mut context = Context::from_waker(Waker::noop());
    {
        let captured = Panics;
        let update = pin!(table.update_async(&1, move |old| (old, captured).0));
        assert!(update.poll(&mut context).is_pending());
    }
    assert!(pin!(store.close_async()).poll(&mut context).is_pending());
    drop(release);
    assert_eq!((store.close(), table.get(&1)), (Ok(()), Err(Error::Closed)));
}

#[test]
fn a_batch_whose_run_is_dropped_at_the_end_of_a_turn_keeps_its_operations() {
    let store = Store::builder().cores(1).open().unwrap();
    let table = store.table::<u64, u64>("table").unwrap();
    let task = move || async move {
        // This uses up the turn, so the next call starts by giving way.
        table.put_many_async((100..140).map(|key| (key, 0))).await?;
        let mut batch = table.batch();
        for _ in 0..40 {
            batch.incr(&1, 1)?;
        }
        let first = pin!(batch.run_async()).poll(&mut Context::from_waker(Waker::noop()));
        assert!(first.is_pending());
        batch.run_async().await?;
        batch.answer(39)?.value()
    };
    let task = store.spawn(store.cores().next().unwrap(), task).unwrap();
    assert_eq!(task.join(), Ok(Ok(Some(40))));
}

#[test]
fn a_take_whose_value_does_not_decode_does_not_claim_to_have_changed_nothing() {
    struct OneWay;
    impl coreshard::Codec for OneWay {
        type Owned = Self;
        fn type_name() -> String {
            "OneWay".into()
        }
        fn decode(_: &[u8]) -> coreshard::Result<Self> {
            Err(Error::codec("it never decodes"))
        }
    }
    impl coreshard::Encode<Self> for OneWay {
        fn encode(&self) -> coreshard::Result<impl AsRef<[u8]>> {
            Ok([1])
        }
    }
    let table = Store::builder().cores(1).open().unwrap().table::<u64, OneWay>("table").unwrap();
    table.put(&1, &OneWay).unwrap();
    assert_eq!(
        table.take(&1).err().map(|error| error.outcome()),
        Some(coreshard::Outcome::Unknown)
    );
    assert_eq!(table.contains(&1), Ok(false));
}
