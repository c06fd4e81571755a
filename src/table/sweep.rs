//! What a [`Scan`] can do at the shards instead of reading: delete its records, or fold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::call;
use super::scan::{SLICE_RECORDS, Trip};
use super::{Codec, Scan, Table};
use crate::shard::Walk;
use crate::types::{Error, Result};

impl<K: Codec + ?Sized, V: Codec + ?Sized> Scan<'_, K, V> {
    /// Removes the records, and returns how many there were. A shard that lies wholly in the range is
    /// emptied at once. A key that is written meanwhile may stay or go.
    pub fn delete(&mut self) -> Result<u64> {
        call::block_on(self.delete_async())
    }

    /// The async twin of [`delete`](Self::delete).
    pub async fn delete_async(&mut self) -> Result<u64> {
        let mut removed = 0;
        match self.delete_counting(&mut removed).await {
            Err(error) if removed > 0 => Err(error.into_partial()),
            deleted => deleted.map(|()| removed),
        }
    }

    async fn delete_counting(&mut self, removed: &mut u64) -> Result<()> {
        while self.goes_on()? {
            let is_limited = self.limit.is_some();
            let step = self.visit(move |site, Trip { walk, slice, .. }, limit| {
                Ok(walk.delete_step(site, (limit.min(SLICE_RECORDS), slice), is_limited)?)
            });
            let (mut trip, (records, mut has_remains)) = step.await?;
            let address = self.address();
            self.advance(&mut trip, records);
            *removed += records as u64;
            // The pages are freed here and not left to the core, so that a full store has room again
            // when this returns.
            while has_remains {
                has_remains = self
                    .table
                    .visit_shard(&address, |site| Ok(site.writer.records.free_remains()))
                    .await?;
            }
        }
        Ok(())
    }

    /// Folds the records on the cores that own them, all at the same time.
    ///
    /// Each shard's part starts from `start()` and takes its records in order through `step`, which runs
    /// in a task on the core and on copies. `merge` then joins the parts in order, on this thread.
    ///
    /// ```
    /// # fn main() -> coreshard::Result<()> {
    /// let prices = coreshard::Store::builder().open()?.table::<u64, u64>("prices")?;
    /// prices.put_many((1..=100).map(|n| (n, n)))?;
    /// let total = prices.all().fold(|| 0, |sum, _, price| *sum += price, |one, other| one + other)?;
    /// assert_eq!(total, 5050);
    /// # Ok(()) }
    /// ```
    pub fn fold<A: Send + 'static>(
        self,
        start: impl Fn() -> A + Send + Sync + 'static,
        step: impl Fn(&mut A, &K, &V) + Send + Sync + 'static,
        merge: impl FnMut(A, A) -> A,
    ) -> Result<A> {
        call::block_on(self.fold_async(start, step, merge))
    }

    /// The async twin of [`fold`](Self::fold).
    pub async fn fold_async<A: Send + 'static>(
        mut self,
        start: impl Fn() -> A + Send + Sync + 'static,
        step: impl Fn(&mut A, &K, &V) + Send + Sync + 'static,
        merge: impl FnMut(A, A) -> A,
    ) -> Result<A> {
        // Where a limit falls is known only to one who has counted all before it.
        if !self.goes_on()? || self.limit.is_some() {
            let mut folded = start();
            self.for_each_async(|key, value| step(&mut folded, key, value)).await?;
            return Ok(folded);
        }
        let mut by_core = BTreeMap::<_, Vec<_>>::new();
        for (place, (core, walk)) in
            self.walk.by_shard(&self.table.set.atlas()).into_iter().enumerate()
        {
            by_core.entry(core).or_default().push((place, walk));
        }
        let (folder, mut tasks, mut parts) = (Arc::new((start, step)), Vec::new(), Vec::new());
        for (core, walks) in by_core {
            let (table, own, folder) = (self.table.clone(), walks.clone(), folder.clone());
            tasks
                .push((self.table.store.spawn(core, move || fold_each(table, own, folder)), walks));
        }
        for (task, walks) in tasks {
            let folded = match task {
                Ok(task) => task.await,
                Err(refusal) => Err(refusal),
            };
            // A core that has been removed leaves its part to the caller.
            parts.extend(match folded {
                Ok(folded) => folded?,
                Err::<_, Error>(_) => fold_each(self.table.clone(), walks, folder.clone()).await?,
            });
        }
        parts.sort_by_key(|&(place, _)| place);
        Ok(parts.into_iter().map(|(_, part)| part).reduce(merge).unwrap_or_else(&folder.0))
    }
}

async fn fold_each<K: Codec + ?Sized, V: Codec + ?Sized, A>(
    table: Table<K, V>,
    walks: Vec<(usize, Walk)>,
    folder: Arc<(impl Fn() -> A, impl Fn(&mut A, &K, &V))>,
) -> Result<Vec<(usize, A)>> {
    let mut parts = Vec::new();
    for (place, walk) in walks {
        let mut folded = folder.0();
        Scan::new(&table, walk)
            .for_each_async(|key, value| folder.1(&mut folded, key, value))
            .await?;
        parts.push((place, folded));
    }
    Ok(parts)
}
