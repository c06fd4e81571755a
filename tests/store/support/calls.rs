//! Turns steps into a table's single calls, batches and pipelines, and their results into replies.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use coreshard::{Answer, Batch, Codec, Draft, Encode, Error, Pipeline, Result, Table};

use super::steps::{Bytes, Edit, Form, Op, Reply, Step};

/// Bytes that stand for a key or a value of any type.
pub struct Raw<'a>(pub &'a [u8]);

impl<T: ?Sized> Encode<T> for Raw<'_> {
    fn encode(&self) -> Result<impl AsRef<[u8]>> {
        Ok(self.0)
    }
}

pub fn encoded<T: ?Sized>(value: &(impl Encode<T> + ?Sized)) -> Bytes {
    value.encode().unwrap().as_ref().to_vec()
}

/// The store's calls inline deeply. Keeping each in a function of its own, compiled once, cuts the time
/// that these tests take to build.
#[inline(never)]
pub fn apart<R>(call: impl FnOnce() -> R) -> R {
    call()
}

/// [`apart`] for a future.
pub fn erased<'a, R>(call: impl Future<Output = R> + 'a) -> Pin<Box<dyn Future<Output = R> + 'a>> {
    Box::pin(call)
}

/// Makes a call in the form asked for. A `try_` call is repeated until there is room.
macro_rules! in_form {
    ($form:expr, $on:ident.[$blocking:ident, $trying:ident, $async:ident]($($argument:expr),*)) => {
        loop {
            let result = match $form {
                Form::Blocking => apart(|| $on.$blocking($($argument),*)),
                Form::Trying => apart(|| $on.$trying($($argument),*)),
                Form::Async | Form::OnCore(_) => erased($on.$async($($argument),*)).await,
            };
            if !matches!(result, Err(Error::Full)) {
                break result;
            }
            std::thread::yield_now();
        }
    };
}

pub(super) use in_form;

/// Where an increment goes.
pub enum Target<'a, K: Codec + ?Sized, V: Codec + ?Sized> {
    Table(&'a Table<K, V>),
    Batch(&'a mut Batch<K, V>),
    Pipeline(&'a mut Pipeline<K, V>),
}

/// A value type, with the increment that only some have.
pub trait Value: Codec + Encode<Self> {
    const COUNTS: Option<(i128, i128)> = None;

    async fn incr<K: Codec + ?Sized>(
        _: Target<'_, K, Self>,
        _: Form,
        _: &Raw<'_>,
        _: i64,
    ) -> Result<Reply> {
        unreachable!("{} is not a counter", Self::type_name())
    }
}

impl Value for () {}
impl Value for [u8] {}
impl<const N: usize> Value for [u8; N] {}

macro_rules! counters {
    ($($type:ty),*) => {$(
        impl Value for $type {
            const COUNTS: Option<(i128, i128)> = Some((Self::MIN as i128, Self::MAX as i128));

            async fn incr<K: Codec + ?Sized>(
                target: Target<'_, K, Self>, form: Form, key: &Raw<'_>, delta: i64,
            ) -> Result<Reply> {
                match target {
                    Target::Table(table) => {
                        let count = in_form!(form, table.[incr, try_incr, incr_async](key, delta))?;
                        return Ok(value::<Self>(Some(count)));
                    }
                    Target::Batch(batch) => drop(batch.incr(key, delta)?),
                    Target::Pipeline(pipeline) => {
                        in_form!(form, pipeline.[incr, try_incr, incr_async](key, delta))?
                    }
                }
                Ok(Reply::Silent)
            }
        }
    )*};
}

counters!(i8, u32, u64);

fn value<V: Codec + ?Sized>(owned: Option<V::Owned>) -> Reply {
    Reply::Value(owned.as_ref().map(encoded::<V>))
}

/// Where a closure leaves the value that it was shown.
#[derive(Clone, Default)]
struct Witness(Arc<OnceLock<Reply>>);

impl Witness {
    fn update<V: Codec + ?Sized>(
        &self,
        new: &Option<Bytes>,
    ) -> impl FnOnce(Option<V::Owned>) -> Option<V::Owned> + use<V> {
        let (seen, new) = (self.0.clone(), new.as_deref().map(|new| V::decode(new).unwrap()));
        move |old| {
            seen.set(value::<V>(old)).expect("a closure runs once");
            new
        }
    }

    fn edit(&self, edit: &Edit) -> impl FnOnce(&mut Draft<'_>) + use<> {
        let (seen, edit) = (self.0.clone(), edit.clone());
        move |draft| {
            seen.set(Reply::Value(draft.get().map(Vec::from))).expect("a closure runs once");
            edit.apply(draft);
        }
    }

    /// The reply of an operation that has been acknowledged and has no answer of its own.
    fn reply(&self, op: &Op) -> Reply {
        match op {
            Op::Update(_) | Op::Edit(_) => self.0.get().expect("the closure has run").clone(),
            _ => Reply::Silent,
        }
    }
}

pub fn or_overflow(reply: Result<Reply>) -> Reply {
    if reply == Err(Error::Overflow) { Reply::Overflow } else { reply.unwrap() }
}

fn allow_overflow(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Partial(cause)) => allow_overflow(Err(*cause)),
        Err(Error::Overflow) => Ok(()),
        result => result,
    }
}

pub async fn single<K: Codec + ?Sized, V: Value + ?Sized>(
    table: &Table<K, V>,
    form: Form,
    step: &Step,
) -> Result<Reply> {
    let (key, witness) = (&Raw(&step.key), Witness::default());
    macro_rules! call {
        ($names:tt $(, $argument:expr)*) => { in_form!(form, table.$names(key $(, $argument)*))? };
    }
    match &step.op {
        Op::Put(new) => call!([put, try_put, put_async], &Raw(new)),
        Op::Update(new) => call!([update, try_update, update_async], witness.update::<V>(new)),
        Op::Edit(edit) => call!([edit, try_edit, edit_async], witness.edit(edit)),
        op => {
            return Ok(match op {
                Op::Get => value::<V>(call!([get, try_get, get_async])),
                Op::GetWith => {
                    Reply::Value(call!([get_with, try_get_with, get_with_async], encoded::<V>))
                }
                Op::Contains => Reply::Found(call!([contains, try_contains, contains_async])),
                Op::Delete => Reply::Found(call!([delete, try_delete, delete_async])),
                Op::Take => value::<V>(call!([take, try_take, take_async])),
                Op::PutIfAbsent(new) => Reply::Found(!call!(
                    [put_if_absent, try_put_if_absent, put_if_absent_async],
                    &Raw(new)
                )),
                Op::GetVersioned => {
                    let found = call!([get_versioned, try_get_versioned, get_versioned_async]);
                    Reply::Versioned(found.map(|(value, version)| (encoded::<V>(&value), version)))
                }
                Op::CompareAndSet(at, new) => call!(
                    [compare_and_set, try_compare_and_set, compare_and_set_async],
                    *at,
                    &Raw(new)
                )
                .map_or(Reply::Conflict, Reply::Set),
                Op::CompareAndDelete(at) => call!(
                    [compare_and_delete, try_compare_and_delete, compare_and_delete_async],
                    *at
                )
                .map_or(Reply::Conflict, |()| Reply::Found(true)),
                Op::UpdateWith(new) => {
                    let swap = || {
                        let new = new.as_deref().map(|new| V::decode(new).unwrap());
                        |stored: &mut Option<V::Owned>| std::mem::replace(stored, new)
                    };
                    value::<V>(call!([update_with, try_update_with, update_with_async], swap()))
                }
                Op::Incr(delta) => V::incr(Target::Table(table), form, key, *delta).await?,
                Op::Put(_) | Op::Update(_) | Op::Edit(_) => unreachable!(),
            });
        }
    }
    Ok(witness.reply(&step.op))
}

pub async fn batched<K: Codec + ?Sized, V: Value + ?Sized>(
    batch: &mut Batch<K, V>,
    form: Form,
    steps: &[Step],
) -> Result<Vec<Reply>> {
    let witnesses: Vec<_> = steps.iter().map(|_| Witness::default()).collect();
    for (position, (step, witness)) in steps.iter().zip(&witnesses).enumerate() {
        let key = &Raw(&step.key);
        let given = match &step.op {
            Op::Get | Op::GetWith => batch.get(key),
            Op::Contains => batch.contains(key),
            Op::GetVersioned => batch.get_versioned(key),
            Op::Put(new) => batch.put(key, &Raw(new)),
            Op::PutIfAbsent(new) => batch.put_if_absent(key, &Raw(new)),
            Op::Delete => batch.delete(key),
            Op::Take => batch.take(key),
            Op::CompareAndSet(at, new) => batch.compare_and_set(key, *at, &Raw(new)),
            Op::CompareAndDelete(at) => batch.compare_and_delete(key, *at),
            Op::Incr(delta) => {
                V::incr(Target::Batch(batch), form, key, *delta).await.map(|_| position)
            }
            Op::Update(new) => batch.update(key, witness.update::<V>(new)),
            Op::Edit(edit) => batch.edit(key, witness.edit(edit)),
            op @ Op::UpdateWith(_) => unreachable!("a batch has no {op:?}"),
        };
        assert_eq!((given?, batch.len()), (position, position + 1));
    }
    allow_overflow(in_form!(form, batch.[run, try_run, run_async]()))?;
    let read = |answer: Answer<'_, V>, op: &Op, witness: &Witness| {
        let bytes = answer.value_with(encoded::<V>)?;
        Ok(match op {
            _ if answer.conflicted() => Reply::Conflict,
            Op::Get | Op::Take | Op::Incr(_) => value::<V>(answer.value()?),
            Op::GetWith => Reply::Value(bytes),
            Op::GetVersioned => Reply::Versioned(bytes.zip(answer.version())),
            Op::CompareAndSet(..) => Reply::Set(answer.version().unwrap()),
            Op::Update(_) | Op::Edit(_) => witness.reply(op),
            _ => Reply::Found(answer.found()),
        })
    };
    let answers = batch.answers().zip(steps).zip(&witnesses);
    Ok(answers
        .map(|((answer, step), witness)| {
            or_overflow(answer.and_then(|answer| read(answer, &step.op, witness)))
        })
        .collect())
}

pub async fn pipelined<K: Codec + ?Sized, V: Value + ?Sized>(
    table: &Table<K, V>,
    form: Form,
    steps: &[Step],
) -> Result<Vec<Reply>> {
    let (mut pipeline, mut witnesses) = (table.pipeline(), Vec::new());
    for step in steps {
        let (key, witness) = (&Raw(&step.key), Witness::default());
        macro_rules! send {
            ($names:tt $(, $argument:expr)*) => { in_form!(form, pipeline.$names(key $(, $argument)*))? };
        }
        match &step.op {
            Op::Put(new) => send!([put, try_put, put_async], &Raw(new)),
            Op::PutIfAbsent(new) => {
                send!([put_if_absent, try_put_if_absent, put_if_absent_async], &Raw(new))
            }
            Op::Delete => send!([delete, try_delete, delete_async]),
            Op::Update(new) => send!([update, try_update, update_async], witness.update::<V>(new)),
            Op::Edit(edit) => send!([edit, try_edit, edit_async], witness.edit(edit)),
            Op::Incr(delta) => {
                drop(V::incr(Target::Pipeline(&mut pipeline), form, key, *delta).await?)
            }
            op => unreachable!("a pipeline has no {op:?}"),
        }
        witnesses.push(witness);
    }
    allow_overflow(in_form!(form, pipeline.[flush, flush, flush_async]()))?;
    Ok(steps.iter().zip(witnesses).map(|(step, witness)| witness.reply(&step.op)).collect())
}
