//! How keys and values become bytes and come back.
//!
//! The built-in encodings sort as their values do, byte by byte.

mod numbers;
#[cfg(feature = "serde")]
mod serde;
mod strings;
mod tuples;

use std::borrow::Borrow;
use std::marker::PhantomData;

#[cfg(feature = "serde")]
pub use self::serde::Serde;
pub use numbers::Counter;

use crate::storage::{Layout, Shape};
use crate::types::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::types::{Error, Result};

/// A type that a table's keys or values can have.
///
/// It is implemented for integers, floats, `bool`, `()`, `[u8; N]`, `[u8]`, `str`, `Vec<u8>`, `String`
/// and tuples of those that are sized. `Serde` wraps any other value. Or implement it yourself:
///
/// ```
/// use coreshard::{Codec, Encode, Result};
///
/// struct UserId(u64);
///
/// impl Codec for UserId {
///     type Owned = Self;
///     const WIDTH: Option<usize> = u64::WIDTH;
///
///     fn type_name() -> String {
///         "UserId".into()
///     }
///
///     fn decode(bytes: &[u8]) -> Result<Self> {
///         u64::decode(bytes).map(Self)
///     }
/// }
///
/// impl Encode<UserId> for UserId {
///     fn encode(&self) -> Result<impl AsRef<[u8]>> {
///         Encode::<u64>::encode(&self.0)
///     }
/// }
/// ```
pub trait Codec: 'static {
    /// What a read returns: `Vec<u8>` for `[u8]`, `String` for `str`, and otherwise the type itself.
    type Owned: Borrow<Self> + Encode<Self> + Send + 'static;

    /// The length of every encoding, if they all have the same. A table whose keys and values both
    /// have one needs no header on its records, and gets code compiled for just those sizes.
    const WIDTH: Option<usize> = None;

    /// For a type that can be a compound key, the length of the partition at the start of an encoding.
    const PARTITION_LEN: Option<fn(&[u8]) -> usize> = None;

    /// A name that changes when the encoding does, and only then. A table is opened by types of the
    /// same names, or not at all.
    fn type_name() -> String;

    /// The value of these bytes.
    fn decode(bytes: &[u8]) -> Result<Self::Owned>;

    /// Lends the value of these bytes. Override it if that needs no allocation and `decode` does.
    #[inline(always)]
    fn view<R>(bytes: &[u8], look: impl FnOnce(&Self) -> R) -> Result<R> {
        Ok(look(Self::decode(bytes)?.borrow()))
    }
}

/// Something that can be given where a table wants a `T`, such as a `String` for a `str`.
pub trait Encode<T: ?Sized> {
    /// The bytes that the equal `T` has. Two keys are the same key if their bytes are.
    fn encode(&self) -> Result<impl AsRef<[u8]>>;
}

/// Something that keys of type `K` can start with: a string, some bytes, or the first parts of a tuple.
pub trait Prefix<K: ?Sized> {
    /// The bytes that the encodings of those keys, and of no others, start with.
    fn encode_prefix(&self) -> Result<impl AsRef<[u8]>>;
}

impl<T: ?Sized, Q: Encode<T> + ?Sized> Encode<T> for &Q {
    #[inline(always)]
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        Q::encode(self)
    }
}

/// Bytes that have the width of their type and are within a limit.
#[inline(always)]
fn checked<T: Codec + ?Sized>(
    bytes: &[u8],
    limit: usize,
    too_large: fn(usize) -> Error,
) -> Result<&[u8]> {
    match T::WIDTH {
        _ if bytes.len() > limit => Err(too_large(bytes.len())),
        Some(width) if bytes.len() != width => Err(wrong_width::<T>(bytes.len())),
        _ => Ok(bytes),
    }
}

#[cold]
fn wrong_width<T: Codec + ?Sized>(len: usize) -> Error {
    Error::codec(format_args!("{} has {} bytes, not {len}", T::type_name(), T::WIDTH.unwrap_or(0)))
}

#[inline(always)]
pub(super) fn checked_key<K: Codec + ?Sized>(bytes: &[u8]) -> Result<&[u8]> {
    checked::<K>(bytes, MAX_KEY_BYTES, Error::KeyTooLarge)
}

#[inline(always)]
pub(super) fn checked_value<V: Codec + ?Sized>(bytes: &[u8]) -> Result<&[u8]> {
    checked::<V>(bytes, MAX_VALUE_BYTES, Error::ValueTooLarge)
}

/// The shape of a table's records, as a constant.
pub(crate) struct Widths<K: ?Sized, V: ?Sized>(PhantomData<fn(&K, &V)>);

impl<K: ?Sized, V: ?Sized> Default for Widths<K, V> {
    #[inline(always)]
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Widths<K, V> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: ?Sized, V: ?Sized> Copy for Widths<K, V> {}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Shape for Widths<K, V> {
    #[inline(always)]
    fn layout(self) -> Layout {
        Layout { key: K::WIDTH, value: V::WIDTH }
    }
}
