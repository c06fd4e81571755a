//! Checks the records of a scan as they come: each value against its key, and each key against the
//! one before.

use super::field::Lengths;
use super::record::{Seed, Shape};
use super::tally::Tally;

/// An account of the records that one scan has given.
pub struct Scanned {
    value_lengths: Lengths,
    pub records: u64,
    /// The records that were torn, had another key's value or were out of order.
    pub errors: u64,
    /// The words of the first key and the last.
    first: u64,
    last: u64,
}

impl Scanned {
    #[inline]
    pub fn new(value_lengths: Lengths) -> Self {
        Self { value_lengths, records: 0, errors: 0, first: 0, last: 0 }
    }

    #[inline(always)]
    pub fn see<S: Shape>(&mut self, key: &S::Key, value: &S::Value) {
        let key_word = S::key_word(key);
        let word = key_word.unwrap_or(0);
        let is_whole = Seed::from_key_word(word).check(value, self.value_lengths).is_some();
        let is_first = self.records == 0;
        if is_first {
            self.first = word;
        }
        self.errors +=
            u64::from(!(key_word.is_some() && is_whole && (is_first || word > self.last)));
        self.last = word;
        self.records += 1;
    }

    /// Joins the account of the records that come next.
    #[cfg(feature = "peers")]
    pub fn then(self, next: Self) -> Self {
        match (self.records, next.records) {
            (0, _) => next,
            (_, 0) => self,
            _ => Self {
                records: self.records + next.records,
                errors: self.errors + next.errors + u64::from(next.first <= self.last),
                last: next.last,
                ..self
            },
        }
    }

    /// Closes the account of a scan for `limit` records from a key that is present.
    #[inline]
    pub(super) fn tally(&self, start_word: u64, limit: u64, tally: &mut Tally) {
        tally.reads_checked += self.records;
        tally.errors += self.errors;
        tally.found((1..=limit).contains(&self.records) && self.first == start_word);
        if self.records < limit {
            tally.ran_out_at(self.last);
        }
    }
}

/// The word of the last key in an ordered table of those numbered `0..keys`.
pub fn greatest_key_word(keys: u64) -> u64 {
    (0..keys).map(|number| Seed::shuffled(number).key_word()).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::super::record::{Sizes, Words};
    use super::*;

    /// The tally of a scan for three records from key 10, given each key and the owner of its value.
    fn scan(records: &[(u64, u64)]) -> Tally {
        let (mut scanned, mut tally) = (Scanned::new(Sizes::WORDS.value), Tally::default());
        for &(key, owner) in records {
            let mut value = 0;
            Seed::from_key_word(owner).build_value::<u64>(&mut value, Sizes::WORDS.value, 1);
            scanned.see::<Words>(&key, &value);
        }
        scanned.tally(10, 3, &mut tally);
        tally
    }

    #[test]
    fn each_kind_of_wrong_scan_is_an_error() {
        assert_eq!(scan(&[(10, 10), (20, 20), (30, 30)]).errors, 0);
        for (fault, records) in [
            ("out of order", &[(10, 10), (30, 30), (20, 20)][..]),
            ("repeated", &[(10, 10), (20, 20), (20, 20)]),
            ("foreign value", &[(10, 10), (20, 30), (30, 30)]),
            ("late start", &[(20, 20), (30, 30), (40, 40)]),
            ("too long", &[(10, 10), (20, 20), (30, 30), (40, 40)]),
            ("empty", &[]),
        ] {
            assert_eq!(scan(records).errors, 1, "{fault}");
        }
    }

    #[test]
    fn a_scan_may_run_out_only_at_the_end() {
        let short = scan(&[(10, 10), (20, 20)]);
        assert!(short.ran_out_before(30) && !short.ran_out_before(20));
        assert!(!scan(&[(10, 10), (20, 20), (30, 30)]).ran_out_before(40));
    }
}
