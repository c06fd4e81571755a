//! Each ordered peer's fastest safe calls: one guard for a batch, and visitors that copy no key.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::RwLock;

use arctic::Order;
use arctic::key::{BoxedSlice, NonNull, Slice};
use crossbeam::epoch;
use masstree::RangeBound;

use super::ordered::{Inline, Several, Tree, answer};
use super::{Held, Owned};
use crate::traffic::{Scanned, Shape, Tally, Texts, Words};

pub(super) type Locked<S> = RwLock<BTreeMap<Owned<<S as Shape>::Key>, u64>>;
/// The list under `SkipMap`, which lets the caller pin, and counts no references when it reads.
pub(super) type Skip<S> = crossbeam_skiplist::SkipList<Owned<<S as Shape>::Key>, u64>;
pub(super) type Scc<S> = scc::TreeIndex<Owned<<S as Shape>::Key>, u64>;
pub(super) type Mass = masstree::MassTree<u64>;
pub(super) type Arctic = arctic::ConcurrentMap<u64, u64>;
pub(super) type ArcticText = arctic::ConcurrentMap<BoxedSlice<NonNull>, u64>;

const UNPOISONED: &str = "a caller's panic ends the run";

#[inline]
fn from<K: ?Sized>(key: &K) -> (Bound<&K>, Bound<&K>) {
    (Bound::Included(key), Bound::Unbounded)
}

#[inline(always)]
fn see_all<'a, S: Inline>(
    records: impl Iterator<Item = (&'a Owned<S::Key>, &'a u64)>,
    scanned: &mut Scanned,
) {
    records.for_each(|(key, value)| scanned.see::<S>(key.borrow(), value));
}

impl<S: Inline> Tree<S> for Locked<S> {
    fn new() -> Self {
        Self::default()
    }

    fn insert_all<'a>(&self, requests: impl Several<'a, S>) {
        let mut map = self.write().expect(UNPOISONED);
        for request in requests {
            map.insert(request.key().own(), *request.value());
        }
    }

    fn read_all<'a>(&self, requests: impl Several<'a, S>, tally: &mut Tally) {
        let map = self.read().expect(UNPOISONED);
        let scan = |start: &S::Key, limit, scanned: &mut Scanned| {
            see_all::<S>(map.range::<S::Key, _>(from(start)).take(limit), scanned);
        };
        answer(requests, tally, |key| map.get(key).copied(), scan);
    }

    /// The lock is taken once, so this is the scan of a bare map.
    fn scan_all(&self, mut scanned: Scanned) -> Option<Scanned> {
        see_all::<S>(self.read().expect(UNPOISONED).iter(), &mut scanned);
        Some(scanned)
    }
}

impl<S: Inline> Tree<S> for Skip<S> {
    fn new() -> Self {
        Self::new(epoch::default_collector().clone())
    }

    fn insert_all<'a>(&self, requests: impl Several<'a, S>) {
        let guard = &epoch::pin();
        for request in requests {
            self.get_or_insert(request.key().own(), *request.value(), guard).release(guard);
        }
    }

    fn read_all<'a>(&self, requests: impl Several<'a, S>, tally: &mut Tally) {
        let guard = &epoch::pin();
        let scan = |start: &S::Key, limit, scanned: &mut Scanned| {
            let entries = self.range::<S::Key, _>(from(start), guard).take(limit);
            see_all::<S>(entries.map(|entry| (entry.key(), entry.value())), scanned);
        };
        answer(requests, tally, |key| self.get(key, guard).map(|entry| *entry.value()), scan);
    }
}

impl<S: Inline> Tree<S> for Scc<S> {
    fn new() -> Self {
        Self::new()
    }

    fn insert_all<'a>(&self, requests: impl Several<'a, S>) {
        // Each insert makes a guard of its own, which is cheap inside another.
        let _guard = scc::Guard::new();
        for request in requests {
            let _if_present = self.insert_sync(request.key().own(), *request.value());
        }
    }

    fn read_all<'a>(&self, requests: impl Several<'a, S>, tally: &mut Tally) {
        let guard = &scc::Guard::new();
        let scan = |start: &S::Key, limit, scanned: &mut Scanned| {
            see_all::<S>(self.range::<S::Key, _>(from(start), guard).take(limit), scanned);
        };
        answer(requests, tally, |key| self.peek(key, guard).copied(), scan);
    }
}

/// A key as bytes that sort as it does, which is all that masstree takes.
pub(super) trait Sortable: Held {
    fn bytes(&self) -> impl AsRef<[u8]>;

    fn view(bytes: &[u8], look: impl FnOnce(&Self));
}

impl Sortable for u64 {
    #[inline]
    fn bytes(&self) -> impl AsRef<[u8]> {
        self.to_be_bytes()
    }

    #[inline]
    fn view(bytes: &[u8], look: impl FnOnce(&Self)) {
        look(&bytes.try_into().map_or(0, Self::from_be_bytes));
    }
}

impl Sortable for [u8] {
    #[inline]
    fn bytes(&self) -> impl AsRef<[u8]> {
        self
    }

    #[inline]
    fn view(bytes: &[u8], look: impl FnOnce(&Self)) {
        look(bytes);
    }
}

impl<S: Inline<Key: Sortable>> Tree<S> for Mass {
    fn new() -> Self {
        Self::new()
    }

    fn insert_all<'a>(&self, requests: impl Several<'a, S>) {
        let guard = &self.guard();
        for request in requests {
            self.insert_with_guard(request.key().bytes().as_ref(), *request.value(), guard);
        }
    }

    fn read_all<'a>(&self, requests: impl Several<'a, S>, tally: &mut Tally) {
        let guard = &self.guard();
        let scan = |start: &S::Key, limit, scanned: &mut Scanned| {
            let visit = |key: &[u8], value| {
                <S::Key as Sortable>::view(key, |key| scanned.see::<S>(key, &value));
                scanned.records < limit as u64
            };
            let start = start.bytes();
            let start = RangeBound::Included(start.as_ref());
            self.scan_intra_leaf_batch(start, RangeBound::Unbounded, visit, guard);
        };
        answer(requests, tally, |key| self.get_with_guard(key.bytes().as_ref(), guard), scan);
    }
}

/// arctic takes a guard inside each call. Its key traits are private, so generic code cannot scan it.
macro_rules! arctic_tree {
    ($map:ty, $shape:ty, |$key:ident| lend: $lend:expr, give: $give:expr, take: $take:expr) => {
        impl Tree<$shape> for $map {
            fn new() -> Self {
                Self::new()
            }

            fn insert_all<'a>(&self, requests: impl Several<'a, $shape>) {
                for request in requests {
                    let $key = request.key();
                    let _if_present = self.insert($give, *request.value());
                }
            }

            fn read_all<'a>(&self, requests: impl Several<'a, $shape>, tally: &mut Tally) {
                let scan = |$key: &<$shape as Shape>::Key, limit, scanned: &mut Scanned| {
                    let range = self.range($give..);
                    let _stopped =
                        range.entries(Order::Ascend).try_fold((), |(), ($key, value)| {
                            scanned.see::<$shape>($take, value);
                            match scanned.records < limit as u64 {
                                true => ControlFlow::Continue(()),
                                false => ControlFlow::Break(()),
                            }
                        });
                };
                answer(requests, tally, |$key| self.get($lend).map(|value| *value), scan);
            }
        }
    };
}

#[inline]
fn non_null(key: &[u8]) -> &Slice<NonNull> {
    Slice::new(key).expect("text has no zero byte")
}

arctic_tree!(Arctic, Words, |key| lend: key, give: *key, take: &key);
arctic_tree!(ArcticText, Texts, |key| lend: non_null(key), give: non_null(key), take: key.as_bytes());
