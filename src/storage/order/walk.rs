//! Reading the ordered index, once its waiting records have settled.

use super::leaf::address_in;
use super::{Place, TAIL_LEAVES, Tokens, Tree};
use crate::raw::sync::AtomicU64;
use crate::routing::Bounds;
use crate::storage::record::{Address, Shape};

impl Tree {
    fn last_place(&self) -> Option<Place> {
        let branch = self.branches.len().checked_sub(1)?;
        Some(Place { branch, leaf: self.branches[branch].leaves.len() - 1 })
    }

    /// The leaves from one place to another, both included, in either direction.
    #[inline(always)]
    fn places(&self, from: Place, to: Place, reverse: bool) -> impl Iterator<Item = Place> {
        std::iter::successors(Some(from), move |&Place { branch, leaf }| {
            let leaves = |branch: usize| self.branches[branch].leaves.len();
            match reverse {
                _ if (Place { branch, leaf }) == to => None,
                false if leaf + 1 < leaves(branch) => Some(Place { branch, leaf: leaf + 1 }),
                false => Some(Place { branch: branch + 1, leaf: 0 }),
                true if leaf > 0 => Some(Place { branch, leaf: leaf - 1 }),
                true => Some(Place { branch: branch - 1, leaf: leaves(branch - 1) - 1 }),
            }
        })
    }

    /// Adds the first `limit` records within `bounds` to `found`, or the last ones, backwards.
    #[inline(always)]
    pub(in crate::storage) fn collect(
        &self,
        tokens: Tokens<'_, impl Shape>,
        (bounds, reverse): (Bounds<'_>, bool),
        limit: usize,
        found: &mut Vec<Address>,
    ) {
        let Some(very_last) = self.last_place().filter(|_| !bounds.is_empty()) else { return };
        let first = self.place_of(bounds.start);
        let last = bounds.end.map_or(very_last, |end| self.place_of(end));
        let (from, to) = if reverse { (last, first) } else { (first, last) };
        let mut ahead = 0;
        for place in self.places(from, to, reverse) {
            self.leaf(place).prefetch(tokens.arena);
            ahead += self.leaf(place).len as usize;
            if ahead >= limit + self.leaf(from).len as usize {
                break;
            }
        }
        for place in self.places(from, to, reverse) {
            let leaf = self.leaf(place);
            let start = if place == first { leaf.rank(tokens, bounds.start) } else { 0 };
            let end = bounds
                .end
                .filter(|_| place == last)
                .map_or(leaf.len as usize, |end| leaf.rank(tokens, end));
            let (entries, wanted) =
                (leaf.entries(tokens.arena)[start..end].iter(), limit - found.len());
            if reverse {
                found.extend(entries.rev().take(wanted).map(address_in));
            } else {
                found.extend(entries.take(wanted).map(address_in));
            }
            if found.len() == limit {
                return;
            }
        }
    }

    /// The record that has `rank` before it.
    pub(in crate::storage) fn nth(&self, arena: &[AtomicU64], mut rank: usize) -> Option<Address> {
        for leaf in self.branches.iter().flat_map(|branch| &branch.leaves) {
            match leaf.entries(arena).get(rank) {
                Some(entry) => return Some(address_in(entry)),
                None => rank -= leaf.len as usize,
            }
        }
        None
    }

    pub(in crate::storage) fn forget_appends(&mut self) {
        self.appends = 0;
    }

    /// Whether most new keys of late have come near the end of a tree that is much longer than that.
    pub(in crate::storage) fn is_appended_to(&self) -> bool {
        self.leaves > 3 * TAIL_LEAVES && self.appends.count_ones() > u64::BITS * 3 / 4
    }
}
