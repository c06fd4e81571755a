//! Sends steps to a table of any types through any interface, so that scenarios need no generics.

use std::sync::{Arc, Mutex};

use coreshard::{Batch, Codec, Cursor, Error, Page, Store, Table, TableOptions};
use futures_lite::future;

use super::calls::{
    Raw, Value, apart, batched, encoded, erased, in_form, or_overflow, pipelined, single,
};
use super::steps::{Bytes, Call, Form, Op, Reply, Step};

/// A table as encoded bytes. Any failure but an overflow is a panic.
pub trait Subject: Send + Sync {
    fn shape(&self) -> Shape;
    fn store(&self) -> &Store;
    fn run(&self, call: Call, form: Form, steps: &[Step]) -> Vec<Reply>;
    fn scan(&self, form: Form, from: Option<Cursor>) -> Page<Bytes, Bytes>;
    fn clear(&self, form: Form);
    fn reserve(&self, form: Form, additional: u64);
    fn len(&self) -> u64;
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub key_width: Option<usize>,
    pub value_width: Option<usize>,
    /// The least and the greatest count, if the values are counters.
    pub counts: Option<(i128, i128)>,
}

/// [`open`] for one pair of types.
pub type Opener = fn(&Store, &str, usize) -> Box<dyn Subject>;

pub fn open<K: Codec + ?Sized, V: Value + ?Sized>(
    store: &Store,
    name: &str,
    shards: usize,
) -> Box<dyn Subject> {
    let table = store.table_with::<K, V>(name, TableOptions::new().shards(shards)).unwrap();
    Box::new(Driver { table, batches: Arc::default() })
}

struct Driver<K: ?Sized, V: ?Sized> {
    table: Table<K, V>,
    /// Kept between runs, as users are told to.
    batches: Arc<Mutex<Vec<Batch<K, V>>>>,
}

impl<K: Codec + ?Sized, V: Value + ?Sized> Driver<K, V> {
    fn drive<Fut>(
        &self,
        form: Form,
        start: impl FnOnce(Table<K, V>) -> Fut + Send + 'static,
    ) -> Fut::Output
    where
        Fut: Future<Output: Send + 'static> + 'static,
    {
        let table = self.table.clone();
        let start = || erased(start(table));
        match form {
            Form::OnCore(core) => self.store().spawn(core, start).unwrap().join().unwrap(),
            _ => future::block_on(start()),
        }
    }
}

impl<K: Codec + ?Sized, V: Value + ?Sized> Subject for Driver<K, V> {
    fn shape(&self) -> Shape {
        Shape { key_width: K::WIDTH, value_width: V::WIDTH, counts: V::COUNTS }
    }

    fn store(&self) -> &Store {
        self.table.store()
    }

    fn run(&self, call: Call, form: Form, steps: &[Step]) -> Vec<Reply> {
        let (count, steps, batches) = (steps.len(), steps.to_vec(), self.batches.clone());
        let replies = self.drive(form, move |table| async move {
            let mut replies = Vec::new();
            match call {
                Call::Single => {
                    for step in &steps {
                        replies.push(or_overflow(single(&table, form, step).await));
                    }
                }
                Call::GetMany => {
                    let keys = || steps.iter().map(|step| Raw(&step.key));
                    let mut visit = |position, value: Option<&V>| {
                        assert_eq!(position, replies.len());
                        replies.push(Reply::Value(value.map(encoded::<V>)));
                    };
                    in_form!(form, table.[get_many, get_many, get_many_async](keys(), &mut visit))
                        .unwrap();
                }
                Call::PutMany => {
                    let pairs = || {
                        steps.iter().map(|step| match &step.op {
                            Op::Put(new) => (Raw(&step.key), Raw(new)),
                            op => unreachable!("put_many has no {op:?}"),
                        })
                    };
                    in_form!(form, table.[put_many, put_many, put_many_async](pairs())).unwrap();
                    replies.resize(steps.len(), Reply::Silent);
                }
                Call::Batch => {
                    let mut batch = batches.lock().unwrap().pop().unwrap_or_else(|| table.batch());
                    replies = batched(&mut batch, form, &steps).await.unwrap();
                    batches.lock().unwrap().push(batch);
                }
                Call::Pipeline => replies = pipelined(&table, form, &steps).await.unwrap(),
            }
            replies
        });
        assert_eq!(replies.len(), count, "a reply for each step of {call:?}");
        replies
    }

    fn scan(&self, form: Form, from: Option<Cursor>) -> Page<Bytes, Bytes> {
        let scan = move |table: Table<K, V>| async move {
            in_form!(form, table.[scan, scan, scan_async](from.clone()))
        };
        let Page { entries, next } = self.drive(form, scan).unwrap();
        let entries = entries.iter().map(|(key, value)| (encoded::<K>(key), encoded::<V>(value)));
        Page { entries: entries.collect(), next }
    }

    fn clear(&self, form: Form) {
        self.drive(form, move |table| async move {
            in_form!(form, table.[clear, clear, clear_async]())
        })
        .unwrap();
    }

    fn reserve(&self, form: Form, additional: u64) {
        self.drive(form, move |table| async move {
            in_form!(form, table.[reserve, reserve, reserve_async](additional))
        })
        .unwrap();
    }

    fn len(&self) -> u64 {
        self.table.len().unwrap()
    }
}
