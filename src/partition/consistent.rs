//! The schemes that compute each owner from the cores alone, so that undoing a change of cores
//! restores the layout.

use rapidhash::v3::rapidhash_v3;

use super::Share;
use crate::routing::{Cut, Token};
use crate::types::CoreId;

fn mix(one: u64, other: u64) -> u64 {
    rapidhash_v3(&(u128::from(one) << 64 | u128::from(other)).to_le_bytes())
}

/// A point owns the hashes from itself to the next. Those below the first belong to the last.
pub(super) fn ring(points_per_weight: usize, shares: &[Share]) -> Vec<Cut> {
    let points_of = |&Share { core, weight }: &Share| {
        (0..points_per_weight as u64 * u64::from(weight))
            .map(move |point| (mix(core.index() as u64, point).max(1), core))
    };
    let mut points: Vec<(u64, CoreId)> = shares.iter().flat_map(points_of).collect();
    points.sort_unstable();
    points.dedup_by_key(|&mut (hash, _)| hash);
    let wrapped = points.last().map(|&(_, core)| (Token::default(), core));
    let starts = wrapped
        .into_iter()
        .chain(points.iter().map(|&(hash, core)| (Token::from_hash(hash), core)));
    starts.map(|(start, core)| Cut { start, core, is_automatic: false }).collect()
}

/// Each core draws an exponential waiting time at the rate of its weight, and the shortest wins.
pub(super) fn rendezvous(slot: u64, shares: &[Share]) -> CoreId {
    let wait = |share: &Share| {
        let uniform =
            ((mix(slot, share.core.index() as u64) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        -uniform.ln() / f64::from(share.weight)
    };
    shares
        .iter()
        .min_by(|one, other| wait(one).total_cmp(&wait(other)))
        .expect("a store has a core")
        .core
}

/// Jump hashing picks among buckets: one for each core id and unit of the greatest weight. A draw of
/// a bucket that its core does not fill is repeated, so that any core can leave and only its own
/// slots move.
pub(super) fn jump(slot: u64, shares: &[Share]) -> CoreId {
    let ids = shares.iter().map(|share| share.core.index() + 1).max().unwrap_or(1);
    let units = shares.iter().map(|share| share.weight).max().unwrap_or(1);
    let filled = |draw: u64| {
        let key = mix(slot, draw);
        let (id, unit) = (jump_hash(key, ids as u64), jump_hash(mix(key, 0), units.into()));
        shares.iter().find(|share| share.core.index() as u64 == id && unit < share.weight.into())
    };
    (0..).find_map(filled).expect("the draws do not end").core
}

/// Lamping and Veach's jump consistent hash.
fn jump_hash(mut key: u64, buckets: u64) -> u64 {
    let mut bucket = 0;
    loop {
        key = key.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let next = ((bucket + 1) as f64 * ((1u64 << 31) as f64 / ((key >> 33) + 1) as f64)) as u64;
        if next >= buckets {
            return bucket;
        }
        bucket = next;
    }
}
