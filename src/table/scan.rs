//! Scans of a whole table, a page at a time.

use super::call::{self, Mode};
use super::{Codec, Table};
use crate::routing::Position;
use crate::storage::Sink;
use crate::types::{Error, Result, ShardId, TableId};

/// Where a scan goes on. It holds nothing, and stays good for as long as its table lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    table: TableId,
    shard: ShardId,
    position: Position,
}

/// One step of a scan.
#[derive(Clone, Debug)]
pub struct Page<K, V> {
    /// Some hundreds of records at most, and fewer if they are large. Only the last page can be empty.
    pub entries: Vec<(K, V)>,
    /// Where to go on, or `None` at the end.
    pub next: Option<Cursor>,
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// The page of records at a cursor, or the first page for `None`.
    ///
    /// A scan returns each key that was present throughout exactly once, in no useful order. A key
    /// that came or went meanwhile appears once or not at all.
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
        self.check_open(Mode::Async)?;
        let table = self.set.id;
        let start = |shard| Cursor { table, shard, position: 0 };
        let mut cursor = from.unwrap_or(start(ShardId::new(0)));
        if cursor.table != table {
            return Err(Error::setting("the cursor is from another table"));
        }
        loop {
            let (words, spans, after) = self
                .visit_shard(cursor.shard, move |writer| {
                    let (mut words, mut spans) = (Vec::new(), Vec::new());
                    let after = writer.scan(cursor.position, &mut words, &mut spans)?;
                    Ok((words, spans, after))
                })
                .await?;
            let next = match after {
                Some(position) => Some(Cursor { position, ..cursor }),
                None => self.set.map.shards().nth(cursor.shard.index() + 1).map(start),
            };
            if let Some(next) = next.filter(|_| spans.is_empty()) {
                cursor = next;
                continue;
            }
            let mut entries = Vec::with_capacity(spans.len());
            for (key, value) in spans {
                entries
                    .push((K::decode(key.of(words.bytes()))?, V::decode(value.of(words.bytes()))?));
            }
            return Ok(Page { entries, next });
        }
    }

    /// A [`scan`](Self::scan) as a blocking iterator. It ends after its first error.
    pub fn iter(&self) -> impl Iterator<Item = Result<(K::Owned, V::Owned)>> + use<K, V> {
        let table = self.clone();
        let (mut entries, mut next) = (Vec::new().into_iter(), Some(None));
        std::iter::from_fn(move || {
            loop {
                if let Some(entry) = entries.next() {
                    return Some(Ok(entry));
                }
                match table.scan(next.take()?) {
                    Ok(page) => (entries, next) = (page.entries.into_iter(), page.next.map(Some)),
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }
}
