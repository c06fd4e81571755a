//! The one implementation under every call: try it on this thread, and otherwise mail it and wait.

use futures_lite::future;

use super::{Answer, Codec, Encode, Table, Widths, codec};
use crate::dispatch::{Flight, WhenFull};
use crate::message::{Stages, WINDOW};
use crate::routing::Key;
use crate::runtime::{self, Waiter};
use crate::shard::{Atlas, Kind, LentJob, Op, OwnedJob, Site, role};
use crate::storage::{Scratch, Shape, Sink, Small};
use crate::types::{Error, Pooled, Refusal, Result};

/// How the caller waits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Blocking,
    /// Blocking, except for room in a mailbox.
    Trying,
    Async,
}

impl Mode {
    #[inline(always)]
    pub(super) fn check(self) -> Result<()> {
        role::check_call(self != Self::Async)
    }
}

/// An operation whose key and value are not encoded yet.
pub(super) struct Request<'a, Q: ?Sized, W: ?Sized> {
    kind: Kind,
    key: &'a Q,
    value: Option<&'a W>,
    number: u64,
}

/// The value type of a request that has none.
pub(super) enum NoValue {}

impl<V: ?Sized> Encode<V> for NoValue {
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        Ok([])
    }
}

impl<'a, Q: ?Sized> Request<'a, Q, NoValue> {
    #[inline(always)]
    pub(super) fn new(kind: Kind, key: &'a Q) -> Self {
        Self { kind, key, value: None, number: 0 }
    }

    #[inline(always)]
    pub(super) fn value<W: ?Sized>(self, value: &'a W) -> Request<'a, Q, W> {
        Request { kind: self.kind, key: self.key, value: Some(value), number: self.number }
    }

    #[inline(always)]
    pub(super) fn number(self, number: u64) -> Self {
        Self { number, ..self }
    }
}

/// A call that has been started.
pub(super) enum Call<R, F> {
    Done(R),
    /// The operation is loaded, and `F` makes the result of its reply.
    Mailed(Pooled<Box<Flight>>, F),
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// Encodes and checks a request, and lends it to `next`.
    #[inline(always)]
    pub(super) fn encoded<R>(
        &self,
        request: Request<'_, impl Encode<K> + ?Sized, impl Encode<V> + ?Sized>,
        next: impl FnOnce(Op<'_>) -> Result<R>,
    ) -> Result<R> {
        let (key, value) =
            (request.key.encode()?, request.value.map(Encode::<V>::encode).transpose()?);
        let value = match &value {
            Some(value) => codec::checked_value::<V>(value.as_ref())?,
            None => &[],
        };
        next(Op { kind: request.kind, key: self.key(key.as_ref())?, value, number: request.number })
    }

    #[inline(always)]
    pub(super) fn start<R, F: FnOnce(Answer<'_, V>) -> Result<R>>(
        &self,
        mode: Mode,
        request: Request<'_, impl Encode<K> + ?Sized, impl Encode<V> + ?Sized>,
        finish: F,
    ) -> Result<Call<R, F>> {
        mode.check()?;
        self.encoded(
            request,
            #[inline(always)]
            |op| {
                let mut small = Small::default();
                let reply = self.set.with_lens(
                    #[inline(always)]
                    |lens| self.route().apply_quickly(lens, self.shape, op, &mut small),
                );
                match reply {
                    Some(reply) => finish(Answer::new((reply, small.bytes()))).map(Call::Done),
                    None => self.start_slowly(op, finish),
                }
            },
        )
    }

    #[inline(never)]
    fn start_slowly<R, F: FnOnce(Answer<'_, V>) -> Result<R>>(
        &self,
        op: Op<'_>,
        finish: F,
    ) -> Result<Call<R, F>> {
        if op.kind.is_read() && self.route().dispatcher.reads_directly {
            let mut scratch = Scratch::default();
            let reply = self.set.with_lens(|lens| lens.read(self.shape.layout(), op, &mut scratch));
            if let Some(reply) = reply {
                return finish(Answer::new((reply, scratch.bytes()))).map(Call::Done);
            }
        }
        let mut flight = Pooled::<Box<Flight>>::default();
        flight.push(op)?;
        flight.avoid_direct_reads();
        Ok(Call::Mailed(flight, finish))
    }

    #[inline(always)]
    pub(super) fn finish<R>(
        &self,
        mode: Mode,
        call: Call<R, impl FnOnce(Answer<'_, V>) -> Result<R>>,
    ) -> Result<R> {
        match call {
            Call::Done(result) => Ok(result),
            Call::Mailed(mut flight, finish) => {
                self.fly_blocking(mode, &mut flight)?;
                finish(self.answer(&flight, 0)?)
            }
        }
    }

    #[inline(always)]
    pub(super) async fn finish_async<R>(
        &self,
        call: Call<R, impl FnOnce(Answer<'_, V>) -> Result<R>>,
    ) -> Result<R> {
        match call {
            Call::Done(result) => {
                runtime::end_turn(1).await;
                Ok(result)
            }
            Call::Mailed(mut flight, finish) => {
                self.fly(Mode::Async, &mut flight).await?;
                finish(self.answer(&flight, 0)?)
            }
        }
    }

    #[inline(always)]
    pub(super) fn answer<'a>(&self, flight: &'a Flight, position: usize) -> Result<Answer<'a, V>> {
        flight.reply(self.route(), position).map(Answer::new)
    }

    /// Takes a flight from its launch to its verdict.
    pub(super) async fn fly(&self, mode: Mode, flight: &mut Flight) -> Result<()> {
        self.launch(mode, flight);
        if !self.waiter(mode).land(flight).await {
            flight.time_out();
        }
        flight.verdict(self.route())
    }

    #[inline(never)]
    pub(super) fn fly_blocking(&self, mode: Mode, flight: &mut Flight) -> Result<()> {
        future::block_on(self.fly(mode, flight))
    }

    #[inline]
    pub(super) fn launch(&self, mode: Mode, flight: &mut Flight) {
        let when_full = if mode == Mode::Trying { WhenFull::Fail } else { WhenFull::Wait };
        flight.launch(self.route(), Stages::of::<Widths<K, V>>(), when_full);
    }

    /// Runs a job at a key's shard and blocks for it. The job may borrow from the caller.
    #[inline(always)]
    pub(super) fn visit<R: Send>(
        &self,
        mode: Mode,
        key: &(impl Encode<K> + ?Sized),
        job: impl FnOnce(Site<'_>) -> Result<R> + Send,
    ) -> Result<R> {
        mode.check()?;
        let encoded = key.encode()?;
        let key = (Kind::Job, self.key(encoded.as_ref())?);
        let ran = self.set.with_lens(
            #[inline(always)]
            |lens| self.route().run_here(lens, self.shape, key, job),
        );
        let job = match ran {
            Ok(ran) => return ran.map_err(|refusal| self.explain(refusal))?,
            Err(job) => job,
        };
        let (result, flown) = LentJob::lend(job, |job| {
            let mut flight = Pooled::<Box<Flight>>::default();
            flight.push_job(key, job)?;
            self.fly_blocking(mode, &mut flight)
        });
        // Even after a timeout the outcome is known: the job has run, or now never can.
        result.unwrap_or_else(|| Err(flown.err().map_or(Error::Closed, Error::into_not_applied)))
    }

    /// Does one slice of work on the shard that has a token. On a core, it first gives way.
    #[inline(always)]
    pub(super) async fn visit_shard<R: Send + 'static>(
        &self,
        token: &[u8],
        work: impl FnOnce(Site<'_>) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        runtime::end_turn(WINDOW / 4).await;
        self.visit_async(Atlas::address(token), work).await
    }

    /// Runs a job at a key's shard, now if it can. The future gives the job's result.
    #[inline(always)]
    pub(super) fn visit_async<R: Send + 'static, F>(
        &self,
        key: (Kind, Key<'_>),
        job: F,
    ) -> impl Future<Output = Result<R>> + use<'_, K, V, R, F>
    where
        F: FnOnce(Site<'_>) -> Result<R> + Send + 'static,
    {
        let started = Mode::Async.check().and_then(|()| {
            let ran = self.set.with_lens(
                #[inline(always)]
                |lens| self.route().run_here(lens, self.shape, key, job),
            );
            match ran {
                Ok(ran) => ran.map_err(|refusal| self.explain(refusal))?.map(Call::Done),
                Err(job) => {
                    let mut flight = Pooled::<Box<Flight>>::default();
                    flight.push_job(key, OwnedJob::boxed(job))?;
                    Ok(Call::Mailed(flight, ()))
                }
            }
        });
        async move {
            match started? {
                Call::Done(result) => {
                    runtime::end_turn(1).await;
                    Ok(result)
                }
                Call::Mailed(mut flight, ()) => {
                    self.fly(Mode::Async, &mut flight).await?;
                    Ok(flight
                        .only_job()
                        .and_then(OwnedJob::<F, R>::result_of)
                        .expect("the job has run"))
                }
            }
        }
    }
}

impl<K: ?Sized, V: ?Sized> Table<K, V> {
    #[inline]
    pub(super) fn waiter(&self, mode: Mode) -> Waiter<'_> {
        let (timer, is_blocking) = (&self.store.0.timer, mode != Mode::Async);
        Waiter { route: self.route(), timer, timeout: self.timeout, is_blocking }
    }

    #[inline(always)]
    pub(super) fn explain(&self, refusal: Refusal) -> Error {
        self.store.0.dispatcher.explain(refusal)
    }

    /// Checks that a call may be made here, and that the table is still there.
    pub(super) fn check_open(&self, mode: Mode) -> Result<()> {
        mode.check()?;
        if self.set.is_gone() { Err(self.explain(Refusal::Gone)) } else { Ok(()) }
    }
}

/// The blocking twin of a call whose own steps are async.
pub(super) fn block_on<R>(call: impl Future<Output = Result<R>>) -> Result<R> {
    Mode::Blocking.check()?;
    future::block_on(call)
}
