//! A walk over a range of a table. It holds nothing of any shard between its steps, so the table can
//! change in any way meanwhile.

use super::{Atlas, Site};
use crate::routing::{Bounds, TokenBytes, TokenRange};
use crate::storage::{Selection, Shape, Slice, Writer};
use crate::types::{Bug, CoreId, Refusal};

/// What is left of a walk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Walk {
    pub(crate) range: TokenRange,
    pub(crate) reverse: bool,
    /// A hash table is walked by mark within each stretch of tokens, and a stretch that is split
    /// while under way leaves two. These are the end and the next mark of each, the lowest last.
    under_way: Vec<(Option<TokenBytes>, TokenBytes)>,
}

impl Walk {
    pub(crate) fn over(range: TokenRange) -> Self {
        Self { range, ..Self::default() }
    }

    /// Like `clone_from`, but with the tokens copied whole and not byte by byte.
    #[inline]
    pub(crate) fn copy_from(&mut self, other: &Self) {
        (self.range, self.reverse) = (other.range.bounds().to_range(), other.reverse);
        self.under_way.clone_from(&other.under_way);
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.range.bounds().is_empty()
    }

    /// One walk for each shard's part of this one, with that shard's owner, in this walk's order.
    pub(crate) fn by_shard(&self, atlas: &Atlas) -> Vec<(CoreId, Self)> {
        let part = |index| {
            let range = self.range.bounds().clip(atlas.map.bounds(index)).to_range();
            let clipped = |(end, mark): &(Option<TokenBytes>, TokenBytes)| {
                let stretch = range.bounds().clip(Bounds { start: &[], end: end.as_deref() });
                (!stretch.is_empty()).then(|| (stretch.to_range().end, mark.clone()))
            };
            let mut under_way: Vec<_> = self.under_way.iter().rev().filter_map(clipped).collect();
            under_way.dedup_by(|higher, lower| higher.0 == lower.0);
            under_way.reverse();
            (atlas.map.owner(index), Self { range, reverse: self.reverse, under_way })
        };
        let mut parts: Vec<_> =
            atlas.map.indexes().map(part).filter(|(_, walk)| !walk.is_finished()).collect();
        if self.reverse {
            parts.reverse();
        }
        parts
    }

    /// A token of the shard at which to take the next step.
    #[inline]
    pub(crate) fn address(&self, atlas: &Atlas) -> TokenBytes {
        let bounds = self.range.bounds();
        let first = if self.reverse {
            atlas.map.bounds(atlas.map.index_before(bounds.end)).start
        } else {
            &[]
        };
        TokenBytes::from_slice(first.max(bounds.start))
    }

    /// Chooses the next slice at a site, and has `work` use it. The walk moves on if that succeeds.
    #[inline(always)]
    pub(crate) fn step(
        &mut self,
        site: Site<'_>,
        shape: impl Shape,
        (limit, slice): (usize, &mut Slice),
        work: impl FnOnce(&mut Writer<'_>, &Slice) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Site { writer, claim, target, .. } = site;
        let (is_ordered, reverse) = (writer.records.tokenizer().is_ordered(), self.reverse);
        let (stretch_end, mark) = match self.under_way.last() {
            Some((end, mark)) => (end.as_deref(), &mark[..]),
            None => (self.range.end.as_deref(), &[][..]),
        };
        let mut tokens =
            Bounds { start: &self.range.start, end: stretch_end }.clip(claim.range.bounds());
        if reverse && tokens.end != stretch_end {
            // The shard has split since the address was worked out.
            return Ok(());
        }
        let (mut marks, mut is_moved) = (Bounds { start: mark, end: None }, false);
        if let Some(transit) = &claim.transit {
            let leaving = if is_ordered { &transit.moved } else { &transit.range };
            (tokens, is_moved) = tokens.stretch(leaving.bounds(), reverse);
            if is_moved && !is_ordered {
                (marks, is_moved) = marks.stretch(transit.moved.bounds(), false);
            }
        }
        let mut writer =
            target.filter(|_| is_moved && !Bug::ScanIgnoresTarget.is_planted()).unwrap_or(writer);
        writer.select(shape, Selection { tokens, marks, reverse, limit }, slice)?;
        work(&mut writer, slice)?;

        let rest = slice.rest.take().or_else(|| marks.end.map(TokenBytes::from_slice));
        let far_end =
            if reverse { Some(tokens.start) } else { tokens.end }.map(TokenBytes::from_slice);
        if !is_ordered && tokens.end == stretch_end {
            self.under_way.pop();
        }
        match rest {
            Some(mark) if !is_ordered => self.under_way.push((far_end, mark)),
            Some(mark) if Bug::ScanRepeatsKey.is_planted() => {
                self.skip(Some(mark[..mark.len() - 1].into()))
            }
            rest => self.skip(rest.or(far_end)),
        }
        Ok(())
    }

    /// Does one step of a delete. Returns the records removed, and whether pages are waiting to be
    /// freed. Unless the delete `is_limited`, a shard that is wholly in the range goes at once.
    pub(crate) fn delete_step(
        &mut self,
        mut site: Site<'_>,
        slice: (usize, &mut Slice),
        is_limited: bool,
    ) -> Result<(usize, bool), Refusal> {
        if !is_limited && self.comes_to_all_of(&site) {
            let records = site.writer.records.len() as usize;
            site.writer.clear();
            self.pass(site.claim.range.bounds());
            return Ok((records, site.writer.records.free_remains()));
        }
        let (layout, mut records) = (site.writer.records.layout(), 0);
        self.step(site, layout, slice, |writer, slice| {
            writer.remove_all(slice);
            records = slice.len();
            Ok(())
        })?;
        Ok((records, false))
    }

    /// Whether all of a site's shard is the next thing that the walk comes to.
    fn comes_to_all_of(&self, site: &Site<'_>) -> bool {
        let (own, shard) = (self.range.bounds(), site.claim.range.bounds());
        let is_next = if self.reverse { own.end == shard.end } else { own.start == shard.start };
        is_next && self.under_way.is_empty() && site.claim.is_whole() && own.clip(shard) == shard
    }

    /// Moves past the tokens that the walk has come to.
    fn pass(&mut self, tokens: Bounds<'_>) {
        self.skip(
            if self.reverse { Some(tokens.start) } else { tokens.end }.map(TokenBytes::from_slice),
        );
    }

    fn skip(&mut self, to: Option<TokenBytes>) {
        match to {
            Some(token) if self.reverse => self.range.end = Some(token),
            Some(token) => self.range.start = token,
            None => self.range = Bounds::NONE.to_range(),
        }
    }
}
