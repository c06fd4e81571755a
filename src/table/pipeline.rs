//! Writes that are sent without waiting: one group fills while the one before it is under way.

use std::fmt;

use super::call::{self, Mode, Request};
use super::{Codec, Counter, Draft, Encode, Table, update};
use crate::dispatch::{Flight, Progress};
use crate::runtime;
use crate::shard::{Kind, role};
use crate::types::{Error, Outcome, Pooled, Result};

/// A group is sent when it has this many operations or bytes.
const GROUP_OPERATIONS: usize = 256;
const GROUP_BYTES: usize = 256 << 10;

/// A stream of writes to one table that do not wait for their replies. From [`Table::pipeline`].
///
/// Writes to one key are applied in order. They are sent in groups of 256, and other calls are sure to
/// see them only after [`flush`](Self::flush). A write waits only when the group before its own is
/// still under way, and an error from it means that it alone was not taken. A write that fails later,
/// at its shard, is reported by the next flush.
///
/// Dropping a pipeline flushes it: at once where the thread may block, and otherwise in a task on a
/// core. An error is then only logged, so flush first.
///
/// ```
/// # fn main() -> coreshard::Result<()> {
/// let squares = coreshard::Store::builder().open()?.table::<u64, u64>("squares")?;
/// let mut pipeline = squares.pipeline();
/// for n in 0..1000 {
///     pipeline.put(&n, &(n * n))?;
/// }
/// pipeline.flush()?;
/// assert_eq!(squares.len()?, 1000);
/// # Ok(()) }
/// ```
pub struct Pipeline<K: Codec + ?Sized, V: Codec + ?Sized>(Option<Groups<K, V>>);

struct Groups<K: ?Sized, V: ?Sized> {
    table: Table<K, V>,
    filling: Pooled<Box<Flight>>,
    /// Never given up, not even after a timeout, since later writes could then overtake it.
    flying: Pooled<Box<Flight>>,
    /// The first since the last flush.
    failure: Option<Error>,
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// An empty pipeline.
    pub fn pipeline(&self) -> Pipeline<K, V> {
        let (filling, flying) = Default::default();
        Pipeline(Some(Groups { table: self.clone(), filling, flying, failure: None }))
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Groups<K, V> {
    #[inline(always)]
    fn is_full(&self) -> bool {
        let (operations, bytes) = self.filling.unlaunched();
        operations >= GROUP_OPERATIONS || bytes >= GROUP_BYTES
    }

    /// Does this thread's share of the group under way, and says whether the group has landed.
    async fn push_on(&mut self) -> bool {
        loop {
            match self.flying.advance(self.table.route()) {
                Progress::Working => runtime::end_turn(GROUP_OPERATIONS).await,
                progress => return progress == Progress::Landed,
            }
        }
    }

    /// Sees the group under way to its end, and keeps its failure for the flush.
    async fn land(&mut self, mode: Mode, outcome: Outcome) -> Result<()> {
        if self.flying.is_flying() {
            if mode == Mode::Trying && !self.push_on().await {
                return Err(Error::Full);
            }
            if !self.table.waiter(mode).land(&mut self.flying).await {
                return Err(Error::Timeout(outcome));
            }
        }
        // Taken out first, so that a closure's panic is resumed once and not by every later call.
        let failure = std::mem::take(&mut self.flying).verdict(self.table.route()).err();
        self.failure = self.failure.take().or(failure);
        Ok(())
    }

    /// Sends the group that is filling, once the one before it has landed.
    async fn send(&mut self, mode: Mode, outcome: Outcome) -> Result<()> {
        self.land(mode, outcome).await?;
        std::mem::swap(&mut self.filling, &mut self.flying);
        self.table.launch(Mode::Async, &mut self.flying);
        self.push_on().await;
        Ok(())
    }

    async fn make_room(&mut self, mode: Mode) -> Result<()> {
        self.table.check_open(mode)?;
        self.send(mode, Outcome::NotApplied).await
    }

    #[inline(always)]
    fn with_room(&mut self, mode: Mode) -> Result<&mut Self> {
        mode.check()?;
        if self.is_full() {
            call::block_on(self.make_room(mode))?;
        }
        Ok(self)
    }

    async fn flush(&mut self, mode: Mode) -> Result<()> {
        mode.check()?;
        self.send(mode, Outcome::Unknown).await?;
        self.land(mode, Outcome::Unknown).await?;
        self.failure.take().map_or(Ok(()), |failure| Err(failure.into_partial()))
    }
}

/// Makes the blocking, async and `try_` forms of each write.
macro_rules! writes {
    ($(
        fn $name:ident, $name_async:ident, $try_name:ident($($argument:ident: $type:ty),*) {
            |$table:ident, $flight:ident| $push:expr
        }
    )*) => {$(
        #[doc = concat!("Sends a [`", stringify!($name), "`](Table::", stringify!($name), ").")]
        #[inline]
        pub fn $name(&mut self, $($argument: $type),*) -> Result<()> {
            let Groups { table: $table, filling: $flight, .. } = self.groups().with_room(Mode::Blocking)?;
            $push.map(drop)
        }

        #[doc = concat!("The async twin of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        #[inline]
        pub async fn $name_async(&mut self, $($argument: $type),*) -> Result<()> {
            Mode::Async.check()?;
            let groups = self.groups();
            if groups.is_full() {
                groups.make_room(Mode::Async).await?;
            }
            let Groups { table: $table, filling: $flight, .. } = groups;
            $push.map(drop)
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), but fails ")]
        /// with [`Error::Full`] rather than wait.
        #[inline]
        pub fn $try_name(&mut self, $($argument: $type),*) -> Result<()> {
            let Groups { table: $table, filling: $flight, .. } = self.groups().with_room(Mode::Trying)?;
            $push.map(drop)
        }
    )*};
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Pipeline<K, V> {
    #[inline(always)]
    fn groups(&mut self) -> &mut Groups<K, V> {
        self.0.as_mut().expect("only a drop takes the groups")
    }

    writes! {
        fn put, put_async, try_put(key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)) {
            |table, flight| table.push(flight, Request::new(Kind::Put, key).value(value))
        }
        fn put_if_absent, put_if_absent_async, try_put_if_absent(
            key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)
        ) {
            |table, flight| table.push(flight, Request::new(Kind::PutIfAbsent, key).value(value))
        }
        fn delete, delete_async, try_delete(key: &(impl Encode<K> + ?Sized)) {
            |table, flight| table.push(flight, Request::new(Kind::Delete, key))
        }
        fn update, update_async, try_update(
            key: &(impl Encode<K> + ?Sized),
            change: impl FnOnce(Option<V::Owned>) -> Option<V::Owned> + Send + 'static
        ) {
            |table, flight| table.push_job(flight, key, update::replacing(table.shape, change))
        }
        fn edit, edit_async, try_edit(
            key: &(impl Encode<K> + ?Sized), change: impl FnOnce(&mut Draft<'_>) + Send + 'static
        ) {
            |table, flight| table.push_job(flight, key, update::editing(table.shape, change))
        }
    }

    /// Waits until every write so far has been applied. If any has failed since the last flush, it
    /// returns the first such error inside [`Error::Partial`]. After a timeout it can be called again.
    pub fn flush(&mut self) -> Result<()> {
        call::block_on(self.groups().flush(Mode::Blocking))
    }

    /// The async twin of [`flush`](Self::flush).
    pub async fn flush_async(&mut self) -> Result<()> {
        self.groups().flush(Mode::Async).await
    }
}

impl<K: Codec + ?Sized, V: Counter> Pipeline<K, V> {
    writes! {
        fn incr, incr_async, try_incr(key: &(impl Encode<K> + ?Sized), delta: i64) {
            |table, flight| table.push(flight, Request::new(Kind::Incr, key).number(delta as u64).value(&V::default()))
        }
    }
}

/// The flush of a pipeline that was dropped. If its core is removed first, it is dropped again and so
/// goes to another.
async fn flush_and_log<K: Codec + ?Sized, V: Codec + ?Sized>(groups: Groups<K, V>, mode: Mode) {
    let mut pipeline = Pipeline(Some(groups));
    pipeline.groups().table.timeout = None;
    log_loss(pipeline.groups().flush(mode).await);
    pipeline.0 = None;
}

fn log_loss(flushed: Result<()>) {
    if let Err(error) = flushed {
        tracing::warn!(%error, "a dropped pipeline lost writes");
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Drop for Pipeline<K, V> {
    fn drop(&mut self) {
        let has_writes = |groups: &Groups<K, V>| {
            groups.filling.len() + groups.flying.len() > 0 || groups.failure.is_some()
        };
        let Some(groups) = self.0.take().filter(has_writes) else { return };
        // A flush may resume a closure's panic, which during another panic would abort.
        if role::check_call(true).is_ok() && !std::thread::panicking() {
            return futures_lite::future::block_on(flush_and_log(groups, Mode::Blocking));
        }
        let store = groups.table.store.clone();
        let spawner = store
            .current_core()
            .into_iter()
            .chain(store.cores())
            .find_map(|core| store.spawner(core).ok());
        let flush = || flush_and_log(groups, Mode::Async);
        log_loss(spawner.ok_or(Error::Closed).and_then(|core| core.spawn(flush)).map(drop));
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> fmt::Debug for Pipeline<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.0.as_ref().map_or("", |groups| groups.table.name());
        f.debug_struct("Pipeline").field("table", &table).finish_non_exhaustive()
    }
}
