//! Dealing shards to cores by weight, for the schemes that are free to put any shard anywhere.

use super::{Share, lightest};
use crate::routing::Cut;
use crate::types::CoreId;
use crate::types::limits::MAX_CORES;

/// An endless deal in which each core comes up in proportion to its weight.
pub(super) fn in_turn(shares: &[Share], turn: usize) -> impl Iterator<Item = CoreId> {
    let mut shares = shares.to_vec();
    let first = turn % shares.len();
    shares.rotate_left(first);
    let mut dealt = vec![0.0; MAX_CORES];
    std::iter::repeat_with(move || {
        let core = lightest(&shares, 0.5, |core| dealt[core.index()]).core;
        dealt[core.index()] += 1.0;
        core
    })
}

/// Moves each shard whose core has no share, and others for as long as that evens out the load.
pub(super) fn even_out(cuts: &mut [Cut], sizes: &[u64], shares: &[Share]) {
    let (mut loads, mut weights) = (vec![0.0; MAX_CORES], vec![0.0; MAX_CORES]);
    shares.iter().for_each(|share| weights[share.core.index()] = f64::from(share.weight));
    let size = |shard: usize| sizes[shard].max(1) as f64;
    (0..cuts.len()).for_each(|shard| loads[cuts[shard].core.index()] += size(shard));
    let per_weight = loads.iter().sum::<f64>() / weights.iter().sum::<f64>();
    let mut largest_first: Vec<usize> = (0..cuts.len()).collect();
    largest_first.sort_by_key(|&shard| std::cmp::Reverse(sizes[shard]));
    // The first pass takes only what leaves a core with its full share, so that none is emptied
    // before the others have given anything.
    for least_excess in [0.999, 0.0] {
        for &shard in &largest_first {
            let (from, size) = (cuts[shard].core.index(), size(shard));
            let to = lightest(shares, size, |core| loads[core.index()]).core;
            let excess = |core: usize| loads[core] - per_weight * weights[core];
            let evens_out = excess(from) > least_excess * size
                && excess(from) - excess(to.index()) > 1.001 * size;
            if weights[from] == 0.0 || evens_out {
                loads[from] -= size;
                loads[to.index()] += size;
                cuts[shard].core = to;
            }
        }
    }
}
