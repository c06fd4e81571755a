//! The built-in encodings: they come back as they went in, sort as their values do, and refuse junk.

use std::fmt::Debug;

use coreshard::{Codec, Encode, Error};
use rand::RngExt;

use crate::support::Setup;
use crate::support::calls::{Raw, encoded};
use crate::support::workload::random;

/// Takes values in rising order.
fn rise_and_come_back<T: Codec<Owned = T> + Encode<T> + Debug>(values: &[T]) {
    let all: Vec<_> = values.iter().map(encoded::<T>).collect();
    assert!(all.is_sorted_by(|a, b| a < b), "{} is out of order", T::type_name());
    for (value, bytes) in values.iter().zip(&all) {
        // By their text, which tells the zeros of a float apart and equates its NaNs.
        assert_eq!(format!("{:?}", T::decode(bytes).unwrap()), format!("{value:?}"));
        assert_eq!(T::WIDTH.unwrap_or(bytes.len()), bytes.len());
    }
}

fn in_order<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    std::collections::BTreeSet::from_iter(values).into_iter().collect()
}

#[test]
fn integers_sort_by_their_bytes() {
    let mut random = random(0);
    macro_rules! check {
        ($($type:ty),*) => {$(
            let any = (0..200).map(|turn| (random.random::<i128>() >> (turn % 128)) as $type);
            rise_and_come_back(&in_order(any.chain([<$type>::MIN, 0, 1, !0, <$type>::MAX])));
        )*};
    }
    check!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
}

#[test]
fn floats_sort_in_their_total_order() {
    macro_rules! check {
        ($($type:ident),*) => {$(
            let upper = [0.0, $type::from_bits(1), 1.0, 1.5, $type::MAX, $type::INFINITY, $type::NAN];
            rise_and_come_back(&Vec::from_iter(upper.iter().rev().map(|x| -x).chain(upper)));
        )*};
    }
    check!(f32, f64);
}

#[test]
fn flags_arrays_and_text_sort_by_their_bytes() {
    rise_and_come_back(&[()]);
    rise_and_come_back(&[false, true]);
    rise_and_come_back(&[[0, 0, 255], [0, 1, 0], [255, 0, 0]]);
    rise_and_come_back(&["", "\0", "a", "a\0", "ab", "é", "😀"].map(String::from));
}

#[test]
fn tuples_keep_their_parts_apart_and_in_order_despite_zero_bytes() {
    let parts: Vec<Vec<u8>> = [
        &[][..],
        &[0],
        &[0, 0],
        &[0, 1],
        &[0, 255],
        &[0, 255, 0],
        &[1],
        &[1, 0],
        &[255],
        &[255, 0],
    ]
    .map(Vec::from)
    .into();
    let pairs = || parts.iter().flat_map(|a| parts.iter().map(move |b| (a.clone(), b.clone())));
    rise_and_come_back(&in_order(pairs()));
    let with_number =
        |(a, b): (Vec<u8>, Vec<u8>)| [i8::MIN, 0, i8::MAX].map(|n| (a.clone(), n, b.clone()));
    rise_and_come_back(&in_order(pairs().flat_map(with_number)));
    rise_and_come_back(&in_order(pairs().flat_map(|pair| [0, 255u8].map(|n| (pair.clone(), n)))));
    rise_and_come_back(&[(0u8, -1i16, (), true, 9u32, [7]), (0, 0, (), false, 0, [0])]);
}

#[test]
fn bytes_that_no_value_has_are_refused() {
    let refusals = [
        u32::decode(&[1, 2, 3]).err(),
        bool::decode(&[2]).err(),
        <[u8; 2]>::decode(&[1]).err(),
        str::decode(&[0xff]).err(),
        <(u16, u8)>::decode(&[1]).err(),
        <(String, u8)>::decode(b"no end").err(),
        <(String, u8)>::decode(&[b'a', 0]).err(),
        <(String, u8)>::decode(&[b'a', 0, 7, 1]).err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Some(Error::Codec(_)))), "{refusals:?}");
}

#[test]
fn borrowed_and_owned_forms_are_the_same_key() {
    let store = Setup::SHARED.open();
    let table = store.table::<(String, u64), str>("pairs").unwrap();
    table.put(&("a\0b", 7), "text").unwrap();
    let owned = store.table::<(String, u64), String>("pairs").unwrap();
    assert_eq!(owned.get(&(String::from("a\0b"), 7)), Ok(Some("text".into())));
    assert_eq!(owned.get(&("a", 7)), Ok(None));
}

#[test]
fn a_write_of_bytes_that_do_not_fit_the_type_changes_nothing() {
    let store = Setup::SHARED.open();
    let (texts, numbers) =
        (store.table::<u64, str>("texts").unwrap(), crate::support::numbers(&store));
    texts.put(&1, "text").unwrap();
    let refusals = [
        texts.edit(&1, |draft| draft.get_or_insert().push(0xff)),
        numbers.edit(&1, |draft| draft.set(&[1])),
        numbers.put(&1, &Raw(&[0; 9])),
        numbers.put(&Raw(&[0; 7]), &1),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Err(Error::Codec(_)))), "{refusals:?}");
    assert_eq!((texts.get(&1), numbers.len()), (Ok(Some("text".into())), Ok(0)));
}

#[cfg(feature = "serde")]
#[test]
fn serde_values_come_back_and_are_told_apart_by_type() {
    use coreshard::Serde;

    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct User {
        name: String,
        scores: Vec<Option<i32>>,
    }

    let store = Setup::MAIL_ONLY.open();
    let users = store.table::<u64, Serde<User>>("users").unwrap();
    let mut user = User { name: "é\0".into(), scores: vec![None, Some(-1)] };
    users.put(&1, &Serde(&user)).unwrap();
    users.update_with(&1, |stored| stored.as_mut().unwrap().scores.push(Some(2))).unwrap();
    user.scores.push(Some(2));
    assert!(matches!(users.edit(&1, |draft| draft.set(&[9])), Err(Error::Codec(_))));
    assert_eq!(users.get(&1), Ok(Some(Serde(user))));
    assert!(matches!(store.table::<u64, Serde<u8>>("users"), Err(Error::WrongType(_))));
}
