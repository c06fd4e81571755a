//! The ordered index of a shard, which only its writer uses: a B+tree of three levels.
//!
//! The root and the branches are [`Fences`] on the heap, a fiftieth of the whole. The leaves lie in the
//! arena. New records wait in a short list and go in together, so that their misses overlap.

mod leaf;
mod walk;

use arrayvec::ArrayVec;

use self::leaf::{LEAF_WORDS, Leaf, address_in};
pub(super) use self::leaf::{TokenBuffer, Tokens};
use super::arena::{PAGE_WORDS, Pages};
use super::page_map::Run;
use super::record::{Address, Shape};
use crate::routing::{Fences, common_prefix};
use crate::types::Refusal;

const WAITING_RECORDS: usize = 32;
const BRANCH_LEAVES: usize = 128;
const PAGE_LEAVES: usize = PAGE_WORDS / LEAF_WORDS;
/// A leaf this empty joins a neighbour, if the two fill no more than three quarters of one.
const SPARSE_ENTRIES: u32 = LEAF_WORDS as u32 / 4;
/// An insert into one of this many last leaves counts as an append.
const TAIL_LEAVES: usize = 16;

struct Branch {
    fences: Fences,
    leaves: Vec<Leaf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    branch: usize,
    leaf: usize,
}

impl Place {
    /// Where this leaf is once another has split, or `None` if it was this one.
    fn after_split_of(self, split: Self) -> Option<Self> {
        let has_shifted = self.branch == split.branch && self.leaf > split.leaf;
        (self != split).then_some(Self { leaf: self.leaf + usize::from(has_shifted), ..self })
    }
}

#[derive(Default)]
pub(super) struct Tree {
    waiting: ArrayVec<Address, WAITING_RECORDS>,
    /// The first fence of each branch.
    root: Fences,
    branches: Vec<Branch>,
    /// The leaves fill these from the start with no gaps, and none of them is empty.
    pub(super) pages: Vec<Run>,
    leaves: usize,
    /// A bit for each of the latest inserts, set if it was an append.
    appends: u64,
}

impl Tree {
    /// Makes sure that the next [`add`](Self::add) has room.
    #[inline(always)]
    pub(super) fn make_room(
        &mut self,
        tokens: Tokens<'_, impl Shape>,
        pages: &mut Pages,
    ) -> Result<(), Refusal> {
        if self.waiting.is_full() { self.settle(tokens, pages) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, address: Address) {
        self.waiting.push(address);
    }

    /// Puts the waiting records in their leaves. Those that a refusal keeps out go on waiting.
    #[inline(never)]
    pub(super) fn settle(
        &mut self,
        tokens: Tokens<'_, impl Shape>,
        pages: &mut Pages,
    ) -> Result<(), Refusal> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        if self.branches.is_empty() {
            let first = self.new_leaf(pages, 0)?;
            self.root.insert(0, &[]);
            self.branches.push(Branch { fences: self.root.clone(), leaves: vec![first] });
        }
        let (mut buffer, mut places) =
            (TokenBuffer::default(), ArrayVec::<_, WAITING_RECORDS>::new());
        self.waiting.iter().for_each(|&address| tokens.prefetch(address));
        for &address in &self.waiting {
            let place = self.place_of(tokens.read(address, &mut buffer));
            self.leaf(place).prefetch(tokens.arena);
            places.push(Some(place));
        }
        for done in 0..places.len() {
            let (address, before) = (self.waiting[done], (self.leaves, self.branches.len()));
            let token = tokens.read(address, &mut buffer);
            let place = places[done].unwrap_or_else(|| self.place_of(token));
            if let Err(refusal) = self.insert(tokens, pages, place, token, address) {
                self.waiting.drain(..done);
                return Err(refusal);
            }
            if self.leaves != before.0 {
                let kept_branches = self.branches.len() == before.1;
                for later in &mut places[done + 1..] {
                    *later = later
                        .filter(|_| kept_branches)
                        .and_then(|later| later.after_split_of(place));
                }
            }
        }
        self.waiting.clear();
        Ok(())
    }

    #[inline(always)]
    fn place_of(&self, token: &[u8]) -> Place {
        let branch = if self.branches.len() == 1 { 0 } else { self.root.part_of(token) };
        Place { branch, leaf: self.branches[branch].fences.part_of(token) }
    }

    #[inline(always)]
    fn leaf(&self, place: Place) -> Leaf {
        self.branches[place.branch].leaves[place.leaf]
    }

    #[inline(always)]
    fn leaf_mut(&mut self, place: Place) -> &mut Leaf {
        &mut self.branches[place.branch].leaves[place.leaf]
    }

    #[inline(always)]
    fn insert(
        &mut self,
        tokens: Tokens<'_, impl Shape>,
        pages: &mut Pages,
        mut place: Place,
        token: &[u8],
        address: Address,
    ) -> Result<(), Refusal> {
        let is_append = place.branch + 1 == self.branches.len()
            && place.leaf + TAIL_LEAVES >= self.branches[place.branch].leaves.len();
        self.appends = self.appends << 1 | u64::from(is_append);
        let mut rank = self.leaf(place).rank(tokens, token);
        if self.leaf(place).len as usize == LEAF_WORDS {
            // A token past the end may be the first of many, so then the leaf is left nearly full.
            self.split(
                tokens,
                pages,
                place,
                if rank == LEAF_WORDS { rank - 1 } else { LEAF_WORDS / 2 },
            )?;
            place = self.place_of(token);
            rank = self.leaf(place).rank(tokens, token);
        }
        self.leaf_mut(place).insert(tokens.arena, rank, token, address);
        Ok(())
    }

    /// Moves a full leaf's entries from `cut` on to a new one.
    #[inline(never)]
    fn split(
        &mut self,
        tokens: Tokens<'_, impl Shape>,
        pages: &mut Pages,
        place: Place,
        cut: usize,
    ) -> Result<(), Refusal> {
        let lower = self.leaf(place);
        let mut upper = self.new_leaf(pages, lower.skip)?;
        upper.append(tokens.arena, lower, cut..LEAF_WORDS);
        let around = [cut - 1, cut].map(|rank| address_in(&lower.entries(tokens.arena)[rank]));
        around.into_iter().for_each(|address| tokens.prefetch(address));
        let mut buffers = <(TokenBuffer, TokenBuffer)>::default();
        let (below, above) =
            (tokens.read(around[0], &mut buffers.0), tokens.read(around[1], &mut buffers.1));
        let branch = &mut self.branches[place.branch];
        branch.leaves[place.leaf].len = cut as u32;
        branch.leaves.insert(place.leaf + 1, upper);
        branch.fences.insert(place.leaf + 1, &above[..=common_prefix(below, above)]);
        for place in [place, Place { leaf: place.leaf + 1, ..place }] {
            // Heads that still tell the entries apart are not worth a look at every record.
            let skip = self.shared_len(place);
            if skip > lower.skip as usize + 1 {
                self.leaf_mut(place).make_heads(tokens, skip);
            }
        }
        let branch = &mut self.branches[place.branch];
        if branch.leaves.len() > BRANCH_LEAVES {
            let half = BRANCH_LEAVES / 2;
            let upper = Branch {
                fences: branch.fences.split_off(half),
                leaves: branch.leaves.split_off(half),
            };
            self.root.insert(place.branch + 1, upper.fences.at(0));
            self.branches.insert(place.branch + 1, upper);
        }
        Ok(())
    }

    /// How many leading bytes all tokens between a leaf's fences share.
    fn shared_len(&self, Place { branch, leaf }: Place) -> usize {
        let fences = &self.branches[branch].fences;
        let upper = fences.get(leaf + 1).or_else(|| self.root.get(branch + 1));
        upper.map_or(0, |upper| common_prefix(fences.at(leaf), upper))
    }

    /// Notes that a record has been copied to another address.
    pub(super) fn readdress(&mut self, tokens: Tokens<'_, impl Shape>, old: Address, new: Address) {
        match self.waiting.iter_mut().find(|waiting| **waiting == old) {
            Some(waiting) => *waiting = new,
            None => self
                .leaf(self.place_of(tokens.read(new, &mut TokenBuffer::default())))
                .readdress(tokens.arena, old, new),
        }
    }

    /// Takes out a record that has not been freed yet.
    #[inline(never)]
    pub(super) fn remove(
        &mut self,
        tokens: Tokens<'_, impl Shape>,
        pages: &mut Pages,
        address: Address,
    ) {
        if let Some(waiting) = self.waiting.iter().position(|&waiting| waiting == address) {
            self.waiting.remove(waiting);
            return;
        }
        let place = self.place_of(tokens.read(address, &mut TokenBuffer::default()));
        let leaf = self.leaf_mut(place);
        leaf.prefetch(tokens.arena);
        leaf.remove(tokens.arena, leaf.rank_of(tokens.arena, address));
        if leaf.len < SPARSE_ENTRIES {
            self.join(tokens, pages, place);
        }
    }

    /// Joins a sparse leaf and a neighbour in its branch, or drops the branch if that is empty.
    fn join(&mut self, tokens: Tokens<'_, impl Shape>, pages: &mut Pages, place: Place) {
        let branch = &mut self.branches[place.branch];
        let first = place.leaf.min(branch.leaves.len().saturating_sub(2));
        let (freed, widened) = match branch.leaves[first..] {
            [lower, upper, ..]
                if lower.len.min(upper.len) == 0 || lower.len + upper.len <= 3 * SPARSE_ENTRIES =>
            {
                branch.leaves[first].append(tokens.arena, upper, 0..upper.len as usize);
                branch.leaves.remove(first + 1);
                branch.fences.remove(first + 1);
                (upper, Some(Place { leaf: first, ..place }))
            }
            [only] if only.len == 0 => (only, self.drop_branch(place.branch)),
            _ => return,
        };
        if let Some(place) = widened {
            let skip = self.shared_len(place);
            self.leaf_mut(place).make_heads(tokens, skip);
        }
        self.free_leaf(tokens, pages, freed);
    }

    /// Returns the leaf that takes over the branch's range, if any is left.
    fn drop_branch(&mut self, number: usize) -> Option<Place> {
        self.branches.remove(number);
        if let Some(branch) = number.checked_sub(1) {
            self.root.remove(number);
            return Some(Place { branch, leaf: self.branches[branch].leaves.len() - 1 });
        }
        self.root.remove(self.root.len().min(2) - 1);
        let fences = &mut self.branches.first_mut()?.fences;
        fences.remove(0);
        fences.insert(0, &[]);
        Some(Place { branch: 0, leaf: 0 })
    }

    #[cfg_attr(coreshard_loom, expect(clippy::modulo_one, reason = "a page is one leaf"))]
    fn word_of_leaf(&self, number: usize) -> u32 {
        (self.pages[number / PAGE_LEAVES].range().start * PAGE_WORDS
            + number % PAGE_LEAVES * LEAF_WORDS) as u32
    }

    fn new_leaf(&mut self, pages: &mut Pages, skip: u32) -> Result<Leaf, Refusal> {
        if self.leaves == self.pages.len() * PAGE_LEAVES {
            self.pages.try_reserve(1)?;
            self.pages.push(pages.take(1)?);
        }
        self.leaves += 1;
        Ok(Leaf { word: self.word_of_leaf(self.leaves - 1), len: 0, skip })
    }

    /// Fills the gap with the last leaf, so that the leaves never need packing.
    fn free_leaf(&mut self, tokens: Tokens<'_, impl Shape>, pages: &mut Pages, freed: Leaf) {
        self.leaves -= 1;
        let last = self.word_of_leaf(self.leaves);
        if last != freed.word {
            let first_record = address_in(&tokens.arena[last as usize]);
            let place = self.place_of(tokens.read(first_record, &mut TokenBuffer::default()));
            let old = self.leaf(place);
            *self.leaf_mut(place) = Leaf { word: freed.word, len: 0, skip: old.skip };
            self.leaf_mut(place).append(tokens.arena, old, 0..old.len as usize);
        }
        if self.leaves.is_multiple_of(PAGE_LEAVES) {
            self.pages.pop().into_iter().for_each(|page| pages.give(page));
        }
    }
}
