//! Counts the answers that were checked, and those that were wrong.

use std::ops::AddAssign;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub reads_checked: u64,
    /// Values that were torn or another key's, keys that were missing, and scans that were wrong.
    pub errors: u64,
    /// How far below the greatest possible key a scan has run out of records, at worst.
    end_gap: u64,
    /// How many counts came back from increments, their sum and the sum of their squares.
    counts: u64,
    count_sum: u64,
    count_squares: u64,
}

impl Tally {
    /// Notes a read: the value's revision, or nothing if it was wrong or missing.
    #[inline]
    pub fn read(&mut self, revision: Option<u64>) {
        self.reads_checked += 1;
        self.found(revision.is_some());
    }

    /// Notes whether a key that must be present was.
    #[inline]
    pub fn found(&mut self, found: bool) {
        if !found {
            self.errors += 1;
        }
    }

    /// Notes a scan that gave fewer records than it was asked for, and the word of its last key.
    pub fn ran_out_at(&mut self, word: u64) {
        self.end_gap = self.end_gap.max(u64::MAX - word);
    }

    /// Whether a scan ran out before it came to the key with this word.
    pub fn ran_out_before(&self, word: u64) -> bool {
        self.end_gap > u64::MAX - word
    }

    /// Notes the count that an increment returned, or nothing if it was wrong or missing.
    #[inline]
    pub fn counted(&mut self, count: Option<u64>) {
        self.read(count);
        let count = count.unwrap_or(0);
        self.counts += 1;
        self.count_sum = self.count_sum.wrapping_add(count);
        self.count_squares = self.count_squares.wrapping_add(count.wrapping_mul(count));
    }

    /// Whether each increment in this tally was applied once and returned a count of its own,
    /// given the tally of one `last` increment of every counter.
    ///
    /// A counter whose last count is c must have returned 1 to c - 1 before: that is c - 1
    /// counts, which add up to (c² - c) / 2.
    pub fn counts_agree_with(&self, last: &Self) -> bool {
        self.counts + last.counts == last.count_sum
            && self.count_sum.wrapping_mul(2) == last.count_squares.wrapping_sub(last.count_sum)
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.reads_checked += other.reads_checked;
        self.errors += other.errors;
        self.end_gap = self.end_gap.max(other.end_gap);
        self.counts += other.counts;
        self.count_sum = self.count_sum.wrapping_add(other.count_sum);
        self.count_squares = self.count_squares.wrapping_add(other.count_squares);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(counts: &[u64]) -> Tally {
        let mut tally = Tally::default();
        counts.iter().for_each(|&count| tally.counted(Some(count)));
        tally
    }

    #[test]
    fn the_audit_sees_lost_increments_and_shared_counts() {
        assert!(tally(&[1, 2, 3, 1]).counts_agree_with(&tally(&[4, 2])));
        assert!(!tally(&[1, 2, 2, 1]).counts_agree_with(&tally(&[3, 2])), "one was lost");
        assert!(!tally(&[1, 3, 3, 1]).counts_agree_with(&tally(&[4, 2])), "two shared a count");
    }

    #[test]
    fn a_missing_value_is_an_error() {
        let mut tally = Tally::default();
        tally.read(Some(0));
        tally.read(None);
        assert_eq!((tally.reads_checked, tally.errors), (2, 1));
    }
}
