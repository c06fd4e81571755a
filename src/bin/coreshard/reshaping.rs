//! A thread that reshapes a table without pause, one change after another.
//!
//! It takes a shard of the fullest core, splits it, moves the upper half to another core, merges the
//! halves, and moves the whole there if the merge did not. So the number of shards and the cores'
//! shares stay level, and the shard ends where none of its pages began.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result};
use coreshard::{Change, Codec, CoreId, CoreStats, Error, ShardInfo, Store, Table, Token};
use rand::seq::IteratorRandom;

use crate::contender::store::StoreContender;

/// Keeps the thread from spinning on a table that allows no change.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(1);

/// Counts the changes that have been completed.
#[derive(Default)]
pub struct Changes {
    completed: AtomicU64,
    cross_node_moves: AtomicU64,
}

impl Changes {
    pub fn completed(&self) -> u64 {
        self.completed.load(Ordering::Relaxed)
    }

    pub fn cross_node_moves(&self) -> u64 {
        self.cross_node_moves.load(Ordering::Relaxed)
    }

    /// Waits for a change, and says whether it was made. A shard may have too few keys to split, and
    /// the table's own splits and merges may get to it first.
    fn complete(&self, change: coreshard::Result<Change>) -> Result<bool> {
        match change.and_then(|change| change.wait()) {
            Ok(()) => {
                self.completed.fetch_add(1, Ordering::Relaxed);
                Ok(true)
            }
            Err(Error::InvalidChange(_) | Error::NoSuchShard(_)) => {
                thread::sleep(PAUSE_AFTER_REFUSAL);
                Ok(false)
            }
            Err(error) => Err(error).context("a change of layout failed"),
        }
    }
}

/// Reshapes `table` for as long as `work` takes, and returns when the last change has ended. `work`
/// can ask whether the reshaping still goes on, which it does unless it has failed.
pub fn during<R>(
    table: &dyn StoreContender,
    changes: &Changes,
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<R>,
) -> Result<R> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let reshaper = scope.spawn(|| -> Result<()> {
            loop {
                table.reshape_one(changes)?;
                if is_over.load(Ordering::Relaxed) {
                    return Ok(());
                }
            }
        });
        let result = {
            let _raise = RaiseOnDrop(&is_over);
            work(&|| !reshaper.is_finished())
        };
        reshaper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
        result
    })
}

/// Tells another thread to stop, even if this one panics.
pub struct RaiseOnDrop<'a>(pub &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Takes one shard through all of its changes.
pub fn reshape_one<K: Codec + ?Sized, V: Codec + ?Sized>(
    store: &Store,
    table: &Table<K, V>,
    changes: &Changes,
) -> Result<()> {
    let (cores, shards) = (store.stats().cores, table.shards()?);
    let (shard, target) = choose(&cores, &shards).context("the table has no shard")?;
    let node_of = |id: CoreId| cores.iter().find(|core| core.core == id).map(|core| core.node);
    let send = |shard: &ShardInfo| -> Result<()> {
        if shard.core != target && changes.complete(table.move_shard(shard.id, target))? {
            let crossed = node_of(shard.core) != node_of(target);
            changes.cross_node_moves.fetch_add(crossed.into(), Ordering::Relaxed);
        }
        Ok(())
    };

    // Ids come and go with the table's own changes, so shards are found again by their tokens.
    if changes.complete(table.split(shard.id))?
        && let [_, upper, ..] = shards_from(&table.shards()?, &shard.start)
    {
        send(upper)?;
        while let [.., below, at] = shards_to(&table.shards()?, &upper.start)
            && at.start == upper.start
            && !changes.complete(table.merge(below.id, at.id))?
        {}
    }
    shards_from(&table.shards()?, &shard.start).first().map_or(Ok(()), send)
}

/// A shard of the fullest core, and the emptiest other core: on another node, if there is one.
fn choose<'a>(cores: &[CoreStats], shards: &'a [ShardInfo]) -> Option<(&'a ShardInfo, CoreId)> {
    let on = |core: CoreId| shards.iter().filter(move |shard| shard.core == core);
    let load = |core: CoreId| (on(core).map(|shard| shard.keys).sum::<u64>(), on(core).count());
    let source = cores.iter().max_by_key(|core| load(core.core))?;
    let target = cores
        .iter()
        .min_by_key(|core| (core.node == source.node, core.core == source.core, load(core.core)))?;
    let filled = on(source.core).filter(|shard| shard.keys > 0).choose(&mut rand::rng());
    Some((filled.or_else(|| on(source.core).next())?, target.core))
}

/// The shards up to and including the one that has `token`.
fn shards_to<'a>(shards: &'a [ShardInfo], token: &Token) -> &'a [ShardInfo] {
    &shards[..shards.partition_point(|shard| shard.start <= *token)]
}

/// The shard that has `token`, and those after it.
fn shards_from<'a>(shards: &'a [ShardInfo], token: &Token) -> &'a [ShardInfo] {
    &shards[shards_to(shards, token).len().saturating_sub(1)..]
}
