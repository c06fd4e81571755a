//! A reservation of addresses, seen as atomic words so that any thread may read any of it.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::sync::{AtomicU64, Ordering};
use crate::types::NodeId;

pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeroed words that take memory only once written. They stay mapped until the last clone drops.
#[derive(Clone)]
pub(crate) struct Region {
    /// Kept here so that a read need not go through the `Arc`.
    words: NonNull<[AtomicU64]>,
    _mapping: Arc<Mapping>,
}

// SAFETY: a region is a shared reference to atomics, with the means to keep them alive.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

#[cfg(not(coreshard_loom))]
struct Mapping(Range<usize>);

#[cfg(not(coreshard_loom))]
impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` gave, and the last region that could reach it is gone.
        unsafe { libc::munmap(std::ptr::without_provenance_mut(self.0.start), self.0.len()) };
    }
}

#[cfg(coreshard_loom)]
type Mapping = Vec<AtomicU64>;

impl Region {
    /// Reserves `bytes` of addresses that start on a huge page.
    #[cfg(not(coreshard_loom))]
    pub(crate) fn reserve(bytes: usize) -> io::Result<Self> {
        let mapped = bytes + HUGE_PAGE_BYTES;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), mapped, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mapping = Arc::new(Mapping(start.addr()..start.addr() + mapped));
        let aligned = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
        let first = NonNull::new(aligned.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        let words = NonNull::slice_from_raw_parts(first, bytes / size_of::<u64>());
        let region = Self { words, _mapping: mapping };
        region.advise(0..words.len(), libc::MADV_NOHUGEPAGE);
        Ok(region)
    }

    /// Makes `bytes` of loom's atomics, on which the calls to the kernel do nothing.
    #[cfg(coreshard_loom)]
    pub(crate) fn reserve(bytes: usize) -> io::Result<Self> {
        let mapping: Arc<Mapping> = Arc::new((0..bytes / 8).map(|_| AtomicU64::new(0)).collect());
        Ok(Self { words: NonNull::from(&mapping[..]), _mapping: mapping })
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the words are mapped, aligned and initialised for as long as `_mapping` lives.
        unsafe { self.words.as_ref() }
    }

    /// Has the kernel take the region's pages from `node` while that has any.
    pub(crate) fn bind(&self, node: NodeId) -> io::Result<()> {
        let mut mask = vec![0 as libc::c_ulong; node.index() / libc::c_ulong::BITS as usize + 2];
        mask[node.index() / libc::c_ulong::BITS as usize] =
            1 << (node.index() % libc::c_ulong::BITS as usize);
        let (start, bytes) = (self.words().as_ptr(), size_of_val(self.words()));
        let mask_bits = size_of_val(&mask[..]) * 8;
        // SAFETY: a policy changes where pages come from and not what they hold, and the mask has as
        // many bits as the kernel is told.
        super::system::checked(unsafe {
            libc::syscall(
                libc::SYS_mbind,
                start,
                bytes,
                libc::MPOL_PREFERRED,
                mask.as_ptr(),
                mask_bits,
                0,
            )
        })
    }

    /// Backs the untouched huge page around word `at` with one piece of memory, if the kernel has
    /// one, and zeroes that word.
    ///
    /// The advice is taken back at once. Left on, it would have the kernel refill every huge page
    /// of which a part has been discarded.
    pub(crate) fn touch_huge_page(&self, at: usize) {
        let page_words = HUGE_PAGE_BYTES / size_of::<u64>();
        let start = at - at % page_words;
        self.advise(start..start + page_words, libc::MADV_HUGEPAGE);
        self.words()[at].store(0, Ordering::Relaxed);
        self.advise(start..start + page_words, libc::MADV_NOHUGEPAGE);
    }

    /// Gives the whole pages among these words back to the kernel. They then read as zero.
    pub(crate) fn discard(&self, words: Range<usize>) {
        let page_words = super::system::page_bytes() / size_of::<u64>();
        let whole = words.start.next_multiple_of(page_words)..words.end - words.end % page_words;
        if !whole.is_empty() {
            self.advise(whole, libc::MADV_DONTNEED);
        }
    }

    /// A refusal is ignored: it costs speed or memory, never data.
    fn advise(&self, words: Range<usize>, advice: libc::c_int) {
        let words = &self.words()[words];
        if cfg!(not(coreshard_loom)) {
            // SAFETY: the range is inside this mapping and stays mapped. At most it turns to zeros,
            // which to readers of atomics is a store by another thread.
            unsafe { libc::madvise(words.as_ptr().cast_mut().cast(), size_of_val(words), advice) };
        }
    }
}
