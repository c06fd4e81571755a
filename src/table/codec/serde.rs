//! Any serde type as a value.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, Encode};
use crate::types::{Error, Pooled, Result};

/// Stores any serde type, in the postcard format.
///
/// postcard does not describe itself, so it cannot take `flatten`, `untagged`, `skip_serializing_if`
/// or `serde_json::Value`. As a key, a type must give equal values equal bytes, which a `HashMap`
/// does not.
///
/// ```
/// use coreshard::{Serde, Store, Table};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct User {
///     name: String,
/// }
///
/// # fn main() -> coreshard::Result<()> {
/// let users: Table<u64, Serde<User>> = Store::builder().open()?.table("users")?;
/// users.put(&1, &Serde(User { name: "root".into() }))?;
/// assert_eq!(users.get_with(&1, |user| user.name.len())?, Some(4));
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T: Serialize + DeserializeOwned + Send + 'static> Codec for Serde<T> {
    type Owned = Self;

    fn type_name() -> String {
        format!("Serde<{}>", std::any::type_name::<T>())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map(Self).map_err(Error::codec)
    }
}

fn encode(value: &impl Serialize) -> Result<Pooled<Vec<u8>>> {
    let mut out = Pooled::<Vec<u8>>::default();
    postcard::to_io(value, &mut *out).map_err(Error::codec)?;
    Ok(out)
}

impl<T: Serialize> Encode<Serde<T>> for Serde<T> {
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        encode(&self.0)
    }
}

impl<T: Serialize> Encode<Serde<T>> for Serde<&T> {
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        encode(&self.0)
    }
}

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
