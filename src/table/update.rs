//! The calls that change one key by a closure, which runs once while it has the key's shard.

use super::call::Mode;
use super::{Codec, Draft, Encode, Table, Widths, codec};
use crate::shard::{Kind, Site};
use crate::storage::Scratch;
use crate::types::Result;

/// The job of `update_with`.
#[inline(always)]
pub(super) fn updating<K: Codec + ?Sized, V: Codec + ?Sized, R>(
    shape: Widths<K, V>,
    change: impl FnOnce(&mut Option<V::Owned>) -> R,
) -> impl FnOnce(Site<'_>) -> Result<R> {
    #[inline(always)]
    move |site: Site<'_>| {
        let mut scratch = Scratch::default();
        let (stored, record) = site.open(shape, &mut scratch)?;
        let mut value = stored.map(V::decode).transpose()?;
        let result = change(&mut value);
        let encoded = value.as_ref().map(Encode::<V>::encode).transpose()?;
        record.commit(
            encoded.as_ref().map(|bytes| codec::checked_value::<V>(bytes.as_ref())).transpose()?,
        )?;
        Ok(result)
    }
}

/// The job of `update`.
#[inline(always)]
pub(super) fn replacing<K: Codec + ?Sized, V: Codec + ?Sized>(
    shape: Widths<K, V>,
    change: impl FnOnce(Option<V::Owned>) -> Option<V::Owned>,
) -> impl FnOnce(Site<'_>) -> Result<()> {
    updating(shape, |value| *value = change(value.take()))
}

/// The job of `edit`.
#[inline(always)]
pub(super) fn editing<K: Codec + ?Sized, V: Codec + ?Sized, R>(
    shape: Widths<K, V>,
    change: impl FnOnce(&mut Draft<'_>) -> R,
) -> impl FnOnce(Site<'_>) -> Result<R> {
    #[inline(always)]
    move |site: Site<'_>| {
        let mut scratch = Scratch::default();
        let (stored, record) = site.open(shape, &mut scratch)?;
        let mut draft = Draft::new(stored);
        let result = change(&mut draft);
        if draft.is_changed() {
            let bytes = draft.get().map(codec::checked_value::<V>).transpose()?;
            bytes.map(|bytes| V::view(bytes, |_| ())).transpose()?;
            record.commit(bytes)?;
        }
        Ok(result)
    }
}

/// Makes the blocking, async and `try_` forms of each call.
macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        fn $name:ident, $name_async:ident, $try_name:ident $(<$generic:ident>)?
            ($($closure:tt)*) -> $result:ty { $job:ident }
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name $(<$generic: Send>)? (
            &self,
            key: &(impl Encode<K> + ?Sized),
            change: impl Send + $($closure)*,
        ) -> Result<$result> {
            self.visit(Mode::Blocking, key, $job(self.shape, change))
        }

        #[doc = concat!("The async twin of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        #[inline]
        pub async fn $name_async $(<$generic: Send + 'static>)? (
            &self,
            key: &(impl Encode<K> + ?Sized),
            change: impl Send + 'static + $($closure)*,
        ) -> Result<$result> {
            let visit = self.visit_async((Kind::Job, self.key(key.encode()?.as_ref())?), $job(self.shape, change));
            visit.await
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), but fails ")]
        /// with [`Error::Full`](crate::Error::Full) rather than wait for room in a mailbox.
        #[inline]
        pub fn $try_name $(<$generic: Send>)? (
            &self,
            key: &(impl Encode<K> + ?Sized),
            change: impl Send + $($closure)*,
        ) -> Result<$result> {
            self.visit(Mode::Trying, key, $job(self.shape, change))
        }
    )*};
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    calls! {
        /// Replaces a key's value by what `change` makes of it, atomically. `None` stands for no
        /// value, so returning it deletes the key.
        ///
        /// The closure runs once, on this thread or on the key's core, and other writes to its shard
        /// wait meanwhile: keep it short. It cannot call the store. If it panics, nothing changes
        /// and the panic is resumed here.
        fn update, update_async, try_update(FnOnce(Option<V::Owned>) -> Option<V::Owned>) -> () {
            replacing
        }

        /// Like [`update`](Self::update), but `change` alters the value in place and returns a result
        /// of its own.
        ///
        /// ```
        /// # fn main() -> coreshard::Result<()> {
        /// let tokens = coreshard::Store::builder().open()?.table::<str, u32>("tokens")?;
        /// let admitted = tokens.update_with("client", |left| {
        ///     let left = left.get_or_insert(10);
        ///     left.checked_sub(3).map(|rest| *left = rest).is_some()
        /// })?;
        /// assert_eq!((admitted, tokens.get("client")?), (true, Some(7)));
        /// # Ok(()) }
        /// ```
        fn update_with, update_with_async, try_update_with<R>(FnOnce(&mut Option<V::Owned>) -> R) -> R {
            updating
        }

        /// Like [`update_with`](Self::update_with), but on the value's bytes and with no allocation.
        /// Bytes that are not a valid `V` are refused.
        ///
        /// ```
        /// # fn main() -> coreshard::Result<()> {
        /// let logs = coreshard::Store::builder().open()?.table::<u64, str>("logs")?;
        /// logs.put(&1, "opened")?;
        /// let length = logs.edit(&1, |draft| {
        ///     let line = draft.get_or_insert();
        ///     line.extend_from_slice(b", closed");
        ///     line.len()
        /// })?;
        /// assert_eq!(length, "opened, closed".len());
        /// # Ok(()) }
        /// ```
        fn edit, edit_async, try_edit<R>(FnOnce(&mut Draft<'_>) -> R) -> R {
            editing
        }
    }
}
