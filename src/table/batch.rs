//! A reusable batch of any operations on one table.

use std::fmt;

use super::call::{Mode, Request};
use super::{Answer, Codec, Counter, Draft, Encode, Table, update};
use crate::dispatch::Flight;
use crate::shard::{Kind, OwnedJob, Site};
use crate::types::{Pooled, Result, Version};

/// Operations on one table that are sent, prefetched and applied together. From [`Table::batch`].
///
/// Each is atomic by itself, and those on one key happen in the order in which they were added. Adding
/// one returns the position of its [`Answer`], and the first after a run starts a new batch. A batch
/// keeps its buffers, so it stops allocating once it has run at its full size.
///
/// ```
/// # fn main() -> coreshard::Result<()> {
/// let hits = coreshard::Store::builder().open()?.table::<str, u64>("hits")?;
/// let mut batch = hits.batch();
/// batch.put("home", &41)?;
/// let home = batch.incr("home", 1)?;
/// let about = batch.get("about")?;
/// batch.run()?;
/// assert_eq!(batch.answer(home)?.value()?, Some(42));
/// assert!(!batch.answer(about)?.found());
/// # Ok(()) }
/// ```
pub struct Batch<K: ?Sized, V: ?Sized> {
    table: Table<K, V>,
    flight: Pooled<Box<Flight>>,
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// An empty batch. Keep it for many runs.
    pub fn batch(&self) -> Batch<K, V> {
        Batch { table: self.clone(), flight: Pooled::default() }
    }

    /// Adds a request to a flight, and returns its position.
    #[inline(always)]
    pub(super) fn push(
        &self,
        flight: &mut Flight,
        request: Request<'_, impl Encode<K> + ?Sized, impl Encode<V> + ?Sized>,
    ) -> Result<usize> {
        self.encoded(
            request,
            #[inline(always)]
            |op| Ok(flight.push(op)?),
        )
    }

    /// Adds a job to a flight, and returns its position.
    pub(super) fn push_job(
        &self,
        flight: &mut Flight,
        key: &(impl Encode<K> + ?Sized),
        job: impl FnOnce(Site<'_>) -> Result<()> + Send + 'static,
    ) -> Result<usize> {
        Ok(flight.push_job((Kind::Job, self.key(key.encode()?.as_ref())?), OwnedJob::boxed(job))?)
    }
}

macro_rules! operations {
    ($(fn $name:ident($($argument:ident: $type:ty),*) { $request:expr })*) => {$(
        #[doc = concat!("Adds a [`", stringify!($name), "`](Table::", stringify!($name), ").")]
        #[inline(always)]
        pub fn $name(&mut self, $($argument: $type),*) -> Result<usize> {
            self.table.push(&mut self.flight, $request)
        }
    )*};
}

impl<K: Codec + ?Sized, V: Counter> Batch<K, V> {
    operations! {
        fn incr(key: &(impl Encode<K> + ?Sized), delta: i64) {
            Request::new(Kind::Incr, key).number(delta as u64).value(&V::default())
        }
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Batch<K, V> {
    operations! {
        fn get(key: &(impl Encode<K> + ?Sized)) { Request::new(Kind::Get, key) }
        fn contains(key: &(impl Encode<K> + ?Sized)) { Request::new(Kind::Contains, key) }
        fn get_versioned(key: &(impl Encode<K> + ?Sized)) { Request::new(Kind::GetVersioned, key) }
        fn delete(key: &(impl Encode<K> + ?Sized)) { Request::new(Kind::Delete, key) }
        fn take(key: &(impl Encode<K> + ?Sized)) { Request::new(Kind::Take, key) }
        fn put(key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)) {
            Request::new(Kind::Put, key).value(value)
        }
        fn put_if_absent(key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)) {
            Request::new(Kind::PutIfAbsent, key).value(value)
        }
        fn compare_and_set(
            key: &(impl Encode<K> + ?Sized), expected: Option<Version>, value: &(impl Encode<V> + ?Sized)
        ) {
            Request::new(Kind::CompareAndSet, key).number(expected.map_or(0, Version::get)).value(value)
        }
        fn compare_and_delete(key: &(impl Encode<K> + ?Sized), expected: Version) {
            Request::new(Kind::CompareAndDelete, key).number(expected.get())
        }
    }

    /// Adds an [`update`](Table::update). A panic in it is resumed by the run, after all else is done.
    pub fn update(
        &mut self,
        key: &(impl Encode<K> + ?Sized),
        change: impl FnOnce(Option<V::Owned>) -> Option<V::Owned> + Send + 'static,
    ) -> Result<usize> {
        self.table.push_job(&mut self.flight, key, update::replacing(self.table.shape, change))
    }

    /// Adds an [`edit`](Table::edit). A panic in it is resumed by the run, after all else is done.
    pub fn edit(
        &mut self,
        key: &(impl Encode<K> + ?Sized),
        change: impl FnOnce(&mut Draft<'_>) + Send + 'static,
    ) -> Result<usize> {
        self.table.push_job(&mut self.flight, key, update::editing(self.table.shape, change))
    }

    /// Applies the operations added since the last run.
    ///
    /// One that fails does not stop the others. The run then returns the first error, inside
    /// [`Error::Partial`](crate::Error::Partial) if any write was applied, and each answer has its own.
    pub fn run(&mut self) -> Result<()> {
        Mode::Blocking.check()?;
        self.table.fly_blocking(Mode::Blocking, &mut self.flight)
    }

    /// The async twin of [`run`](Self::run). If the future is dropped, the next run goes on with the
    /// same operations, unless one is added first.
    pub async fn run_async(&mut self) -> Result<()> {
        Mode::Async.check()?;
        self.table.fly(Mode::Async, &mut self.flight).await
    }

    /// Like [`run`](Self::run), but the operations for a core whose mailbox is full fail with
    /// [`Error::Full`](crate::Error::Full).
    pub fn try_run(&mut self) -> Result<()> {
        Mode::Trying.check()?;
        self.table.fly_blocking(Mode::Trying, &mut self.flight)
    }

    /// The answer at a position of the last run, or the reason why that operation failed.
    #[inline(always)]
    pub fn answer(&self, position: usize) -> Result<Answer<'_, V>> {
        self.table.answer(&self.flight, position)
    }

    /// The answers of the last run, in the order of their operations.
    #[inline(always)]
    pub fn answers(&self) -> impl ExactSizeIterator<Item = Result<Answer<'_, V>>> {
        (0..self.flight.len()).map(
            #[inline(always)]
            |position| self.answer(position),
        )
    }

    /// The number of operations added since the last run.
    pub fn len(&self) -> usize {
        self.flight.unlaunched().0
    }

    /// Whether none has been added since the last run.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets the operations and the answers.
    pub fn clear(&mut self) {
        self.flight.clear();
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Batch<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let len = self.flight.unlaunched().0;
        f.debug_struct("Batch").field("table", &self.table.name()).field("len", &len).finish()
    }
}
