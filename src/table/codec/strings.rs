//! Bytes and text, which are stored as they are.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Codec, Encode, Prefix};
use crate::types::{Error, Result};

impl Codec for [u8] {
    type Owned = Vec<u8>;

    fn type_name() -> String {
        "[u8]".into()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Vec<u8>> {
        let mut owned = Vec::new();
        owned.try_reserve_exact(bytes.len())?;
        owned.extend_from_slice(bytes);
        Ok(owned)
    }

    #[inline(always)]
    fn view<R>(bytes: &[u8], look: impl FnOnce(&Self) -> R) -> Result<R> {
        Ok(look(bytes))
    }
}

impl Codec for str {
    type Owned = String;

    fn type_name() -> String {
        "str".into()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<String> {
        String::from_utf8(<[u8]>::decode(bytes)?).map_err(Error::codec)
    }

    #[inline(always)]
    fn view<R>(bytes: &[u8], look: impl FnOnce(&Self) -> R) -> Result<R> {
        Ok(look(str::from_utf8(bytes).map_err(Error::codec)?))
    }
}

/// The owned types are the same to a table as the borrowed ones, and can stand in tuples.
macro_rules! owned_twins {
    ($($owned:ty: $borrowed:ty),*) => {$(
        impl Codec for $owned {
            type Owned = Self;

            fn type_name() -> String {
                <$borrowed>::type_name()
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self> {
                <$borrowed>::decode(bytes)
            }
        }
    )*};
}

owned_twins!(Vec<u8>: [u8], String: str);

macro_rules! prefixes {
    ($([$($generics:tt)*] $key:ty: $like:ty),*) => {$(
        impl<Q: Encode<$like> + ?Sized, $($generics)*> Prefix<$key> for Q {
            fn encode_prefix(&self) -> Result<impl AsRef<[u8]>> {
                self.encode()
            }
        }
    )*};
}

prefixes!([] str: str, [] String: str, [] [u8]: [u8], [] Vec<u8>: [u8], [const N: usize] [u8; N]: [u8]);

macro_rules! encode_as {
    ($targets:tt: $($source:ty),*) => {$( encode_as!(@each $targets [] $source); )*};
    (@each [$($target:ty),*] $generics:tt $source:ty) => {$( encode_as!(@one $target, $generics $source); )*};
    (@one $target:ty, [$($generics:tt)*] $source:ty) => {
        impl<$($generics)*> Encode<$target> for $source {
            #[inline(always)]
            fn encode(&self) -> Result<impl AsRef<[u8]>> {
                Ok(AsRef::<[u8]>::as_ref(&self[..]))
            }
        }
    };
}

encode_as!([str, String, [u8], Vec<u8>]: str, String, Box<str>, Arc<str>, Cow<'_, str>);
encode_as!([[u8], Vec<u8>]: [u8], Vec<u8>, Box<[u8]>, Arc<[u8]>, Cow<'_, [u8]>);
encode_as!(@each [[u8], Vec<u8>] [const N: usize] [u8; N]);
