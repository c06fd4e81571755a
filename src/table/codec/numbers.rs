//! Types of one width. Numbers are big-endian, and biased so that the least is all zeros.

use super::{Codec, Encode, wrong_width};
use crate::types::{Error, Result};

/// An integer type that [`Table::incr`](crate::Table::incr) can add to: any of up to 64 bits.
pub trait Counter: Codec<Owned = Self> + Encode<Self> + Default + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! fixed {
    ($type:ty, $width:expr, |$value:ident| $encode:expr, |$bytes:ident| $decode:expr) => {
        impl Codec for $type {
            type Owned = Self;
            const WIDTH: Option<usize> = Some($width);

            fn type_name() -> String {
                stringify!($type).into()
            }

            #[inline(always)]
            fn decode(bytes: &[u8]) -> Result<Self> {
                let $bytes: [u8; $width] =
                    bytes.try_into().map_err(|_| wrong_width::<Self>(bytes.len()))?;
                $decode
            }
        }

        impl Encode<$type> for $type {
            #[inline(always)]
            fn encode(&self) -> Result<impl AsRef<[u8]>> {
                let $value = *self;
                Ok::<[u8; $width], _>($encode)
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        fixed!(
            $type,
            size_of::<$type>(),
            |value| (value ^ <$type>::MIN).to_be_bytes(),
            |bytes| Ok(Self::from_be_bytes(bytes) ^ Self::MIN)
        );
    )*};
}

macro_rules! counters {
    ($($type:ty),*) => {$(
        integers!($type);
        impl sealed::Sealed for $type {}
        impl Counter for $type {}
    )*};
}

/// In the order of `total_cmp`: all bits of a negative number are flipped, and the sign of any other.
macro_rules! floats {
    ($($type:ty: $bits:ty),*) => {$(
        fixed!(
            $type,
            size_of::<$type>(),
            |value| {
                let bits = value.to_bits() as $bits;
                (if bits < 0 { !bits } else { bits ^ <$bits>::MIN }).to_be_bytes()
            },
            |bytes| {
                let bits = <$bits>::from_be_bytes(bytes);
                Ok(Self::from_bits((if bits < 0 { bits ^ <$bits>::MIN } else { !bits }) as _))
            }
        );
    )*};
}

counters!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
integers!(u128, i128);
floats!(f32: i32, f64: i64);
fixed!((), 0, |_unit| [], |_nothing| Ok(()));
fixed!(bool, 1, |value| [value.into()], |bytes| match bytes {
    [byte @ (0 | 1)] => Ok(byte == 1),
    [byte] => Err(Error::codec(format_args!("{byte} is not a bool"))),
});

impl<const N: usize> Codec for [u8; N] {
    type Owned = Self;
    const WIDTH: Option<usize> = Some(N);

    fn type_name() -> String {
        format!("[u8; {N}]")
    }

    #[inline(always)]
    fn decode(bytes: &[u8]) -> Result<Self> {
        Self::view(bytes, |array| *array)
    }

    #[inline(always)]
    fn view<R>(bytes: &[u8], look: impl FnOnce(&Self) -> R) -> Result<R> {
        Ok(look(bytes.try_into().map_err(|_| wrong_width::<Self>(bytes.len()))?))
    }
}

impl<const N: usize> Encode<[u8; N]> for [u8; N] {
    #[inline(always)]
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        Ok(self)
    }
}
