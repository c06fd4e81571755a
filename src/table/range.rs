//! The calls that start a [`Scan`], and the ranges of tokens that keys and prefixes stand for.

use std::ops::{Bound, RangeBounds};

use super::call;
use super::{Codec, Cursor, Encode, Page, Prefix, Scan, Table, codec};
use crate::routing::{HASH_BYTES, Order, TokenBytes, TokenRange};
use crate::shard::Walk;
use crate::types::{Error, Result};

pub(super) const UNORDERED: Error = Error::NotOrdered(
    "a hash table keeps no order: create the table with `Scheme::KeyRanges`, or with \
     `TableOptions::compound` for order within each partition",
);

const ACROSS_PARTITIONS: Error = Error::NotOrdered(
    "compound keys are in order only within a partition: give bounds in one partition, or create the \
     table with `Scheme::KeyRanges`",
);

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// A scan of the whole table: in the order of the keys in a key-range table, one partition after
    /// another with compound keys, and in no useful order in a hash table.
    pub fn all(&self) -> Scan<'_, K, V> {
        Scan::new(self, Walk::default())
    }

    /// A scan of the keys in a range, in order. With compound keys the bounds must be in one
    /// partition, and a missing one stands for the end of that partition.
    ///
    /// ```
    /// use coreshard::{Scheme, Store, Table, TableOptions};
    ///
    /// # fn main() -> coreshard::Result<()> {
    /// let options = TableOptions::new().scheme(Scheme::KeyRanges);
    /// let squares: Table<i64, i64> = Store::builder().open()?.table_with("squares", options)?;
    /// squares.put_many((-100..100).map(|n| (n, n * n)))?;
    /// let highest = squares.range(..0)?.rev().limit(2).to_vec()?;
    /// assert_eq!(highest, [(-1, 1), (-2, 4)]);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn range<Q: Encode<K>>(&self, keys: impl RangeBounds<Q>) -> Result<Scan<'_, K, V>> {
        // `is_after` asks for the least token above the key's.
        let token = |key: &Q, is_after: bool| {
            let mut token = self.ordered_token(key.encode()?.as_ref(), codec::checked_key::<K>)?;
            if is_after {
                token.push(0);
            }
            Ok::<_, Error>(token)
        };
        let bound = |bound: Bound<&Q>, is_end: bool| match bound {
            Bound::Included(key) => token(key, is_end).map(Some),
            Bound::Excluded(key) => token(key, !is_end).map(Some),
            Bound::Unbounded => self.check_ordered().map(|()| None),
        };
        let (start, end) = (bound(keys.start_bound(), false)?, bound(keys.end_bound(), true)?);
        let mut whole = TokenRange::default();
        if matches!(self.set.policy.tokenizer.order, Order::Partitions { .. }) {
            let mut partitions = start.iter().chain(&end).map(|token| {
                &token
                    [..HASH_BYTES + self.set.policy.tokenizer.partition(&token[HASH_BYTES..]).len()]
            });
            if let Some(partition) = partitions.next() {
                if partitions.any(|other| other != partition) {
                    return Err(ACROSS_PARTITIONS);
                }
                whole = TokenRange::with_prefix(partition);
            }
        }
        Ok(Scan::new(
            self,
            Walk::over(TokenRange { start: start.unwrap_or(whole.start), end: end.or(whole.end) }),
        ))
    }

    /// A scan of the keys that start with `prefix`, in order: some bytes of a string, or the first
    /// parts of a tuple. With compound keys, `&(partition,)` gives one whole partition.
    pub fn prefix(&self, prefix: &(impl Prefix<K> + ?Sized)) -> Result<Scan<'_, K, V>> {
        let token =
            self.ordered_token(prefix.encode_prefix()?.as_ref(), codec::checked_key::<[u8]>)?;
        Ok(Scan::new(self, Walk::over(TokenRange::with_prefix(&token))))
    }

    #[inline]
    fn ordered_token(&self, key: &[u8], checked: fn(&[u8]) -> Result<&[u8]>) -> Result<TokenBytes> {
        self.check_ordered()?;
        Ok(TokenBytes::from_slice(
            self.set.policy.tokenizer.token(checked(key)?, &mut TokenBytes::new()),
        ))
    }

    #[inline]
    pub(super) fn check_ordered(&self) -> Result<()> {
        if self.set.policy.tokenizer.is_ordered() { Ok(()) } else { Err(UNORDERED) }
    }

    /// The rest of the scan that a cursor came from, with no limit.
    pub fn resume(&self, cursor: Cursor) -> Result<Scan<'_, K, V>> {
        if cursor.table != self.set.id {
            return Err(Error::setting("the cursor is from another table"));
        }
        Ok(Scan::new(self, cursor.walk))
    }

    /// The page of records at a cursor, or the first page of [`all`](Self::all) for `None`.
    ///
    /// ```
    /// # fn main() -> coreshard::Result<()> {
    /// let table = coreshard::Store::builder().open()?.table::<u64, u64>("table")?;
    /// table.put_many((0..1000).map(|n| (n, 2)))?;
    /// let (mut sum, mut cursor) = (0, None);
    /// loop {
    ///     let page = table.scan(cursor)?;
    ///     sum += page.entries.iter().map(|(_, value)| value).sum::<u64>();
    ///     let Some(next) = page.next else { break };
    ///     cursor = Some(next);
    /// }
    /// assert_eq!(sum, 2000);
    /// # Ok(()) }
    /// ```
    pub fn scan(&self, from: Option<Cursor>) -> Result<Page<K::Owned, V::Owned>> {
        call::block_on(self.scan_async(from))
    }

    /// The async twin of [`scan`](Self::scan).
    pub async fn scan_async(&self, from: Option<Cursor>) -> Result<Page<K::Owned, V::Owned>> {
        from.map_or(Ok(self.all()), |cursor| self.resume(cursor))?.next_page_async().await
    }

    /// [`all`](Self::all) as a blocking iterator.
    pub fn iter(&self) -> impl Iterator<Item = Result<(K::Owned, V::Owned)>> {
        self.all().iter()
    }

    /// The record with the least key in a key-range table.
    pub fn first(&self) -> Result<Option<(K::Owned, V::Owned)>> {
        self.all_by_key()?.first()
    }

    /// The async twin of [`first`](Self::first).
    pub async fn first_async(&self) -> Result<Option<(K::Owned, V::Owned)>> {
        self.all_by_key()?.first_async().await
    }

    /// The record with the greatest key in a key-range table.
    pub fn last(&self) -> Result<Option<(K::Owned, V::Owned)>> {
        self.all_by_key()?.rev().first()
    }

    /// The async twin of [`last`](Self::last).
    pub async fn last_async(&self) -> Result<Option<(K::Owned, V::Owned)>> {
        self.all_by_key()?.rev().first_async().await
    }

    fn all_by_key(&self) -> Result<Scan<'_, K, V>> {
        match self.set.policy.tokenizer.order {
            Order::Hashes => Err(UNORDERED),
            Order::Partitions { .. } => Err(ACROSS_PARTITIONS),
            Order::Keys => Ok(self.all()),
        }
    }
}
