//! What each operation means, for the writer and for a direct reader.

use super::{Kind, Op, Patience, Reply, Status};
use crate::storage::{Layout, Located, Scratch, Shape, Sink, Span, Spot, View, Writer};
use crate::types::{Refusal, Version};

/// Enough to outlast a writer that is in the middle of one record, and not one that has lost its CPU.
const DIRECT_PATIENCE: Patience = Patience { spins: 64, yields: 0 };

/// One try at a read without the shard's latch. Gives `None` if it failed.
#[inline(always)]
pub(super) fn try_read(
    view: &View,
    shape: impl Shape,
    spot: Spot,
    (kind, key): (Kind, &[u8]),
    sink: &mut impl Sink,
) -> Option<Result<Reply, Refusal>> {
    let before = sink.mark();
    let Some(found) = view.try_read(
        shape,
        spot,
        key,
        #[inline(always)]
        |found| read(kind, found, sink),
    ) else {
        sink.rewind(before);
        return None;
    };
    Some(found.unwrap_or(Ok(Status::Absent.into())))
}

/// Reads without the shard's latch. Gives `None` if the operation has to go to the writer.
pub(super) fn read_directly(
    view: &View,
    layout: Layout,
    op: Op<'_>,
    sink: &mut impl Sink,
) -> Option<Reply> {
    let attempt =
        || try_read(view, layout, view.locate(op.key.hash), (op.kind, op.key.bytes), sink);
    let reply = DIRECT_PATIENCE.retry(attempt)?.ok()?;
    let lacks_version =
        op.kind == Kind::GetVersioned && reply.status == Status::Present && reply.number == 0;
    (!lacks_version).then_some(reply)
}

#[inline(always)]
fn read(kind: Kind, found: Located<'_>, sink: &mut impl Sink) -> Result<Reply, Refusal> {
    let value = if kind == Kind::Contains { None } else { Some(found.copy_value(sink)?) };
    Ok(Reply { status: Status::Present, value, number: number(found.version()) })
}

#[inline(always)]
fn number(version: Option<Version>) -> u64 {
    version.map_or(0, Version::get)
}

/// Applies any operation but a job, at a confirmed `spot`. A refusal changes nothing. Gives `None`,
/// having done nothing, if the search gave up, or if the key is not here and `owns_key` cannot vouch
/// that it belongs here.
#[inline(always)]
pub(super) fn apply(
    mut writer: Writer<'_>,
    shape: impl Shape,
    spot: Spot,
    op: Op<'_>,
    sink: &mut impl Sink,
    owns_key: impl FnOnce() -> bool,
) -> Result<Option<Reply>, Refusal> {
    let Some(old) = writer.view.find(shape, spot, op.key.bytes) else { return Ok(None) };
    if old.is_none() && !owns_key() {
        return Ok(None);
    }
    let mut reply = Reply::from(if old.is_some() { Status::Present } else { Status::Absent });
    let (sum, mut scratch);
    let (value, versioned) = match (op.kind, old) {
        (Kind::Put, _) | (Kind::PutIfAbsent, None) => (op.value, false),
        (Kind::Incr, _) => {
            let width = shape.layout().value.unwrap_or(op.value.len());
            let mut words = [0; 2];
            let count = old
                .map(
                    #[inline(always)]
                    |old| old.copy_value(&mut words),
                )
                .transpose()?;
            sum = add(
                &count.map_or(op.value, |count| count.of(words.bytes()))[..width],
                op.number as i64,
            )?;
            reply.value = Some(show(sum, width, sink)?);
            (&sum[..width], false)
        }
        (Kind::CompareAndSet, _) if is_at(old, op.number) => (op.value, true),
        (Kind::CompareAndSet | Kind::CompareAndDelete, _) if !is_at(old, op.number) => {
            return Ok(Some(Status::Conflict.into()));
        }
        (Kind::GetVersioned, Some(old)) if old.version().is_none() => {
            reply.value = Some(old.copy_value(sink)?);
            scratch = Scratch::default();
            (old.copy_value(&mut scratch)?.of(scratch.bytes()), true)
        }
        (Kind::Get | Kind::Contains | Kind::GetVersioned, Some(old)) => {
            return read(op.kind, old, sink).map(Some);
        }
        (Kind::Delete | Kind::Take | Kind::CompareAndDelete, Some(old)) => {
            if op.kind == Kind::Take {
                reply.value = Some(old.copy_value(sink)?);
            }
            writer.remove(shape, spot, op.key.hash, old);
            return Ok(Some(reply));
        }
        _ => return Ok(Some(reply)),
    };
    let value = &value[..shape.layout().value.unwrap_or(value.len())];
    reply.number = number(writer.write(shape, (spot, old), op.key, value, versioned)?);
    Ok(Some(reply))
}

/// Applies a get, a put or an increment to the record that the second stage guessed, if that is all
/// that it takes. Otherwise it does nothing and gives `None`.
#[inline(always)]
pub(super) fn apply_guessed(
    writer: Writer<'_>,
    shape: impl Shape,
    spot: Spot,
    op: Op<'_>,
    sink: &mut impl Sink,
) -> Option<Reply> {
    let record = writer.guessed(shape, spot, op.key.bytes)?;
    let width = shape.layout().value.unwrap_or(op.value.len());
    let value = match op.kind {
        Kind::Put => record.overwrite(&op.value[..width]).map(|()| None)?,
        Kind::Get => Some(record.copy_value(sink).ok()?),
        Kind::Incr if width <= 8 => {
            let mut words = [0; 2];
            let sum = add(
                &record.copy_value(&mut words).ok()?.of(words.bytes())[..width],
                op.number as i64,
            )
            .ok()?;
            let shown = show(sum, width, sink).ok()?;
            record.overwrite(&sum[..width]).map(|()| Some(shown))?
        }
        _ => return None,
    };
    Some(Reply { status: Status::Present, value, number: 0 })
}

#[inline(always)]
fn show(sum: [u8; 8], width: usize, sink: &mut impl Sink) -> Result<Span, Refusal> {
    let (at, room) = sink.room(1)?;
    room[0] = u64::from_ne_bytes(sum);
    Ok(Span { at, len: width as u32 })
}

/// Whether the key is at the expected version, where 0 stands for no record.
fn is_at(old: Option<Located<'_>>, expected: u64) -> bool {
    old.map_or(expected == 0, |old| old.version().is_some_and(|version| version.get() == expected))
}

/// The counter plus `delta`, in the leading bytes. Integers are stored big-endian and biased so that
/// the least is all zeros, which makes the sum and its range check the same for signed and unsigned.
#[inline(always)]
fn add(count: &[u8], delta: i64) -> Result<[u8; 8], Refusal> {
    let mut bytes = [0; 8];
    bytes[..count.len()].copy_from_slice(count);
    let unused = 64 - 8 * count.len();
    let sum = (u64::from_be_bytes(bytes) >> unused).checked_add_signed(delta);
    let sum = sum.filter(|&sum| sum <= u64::MAX >> unused).ok_or(Refusal::Overflow)?;
    Ok((sum << unused).to_be_bytes())
}

#[cfg(all(test, not(coreshard_loom)))]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::raw::{HUGE_PAGE_BYTES, Region};
    use crate::routing::{KeyHasher, Order, Tokenizer};
    use crate::storage::{Arena, Memory, Records, Values};

    #[test]
    fn a_read_that_fails_leaves_nothing_in_its_sink() {
        let (layout, region) =
            (Layout { key: None, value: None }, Region::reserve(HUGE_PAGE_BYTES).unwrap());
        let arena = Arena::new(region, Default::default(), Arc::new(Memory::new(HUGE_PAGE_BYTES)));
        let tokenizer = Tokenizer { hasher: KeyHasher::new(1), order: Order::Hashes };
        let (mut records, view) = Records::new(Arc::new(arena), layout, tokenizer, u64::MAX);
        let (key, mut sink) = (tokenizer.key(b"key"), Values::default());
        let mut writer = Writer { records: &mut records, view: &view };
        writer.write(layout, (view.locate(key.hash), None), key, &[1; 100], false).unwrap();
        let spot = view.locate(key.hash);
        view.mark_gone();
        assert!(try_read(&view, layout, spot, (Kind::Get, key.bytes), &mut sink).is_none());
        assert!(sink.capacity_bytes() > 0 && sink.used().is_empty());
    }
}
