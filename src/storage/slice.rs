//! A shard's records a slice at a time: choosing them, and copying, removing or handing them over.
//!
//! A walk over a shard goes by marks. In an ordered table a record's mark is its token. In a hash table
//! it is its position as four big-endian bytes, since that is the only order which the index has.

use super::bytes;
use super::index::{self, SEGMENT_SLOTS};
use super::order::{TokenBuffer, Tokens};
use super::record::{Address, Layout, Record, Shape};
use super::records::{Records, Writer};
use super::sink::{Scratch, Sink, Span, Values};
use super::view::Located;
use crate::routing::{Bounds, Key, KeyHash, Position, TokenBytes, TokenRange, word_at};
use crate::types::Refusal;

/// The most record words in one slice, but for the last record.
const SLICE_WORDS: usize = 16 << 10;

/// The records to walk over.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub(crate) tokens: Bounds<'a>,
    pub(crate) marks: Bounds<'a>,
    /// Only in an ordered table.
    pub(crate) reverse: bool,
    /// The most records in the slice. A hash table may pass it, to keep one position's keys together.
    pub(crate) limit: usize,
}

/// Some records of a shard. It is good until the shard next changes.
#[derive(Default)]
pub(crate) struct Slice {
    addresses: Vec<Address>,
    /// The mark that parts the slice from the rest of the selection, unless there is no rest.
    pub(crate) rest: Option<TokenBytes>,
}

impl Slice {
    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }
}

/// Keys and values that have been copied out of a shard.
#[derive(Default)]
pub(crate) struct Copied {
    words: Values,
    len: usize,
    /// Unused where both widths are fixed, since the records then lie at even steps.
    spans: Vec<(Span, Span)>,
}

impl Copied {
    #[inline(always)]
    pub(crate) fn iter(&self, shape: impl Shape) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        let bytes = self.words.bytes();
        (0..self.len).map(
            #[inline(always)]
            move |index| match shape.layout() {
                Layout { key: Some(key), value: Some(value) } => {
                    bytes[index * (key + value).next_multiple_of(8)..][..key + value].split_at(key)
                }
                _ => (self.spans[index].0.of(bytes), self.spans[index].1.of(bytes)),
            },
        )
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn clear(&mut self) {
        self.words.clear();
        self.spans.clear();
        self.len = 0;
    }

    pub(crate) fn capacity_bytes(&self) -> usize {
        self.words.capacity_bytes() + self.spans.capacity() * size_of::<(Span, Span)>()
    }
}

/// Records of one segment, and the position of the first one left out.
type Positioned<'a> = (Vec<(Position, Located<'a>)>, Option<Position>);

impl<'a> Writer<'a> {
    /// Chooses the first slice of a selection.
    #[inline(always)]
    pub(crate) fn select(
        &mut self,
        shape: impl Shape,
        selection: Selection<'_>,
        slice: &mut Slice,
    ) -> Result<(), Refusal> {
        let Selection { tokens: bounds, marks, reverse, limit } = selection;
        slice.addresses.clear();
        slice.rest = None;
        if self.records.order.is_none() {
            return self.select_by_position(selection, slice);
        }
        let layout = shape.layout();
        let width = layout.key.zip(layout.value).map(|(key, value)| key + value);
        let limit = width.map_or(limit, |width| limit.min(SLICE_WORDS * 8 / width.max(1) + 1));
        self.settle(shape)?;
        let (view, Records { order, tokenizer, .. }) = (self.view, &*self.records);
        let tokens = Tokens { arena: view.arena(), shape, tokenizer };
        order.iter().for_each(
            #[inline(always)]
            |order| {
                order.collect(tokens, (bounds.clip(marks), reverse), limit, &mut slice.addresses)
            },
        );
        for &address in &slice.addresses {
            view.prefetch_address(shape, address, false);
        }
        let mut last = (slice.len() == limit).then(|| limit - 1);
        if width.is_none() {
            let mut words = 0;
            let fills = |&address: &Address| {
                words += Record::stored_at(tokens.arena, address, shape).words.len();
                words >= SLICE_WORDS
            };
            last = slice.addresses.iter().position(fills).or(last);
        }
        if let Some(last) = last {
            slice.addresses.truncate(last + 1);
            let mut buffer = TokenBuffer::default();
            let token = tokens.read(slice.addresses[last], &mut buffer);
            slice.rest = Some(if reverse {
                TokenBytes::from_slice(token)
            } else {
                TokenRange::successor(token)
            });
        }
        Ok(())
    }

    /// Brings the ordered index up to date for reading.
    #[inline(always)]
    fn settle(&mut self, shape: impl Shape) -> Result<(), Refusal> {
        self.moving(|writer| {
            writer.with_order(shape, |order, tokens, pages| order.settle(tokens, pages))
        })
        .unwrap_or(Ok(()))
    }

    fn select_by_position(
        &self,
        selection: Selection<'_>,
        slice: &mut Slice,
    ) -> Result<(), Refusal> {
        let position = |mark: &[u8]| (word_at(mark, 0) >> 32) as Position;
        let (from, end) = (position(selection.marks.start), selection.marks.end.map(position));
        let Bounds { start: least, end: above } = selection.tokens;
        let (least, above) = (word_at(least, 0), above.map(|above| word_at(above, 0)));
        let (records, after) = self.positioned_from(from, selection.limit, |hash| {
            let token = u64::from_be_bytes(hash.token());
            least <= token
                && above.is_none_or(|above| token < above)
                && end.is_none_or(|end| hash.position() < end)
        })?;
        slice.addresses.extend(records.iter().map(|(_, located)| located.address));
        let after = after.filter(|&after| end.is_none_or(|end| after < end));
        slice.rest = after.map(|after| TokenBytes::from_slice(&after.to_be_bytes()));
        Ok(())
    }

    /// A slice's worth of the wanted records at `from` and after, all from one segment.
    pub(super) fn positioned_from(
        &self,
        from: Position,
        limit: usize,
        wanted: impl Fn(KeyHash) -> bool,
    ) -> Result<Positioned<'a>, Refusal> {
        let segment = self.view.directory().segment(from);
        let (mut slice, mut words) = (Vec::new(), 0);
        slice.try_reserve(SEGMENT_SLOTS)?;
        let Records { layout, tokenizer, .. } = &*self.records;
        index::for_each_in(
            self.view.arena(),
            segment,
            *layout,
            &tokenizer.hasher,
            |hash, _, (bucket_word, slot)| {
                if hash.position() >= from && wanted(hash) {
                    let located = index::located_at(self.view.arena(), *layout, bucket_word, slot);
                    words += located.record.words.len();
                    slice.push((hash.position(), located));
                }
            },
        );
        let mut after = Position::try_from(segment.positions(from).end).ok();
        if words > SLICE_WORDS || slice.len() > limit {
            slice.sort_unstable_by_key(|&(position, _)| position);
            words = 0;
            // Keys of one position stay together, since a mark cannot stand between them.
            let cut = (1..slice.len()).find(|&n| {
                words += slice[n - 1].1.record.words.len();
                (words >= SLICE_WORDS || n >= limit) && slice[n].0 != slice[n - 1].0
            });
            if let Some(cut) = cut {
                after = Some(slice[cut].0);
                slice.truncate(cut);
            }
        }
        Ok((slice, after))
    }

    #[inline(always)]
    pub(crate) fn copy_out(
        &self,
        shape: impl Shape,
        slice: &Slice,
        copied: &mut Copied,
    ) -> Result<(), Refusal> {
        let arena = self.view.arena();
        if let Layout { key: Some(key), value: Some(value) } = shape.layout() {
            let words = (key + value).div_ceil(8);
            let (_, room) = copied.words.room(words * slice.len())?;
            for (room, &address) in room.chunks_exact_mut(words.max(1)).zip(&slice.addresses) {
                let header = if address.is_full() {
                    Record::stored_at(arena, address, shape).header_words()
                } else {
                    0
                };
                bytes::copy(&arena[address.word() + header..][..words], room, shape.is_fixed());
            }
        } else {
            copied.spans.try_reserve(slice.len())?;
            for &address in &slice.addresses {
                copied
                    .spans
                    .push(Record::stored_at(arena, address, shape).copy_both(&mut copied.words)?);
            }
        }
        copied.len += slice.len();
        Ok(())
    }

    /// Each record of a slice with the hash of its key.
    fn hashed(&self, slice: &Slice) -> Vec<(Record<'a>, KeyHash)> {
        let (arena, Records { layout, tokenizer, .. }) = (self.view.arena(), &*self.records);
        let mut scratch = Scratch::default();
        let with_hash = |&address| {
            let record = Record::stored_at(arena, address, *layout);
            (record, tokenizer.hasher.hash(record.key(&mut scratch)))
        };
        slice.addresses.iter().map(with_hash).collect()
    }

    /// Removes this shard's record for the key of `like`.
    fn remove_like(&mut self, like: Record<'_>, hash: KeyHash, scratch: &mut Scratch) {
        let (layout, spot) = (self.records.layout, self.view.locate(hash));
        let old = self.find(layout, spot, Key { bytes: like.key(scratch), hash });
        self.remove(layout, spot, hash, old.expect("a record of a slice is in the index"));
    }

    fn prefetch_homes(&self, records: &[(Record<'_>, KeyHash)]) {
        records.iter().for_each(|&(_, hash)| self.view.prefetch_bucket(self.view.locate(hash)));
    }

    pub(crate) fn remove_all(&mut self, slice: &Slice) {
        let records = self.hashed(slice);
        self.remove_each(&records);
    }

    fn remove_each(&mut self, records: &[(Record<'_>, KeyHash)]) {
        self.prefetch_homes(records);
        let mut scratch = Scratch::default();
        records.iter().for_each(|&(record, hash)| self.remove_like(record, hash, &mut scratch));
    }

    /// Moves the records of a slice to another shard: all of them, or on a refusal none. Each is
    /// in the target before it leaves, so a direct reader that finds it in either has found it.
    pub(crate) fn hand_over(
        &mut self,
        slice: &Slice,
        target: &mut Writer<'_>,
    ) -> Result<(), Refusal> {
        let (layout, records) = (self.records.layout, self.hashed(slice));
        target.prefetch_homes(&records);
        for (done, &(record, hash)) in records.iter().enumerate() {
            let spot = target.view.locate(hash);
            let adopted = target.moving(|target| {
                target.insert(layout, spot, hash, record.extent, |new| new.copy_from(record))
            });
            adopted.inspect_err(|_| target.remove_each(&records[..done]))?;
        }
        self.remove_each(&records);
        self.records.reserved = 0;
        // Records that arrive in order from another shard say nothing about where new ones will go.
        target.with_order(layout, |order, _, _| order.forget_appends());
        Ok(())
    }

    /// The token at which to split an ordered shard: its median, or its last if `allow_for_appends`
    /// and keys are being appended.
    pub(crate) fn split_point(&mut self, allow_for_appends: bool) -> Option<TokenBytes> {
        let (layout, len) = (self.records.layout, self.records.len as usize);
        self.settle(layout).ok()?;
        self.with_order(layout, |order, tokens, _| {
            let rank = if allow_for_appends && order.is_appended_to() { len - 1 } else { len / 2 };
            order.forget_appends();
            let address = order.nth(tokens.arena, rank).filter(|_| rank > 0)?;
            Some(TokenBytes::from_slice(tokens.read(address, &mut TokenBuffer::default())))
        })?
    }
}
