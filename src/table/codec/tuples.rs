//! Tuples: their parts in a row.
//!
//! A part of no fixed width, unless it is the last, has each `00` written as `00 ff` and ends in
//! `00 00`. That keeps parts apart and tuples in order.

use super::{Codec, Encode, Prefix, checked};
use crate::types::{Error, Pooled, Result};

#[inline(always)]
fn write_part<T: Codec>(part: &impl Encode<T>, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
    let encoded = part.encode()?;
    let bytes = checked::<T>(encoded.as_ref(), usize::MAX, Error::ValueTooLarge)?;
    out.try_reserve(bytes.len() + 2)?;
    if is_last || T::WIDTH.is_some() {
        out.extend_from_slice(bytes);
        return Ok(());
    }
    for piece in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(piece);
        out.extend(piece.ends_with(&[0]).then_some(0xff));
    }
    out.extend_from_slice(&[0, 0]);
    Ok(())
}

#[inline(always)]
fn read_part<T: Codec>(bytes: &mut &[u8], is_last: bool) -> Result<T::Owned> {
    let malformed = || Error::codec("a tuple's part has no end");
    if let Some(width) = if is_last { Some(bytes.len()) } else { T::WIDTH } {
        return T::decode(bytes.split_off(..width).ok_or_else(malformed)?);
    }
    let mut part = Pooled::<Vec<u8>>::default();
    loop {
        let zero = bytes.iter().position(|&byte| byte == 0).ok_or_else(malformed)?;
        part.extend_from_slice(&bytes[..zero]);
        match bytes.split_off(..zero + 2).and_then(<[u8]>::last) {
            Some(0) => return T::decode(&part),
            Some(0xff) => part.push(0),
            _ => return Err(malformed()),
        }
    }
}

/// The length of the first part, with its end mark.
fn first_part_len<T: Codec>(bytes: &[u8]) -> usize {
    T::WIDTH.unwrap_or_else(|| {
        // An escaped zero is followed by `ff`, so the first two zeros in a row are the end.
        bytes.windows(2).position(|pair| pair == [0, 0]).map_or(bytes.len(), |end| end + 2)
    })
}

/// Implements `Prefix` for each number of leading parts, moving one part at a time to the taken ones.
macro_rules! prefixes {
    ($last:tt $all:tt [$($taken:tt)*]) => {};
    ($last:tt [$($all:ident)*] [$($place:tt $part:ident $given:ident)*] $next_place:tt $next:ident $next_given:ident $($rest:tt)*) => {
        impl<$($all: Codec,)* $($given: Encode<$part>,)* $next_given: Encode<$next>> Prefix<($($all,)*)> for ($($given,)* $next_given,) {
            fn encode_prefix(&self) -> Result<impl AsRef<[u8]>> {
                let mut out = Pooled::<Vec<u8>>::default();
                $(write_part::<$part>(&self.$place, false, &mut out)?;)*
                write_part::<$next>(&self.$next_place, $next_place == $last, &mut out)?;
                Ok(out)
            }
        }
        prefixes!($last [$($all)*] [$($place $part $given)* $next_place $next $next_given] $($rest)*);
    };
}

macro_rules! tuple {
    ($last:tt: $($place:tt $part:ident $given:ident),*) => {
        impl<$($part: Codec<Owned = $part> + Encode<$part> + Send),*> Codec for ($($part,)*) {
            type Owned = Self;
            const WIDTH: Option<usize> = {
                let mut sum = Some(0);
                $(sum = match (sum, $part::WIDTH) {
                    (Some(sum), Some(width)) => Some(sum + width),
                    _ => None,
                };)*
                sum
            };

            const PARTITION_LEN: Option<fn(&[u8]) -> usize> = Some(first_part_len::<A>);

            fn type_name() -> String {
                format!("({})", [$($part::type_name()),*].join(", "))
            }

            #[inline]
            fn decode(mut bytes: &[u8]) -> Result<Self> {
                Ok(($(read_part::<$part>(&mut bytes, $place == $last)?,)*))
            }
        }

        prefixes!($last [$($part)*] [] $($place $part $given)*);

        impl<$($part: Codec, $given: Encode<$part>),*> Encode<($($part,)*)> for ($($given,)*) {
            #[inline]
            fn encode(&self) -> Result<impl AsRef<[u8]>> {
                let mut out = Pooled::<Vec<u8>>::default();
                $(write_part::<$part>(&self.$place, $place == $last, &mut out)?;)*
                Ok(out)
            }
        }
    };
}

tuple!(1: 0 A QA, 1 B QB);
tuple!(2: 0 A QA, 1 B QB, 2 C QC);
tuple!(3: 0 A QA, 1 B QB, 2 C QC, 3 D QD);
tuple!(4: 0 A QA, 1 B QB, 2 C QC, 3 D QD, 4 E QE);
tuple!(5: 0 A QA, 1 B QB, 2 C QC, 3 D QD, 4 E QE, 5 F QF);
