//! Posting, against a core that collects, sleeps or closes, and against a full queue.

use std::pin::pin;
use std::sync::Arc;
use std::task::Context;

use loom::thread::{self, JoinHandle};

use super::Tally;
use crate::message::{Mailbox, Parcel, Sender};
use crate::raw::{Doorbell, Envelope, Letter, Receipt};

fn mailbox(capacity: usize) -> (Arc<Mailbox>, Arc<Doorbell>) {
    let doorbell = Arc::new(Doorbell::default());
    (Arc::new(Mailbox::new(capacity, doorbell.clone())), doorbell)
}

/// A parcel's cursor serves to tell it from the others.
fn numbered(number: u64) -> (Letter<Parcel>, Receipt<Parcel>) {
    let mut envelope = Envelope::<Parcel>::default();
    envelope.next = number as usize;
    envelope.seal()
}

fn post_from_a_thread(mailbox: &Arc<Mailbox>, number: u64) -> JoinHandle<Receipt<Parcel>> {
    let mailbox = mailbox.clone();
    thread::spawn(move || {
        let (letter, receipt) = numbered(number);
        assert!(mailbox.post(Sender::Outside, letter).is_ok());
        receipt
    })
}

fn collect(mailbox: &Mailbox) -> Vec<u64> {
    let mut numbers = Vec::new();
    if mailbox.collect(usize::MAX, |letter| numbers.push(letter.next as u64)) {
        mailbox.announce_room();
    }
    numbers
}

#[test]
fn each_letter_is_collected_once_and_goes_home() {
    super::check_within(3, || {
        let (mailbox, _) = mailbox(2);
        let callers = [1, 2].map(|number| post_from_a_thread(&mailbox, number));
        // On a thread that starts last, or loom would never try it after a post.
        let theirs = mailbox.clone();
        let mut numbers = thread::spawn(move || collect(&theirs)).join().unwrap();
        let receipts = callers.map(|caller| caller.join().unwrap());
        numbers.extend(collect(&mailbox));
        numbers.sort_unstable();
        assert_eq!(numbers, [1, 2]);
        assert!(receipts.iter().all(Receipt::is_back));
    });
}

#[test]
fn a_core_does_not_sleep_through_a_post_or_a_close() {
    for closes in [false, true] {
        loom::model(move || {
            let ((mailbox, doorbell), (wakes, waker)) = (mailbox(1), Tally::with_waker());
            let theirs = mailbox.clone();
            let caller = thread::spawn(move || {
                if closes {
                    theirs.close();
                } else {
                    assert!(theirs.post(Sender::Core, numbered(1).0).is_ok());
                }
            });
            doorbell.arm(&waker);
            let has_news = mailbox.depth() > 0 || mailbox.is_closed();
            caller.join().unwrap();
            assert!(has_news || wakes.count() == 1);
        });
    }
}

#[test]
fn a_close_strands_no_letter() {
    loom::model(|| {
        let (mailbox, _) = mailbox(1);
        let caller = post_from_a_thread(&mailbox, 1);
        mailbox.close();
        assert!(caller.join().unwrap().is_back());
    });
}

/// Posts to a full mailbox as a flight does, while another thread does `make_room`.
fn wait_for_room(make_room: fn(&Mailbox)) {
    loom::model(move || {
        let (mailbox, _) = mailbox(1);
        assert!(mailbox.post(Sender::Outside, numbered(1).0).is_ok());
        let theirs = mailbox.clone();
        let core = thread::spawn(move || make_room(&theirs));
        let room = pin!(mailbox.listen_for_room());
        let posted = mailbox.post(Sender::Outside, numbered(2).0);
        core.join().unwrap();
        let (_, waker) = Tally::with_waker();
        assert!(posted.is_ok() || room.poll(&mut Context::from_waker(&waker)).is_ready());
    });
}

#[test]
fn a_refused_caller_hears_of_room() {
    wait_for_room(|mailbox| drop(collect(mailbox)));
}

#[test]
fn a_refused_caller_hears_of_a_close() {
    wait_for_room(Mailbox::close);
}
