//! Closures that run with a shard held, and the forms in which they travel.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

use smallbox::{SmallBox, smallbox, space};

use super::Claim;
use crate::raw::{Argument, Loan};
use crate::routing::Key;
use crate::storage::{Located, Scratch, Shape, Sink, Spot, Writer};
use crate::types::{Pooled, Refusal, Result, Reusable, Shelf};

/// Where a job runs: a held shard, and the key that brought the job there.
pub(crate) struct Site<'a> {
    pub(crate) writer: Writer<'a>,
    pub(crate) claim: &'a Claim,
    /// For a job on the whole shard, the target of its transit if it has one.
    pub(crate) target: Option<Writer<'a>>,
    pub(super) spot: Spot,
    pub(super) key: Key<'a>,
}

impl<'a> Site<'a> {
    /// A copy of the key's value, and the means to change it once.
    #[inline(always)]
    pub(crate) fn open<S: Shape>(
        self,
        shape: S,
        scratch: &mut Scratch,
    ) -> Result<(Option<&[u8]>, OpenRecord<'a, S>), Refusal> {
        let old = self.writer.find(shape, self.spot, self.key);
        let value = old
            .map(
                #[inline(always)]
                |old| old.copy_value(scratch),
            )
            .transpose()?;
        Ok((value.map(|value| value.of(scratch.bytes())), OpenRecord { site: self, shape, old }))
    }
}

pub(crate) struct OpenRecord<'a, S> {
    site: Site<'a>,
    shape: S,
    old: Option<Located<'a>>,
}

impl<S: Shape> OpenRecord<'_, S> {
    /// Writes the value, or deletes the record if there is none.
    #[inline(always)]
    pub(crate) fn commit(self, value: Option<&[u8]>) -> Result<(), Refusal> {
        let Site { mut writer, spot, key, .. } = self.site;
        match (value, self.old) {
            (Some(value), old) => drop(writer.write(self.shape, (spot, old), key, value, false)?),
            (None, Some(old)) => writer.remove(self.shape, spot, key.hash, old),
            (None, None) => {}
        }
        Ok(())
    }
}

/// A closure in a message. It runs at most once.
pub(crate) trait Job: Any + Send {
    fn run(&mut self, site: Site<'_>) -> Result<()>;
}

/// Has room for a closure and its result of twelve words in all. A larger one is allocated.
pub(crate) type JobBox = SmallBox<dyn Job, [space::S4; 3]>;

/// A job that owns its closure, and then its result.
pub(crate) enum OwnedJob<F, R> {
    Ready(F),
    Ran(R),
    Spent,
}

impl<F, R> OwnedJob<F, R>
where
    F: FnOnce(Site<'_>) -> Result<R> + Send + 'static,
    R: Send + 'static,
{
    pub(crate) fn boxed(closure: F) -> JobBox {
        smallbox!(Self::Ready(closure))
    }

    /// Takes the result out of a job of this type that has run.
    pub(crate) fn result_of(job: &mut JobBox) -> Option<R> {
        let job: &mut dyn Any = &mut **job;
        match std::mem::replace(job.downcast_mut()?, Self::Spent) {
            Self::Ran(result) => Some(result),
            _ => None,
        }
    }
}

impl<F, R> Job for OwnedJob<F, R>
where
    F: FnOnce(Site<'_>) -> Result<R> + Send + 'static,
    R: Send + 'static,
{
    fn run(&mut self, site: Site<'_>) -> Result<()> {
        if let Self::Ready(closure) = std::mem::replace(self, Self::Spent) {
            *self = Self::Ran(closure(site)?);
        }
        Ok(())
    }
}

struct AnySite;

impl Argument for AnySite {
    type For<'a> = Site<'a>;
}

/// A job whose closure stays on the stack of a blocked caller.
#[derive(Clone, Default)]
pub(crate) struct LentJob(Arc<Loan<AnySite>>);

impl LentJob {
    /// Lends `closure` to a job that `send` posts and waits for. Returns the closure's result if it
    /// ran, and that of `send`.
    pub(crate) fn lend<R: Send, Sent>(
        closure: impl FnOnce(Site<'_>) -> R + Send,
        send: impl FnOnce(JobBox) -> Sent,
    ) -> (Option<R>, Sent) {
        let job = Pooled::<Self>::default();
        let (mut closure, mut result) = (Some(closure), None);
        let mut once = |site: Site<'_>| result = closure.take().map(|closure| closure(site));
        let sent = job.0.lend(&mut once, || send(smallbox!(Self::clone(&job))));
        (result, sent)
    }
}

impl Job for LentJob {
    fn run(&mut self, site: Site<'_>) -> Result<()> {
        self.0.call(site);
        Ok(())
    }
}

impl Reusable for LentJob {
    fn shelf() -> &'static LocalKey<RefCell<Shelf<Self>>> {
        thread_local!(static SHELF: RefCell<Shelf<LentJob>> = const { Shelf::new() });
        &SHELF
    }

    /// A job that timed out is still in a mailbox, and must not find another closure there.
    fn recycle(&mut self) -> Option<usize> {
        Arc::get_mut(&mut self.0).map(|loan| size_of_val(loan))
    }
}
