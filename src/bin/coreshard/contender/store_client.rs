//! Turns requests into calls on a table of the store, blocking or async.

use anyhow::{Result, bail};
use coreshard::{Answer, Batch, Codec, Draft, Encode, Table};

use crate::driver::Client;
use crate::traffic::{
    Arrays, Bytes, Operation, Request, Requests, Shape, Tally, Texts, Words, bump,
};

/// Makes a blocking call or its async twin, as the constant `ASYNC` in scope says.
macro_rules! call {
    ($on:expr, $blocking:ident | $twin:ident ($($argument:expr),*)) => {
        if ASYNC { $on.$twin($($argument),*).await } else { $on.$blocking($($argument),*) }
    };
}

type TableOf<S> = Table<<S as Shape>::Key, <S as Shape>::Value>;
type BatchOf<S> = Batch<<S as Shape>::Key, <S as Shape>::Value>;

/// A type that a table holds, and that its calls take as it is.
pub trait Native: Codec + Encode<Self> {}

impl<T: Codec + Encode<T> + ?Sized> Native for T {}

/// A shape that the store can hold. Its read-modify-write is an edit, unless it has a better one.
pub trait Stored: Shape<Key: Native, Value: Native> + Sized {
    async fn modify<const ASYNC: bool>(
        table: &TableOf<Self>,
        request: &Request<Self>,
        tally: &mut Tally,
    ) -> Result<()> {
        tally.found(call!(table, edit | edit_async(request.key(), bump_draft))?);
        Ok(())
    }

    fn queue_modify(batch: &mut BatchOf<Self>, key: &Self::Key) -> coreshard::Result<usize> {
        batch.edit(key, |draft| {
            bump_draft(draft);
        })
    }

    /// A batched edit answers nothing, so only the reads that follow check what it wrote.
    fn tally_modify(_: &Answer<Self::Value>, _: &Request<Self>, _: &mut Tally) -> Result<()> {
        Ok(())
    }
}

fn bump_draft(draft: &mut Draft) -> bool {
    draft.get_mut().map(bump).is_some()
}

impl Stored for Arrays {}

impl Stored for Bytes {}

impl Stored for Texts {}

impl Stored for Words {
    async fn modify<const ASYNC: bool>(
        table: &TableOf<Self>,
        request: &Request<Self>,
        tally: &mut Tally,
    ) -> Result<()> {
        tally.counted(request.check(&call!(table, incr | incr_async(request.key(), 1))?));
        Ok(())
    }

    #[inline]
    fn queue_modify(batch: &mut BatchOf<Self>, key: &u64) -> coreshard::Result<usize> {
        batch.incr(key, 1)
    }

    #[inline]
    fn tally_modify(
        answer: &Answer<u64>,
        request: &Request<Self>,
        tally: &mut Tally,
    ) -> Result<()> {
        tally.counted(answer.value_with(|count| request.check(count))?.flatten());
        Ok(())
    }
}

pub struct StoreClient<S: Stored, const ASYNC: bool> {
    table: TableOf<S>,
    batch: BatchOf<S>,
}

impl<S: Stored, const ASYNC: bool> StoreClient<S, ASYNC> {
    pub fn new(table: TableOf<S>) -> Self {
        Self { batch: table.batch(), table }
    }

    #[inline]
    async fn scan(&self, request: &Request<S>, tally: &mut Tally) -> Result<()> {
        let (limit, mut scanned) = request.start_scan();
        let mut scan = self.table.range::<&S::Key>(request.key()..)?.limit(limit);
        call!(scan, for_each | for_each_async(|key, value| scanned.see::<S>(key, value)))?;
        request.tally_scan(&scanned, tally);
        Ok(())
    }

    #[inline]
    async fn put_all(&self, requests: impl Iterator<Item = &Request<S>>) -> Result<()> {
        let pairs = requests.map(|request| (request.key(), request.value()));
        Ok(call!(self.table, put_many | put_many_async(pairs))?)
    }

    fn queue(&mut self, requests: &[Request<S>]) -> Result<()> {
        for request in requests {
            let key = request.key();
            match request.operation {
                Operation::Read => self.batch.get(key),
                Operation::Update | Operation::Insert => self.batch.put(key, request.value()),
                Operation::Modify => S::queue_modify(&mut self.batch, key),
                Operation::Delete => self.batch.delete(key),
                Operation::Scan => bail!("a batch cannot hold a scan"),
            }?;
        }
        Ok(())
    }

    fn tally_answers(
        &self,
        requests: &[Request<S>],
        puts: &[usize],
        queries: &[usize],
        tally: &mut Tally,
    ) -> Result<()> {
        for &position in puts {
            self.batch.answer(position)?;
        }
        for &position in queries {
            let (request, answer) = (&requests[position], self.batch.answer(position)?);
            match request.operation {
                Operation::Read => {
                    tally.read(answer.value_with(|value| request.check(value))?.flatten())
                }
                Operation::Modify => S::tally_modify(&answer, request, tally)?,
                _ => tally.found(answer.found()),
            }
        }
        Ok(())
    }
}

impl<S: Stored, const ASYNC: bool> Client<S> for StoreClient<S, ASYNC> {
    async fn call_each(&mut self, requests: &[Request<S>], tally: &mut Tally) -> Result<()> {
        let table = &self.table;
        for request in requests {
            let key = request.key();
            match request.operation {
                Operation::Read => {
                    let check = |value: &S::Value| request.check(value);
                    tally.read(call!(table, get_with | get_with_async(key, check))?.flatten());
                }
                Operation::Update | Operation::Insert => {
                    call!(table, put | put_async(key, request.value()))?
                }
                Operation::Modify => S::modify::<ASYNC>(table, request, tally).await?,
                Operation::Delete => tally.found(call!(table, delete | delete_async(key))?),
                Operation::Scan => self.scan(request, tally).await?,
            }
        }
        Ok(())
    }

    async fn call_batch(&mut self, requests: &Requests<S>, tally: &mut Tally) -> Result<()> {
        let all = requests.all();
        match requests.puts_and_queries() {
            None => {
                let keys = all.iter().map(Request::key);
                let check = |position: usize, value: Option<&S::Value>| {
                    tally.read(value.and_then(|value| all[position].check(value)));
                };
                call!(self.table, get_many | get_many_async(keys, check))?;
            }
            Some((_, [])) => self.put_all(all.iter()).await?,
            Some((puts, scans)) if requests.has_scans() => {
                self.put_all(requests.at(puts)).await?;
                for request in requests.at(scans) {
                    self.scan(request, tally).await?;
                }
            }
            Some((puts, queries)) => {
                self.queue(all)?;
                call!(self.batch, run | run_async())?;
                self.tally_answers(all, puts, queries, tally)?;
            }
        }
        Ok(())
    }
}
