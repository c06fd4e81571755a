//! The values that flags take: counts, spans of time and lists of CPUs.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use clap::ValueEnum;

use crate::traffic::MAX_KEYS;

const SUFFIXES: [(char, u64); 3] = [('G', 1_000_000_000), ('M', 1_000_000), ('K', 1_000)];

/// Reads a number of keys, such as `5000`, `100K` or `10M`.
pub fn key_count(text: &str) -> Result<u64> {
    let text = text.to_ascii_uppercase().replace('_', "");
    let (digits, scale) = SUFFIXES
        .iter()
        .find_map(|&(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)))
        .unwrap_or((&text, 1));
    let count = digits.parse::<u64>().ok().context("expected a count such as 5000, 100K or 10M")?;
    let count = count.saturating_mul(scale);
    ensure!((1..=MAX_KEYS).contains(&count), "expected 1 to {MAX_KEYS} keys");
    Ok(count)
}

/// Writes a count in the shortest exact form that [`key_count`] reads.
pub fn short_count(count: u64) -> String {
    match SUFFIXES.iter().find(|(_, scale)| count.is_multiple_of(*scale)) {
        Some((suffix, scale)) => format!("{}{suffix}", count / scale),
        None => count.to_string(),
    }
}

/// The word that selects `value` on the command line.
pub fn value_name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Reads a span of time in seconds, fractions included.
pub fn seconds(text: &str) -> Result<Duration> {
    const RANGE: RangeInclusive<f64> = 0.001..=1e7;
    let seconds = text.parse().ok().filter(|seconds| RANGE.contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .with_context(|| format!("expected {} to {} seconds", RANGE.start(), RANGE.end()))
}

/// Reads `3` or `3-7`. The error says that `expected` was expected.
pub fn range<T: FromStr + Ord>(text: &str, expected: &str) -> Result<RangeInclusive<T>> {
    let end = |text: &str| text.trim().parse().ok().with_context(|| format!("expected {expected}"));
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = end(first)?..=end(last)?;
    ensure!(!range.is_empty(), "the range {text} runs backwards");
    Ok(range)
}

/// CPU numbers in the kernel's list form, such as `0-3,8`.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuList(pub Vec<usize>);

impl FromStr for CpuList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut cpus = Vec::new();
        for part in text.split(',') {
            let range = range::<u16>(part, "a list of CPUs such as 0-3,8")?;
            for cpu in range.map(usize::from) {
                ensure!(!cpus.contains(&cpu), "CPU {cpu} is named twice");
                cpus.push(cpu);
            }
        }
        Ok(Self(cpus))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_read_back_as_written() {
        for (text, count) in [("7", 7), ("1500", 1500), ("100K", 100_000), ("2G", 2_000_000_000)] {
            assert_eq!(key_count(text).unwrap(), count);
            assert_eq!(short_count(count), text);
        }
        for bad in ["", "0", "K", "1.5M", "3G", "99999999999999999G"] {
            assert!(key_count(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn cpu_lists_expand_ranges() {
        assert_eq!("4,0-2".parse::<CpuList>().unwrap().0, [4, 0, 1, 2]);
        for bad in ["", "a", "2-1", "1,0-2", "1-"] {
            assert!(bad.parse::<CpuList>().is_err(), "{bad}");
        }
    }
}
