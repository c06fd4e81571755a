//! Threads race on a few keys by all four ways, and each key's history must have a sequential order.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::driver::{Opener, Shape, Subject, open};
use crate::support::history::{self, Event};
use crate::support::setup::Ways;
use crate::support::steps::{Call, Form, Op, Reply, Step};
use crate::support::workload::Workload;
use crate::support::{Setup, each_setup};

fn race(table: &dyn Subject, round: u64) -> Vec<Vec<Event>> {
    let forms = Form::all(table.store());
    let start = Barrier::new(forms.len());
    let caller = |thread: u64, form| {
        let mut workload =
            Workload::new(table.shape(), round << 8 | thread, round * 3..round * 3 + 3);
        let mut events = Vec::new();
        start.wait();
        for _ in 0..150 {
            let call = workload.pick(&Call::ALL);
            let most = workload.pick(&[1, 8]);
            let steps = workload.steps(call, most);
            let replies = history::record(&mut events, table, call, form, &steps);
            workload.learn(&steps, &replies);
        }
        events
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..)
            .zip(&forms)
            .map(|(thread, &form)| scope.spawn(move || caller(thread, form)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn histories_have_an_order(setup: Setup, open: Opener) {
    let store = setup.open();
    let table = open(&store, "raced", 2);
    for round in 0..4 {
        history::check(table.shape(), &race(&*table, round)).unwrap();
    }
    let ways = store.stats().operations;
    assert!(ways.on_core > 0);
    assert_eq!(ways.direct > 0, setup.ways != Ways::MailOnly);
    assert!(if setup.ways == Ways::Shared { ways.borrowed } else { ways.mailed } > 0);
}

#[test]
fn counters_are_linearizable() {
    each_setup(|setup| histories_have_an_order(setup, open::<u64, u64>));
}

#[test]
fn values_of_changing_size_are_linearizable() {
    each_setup(|setup| histories_have_an_order(setup, open::<[u8], [u8]>));
}

/// Judges threads of `(called, returned, op, reply)` on one counter of a byte.
fn has_an_order(threads: &[&[(u64, u64, Op, Reply)]]) -> bool {
    let origin = Instant::now();
    let event = |(called, returned, op, reply): &(u64, u64, Op, Reply)| Event {
        step: Step { key: Vec::new(), op: op.clone() },
        reply: reply.clone(),
        called: origin + Duration::from_secs(*called),
        returned: origin + Duration::from_secs(*returned),
    };
    let threads: Vec<_> = threads.iter().map(|events| events.iter().map(event).collect()).collect();
    let shape = Shape { key_width: None, value_width: Some(1), counts: Some((0, 255)) };
    history::check(shape, &threads).is_ok()
}

#[test]
fn the_checker_rejects_bad_histories_and_accepts_their_good_twins() {
    let shows = |count: Option<u8>| Reply::Value(count.map(|count| vec![count]));
    let get = |at, count| (at, at + 1, Op::Get, shows(count));
    let put_until = |returned| [(0, returned, Op::Put(vec![1]), Reply::Silent)];
    let incr = |count| [(0, 9, Op::Incr(1), shows(Some(count)))];

    assert!(has_an_order(&[&put_until(9), &[get(2, None)]]));
    assert!(!has_an_order(&[&put_until(1), &[get(2, None)]]), "a stale read");
    assert!(!has_an_order(&[&put_until(9), &[get(2, Some(7))]]), "a value from nowhere");

    assert!(has_an_order(&[&put_until(9), &[get(2, None)], &[get(4, Some(1))]]));
    assert!(!has_an_order(&[&put_until(9), &[get(2, Some(1))], &[get(4, None)]]), "a write undone");
    assert!(
        !has_an_order(&[&put_until(9), &[get(2, Some(1)), get(2, None)]]),
        "a batch out of order"
    );

    assert!(has_an_order(&[&incr(2), &incr(1)]));
    assert!(!has_an_order(&[&incr(1), &incr(1)]), "a lost increment");
}
