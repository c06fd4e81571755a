//! The calls on one key that take no write closure. Each is a request and a reading of its answer.

use super::call::{Mode, Request};
use super::{Codec, Conflict, Counter, Encode, Table};
use crate::shard::Kind;
use crate::types::{Error, Result, Version};

/// Makes the blocking, async and `try_` forms of each call.
macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        fn $name:ident, $name_async:ident, $try_name:ident $(<$generic:ident>)?
            ($($argument:ident: $type:ty),*) -> $result:ty { $request:expr, $finish:expr }
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name $(<$generic>)? (&self, $($argument: $type),*) -> Result<$result> {
            self.finish(Mode::Blocking, self.start(Mode::Blocking, $request, $finish)?)
        }

        #[doc = concat!("The async twin of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        #[inline]
        pub async fn $name_async $(<$generic>)? (&self, $($argument: $type),*) -> Result<$result> {
            let call = self.start(Mode::Async, $request, $finish)?;
            self.finish_async(call).await
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), but fails ")]
        /// with [`Error::Full`] rather than wait for room in a mailbox.
        #[inline]
        pub fn $try_name $(<$generic>)? (&self, $($argument: $type),*) -> Result<$result> {
            self.finish(Mode::Trying, self.start(Mode::Trying, $request, $finish)?)
        }
    )*};
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    calls! {
        /// The value of a key.
        fn get, get_async, try_get(key: &(impl Encode<K> + ?Sized)) -> Option<V::Owned> {
            Request::new(Kind::Get, key), |answer| answer.value()
        }

        /// Lends the value of a key to `look`, with no allocation. `look` runs once, on the calling
        /// thread and on a copy, so it holds nothing up and may call the store.
        fn get_with, get_with_async, try_get_with<R>(
            key: &(impl Encode<K> + ?Sized), look: impl FnOnce(&V) -> R
        ) -> Option<R> {
            Request::new(Kind::Get, key), |answer| answer.value_with(look)
        }

        /// Whether a key has a value.
        fn contains, contains_async, try_contains(key: &(impl Encode<K> + ?Sized)) -> bool {
            Request::new(Kind::Contains, key), |answer| Ok(answer.found())
        }

        /// Gives a key a value, in place of any that it had.
        fn put, put_async, try_put(
            key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)
        ) -> () {
            Request::new(Kind::Put, key).value(value), |_| Ok(())
        }

        /// Gives a key a value unless it has one, and says whether it did.
        fn put_if_absent, put_if_absent_async, try_put_if_absent(
            key: &(impl Encode<K> + ?Sized), value: &(impl Encode<V> + ?Sized)
        ) -> bool {
            Request::new(Kind::PutIfAbsent, key).value(value), |answer| Ok(!answer.found())
        }

        /// Removes a key, and says whether it was there.
        fn delete, delete_async, try_delete(key: &(impl Encode<K> + ?Sized)) -> bool {
            Request::new(Kind::Delete, key), |answer| Ok(answer.found())
        }

        /// Removes a key, and returns the value that it had.
        fn take, take_async, try_take(key: &(impl Encode<K> + ?Sized)) -> Option<V::Owned> {
            Request::new(Kind::Take, key), |answer| answer.value().map_err(Error::into_partial)
        }

        /// The value of a key and its version, which any later write changes.
        ///
        /// A record has no version until this or a compare-and-set asks for one. From then on it
        /// takes up to 16 bytes more, so the first call can fail with [`Error::OutOfMemory`].
        fn get_versioned, get_versioned_async, try_get_versioned(
            key: &(impl Encode<K> + ?Sized)
        ) -> Option<(V::Owned, Version)> {
            Request::new(Kind::GetVersioned, key), |answer| Ok(answer.value()?.zip(answer.version()))
        }

        /// Gives a key a value if it is still at `expected`, or still absent if that is `None`.
        /// Returns the new version.
        fn compare_and_set, compare_and_set_async, try_compare_and_set(
            key: &(impl Encode<K> + ?Sized), expected: Option<Version>, value: &(impl Encode<V> + ?Sized)
        ) -> Result<Version, Conflict> {
            Request::new(Kind::CompareAndSet, key).number(expected.map_or(0, Version::get)).value(value),
            |answer| Ok(answer.version().ok_or(Conflict))
        }

        /// Removes a key if it is still at `expected`.
        fn compare_and_delete, compare_and_delete_async, try_compare_and_delete(
            key: &(impl Encode<K> + ?Sized), expected: Version
        ) -> Result<(), Conflict> {
            Request::new(Kind::CompareAndDelete, key).number(expected.get()),
            |answer| Ok(if answer.conflicted() { Err(Conflict) } else { Ok(()) })
        }
    }
}

impl<K: Codec + ?Sized, V: Counter> Table<K, V> {
    calls! {
        /// Adds `delta` to a counter, which starts at 0, and returns the new count. Past the range
        /// of `V` it fails with [`Error::Overflow`].
        fn incr, incr_async, try_incr(key: &(impl Encode<K> + ?Sized), delta: i64) -> V {
            Request::new(Kind::Incr, key).number(delta as u64).value(&V::default()),
            |answer| answer.value()?.ok_or(Error::Overflow)
        }
    }
}
