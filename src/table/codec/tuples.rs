//! Tuples: their parts in a row.
//!
//! A part of no fixed width, unless it is the last, has each `00` written as `00 ff` and ends in
//! `00 00`. That keeps parts apart and tuples in order.

use super::{Codec, Encode, checked};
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

            fn type_name() -> String {
                format!("({})", [$($part::type_name()),*].join(", "))
            }

            #[inline]
            fn decode(mut bytes: &[u8]) -> Result<Self> {
                Ok(($(read_part::<$part>(&mut bytes, $place == $last)?,)*))
            }
        }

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
