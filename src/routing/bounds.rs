//! Half-open ranges of tokens.

use super::TokenBytes;

/// The byte strings from `start` up to, and not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds<'a> {
    pub(crate) start: &'a [u8],
    /// `None` is above everything.
    pub(crate) end: Option<&'a [u8]>,
}

impl<'a> Bounds<'a> {
    pub(crate) const ALL: Self = Self { start: &[], end: None };
    pub(crate) const NONE: Self = Self { start: &[], end: Some(&[]) };

    #[inline]
    pub(crate) fn contains(self, token: &[u8]) -> bool {
        self.start <= token && self.end.is_none_or(|end| token < end)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.end.is_some_and(|end| end <= self.start)
    }

    /// What the two have in common.
    #[inline]
    pub(crate) fn clip(self, other: Self) -> Self {
        let end = match (self.end, other.end) {
            (Some(own), Some(other)) => Some(own.min(other)),
            (own, other) => own.or(other),
        };
        Self { start: self.start.max(other.start), end }
    }

    /// The first stretch of these bounds (the last if `reverse`) that is all inside `hole` or all
    /// outside it, and whether it is inside.
    pub(crate) fn stretch(self, hole: Self, reverse: bool) -> (Self, bool) {
        let inside = self.clip(hole);
        if inside.is_empty() {
            (self, false)
        } else if !reverse && inside.start != self.start {
            (Self { end: Some(inside.start), ..self }, false)
        } else if let Some(start) = inside.end.filter(|_| reverse && inside.end != self.end) {
            (Self { start, ..self }, false)
        } else {
            (inside, true)
        }
    }

    #[inline]
    pub(crate) fn to_range(self) -> TokenRange {
        TokenRange {
            start: TokenBytes::from_slice(self.start),
            end: self.end.map(TokenBytes::from_slice),
        }
    }
}

/// [`Bounds`] that own their bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TokenRange {
    pub(crate) start: TokenBytes,
    pub(crate) end: Option<TokenBytes>,
}

impl TokenRange {
    /// The tokens that start with `prefix`.
    pub(crate) fn with_prefix(prefix: &[u8]) -> Self {
        let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
            let mut end = TokenBytes::from_slice(&prefix[..=last]);
            end[last] += 1;
            end
        });
        Self { start: TokenBytes::from_slice(prefix), end }
    }

    /// The least token above `token`.
    #[inline]
    pub(crate) fn successor(token: &[u8]) -> TokenBytes {
        let mut next = TokenBytes::from_slice(token);
        next.push(0);
        next
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Bounds<'_> {
        Bounds { start: &self.start, end: self.end.as_deref() }
    }
}
