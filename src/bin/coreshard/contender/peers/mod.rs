//! The concurrent maps that the store is measured against, each called in its fastest way.

mod locked;
mod ordered;
mod papaya;
mod trees;

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::locked::{Dash, Scc};
use self::papaya::{Papaya, Slotted};
use super::{Callers, Contender};
use crate::driver::{Client, Finished, Orders};
use crate::traffic::{
    Arrays, Bytes, Field, Layout, Operation, Request, Requests, Script, Shape, Sizes, Tally, Words,
    bump,
};

pub use self::locked::DASHMAP_SHARDS_PER_CPU;
pub use self::ordered::OrderedPeer;

type Hasher = foldhash::fast::RandomState;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Peer {
    Dashmap,
    Papaya,
    Scc,
}

/// What a map is told before it is made.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// The keys to make room for.
    pub capacity: usize,
    pub cpus: usize,
    /// Whether short pauses matter more than throughput while it grows.
    pub short_pauses: bool,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::Dashmap, Self::Papaya, Self::Scc];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dashmap => "dashmap",
            Self::Papaya => "papaya",
            Self::Scc => "scc",
        }
    }

    pub fn open(self, sizes: Sizes, tuning: Tuning) -> Box<dyn Contender> {
        match sizes.layout() {
            Layout::Words => self.open_as::<Words>(sizes, tuning),
            Layout::Arrays => self.open_as::<Arrays>(sizes, tuning),
            Layout::Bytes | Layout::Texts => self.open_as::<Bytes>(sizes, tuning),
        }
    }

    fn open_as<S: Shape<Key: Held, Value: Slotted>>(
        self,
        sizes: Sizes,
        tuning: Tuning,
    ) -> Box<dyn Contender> {
        match self {
            Self::Dashmap => PeerMap::<S, Dash<S>>::open(sizes, tuning),
            Self::Papaya => PeerMap::<S, Papaya<S>>::open(sizes, tuning),
            Self::Scc => PeerMap::<S, Scc<S>>::open(sizes, tuning),
        }
    }
}

/// How a map holds a field: inline if its width is fixed, and otherwise in a box.
trait Held: Field {
    type Owned: Borrow<Self> + Hash + Ord + Clone + Send + Sync + 'static;

    fn own(&self) -> Self::Owned;

    /// Replaces `old` where it lies.
    #[inline]
    fn overwrite(&self, old: &mut Self::Owned) {
        *old = self.own();
    }

    /// Moves a value to its next revision.
    fn modify(value: &mut Self::Owned);
}

type Owned<F> = <F as Held>::Owned;

impl Held for u64 {
    type Owned = Self;

    #[inline]
    fn own(&self) -> Self {
        *self
    }

    #[inline]
    fn modify(value: &mut Self) {
        *value += 1;
    }
}

impl<const N: usize> Held for [u8; N] {
    type Owned = Self;

    #[inline]
    fn own(&self) -> Self {
        *self
    }

    fn modify(value: &mut Self) {
        bump(value);
    }
}

impl Held for [u8] {
    type Owned = Box<Self>;

    #[inline]
    fn own(&self) -> Box<Self> {
        self.into()
    }

    /// All the values of one key have one length, so the box is always kept.
    #[inline]
    fn overwrite(&self, old: &mut Box<Self>) {
        old.copy_from_slice(self);
    }

    fn modify(value: &mut Box<Self>) {
        bump(value);
    }
}

/// A peer. `read` and `modify` answer with [`Request::check`] of the value, and `update` and
/// `delete` with whether the key was present.
trait Map<S: Shape>: Sync + 'static {
    /// What a caller holds for the length of one call or one batch.
    type Guard<'a>;

    fn new(tuning: Tuning) -> Self;
    fn guard(&self) -> Self::Guard<'_>;
    fn read(&self, request: &Request<S>, guard: &Self::Guard<'_>) -> Option<u64>;
    fn update(&self, request: &Request<S>, guard: &Self::Guard<'_>) -> bool;
    fn insert(&self, request: &Request<S>, guard: &Self::Guard<'_>);
    fn modify(&self, request: &Request<S>, guard: &Self::Guard<'_>) -> Option<u64>;
    fn delete(&self, request: &Request<S>, guard: &Self::Guard<'_>) -> bool;
}

struct PeerMap<S, M> {
    map: M,
    sizes: Sizes,
    shape: PhantomData<fn(S)>,
}

impl<S: Shape, M: Map<S>> PeerMap<S, M> {
    fn open(sizes: Sizes, tuning: Tuning) -> Box<dyn Contender> {
        Box::new(Self { map: M::new(tuning), sizes, shape: PhantomData })
    }

    #[inline(always)]
    fn apply(&self, request: &Request<S>, guard: &M::Guard<'_>, tally: &mut Tally) {
        match request.operation {
            Operation::Read => tally.read(self.map.read(request, guard)),
            Operation::Update => tally.found(self.map.update(request, guard)),
            Operation::Insert => self.map.insert(request, guard),
            Operation::Modify => tally.counted(self.map.modify(request, guard)),
            Operation::Delete => tally.found(self.map.delete(request, guard)),
            Operation::Scan => tally.found(false),
        }
    }
}

impl<S: Shape, M: Map<S>> Contender for PeerMap<S, M> {
    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn is_ordered(&self) -> bool {
        false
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

impl<S: Shape, M: Map<S>> Client<S> for &PeerMap<S, M> {
    async fn call_each(&mut self, requests: &[Request<S>], tally: &mut Tally) -> Result<()> {
        for request in requests {
            self.apply(request, &self.map.guard(), tally);
        }
        Ok(())
    }

    async fn call_batch(&mut self, requests: &Requests<S>, tally: &mut Tally) -> Result<()> {
        let guard = self.map.guard();
        for request in requests.all() {
            self.apply(request, &guard, tally);
        }
        Ok(())
    }
}
