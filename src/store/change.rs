//! The handle of a change of layout.

use std::fmt;
use std::sync::Arc;

use futures_lite::future;

use super::Store;
use crate::reshard::{Progress, Request, Ticket};
use crate::shard::role;
use crate::types::Result;

/// A split, a merge, a move or a change of cores. The store makes its changes in the background, one
/// at a time and in order, while every call goes on working. Dropping this does not stop it.
///
/// ```
/// # fn main() -> coreshard::Result<()> {
/// let store = coreshard::Store::builder().open()?;
/// let table = store.table::<u64, u64>("table")?;
/// let before = table.shards()?;
/// table.split(before[0].id)?.wait()?;
/// assert_eq!(table.shards()?.len(), before.len() + 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Change(Arc<Ticket>);

impl Store {
    pub(crate) fn change(&self, request: Request) -> Result<Change> {
        role::check_call(false)?;
        self.0.reshaper.submit(request).map(Change)
    }
}

impl Change {
    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }

    /// Whether it has ended, one way or another.
    pub fn is_finished(&self) -> bool {
        self.0.outcome().is_some()
    }

    /// Asks for the old layout back. The change then ends in
    /// [`Error::ChangeCancelled`](crate::Error::ChangeCancelled), unless it was done first. Shards that
    /// had to be made again have new ids.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Blocks until it has ended. After an error, the layout is as it was.
    pub fn wait(&self) -> Result<()> {
        role::check_call(true)?;
        future::block_on(self.0.finished())
    }

    /// The async twin of [`wait`](Self::wait).
    pub async fn wait_async(&self) -> Result<()> {
        role::check_call(false)?;
        self.0.finished().await
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Change").field(&self.progress()).finish()
    }
}
