//! Runs the seeds, and proves that runs replay and that the checkers catch what they are for.

use std::ops::Range;

use super::checks::{Check, Violation};
use super::{Tally, run};
use crate::types::Bug;

const SEEDS: Range<u64> = 0..400;

/// The usual seeds must come to each of these, or they prove less than they seem to.
#[rustfmt::skip]
const EVENTS: [&str; 40] = [
    "hash ranges", "key ranges", "whole partitions", "split partitions", "slots", "ring",
    "rendezvous", "jump", "split at token", "split at median", "merge", "move", "move across nodes",
    "reslot", "add core", "drain core", "weigh core", "remove core", "copy undone",
    "automatic split", "automatic cut removed", "scanned", "step down", "range deleted", "read here",
    "written here", "job run here", "stale atlas", "late lens", "stall", "slow borrower",
    "core blocked", "mailbox full", "timeout", "unanswered", "abandoned", "drop table",
    "call on dropped table", "close", "call on closed store",
];

/// `17` or `1000..2000`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("CORESHARD_SIM_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("CORESHARD_SIM_SEEDS is N or FROM..TO");
    Some(match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn seeds_pass() {
    let (chosen, mut tally, mut failed) = (chosen_seeds(), Tally::new(), Vec::new());
    for seed in chosen.clone().unwrap_or(SEEDS) {
        match run(seed, None) {
            Ok(report) => report
                .tally
                .into_iter()
                .for_each(|(event, count)| *tally.entry(event).or_default() += count),
            Err(Violation { check, text }) => {
                println!("seed {seed} fails {check:?}: {text}");
                failed.push(seed);
            }
        }
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "replay each of {failed:?} with CORESHARD_SIM_SEEDS");
    let missed: Vec<_> = EVENTS.iter().filter(|&event| !tally.contains_key(event)).collect();
    assert!(chosen.is_some() || missed.is_empty(), "no seed came to {missed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let reports = |seeds: &mut dyn Iterator<Item = u64>| {
        seeds.map(|seed| run(seed, None).unwrap()).collect::<Vec<_>>()
    };
    // Another thread and another order give other addresses, ids and keys of hash maps.
    let mut again = std::thread::spawn(move || reports(&mut (0..12).rev())).join().unwrap();
    again.reverse();
    assert_eq!(reports(&mut (0..12)), again);
    assert_ne!(again[0].digest, again[1].digest);
}

macro_rules! planted {
    ($($test:ident: $bug:ident => $check:ident,)*) => {$(
        #[test]
        fn $test() {
            let is_caught = |seed| run(seed, Some(Bug::$bug)).is_err_and(|found| found.check == Check::$check);
            assert!({ SEEDS }.any(is_caught));
        }
    )*};
}

planted! {
    catches_a_read_that_trusts_a_miss_in_a_transfer: ReadTrustsMiss => History,
    catches_a_read_that_passes_its_batch_s_write: ReadPassesWrite => History,
    catches_a_flight_that_does_not_follow_a_move: FlightGivesUp => Errors,
    catches_a_map_that_names_the_old_owner: MoveKeepsOwner => Owner,
    catches_records_that_move_unannounced: TransferHidesProgress => Placement,
    catches_a_count_lost_with_its_shard: MergeLosesCount => Len,
    catches_a_scan_that_repeats_a_key: ScanRepeatsKey => Scan,
    catches_a_scan_that_misses_moved_keys: ScanIgnoresTarget => History,
    catches_a_cancelled_change_that_goes_on: CancelGoesOn => Change,
    catches_a_dropped_table_that_keeps_pages: DropKeepsPages => Pages,
    catches_a_lost_wake_up: ChoreRingsNoBell => Progress,
}
