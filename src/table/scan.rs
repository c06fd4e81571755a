//! Reading a range of a table, one slice of one shard at a time.

use std::cell::RefCell;
use std::fmt;
use std::thread::LocalKey;

use super::call::{self, Mode};
use super::{Codec, Table, Widths};
use crate::routing::TokenBytes;
use crate::shard::{Site, Walk};
use crate::storage::{Copied, Slice};
use crate::types::{Pooled, Result, Reusable, Shelf, TableId};

/// The most records that one visit to an ordered shard takes.
pub(super) const SLICE_RECORDS: usize = 512;

/// Where a scan goes on. It holds nothing, and stays good for as long as its table lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub(super) table: TableId,
    pub(super) walk: Walk,
}

/// One step of a scan.
#[derive(Clone, Debug)]
pub struct Page<K, V> {
    /// Some hundreds of records at most, and fewer if they are large. Only the last page can be empty.
    pub entries: Vec<(K, V)>,
    /// Where to go on, or `None` at the end.
    pub next: Option<Cursor>,
}

/// What is left of a range of a table. From [`Table::range`], [`Table::prefix`] and [`Table::all`].
///
/// A scan gives each key that was present throughout exactly once, however the table is reshaped. A
/// key that came or went meanwhile appears once or not at all. It holds nothing between its steps, and
/// after an error it can go on from where it was.
#[must_use]
pub struct Scan<'t, K: ?Sized, V: ?Sized> {
    pub(super) table: &'t Table<K, V>,
    pub(super) walk: Walk,
    /// The records that are still wanted, if there is a limit.
    pub(super) limit: Option<usize>,
}

/// What goes to a shard and back.
#[derive(Default)]
pub(super) struct Trip {
    pub(super) walk: Walk,
    pub(super) slice: Slice,
    copied: Copied,
}

impl Reusable for Box<Trip> {
    #[inline]
    fn shelf() -> &'static LocalKey<RefCell<Shelf<Self>>> {
        thread_local!(static SHELF: RefCell<Shelf<Box<Trip>>> = const { Shelf::new() });
        &SHELF
    }

    #[inline]
    fn recycle(&mut self) -> Option<usize> {
        self.copied.clear();
        Some(size_of::<Trip>() + self.copied.capacity_bytes())
    }
}

impl<'t, K: Codec + ?Sized, V: Codec + ?Sized> Scan<'t, K, V> {
    #[inline]
    pub(super) fn new(table: &'t Table<K, V>, walk: Walk) -> Self {
        Self { table, walk, limit: None }
    }

    /// Goes from the greatest key down. The table must be ordered.
    #[inline]
    pub fn rev(mut self) -> Self {
        self.walk.reverse = true;
        self
    }

    /// Stops after this many more records. The table must be ordered.
    #[inline]
    pub fn limit(mut self, records: usize) -> Self {
        self.limit = Some(records);
        self
    }

    /// The place after the last record so far, for [`Table::resume`], or `None` if the range is known
    /// to have no more. A limit does not end the range.
    pub fn cursor(&self) -> Option<Cursor> {
        (!self.walk.is_finished())
            .then(|| Cursor { table: self.table.set.id, walk: self.walk.clone() })
    }

    /// Whether there is another step to take.
    #[inline]
    pub(super) fn goes_on(&self) -> Result<bool> {
        self.table.check_open(Mode::Async)?;
        if self.walk.reverse || self.limit.is_some() {
            self.table.check_ordered()?;
        }
        Ok(!self.walk.is_finished() && self.limit != Some(0))
    }

    /// A token of the shard for the next step.
    #[inline]
    pub(super) fn address(&self) -> TokenBytes {
        self.table.set.with_lens(|lens| self.walk.address(lens))
    }

    /// Takes the walk to its next shard, where `work` is given the most records to take.
    #[inline(always)]
    pub(super) async fn visit<R: Send + 'static>(
        &self,
        work: impl FnOnce(Site<'_>, &mut Trip, usize) -> Result<R> + Send + 'static,
    ) -> Result<(Pooled<Box<Trip>>, R)> {
        let mut trip = Pooled::<Box<Trip>>::default();
        trip.walk.copy_from(&self.walk);
        let most =
            if self.table.set.policy.tokenizer.is_ordered() { SLICE_RECORDS } else { usize::MAX };
        let limit = self.limit.unwrap_or(most).min(most);
        let address = self.address();
        self.table
            .visit_shard(&address, move |site| {
                work(site, &mut trip, limit).map(|result| (trip, result))
            })
            .await
    }

    /// Moves past a step that took `records`.
    #[inline]
    pub(super) fn advance(&mut self, trip: &mut Trip, records: usize) {
        std::mem::swap(&mut self.walk, &mut trip.walk);
        self.limit = self.limit.map(|limit| limit - records);
    }

    /// Lends the bytes of the next slice to `read`, and returns how many records it had.
    #[inline(always)]
    async fn read_slice(&mut self, read: impl FnOnce(&Copied) -> Result<()>) -> Result<usize> {
        let shape = self.table.shape;
        let copy = move |site: Site<'_>, Trip { walk, slice, copied }: &mut Trip, limit| {
            Ok(walk.step(site, shape, (limit, slice), |writer, slice| {
                writer.copy_out(shape, slice, copied)
            })?)
        };
        let (mut trip, ()) = self.visit(copy).await?;
        read(&trip.copied)?;
        let records = trip.copied.len();
        self.advance(&mut trip, records);
        Ok(records)
    }

    /// Lends each record to `visit`, with no allocation, and returns how many there were. `visit` runs
    /// on the calling thread and on copies, so it holds nothing up and may call the store.
    #[inline]
    pub fn for_each(&mut self, visit: impl FnMut(&K, &V)) -> Result<usize> {
        call::block_on(self.for_each_async(visit))
    }

    /// The async twin of [`for_each`](Self::for_each).
    #[inline]
    pub async fn for_each_async(&mut self, mut visit: impl FnMut(&K, &V)) -> Result<usize> {
        let mut records = 0;
        while self.goes_on()? {
            let show = |copied: &Copied| {
                for (key, value) in copied.iter(Widths::<K, V>::default()) {
                    K::view(key, |key| V::view(value, |value| visit(key, value)))??;
                }
                Ok(())
            };
            records += self.read_slice(show).await?;
        }
        Ok(records)
    }

    /// The next records.
    pub fn next_page(&mut self) -> Result<Page<K::Owned, V::Owned>> {
        call::block_on(self.next_page_async())
    }

    /// The async twin of [`next_page`](Self::next_page).
    pub async fn next_page_async(&mut self) -> Result<Page<K::Owned, V::Owned>> {
        let mut entries = Vec::new();
        while entries.is_empty() && self.goes_on()? {
            let decode = |copied: &Copied| {
                entries.try_reserve(copied.len())?;
                for (key, value) in copied.iter(Widths::<K, V>::default()) {
                    entries.push((K::decode(key)?, V::decode(value)?));
                }
                Ok(())
            };
            self.read_slice(decode).await?;
        }
        let next = self.cursor().filter(|_| !entries.is_empty());
        Ok(Page { entries, next })
    }

    /// All the records that are left.
    pub fn to_vec(&mut self) -> Result<Vec<(K::Owned, V::Owned)>> {
        call::block_on(self.to_vec_async())
    }

    /// The async twin of [`to_vec`](Self::to_vec).
    pub async fn to_vec_async(&mut self) -> Result<Vec<(K::Owned, V::Owned)>> {
        let (mut ahead, mut entries) = (self.clone(), Vec::new());
        while ahead.goes_on()? {
            let mut page = ahead.next_page_async().await?;
            entries.try_reserve(page.entries.len())?;
            entries.append(&mut page.entries);
        }
        *self = ahead;
        Ok(entries)
    }

    /// The first record that is left.
    pub fn first(self) -> Result<Option<(K::Owned, V::Owned)>> {
        call::block_on(self.first_async())
    }

    /// The async twin of [`first`](Self::first).
    pub async fn first_async(self) -> Result<Option<(K::Owned, V::Owned)>> {
        let one = self.limit.unwrap_or(1).min(1);
        Ok(self.limit(one).next_page_async().await?.entries.pop())
    }

    /// The records as a blocking iterator, which ends after its first error.
    pub fn iter(self) -> impl Iterator<Item = Result<(K::Owned, V::Owned)>> + use<'t, K, V> {
        let (mut scan, mut entries) = (Some(self), Vec::new().into_iter());
        std::iter::from_fn(move || {
            if entries.len() == 0 {
                match scan.as_mut()?.next_page() {
                    Ok(page) => entries = page.entries.into_iter(),
                    Err(error) => return scan.take().map(|_| Err(error)),
                }
            }
            entries.next().map(Ok)
        })
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Scan<'_, K, V> {
    fn clone(&self) -> Self {
        Self { walk: self.walk.clone(), ..*self }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Scan<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, walk, limit } = self;
        f.debug_struct("Scan")
            .field("table", &table.name())
            .field("walk", walk)
            .field("limit", limit)
            .finish()
    }
}
