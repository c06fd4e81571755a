//! A read with no lock, against each way in which writers change or reuse the memory under it.

use std::sync::Arc;

use loom::thread;

use crate::raw::{Latch, Region};
use crate::routing::{KeyHasher, Order, Tokenizer};
use crate::storage::{Arena, Layout, Memory, Records, Sink, Values, View, Writer};
use crate::types::NodeId;

/// Lengths are in the records, so a disturbed reader meets rubbish ones. With a key of four bytes, a
/// value starts on a word.
const LAYOUT: Layout = Layout { key: None, value: None };
const ARENA_BYTES: usize = 4096;

const KEY: &[u8] = b"mine";
const OTHER_KEY: &[u8] = b"else";
const OLD: &[u8] = &[1; 16];
const NEW: &[u8] = &[2; 16];
const FOREIGN: &[u8] = &[9; 16];

fn tokenizer() -> Tokenizer {
    Tokenizer { hasher: KeyHasher::new(1), order: Order::Hashes }
}

fn arena() -> Arc<Arena> {
    let (region, memory) = (Region::reserve(ARENA_BYTES).unwrap(), Memory::new(ARENA_BYTES));
    Arc::new(Arena::new(region, NodeId::new(0), Arc::new(memory)))
}

struct Shard {
    records: Latch<Records>,
    view: View,
}

impl Shard {
    fn new(arena: Arc<Arena>) -> Arc<Self> {
        let (records, view) = Records::new(arena, LAYOUT, tokenizer(), u64::MAX);
        Arc::new(Self { records: Latch::new(records, None), view })
    }

    fn holding(value: &[u8]) -> Arc<Self> {
        let shard = Self::new(arena());
        shard.write(|writer| put(writer, KEY, value));
        shard
    }

    /// Says whether it got the latch.
    fn try_write(&self, work: impl FnOnce(&mut Writer<'_>)) -> bool {
        let Some(mut records) = self.records.try_hold() else { return false };
        work(&mut Writer { records: &mut records, view: &self.view });
        true
    }

    fn write(&self, work: impl FnOnce(&mut Writer<'_>)) {
        assert!(self.try_write(work));
    }

    fn try_read(&self) -> Option<Option<Vec<u8>>> {
        let (key, mut words) = (tokenizer().key(KEY), Values::default());
        let spot = self.view.locate(key.hash);
        let found =
            self.view.try_read(LAYOUT, spot, key.bytes, |found| found.copy_value(&mut words))?;
        Some(found.map(|span| span.unwrap().of(words.bytes()).to_vec()))
    }

    /// Reads while each of `writers` runs on a thread. The read must give up, or give one of the
    /// values in `history`. Once the writers are done it cannot give up.
    fn read_against(self: Arc<Self>, writers: &[fn(&Self)], history: &[Option<&[u8]>]) {
        let start = |&write: &fn(&Self)| {
            let shard = self.clone();
            thread::spawn(move || write(&shard))
        };
        // The reader is spawned last, so that the writers can get ahead without a forced switch.
        let (writers, shard) = (writers.iter().map(start).collect::<Vec<_>>(), self.clone());
        let reader = thread::spawn(move || shard.try_read());
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        if let Some(seen) = reader.join().unwrap() {
            assert!(history.contains(&seen.as_deref()), "the key never held {seen:?}");
        }
        assert_eq!(self.try_read().as_ref().map(Option::as_deref), history.last().copied());
    }
}

fn put(writer: &mut Writer<'_>, key: &[u8], value: &[u8]) {
    let key = tokenizer().key(key);
    let spot = writer.view.locate(key.hash);
    let old = writer.find(LAYOUT, spot, key);
    writer.write(LAYOUT, (spot, old), key, value, false).unwrap();
}

fn delete(writer: &mut Writer<'_>, key: &[u8]) {
    let key = tokenizer().key(key);
    let spot = writer.view.locate(key.hash);
    if let Some(old) = writer.find(LAYOUT, spot, key) {
        writer.remove(LAYOUT, spot, key.hash, old);
    }
}

fn clear(writer: &mut Writer<'_>) {
    writer.clear();
    assert!(!writer.records.free_remains());
}

fn check(model: fn()) {
    super::check_within(2, model);
}

#[test]
fn a_rewrite_in_place_is_never_seen_torn() {
    check(|| {
        let rewrite = |shard: &Shard| shard.write(|writer| put(writer, KEY, NEW));
        Shard::holding(OLD).read_against(&[rewrite], &[Some(OLD), Some(NEW)]);
    });
}

#[test]
fn a_record_that_outgrows_its_place_is_never_missed() {
    check(|| {
        let grow = |shard: &Shard| {
            shard.write(|writer| {
                put(writer, KEY, &[2; 24]);
                put(writer, OTHER_KEY, FOREIGN);
            });
        };
        Shard::holding(OLD).read_against(&[grow], &[Some(OLD), Some(&[2; 24])]);
    });
}

#[test]
fn a_deleted_records_memory_never_shows_another_keys_value() {
    check(|| {
        let reuse = |shard: &Shard| {
            shard.write(|writer| {
                delete(writer, KEY);
                put(writer, OTHER_KEY, FOREIGN);
            });
        };
        Shard::holding(OLD).read_against(&[reuse], &[Some(OLD), None]);
    });
}

#[test]
fn memory_that_the_next_holder_of_the_latch_reuses_is_never_read() {
    check(|| {
        let free = |shard: &Shard| {
            while !shard.try_write(|writer| delete(writer, KEY)) {
                thread::yield_now();
            }
        };
        let reuse = |shard: &Shard| {
            shard.try_write(|writer| put(writer, OTHER_KEY, FOREIGN));
        };
        Shard::holding(OLD).read_against(&[free, reuse], &[Some(OLD), None]);
    });
}

#[test]
fn a_split_hides_no_key_and_no_later_write() {
    check(|| {
        let split = |shard: &Shard| {
            shard.write(|writer| {
                let bytes = writer.records.bytes();
                assert_eq!(writer.reserve(70, 0), Ok(None));
                assert!(writer.records.bytes() > bytes);
                put(writer, KEY, NEW);
                // Too long for what is left of the first chunk, so it takes the old segment's page.
                put(writer, OTHER_KEY, &[9; 496]);
            });
        };
        Shard::holding(OLD).read_against(&[split], &[Some(OLD), Some(NEW)]);
    });
}

#[test]
fn a_clear_never_shows_what_its_pages_hold_next() {
    check(|| {
        let refill = |shard: &Shard| {
            shard.write(|writer| {
                clear(writer);
                put(writer, OTHER_KEY, FOREIGN);
            });
        };
        Shard::holding(OLD).read_against(&[refill], &[Some(OLD), None]);
    });
}

#[test]
fn pages_that_another_shard_takes_are_never_read() {
    check(|| {
        let arena = arena();
        let (shard, neighbour) = (Shard::new(arena.clone()), Shard::new(arena));
        shard.write(|writer| put(writer, KEY, OLD));
        // With its index in place, it takes two pages for one record and writes them at once.
        neighbour.write(|writer| assert_eq!(writer.reserve(1, 0), Ok(None)));
        let fill = move || neighbour.write(|writer| put(writer, OTHER_KEY, &[9; 600]));
        let filler = thread::spawn(fill);
        shard.read_against(&[|shard| shard.write(clear)], &[Some(OLD), None]);
        filler.join().unwrap();
    });
}
