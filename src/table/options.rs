//! A table's settings, and the first layout that they give it.

use std::fmt;
use std::marker::PhantomData;

use super::{Codec, Encode, codec};
use crate::partition::{self, Scheme};
use crate::routing::{Cut, KeyHasher, Order, Token, TokenBytes, Tokenizer};
use crate::shard::{Policy, Roster};
use crate::types::limits::MAX_SHARDS;
use crate::types::{Error, Result};

const DEFAULT_MAX_SHARD_BYTES: u64 = 256 << 20;
const LEAST_MAX_SHARD_BYTES: u64 = 16 << 10;

/// The settings of a table with keys of type `K`, for [`Store::table_with`](crate::Store::table_with).
///
/// ```
/// use coreshard::{Scheme, Store, Table, TableOptions};
///
/// # fn main() -> coreshard::Result<()> {
/// let store = Store::builder().open()?;
/// let by_name = TableOptions::new().scheme(Scheme::KeyRanges).split_points(["h", "q"]);
/// let users: Table<str, u64> = store.table_with("users", by_name)?;
/// let readings: Table<(u32, i64), f64> = store.table_with("readings", TableOptions::new().compound())?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct TableOptions<K: ?Sized> {
    settings: Settings,
    key_type: PhantomData<fn(&K)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    scheme: Option<Scheme>,
    shards: Option<usize>,
    split_points: Vec<Result<Token>>,
    is_compound: bool,
    splits_partitions: bool,
    max_shard_bytes: Option<Option<u64>>,
    partition_len: Option<fn(&[u8]) -> usize>,
}

impl<K: Codec + ?Sized> TableOptions<K> {
    /// The defaults: a hash table whose shards split and merge by size.
    pub fn new() -> Self {
        let settings = Settings { partition_len: K::PARTITION_LEN, ..Settings::default() };
        Self { settings, key_type: PhantomData }
    }

    /// How the table is cut into shards. [`Scheme::KeyRanges`] keeps its keys in order.
    pub fn scheme(mut self, scheme: Scheme) -> Self {
        self.settings.scheme = Some(scheme);
        self
    }

    /// Starts a table of hash ranges with this many shards. One that has keys takes at least 8 KiB. The
    /// default is 32 a core, falling to 4 a core from 64 cores on.
    pub fn shards(mut self, shards: usize) -> Self {
        self.settings.shards = Some(shards);
        self
    }

    /// Starts a key-range table with a shard from each of these keys on, and one below them all. The
    /// default is one shard.
    pub fn split_points(mut self, keys: impl IntoIterator<Item: Encode<K>>) -> Self {
        fn token<K: Codec + ?Sized>(key: impl Encode<K>) -> Result<Token> {
            Ok(Token(TokenBytes::from_slice(codec::checked_key::<K>(key.encode()?.as_ref())?)))
        }
        self.settings.split_points = keys.into_iter().take(MAX_SHARDS).map(token::<K>).collect();
        self
    }

    /// Makes the first part of each key, which must be a tuple, its partition. Partitions are placed
    /// by their hash under any scheme but key ranges. Each sits in one shard, with its keys in order.
    pub fn compound(mut self) -> Self {
        self.settings.is_compound = true;
        self
    }

    /// Like [`compound`](Self::compound), but a partition that outgrows a shard is split by the rest
    /// of its keys. The scheme must be hash ranges.
    pub fn split_partitions(mut self) -> Self {
        self.settings.splits_partitions = true;
        self.compound()
    }

    /// The size at which a shard of hash or key ranges splits by itself. Two that came of such splits
    /// merge when together they have a quarter of it. The default is 256 MiB, and a key-range table
    /// splits sooner while it has fewer than some 16 shards a core.
    pub fn max_shard_bytes(mut self, bytes: u64) -> Self {
        self.settings.max_shard_bytes = Some(Some(bytes));
        self
    }

    /// Leaves all splitting and merging to you. A shard holds at most 16 GiB.
    pub fn manual_splits(mut self) -> Self {
        self.settings.max_shard_bytes = Some(None);
        self
    }

    pub(crate) fn into_settings(self) -> Settings {
        self.settings
    }
}

impl Settings {
    pub(crate) fn policy(&self, hasher: KeyHasher) -> Result<Policy> {
        let scheme = self.scheme.unwrap_or_default();
        let has_ranges = matches!(scheme, Scheme::HashRanges | Scheme::KeyRanges);
        let max_shard_bytes =
            self.max_shard_bytes.unwrap_or(has_ranges.then_some(DEFAULT_MAX_SHARD_BYTES));
        let misfits = [
            ("shards", self.shards.is_some() && scheme != Scheme::HashRanges),
            ("split_points", !self.split_points.is_empty() && scheme != Scheme::KeyRanges),
            ("split_partitions", self.splits_partitions && scheme != Scheme::HashRanges),
            ("compound", self.is_compound && scheme == Scheme::KeyRanges),
            ("max_shard_bytes", max_shard_bytes.is_some() && !has_ranges),
        ];
        if let Some((setting, _)) = misfits.into_iter().find(|&(_, misfits)| misfits) {
            return Err(Error::setting(format!(
                "`{setting}` does not go with the scheme {scheme:?}"
            )));
        }
        if let Some(bytes) = max_shard_bytes.filter(|&bytes| bytes < LEAST_MAX_SHARD_BYTES) {
            return Err(Error::setting(format!(
                "`max_shard_bytes` is {bytes}, and must be at least {LEAST_MAX_SHARD_BYTES}"
            )));
        }
        let order = match self.partition_len {
            _ if scheme == Scheme::KeyRanges => Order::Keys,
            _ if !self.is_compound => Order::Hashes,
            Some(partition_len) => {
                Order::Partitions { partition_len, can_split: self.splits_partitions }
            }
            None => return Err(Error::setting("`compound` needs keys that are tuples")),
        };
        let (tokenizer, first_shards) = (Tokenizer { hasher, order }, self.shards);
        Ok(Policy { scheme, tokenizer, max_shard_bytes, first_shards })
    }

    pub(crate) fn first_layout(&self, roster: &Roster, turn: usize) -> Result<Vec<Cut>> {
        let (scheme, shares) = (self.scheme.unwrap_or_default(), roster.shares());
        scheme.check(&shares)?;
        let mut starts = self
            .split_points
            .iter()
            .cloned()
            .chain([Ok(Token::default())])
            .collect::<Result<Vec<_>>>()?;
        starts.sort();
        starts.dedup();
        let default_shards = shares.len() * (256 / shares.len()).clamp(4, 32);
        let shards = if scheme == Scheme::KeyRanges {
            starts.len()
        } else {
            scheme.slots().or(self.shards).unwrap_or(default_shards)
        };
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(Error::setting(format!(
                "`shards` is {shards}, and must be 1 to {MAX_SHARDS}"
            )));
        }
        let starts =
            if scheme == Scheme::KeyRanges { starts } else { partition::equal_ranges(shards) };
        Ok(scheme.lay_out(starts, &shares, turn))
    }

    /// Checks that a table was created with each setting that these name.
    pub(crate) fn check_against(&self, name: &str, has: &Policy) -> Result<()> {
        let can_split = match has.tokenizer.order {
            Order::Partitions { can_split, .. } => Some(can_split),
            _ => None,
        };
        let differences = [
            ("scheme", self.scheme.is_some_and(|scheme| scheme != has.scheme)),
            ("shards", self.shards.is_some() && self.shards != has.first_shards),
            ("compound", self.is_compound && can_split.is_none()),
            ("split_partitions", self.splits_partitions && can_split != Some(true)),
            (
                "max_shard_bytes",
                self.max_shard_bytes.is_some_and(|bytes| bytes != has.max_shard_bytes),
            ),
        ];
        match differences.into_iter().find(|&(_, differs)| differs) {
            Some((setting, _)) => Err(Error::setting(format!(
                "table {name:?} exists, and was created with another `{setting}`"
            ))),
            None => Ok(()),
        }
    }
}

impl<K: Codec + ?Sized> Default for TableOptions<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: ?Sized> Clone for TableOptions<K> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), key_type: PhantomData }
    }
}

impl<K: ?Sized> fmt::Debug for TableOptions<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableOptions").field(&self.settings).finish()
    }
}
