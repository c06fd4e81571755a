//! Typed tables. Each file adds one family of calls to [`Table`].

mod answer;
mod batch;
mod call;
mod codec;
mod draft;
mod layout;
mod many;
mod options;
mod pipeline;
mod range;
mod scan;
mod single;
mod sweep;
mod update;
mod whole;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use answer::{Answer, Conflict};
pub use batch::Batch;
#[cfg(feature = "serde")]
pub use codec::Serde;
pub(crate) use codec::Widths;
pub use codec::{Codec, Counter, Encode, Prefix};
pub use draft::Draft;
pub use layout::ShardInfo;
pub(crate) use options::Settings;
pub use options::TableOptions;
pub use pipeline::Pipeline;
pub use scan::{Cursor, Page, Scan};
pub use whole::ShardPages;

use crate::dispatch::Route;
use crate::routing::Key;
use crate::shard::ShardSet;
use crate::store::Store;
use crate::types::Result;

/// A named map from `K` to `V`, spread over a store's cores. Clones are handles to the same table.
///
/// Operations on one key are linearizable. A call that can wait has an `_async` twin that works on
/// any runtime, and whose future is `Send` if its arguments are `Sync`. The blocking calls fail on
/// the store's own cores, and every call fails inside a closure that writes.
pub struct Table<K: ?Sized, V: ?Sized> {
    set: Arc<ShardSet>,
    store: Store,
    timeout: Option<Duration>,
    shape: Widths<K, V>,
}

impl<K: ?Sized, V: ?Sized> Table<K, V> {
    pub(crate) fn new(store: Store, set: Arc<ShardSet>, timeout: Option<Duration>) -> Self {
        Self { set, store, timeout, shape: Widths::default() }
    }

    /// The name that the table was opened by.
    pub fn name(&self) -> &str {
        &self.set.schema.name
    }

    /// The store that the table is in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// A handle whose calls wait for a core no longer than this, and then fail with
    /// [`Error::Timeout`](crate::Error::Timeout). A call of many steps may wait that long for each.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    #[inline(always)]
    fn route(&self) -> Route<'_> {
        Route { dispatcher: &self.store.0.dispatcher, set: &self.set }
    }
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    #[inline(always)]
    fn key<'a>(&self, encoded: &'a [u8]) -> Result<Key<'a>> {
        Ok(self.set.policy.tokenizer.key(codec::checked_key::<K>(encoded)?))
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self::new(self.store.clone(), self.set.clone(), self.timeout)
    }
}

/// Describes the table, and leaves out its records.
impl<K: ?Sized, V: ?Sized> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let atlas = self.set.atlas();
        f.debug_struct("Table")
            .field("name", &self.name())
            .field("key", &format_args!("{}", self.set.schema.key_type))
            .field("value", &format_args!("{}", self.set.schema.value_type))
            .field("shards", &atlas.map.len())
            .field("len", &atlas.keys())
            .finish()
    }
}
