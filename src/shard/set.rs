//! All that the engine knows of one table: its schema, its policy and its newest atlas.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crossbeam::utils::CachePadded;
use thread_local::ThreadLocal;

use super::{Atlas, Chore, Home, Lens, Roster, Shard};
use crate::partition::Scheme;
use crate::raw::sync::unpoisoned;
use crate::routing::{Bounds, Cut, RoutingMap, Tokenizer};
use crate::storage::{Layout, Records};
use crate::types::{Refusal, TableId};

/// A key-range table starts as one shard, and must split early to use more than one core.
const LEAST_KEY_RANGE_BYTES: u64 = 16 << 10;

#[cfg(test)]
thread_local!(static LATE_LENS: Cell<Option<Arc<Lens>>> = const { Cell::new(None) });

/// A table's name and types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Schema {
    pub(crate) name: String,
    pub(crate) key_type: String,
    pub(crate) value_type: String,
    pub(crate) layout: Layout,
}

/// How a table is cut into shards.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    /// As the table was created. The number of slots is now that of its shards.
    pub(crate) scheme: Scheme,
    pub(crate) tokenizer: Tokenizer,
    /// `None` if shards never split or merge by themselves.
    pub(crate) max_shard_bytes: Option<u64>,
    /// The number of shards that was asked for at the start, if any.
    pub(crate) first_shards: Option<usize>,
}

impl Policy {
    /// The size below which a shard's size decides nothing, and so is not reported.
    pub(crate) fn least_size_bytes(&self) -> u64 {
        match (self.max_shard_bytes, self.scheme) {
            (None, _) => u64::MAX,
            (Some(most), Scheme::KeyRanges) => LEAST_KEY_RANGE_BYTES.min(most / 16),
            (Some(most), _) => most / 16,
        }
    }
}

pub(crate) struct ShardSet {
    pub(crate) id: TableId,
    /// Whether each shard is written by its owner alone.
    pub(crate) is_kept: bool,
    pub(crate) policy: Policy,
    pub(crate) schema: Schema,
    /// That of the newest atlas.
    version: AtomicU64,
    lenses: ThreadLocal<CachePadded<Cell<Option<Arc<Lens>>>>>,
    is_gone: AtomicBool,
    wants_review: AtomicBool,
    newest: Mutex<Newest>,
}

struct Newest {
    atlas: Arc<Atlas>,
    /// For the count of direct reads.
    lenses: Vec<Weak<Lens>>,
}

/// A shard owned by `owner`, with memory from `host`. `turn` spreads shards over the host's arenas.
fn new_shard(
    (set, schema, policy): (Weak<ShardSet>, &Schema, &Policy),
    range: Bounds<'_>,
    (owner, host): (&Arc<Home>, &Home),
    turn: u64,
) -> Arc<Shard> {
    // Multiplied out, so that no pattern in the dealing of shards to cores shows in their arenas.
    let arena = ((turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * host.arenas.len() as u64) >> 32;
    let arena = host.arenas[arena as usize].clone();
    Shard::new(
        Records::new(arena, schema.layout, policy.tokenizer, policy.least_size_bytes()),
        range,
        owner,
        set,
    )
}

impl ShardSet {
    pub(crate) fn new(
        schema: Schema,
        policy: Policy,
        cuts: &[Cut],
        roster: Arc<Roster>,
        turn: usize,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let map = RoutingMap::new(cuts, &policy.tokenizer);
            let shard = |index| {
                let home =
                    roster.get(map.owner(index)).expect("shards are dealt to the roster's cores");
                new_shard(
                    (this.clone(), &schema, &policy),
                    map.bounds(index),
                    (home, home),
                    (turn + index.get()) as u64,
                )
            };
            let shards = map.indexes().map(shard).collect();
            let (version, is_kept) =
                (map.version.into(), roster.homes().any(|home| home.keeper.is_some()));
            let atlas = Atlas {
                map,
                tokenizer: policy.tokenizer,
                shards,
                transit: None,
                roster,
                added_before: 0,
                reshapes: 0,
            };
            Self {
                id: TableId::fresh(),
                is_kept,
                policy,
                schema,
                version,
                lenses: ThreadLocal::new(),
                is_gone: false.into(),
                wants_review: false.into(),
                newest: Mutex::new(Newest { atlas: Arc::new(atlas), lenses: Vec::new() }),
            }
        })
    }

    /// A shard that has no range yet, owned by `owner` and with memory from `host`.
    pub(crate) fn empty_shard(self: &Arc<Self>, owner: &Arc<Home>, host: &Home) -> Arc<Shard> {
        new_shard(
            (Arc::downgrade(self), &self.schema, &self.policy),
            Bounds::NONE,
            (owner, host),
            self.version(),
        )
    }

    #[inline(always)]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// The newest atlas. This takes a lock, which [`with_lens`](Self::with_lens) does not.
    pub(crate) fn atlas(&self) -> Arc<Atlas> {
        unpoisoned(self.newest.lock()).atlas.clone()
    }

    /// Lends `work` this thread's lens on the newest atlas.
    #[inline(always)]
    pub(crate) fn with_lens<R>(&self, work: impl FnOnce(&Lens) -> R) -> R {
        let home = self.lenses.get().map(|home| &**home).unwrap_or_else(|| self.first_lens());
        // It is taken out meanwhile, so that a call from a closure makes another and replaces nothing
        // that is in use. After a panic the next call makes a new one.
        let lens = match home.take() {
            Some(lens) if lens.version == self.version() => lens,
            stale => self.new_lens(stale),
        };
        let result = work(&lens);
        if let Some(other) = home.replace(Some(lens)) {
            drop_rarely(other);
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn first_lens(&self) -> &Cell<Option<Arc<Lens>>> {
        self.lenses.get_or_default()
    }

    #[cold]
    #[inline(never)]
    fn new_lens(&self, stale: Option<Arc<Lens>>) -> Arc<Lens> {
        drop(stale);
        #[cfg(test)]
        if let Some(late) = LATE_LENS.take() {
            return late;
        }
        let lens = Arc::new(Lens::new(self.atlas()));
        let lenses = &mut unpoisoned(self.newest.lock()).lenses;
        lenses.retain(|lens| lens.strong_count() > 0);
        lenses.push(Arc::downgrade(&lens));
        lens
    }

    /// Has the next lens show `atlas`, as if the thread had lost its CPU just after
    /// taking it.
    #[cfg(all(test, not(coreshard_loom)))]
    pub(crate) fn delay_lens(&self, atlas: Arc<Atlas>) {
        self.first_lens().set(None);
        LATE_LENS.set(Some(Arc::new(Lens::new(atlas))));
    }

    /// The direct reads of each of these shards.
    pub(crate) fn direct_reads(&self, shards: &[Arc<Shard>]) -> Vec<u64> {
        let lenses: Vec<_> =
            unpoisoned(self.newest.lock()).lenses.iter().filter_map(Weak::upgrade).collect();
        let handed_in =
            |shard: &Arc<Shard>| (Arc::as_ptr(shard), shard.direct_reads.load(Ordering::Relaxed));
        let mut reads: HashMap<_, _> = shards.iter().map(handed_in).collect();
        for (shard, own) in lenses.iter().flat_map(|lens| lens.shards.iter().zip(&lens.reads)) {
            reads
                .entry(Arc::as_ptr(shard))
                .and_modify(|reads| *reads += own.load(Ordering::Relaxed));
        }
        shards.iter().map(|shard| reads[&Arc::as_ptr(shard)]).collect()
    }

    /// Publishes an edited copy of the newest atlas. One thread at a time calls this, with
    /// the latches of the shards that change.
    pub(crate) fn publish(&self, edit: impl FnOnce(&mut Atlas)) -> Result<(), Refusal> {
        self.publish_with(edit, || {})
    }

    /// Also does `commit`, either before the table is dropped or not at all.
    pub(crate) fn publish_with(
        &self,
        edit: impl FnOnce(&mut Atlas),
        commit: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let mut atlas = Atlas::clone(&self.atlas());
        edit(&mut atlas);
        atlas.map.version += 1;
        let version = atlas.map.version;
        let mut newest = unpoisoned(self.newest.lock());
        if self.is_gone() {
            return Err(Refusal::Gone);
        }
        commit();
        let older = std::mem::replace(&mut newest.atlas, Arc::new(atlas));
        self.version.store(version, Ordering::Release);
        drop((newest, older));
        Ok(())
    }

    /// True if the caller is the one to have the sizes of the shards looked at.
    pub(crate) fn ask_for_review(&self) -> bool {
        self.policy.max_shard_bytes.is_some() && !self.wants_review.swap(true, Ordering::AcqRel)
    }

    /// From now on, a change of size asks for another review.
    pub(crate) fn begin_review(&self) {
        self.wants_review.swap(false, Ordering::AcqRel);
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Acquire)
    }

    /// Makes every later operation fail, and has the cores free the shards.
    pub(super) fn retire(self: &Arc<Self>, roster: &Roster) {
        let newest = unpoisoned(self.newest.lock());
        self.is_gone.store(true, Ordering::Release);
        newest.atlas.shards.iter().for_each(|shard| shard.view.mark_gone());
        drop(newest);
        roster.homes().for_each(|home| home.chores.push(Chore::Retire(self.clone())));
    }
}

#[cold]
#[inline(never)]
fn drop_rarely(_: Arc<Lens>) {}
