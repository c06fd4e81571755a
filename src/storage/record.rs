//! The layout of a record: a header, the key and the value, with no gaps, padded to whole words.
//!
//! | Form | Header | Used for |
//! | --- | --- | --- |
//! | Compact, fixed widths | None | Tables whose keys and values each have one size |
//! | Compact | 4 bytes: key length (11 bits), value length (21) | Other tables |
//! | Full | 8 bytes: key length (17), value length (27), flags; then a word for each flag set | Long records, and those with optional fields |
//!
//! The lowest bit of a record's [`Address`] says whether it is full.

use super::bytes;
use super::sink::{Sink, Span};
use crate::raw::sync::{AtomicU64, Ordering::Relaxed};
use crate::types::{Refusal, Version};

const COMPACT_KEY_BITS: u32 = 11;
const COMPACT_VALUE_BITS: u32 = 21;
const FULL_KEY_BITS: u32 = 17;
const FULL_VALUE_BITS: u32 = 27;
const HAS_VERSION: u64 = 1 << (FULL_KEY_BITS + FULL_VALUE_BITS);

/// The sizes of a table's keys and values, where they are fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) key: Option<usize>,
    pub(crate) value: Option<usize>,
}

/// A source of a [`Layout`]. Hot code is compiled for a constant one, and cold code reads it.
pub(crate) trait Shape: Copy + Send + 'static {
    /// Whether a search gives up when it meets a full record.
    const IS_COMPACT: bool = false;

    fn layout(self) -> Layout;

    /// Whether both widths are known when the code is compiled.
    #[inline(always)]
    fn is_fixed(self) -> bool {
        matches!(self.layout(), Layout { key: Some(_), value: Some(_) })
    }
}

/// A shape for code that leaves full records to other code, and so knows where each part of one is.
#[derive(Clone, Copy)]
pub(crate) struct Compact<S>(pub(crate) S);

impl<S: Shape> Shape for Compact<S> {
    const IS_COMPACT: bool = true;

    #[inline(always)]
    fn is_fixed(self) -> bool {
        self.0.is_fixed()
    }

    #[inline(always)]
    fn layout(self) -> Layout {
        self.0.layout()
    }
}

impl Shape for Layout {
    #[inline(always)]
    fn is_fixed(self) -> bool {
        false
    }

    #[inline(always)]
    fn layout(self) -> Layout {
        self
    }
}

/// Where a record starts in its arena, and its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address(pub(super) u32);

impl Address {
    #[inline(always)]
    pub(super) fn new(word: usize, full: bool) -> Self {
        Self((word as u32) << 1 | u32::from(full))
    }

    #[inline(always)]
    pub(super) fn word(self) -> usize {
        self.0 as usize >> 1
    }

    #[inline(always)]
    pub(super) fn is_full(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The sizes of a record's parts, in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    header: usize,
    key: usize,
    pub(super) value: usize,
}

impl Extent {
    /// The smallest form that holds a key and a value of these lengths.
    #[inline(always)]
    pub(super) fn of(shape: impl Shape, key: usize, value: usize, versioned: bool) -> Self {
        let header = match shape.layout() {
            _ if versioned => 16,
            Layout { key: Some(_), value: Some(_) } => 0,
            _ if key >> COMPACT_KEY_BITS == 0 && value >> COMPACT_VALUE_BITS == 0 => 4,
            _ => 8,
        };
        Self { header, key, value }
    }

    #[inline(always)]
    pub(super) fn is_full(self) -> bool {
        self.header >= 8
    }

    #[inline(always)]
    pub(super) fn words(self) -> usize {
        (self.header + self.key + self.value).div_ceil(8).max(1)
    }
}

/// A record in an arena. To a direct reader it may be rubbish, but it is always within bounds.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) words: &'a [AtomicU64],
    pub(super) extent: Extent,
    /// Whether the extent is a constant, so that loops over the record are unrolled.
    is_fixed: bool,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(super) fn new(words: &'a [AtomicU64], extent: Extent, shape: impl Shape) -> Self {
        Self { words, extent, is_fixed: shape.is_fixed() }
    }

    /// The record at `address`, or `None` if what is there reaches outside the arena.
    #[inline(always)]
    pub(super) fn at(arena: &'a [AtomicU64], address: Address, shape: impl Shape) -> Option<Self> {
        let header = || Some(arena.get(address.word())?.load(Relaxed));
        let field = |bits: u64, width: u32| (bits & ((1 << width) - 1)) as usize;
        let extent = match shape.layout() {
            _ if address.is_full() => {
                let header = header()?;
                Extent {
                    header: if header & HAS_VERSION == 0 { 8 } else { 16 },
                    key: field(header, FULL_KEY_BITS),
                    value: field(header >> FULL_KEY_BITS, FULL_VALUE_BITS),
                }
            }
            Layout { key: Some(key), value: Some(value) } => Extent { header: 0, key, value },
            Layout { key, value } => {
                let header = header()?;
                Extent {
                    header: 4,
                    key: key.unwrap_or(field(header, COMPACT_KEY_BITS)),
                    value: value.unwrap_or(field(header >> COMPACT_KEY_BITS, COMPACT_VALUE_BITS)),
                }
            }
        };
        Some(Self::new(arena.get(address.word()..address.word() + extent.words())?, extent, shape))
    }

    /// The record at `address`, for the writer, to whom no record is rubbish.
    #[inline(always)]
    pub(super) fn stored_at(arena: &'a [AtomicU64], address: Address, shape: impl Shape) -> Self {
        Self::at(arena, address, shape).expect("a record lies in its arena")
    }

    #[inline(always)]
    pub(super) fn has_key(self, key: &[u8]) -> bool {
        self.extent.key == key.len()
            && bytes::equals(self.words, self.extent.header, key, self.is_fixed)
    }

    #[inline(always)]
    pub(super) fn version(self) -> Option<Version> {
        if self.extent.header == 16 { Version::new(self.words[1].load(Relaxed)) } else { None }
    }

    /// The words before the key of a full record.
    pub(super) fn header_words(self) -> usize {
        self.extent.header / 8
    }

    /// A copy of the key, for the writer.
    #[inline(always)]
    pub(super) fn key(self, scratch: &mut impl Sink) -> &[u8] {
        let key = self.copy(self.extent.header, self.extent.key, scratch);
        key.expect("the heap has room for one key").of(scratch.bytes())
    }

    /// Copies the key and the value in one go.
    #[inline(always)]
    pub(super) fn copy_both(self, sink: &mut impl Sink) -> Result<(Span, Span), Refusal> {
        let (key, value) = (self.extent.key as u32, self.extent.value as u32);
        let at = self.copy(self.extent.header, self.extent.key + self.extent.value, sink)?.at;
        Ok((Span { at, len: key }, Span { at: at + key, len: value }))
    }

    /// Makes this a copy of a record of the same extent.
    pub(super) fn copy_from(self, other: Record<'_>) {
        self.words
            .iter()
            .zip(other.words)
            .for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
    }

    #[inline(always)]
    pub(super) fn copy_value(self, sink: &mut impl Sink) -> Result<Span, Refusal> {
        self.copy(self.extent.header + self.extent.key, self.extent.value, sink)
    }

    #[inline(always)]
    fn copy(self, at: usize, len: usize, sink: &mut impl Sink) -> Result<Span, Refusal> {
        let covering = &self.words[at / 8..(at + len).div_ceil(8)];
        let (start, room) = sink.room(covering.len())?;
        bytes::copy(covering, room, self.is_fixed);
        Ok(Span { at: start + (at % 8) as u32, len: len as u32 })
    }

    /// Fills in a whole record, whose extent was made for these parts.
    #[inline(always)]
    pub(super) fn write(self, key: &[u8], value: &[u8], version: Option<Version>) {
        let (key_len, value_len) = (key.len() as u64, value.len() as u64);
        if self.extent.is_full() {
            let flags = version.map_or(0, |_| HAS_VERSION);
            self.words[0].store(key_len | value_len << FULL_KEY_BITS | flags, Relaxed);
        } else if self.extent.header > 0 {
            self.words[0].store(key_len | value_len << COMPACT_KEY_BITS, Relaxed);
        }
        bytes::append(self.words, self.extent.header, key, self.is_fixed);
        self.rewrite(value, version);
    }

    /// Replaces the value by one of the same length, and the version if the record has one.
    #[inline(always)]
    pub(super) fn rewrite(self, value: &[u8], version: Option<Version>) {
        if let Some(version) = version {
            self.words[1].store(version.get(), Relaxed);
        }
        bytes::append(self.words, self.extent.header + self.extent.key, value, self.is_fixed);
    }

    /// Whether [`rewrite`](Self::rewrite) is at most one store, which no reader can see half done.
    #[inline(always)]
    pub(super) fn rewrites_at_once(self) -> bool {
        !self.extent.is_full()
            && (self.extent.header + self.extent.key) % 8 + self.extent.value <= 8
    }
}
