//! The ordered maps that a key-range table is measured against, and how requests reach them.

use std::marker::PhantomData;

use anyhow::{Result, bail};

use super::Held;
use super::trees::{Arctic, ArcticText, Locked, Mass, Scc, Skip, Sortable};
use crate::contender::{Callers, Contender};
use crate::driver::{Client, Finished, Orders};
use crate::traffic::{
    Layout, Operation, Request, Requests, Scanned, Script, Shape, Sizes, Tally, Texts, Words,
};

#[derive(Clone, Copy, PartialEq)]
pub enum OrderedPeer {
    BTreeMap,
    Skiplist,
    Scc,
    Masstree,
    Arctic,
}

impl OrderedPeer {
    pub const ALL: [Self; 5] =
        [Self::BTreeMap, Self::Skiplist, Self::Scc, Self::Masstree, Self::Arctic];

    pub fn name(self) -> &'static str {
        match self {
            Self::BTreeMap => "BTreeMap",
            Self::Skiplist => "skiplist",
            Self::Scc => "TreeIndex",
            Self::Masstree => "masstree",
            Self::Arctic => "arctic",
        }
    }

    pub fn open(self, sizes: Sizes) -> Result<Box<dyn Contender>> {
        match sizes.layout() {
            Layout::Words => Ok(self.open_as::<Words, Arctic>(sizes)),
            Layout::Texts => Ok(self.open_as::<Texts, ArcticText>(sizes)),
            Layout::Arrays | Layout::Bytes => bail!("the ordered peers hold only integer values"),
        }
    }

    fn open_as<S: Inline<Key: Sortable>, A: Tree<S>>(self, sizes: Sizes) -> Box<dyn Contender> {
        match self {
            Self::BTreeMap => PeerTree::<S, Locked<S>>::open(sizes),
            Self::Skiplist => PeerTree::<S, Skip<S>>::open(sizes),
            Self::Scc => PeerTree::<S, Scc<S>>::open(sizes),
            Self::Masstree => PeerTree::<S, Mass>::open(sizes),
            Self::Arctic => PeerTree::<S, A>::open(sizes),
        }
    }
}

/// A shape whose values every tree holds in its nodes.
pub(super) trait Inline: Shape<Key: Held, Value = u64> {}

impl<S: Shape<Key: Held, Value = u64>> Inline for S {}

/// Some of a call's requests.
pub(super) trait Several<'a, S: Shape>: Iterator<Item = &'a Request<S>> {}

impl<'a, S: Shape, I: Iterator<Item = &'a Request<S>>> Several<'a, S> for I {}

/// An ordered peer. It gets requests several at a time, to take its lock or guard once for them all.
pub(super) trait Tree<S: Inline>: Sync + 'static {
    fn new() -> Self;

    fn insert_all<'a>(&self, requests: impl Several<'a, S>);

    /// Serves gets and scans, by way of [`answer`].
    fn read_all<'a>(&self, requests: impl Several<'a, S>, tally: &mut Tally);

    /// Adds every record to `scanned`, if this is the tree that long scans are measured against.
    fn scan_all(&self, _scanned: Scanned) -> Option<Scanned> {
        None
    }
}

/// Tallies what `get` and `scan` make of `requests`. A scan is given its first key and its limit.
#[inline(always)]
pub(super) fn answer<'a, S: Inline>(
    requests: impl Several<'a, S>,
    tally: &mut Tally,
    get: impl Fn(&S::Key) -> Option<u64>,
    scan: impl Fn(&S::Key, usize, &mut Scanned),
) {
    for request in requests {
        if request.operation == Operation::Scan {
            let (limit, mut scanned) = request.start_scan();
            scan(request.key(), limit, &mut scanned);
            request.tally_scan(&scanned, tally);
        } else {
            tally.read(get(request.key()).and_then(|value| request.check(&value)));
        }
    }
}

struct PeerTree<S, T> {
    tree: T,
    sizes: Sizes,
    shape: PhantomData<fn(S)>,
}

impl<S: Inline, T: Tree<S>> PeerTree<S, T> {
    fn open(sizes: Sizes) -> Box<dyn Contender> {
        Box::new(Self { tree: T::new(), sizes, shape: PhantomData })
    }
}

impl<S: Inline, T: Tree<S>> Contender for PeerTree<S, T> {
    fn is_ordered(&self) -> bool {
        true
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn scan_all(&self) -> Result<Option<Scanned>> {
        Ok(self.tree.scan_all(Scanned::new(self.sizes.value)))
    }

    fn run(
        &self,
        callers: &Callers,
        scripts: Vec<Script>,
        orders: &Orders,
    ) -> Result<Vec<Finished>> {
        callers.run_on_threads(scripts, orders, || self)
    }
}

impl<S: Inline, T: Tree<S>> Client<S> for &PeerTree<S, T> {
    async fn call_each(&mut self, requests: &[Request<S>], tally: &mut Tally) -> Result<()> {
        for request in requests.chunks(1) {
            match request[0].operation {
                Operation::Insert => self.tree.insert_all(request.iter()),
                _ => self.tree.read_all(request.iter(), tally),
            }
        }
        Ok(())
    }

    async fn call_batch(&mut self, requests: &Requests<S>, tally: &mut Tally) -> Result<()> {
        let Some((puts, queries)) = requests.puts_and_queries() else {
            self.tree.read_all(requests.all().iter(), tally);
            return Ok(());
        };
        if !puts.is_empty() {
            self.tree.insert_all(requests.at(puts));
        }
        if !queries.is_empty() {
            self.tree.read_all(requests.at(queries), tally);
        }
        Ok(())
    }
}
