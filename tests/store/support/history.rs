//! Records what threads did to a table, and searches for an order of it that the model accepts.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use super::driver::{Shape, Subject};
use super::model::Slot;
use super::steps::{Bytes, Call, Form, Reply, Step};

#[derive(Debug)]
pub struct Event {
    pub step: Step,
    pub reply: Reply,
    pub called: Instant,
    pub returned: Instant,
}

/// Runs the steps, and adds them to a thread's events.
pub fn record(
    events: &mut Vec<Event>,
    table: &dyn Subject,
    call: Call,
    form: Form,
    steps: &[Step],
) -> Vec<Reply> {
    let called = Instant::now();
    let replies = table.run(call, form, steps);
    let returned = Instant::now();
    let event = |(step, reply): (&Step, &Reply)| Event {
        step: step.clone(),
        reply: reply.clone(),
        called,
        returned,
    };
    events.extend(steps.iter().zip(&replies).map(event));
    replies
}

/// Checks that each key, absent at first, has an order of its events that keeps to real time and to
/// each thread's own order, also within one call. The error shows where the best attempt got stuck.
pub fn check(shape: Shape, threads: &[Vec<Event>]) -> Result<(), String> {
    let mut keys = BTreeMap::<&Bytes, Vec<Vec<&Event>>>::new();
    for (thread, events) in threads.iter().enumerate() {
        for event in events {
            keys.entry(&event.step.key).or_insert_with(|| vec![Vec::new(); threads.len()])[thread]
                .push(event);
        }
    }
    keys.values().try_for_each(|threads| check_key(shape, threads))
}

/// A depth-first search over how many events of each thread have happened, and the state then.
fn check_key(shape: Shape, threads: &[Vec<&Event>]) -> Result<(), String> {
    let start = (vec![0; threads.len()], Slot::default());
    let (mut open, mut visited) = (vec![start], HashSet::new());
    let upcoming = |done: &[usize]| -> Vec<(usize, &Event)> {
        (0..threads.len())
            .filter_map(|thread| Some((thread, *threads[thread].get(done[thread])?)))
            .collect()
    };
    while let Some((done, slot)) = open.pop() {
        let events = upcoming(&done);
        let Some(first_return) = events.iter().map(|(_, event)| event.returned).min() else {
            return Ok(());
        };
        if !visited.insert((done.clone(), slot.clone())) {
            continue;
        }
        for (thread, event) in events.into_iter().filter(|(_, event)| event.called <= first_return)
        {
            if let Some(next) = slot.after(shape, &event.step.op, &event.reply) {
                let mut done = done.clone();
                done[thread] += 1;
                open.push((done, next));
            }
        }
    }
    let (done, slot) = visited.iter().max_by_key(|(done, _)| done.iter().sum::<usize>()).unwrap();
    Err(format!("no order: after {done:?} events, {slot:?} fits none of {:?}", upcoming(done)))
}
