//! Sorted byte strings that cut a range into parts, searched as integers wherever they allow it.

/// Eight bytes from `at` on as a big-endian number, with zeros past the end.
#[inline(always)]
pub(crate) fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(word), _) => u64::from_be_bytes(*word),
        (None, Some(last)) => u64::from_be_bytes(*last).unbounded_shl(64 - 8 * rest.len() as u32),
        (None, None) => {
            rest.iter().zip((0..8).rev()).map(|(&byte, place)| u64::from(byte) << (8 * place)).sum()
        }
    }
}

pub(crate) fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// Part `n` runs from fence `n` to fence `n + 1`. The first part also takes whatever is below it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fences {
    /// The word at `skip` of each fence but the first.
    heads: Vec<u64>,
    /// How many leading bytes all fences but the first share.
    skip: usize,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Fences {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.bytes[self.start_of(index)..end])
    }

    #[inline(always)]
    pub(crate) fn at(&self, index: usize) -> &[u8] {
        &self.bytes[self.start_of(index)..self.ends[index]]
    }

    /// The part that has `token`.
    #[inline(always)]
    pub(crate) fn part_of(&self, token: &[u8]) -> usize {
        let shared = &self.bytes[self.ends[0]..];
        for at in (0..self.skip).step_by(8) {
            let unused = 8 * 8usize.saturating_sub(self.skip - at);
            let (own, theirs) = (word_at(token, at) >> unused, word_at(shared, at) >> unused);
            if own != theirs {
                return if own < theirs { 0 } else { self.heads.len() };
            }
        }
        let head = word_at(token, self.skip);
        let part = self.heads.partition_point(|&fence| fence <= head);
        if part > 0 && self.heads[part - 1] == head {
            self.break_tie(token, head, part)
        } else {
            part
        }
    }

    /// The answer is `high`, or lower among the fences with the same head.
    fn break_tie(&self, token: &[u8], head: u64, mut high: usize) -> usize {
        let mut low = self.heads.partition_point(|&fence| fence < head);
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.at(middle) <= token { low = middle } else { high = middle - 1 }
        }
        low
    }

    pub(crate) fn insert(&mut self, index: usize, fence: &[u8]) {
        let start = self.start_of(index);
        self.bytes.extend_from_slice(fence);
        self.bytes[start..].rotate_right(fence.len());
        self.ends.insert(index, start);
        self.ends[index..].iter_mut().for_each(|end| *end += fence.len());
        if index > 0 && self.shared_len() == self.skip {
            self.heads.insert(index - 1, word_at(fence, self.skip));
        } else {
            self.make_heads();
        }
    }

    pub(crate) fn remove(&mut self, index: usize) {
        let len = self.bytes.drain(self.start_of(index)..self.ends[index]).len();
        self.ends.remove(index);
        self.ends[index..].iter_mut().for_each(|end| *end -= len);
        self.make_heads();
    }

    /// Keeps the fences before `index`, and returns the rest.
    pub(crate) fn split_off(&mut self, index: usize) -> Self {
        let rest = (index..self.len()).map(|index| self.at(index)).collect();
        self.bytes.truncate(self.start_of(index));
        self.ends.truncate(index);
        self.make_heads();
        rest
    }

    fn shared_len(&self) -> usize {
        self.get(1).map_or(0, |second| common_prefix(second, self.at(self.len() - 1)))
    }

    fn make_heads(&mut self) {
        self.skip = self.shared_len();
        let mut heads = std::mem::take(&mut self.heads);
        heads.clear();
        heads.extend((1..self.len()).map(|index| word_at(self.at(index), self.skip)));
        self.heads = heads;
    }
}

impl<'a> FromIterator<&'a [u8]> for Fences {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(sorted: I) -> Self {
        let mut fences = Self::default();
        for fence in sorted {
            fences.bytes.extend_from_slice(fence);
            fences.ends.push(fences.bytes.len());
        }
        fences.make_heads();
        fences
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::Fences;

    #[test]
    fn a_search_agrees_with_plain_comparison() {
        let mut random = StdRng::seed_from_u64(3);
        for _ in 0..300 {
            let stem = vec![*[0, 7].choose(&mut random).unwrap(); random.random_range(0..20)];
            let mut string = || {
                let mut bytes = stem
                    [..stem.len() - usize::from(random.random_ratio(1, 20)) * stem.len() / 2]
                    .to_vec();
                bytes.extend(
                    (0..random.random_range(0..12))
                        .map(|_| [0, 0, 0, 1, 255].choose(&mut random).unwrap()),
                );
                bytes
            };
            let (mut fences, mut model) =
                ([&[][..]].into_iter().collect::<Fences>(), vec![Vec::new()]);
            for round in 0..40 {
                let fence = string();
                match model.binary_search(&fence) {
                    Err(index) => (fences.insert(index, &fence), model.insert(index, fence)).0,
                    Ok(0) => {}
                    Ok(index) => (fences.remove(index), model.remove(index)).0,
                }
                if round == 30 {
                    fences.split_off(model.len().div_ceil(2));
                    model.truncate(fences.len());
                }
                for token in (0..10).map(|_| string()) {
                    assert_eq!(
                        fences.part_of(&token),
                        model.partition_point(|fence| *fence <= token) - 1
                    );
                }
            }
        }
    }
}
