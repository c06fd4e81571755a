//! The schemes. Each cuts a table's tokens into ranges and deals them to cores, and that is all in
//! which they differ.

mod consistent;
mod deal;

use crate::routing::{Cut, Token};
use crate::types::limits::MAX_SHARDS;
use crate::types::{CoreId, Error, Result};

/// How a table is cut into shards, and how those are dealt to cores.
///
/// With every scheme, a core's share follows its weight, and adding one of `n` equal cores moves about
/// `1/n` of the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// Ranges of the hash, which split and merge by size.
    #[default]
    HashRanges,
    /// Ranges of the keys themselves, which split and merge by size. Keys are kept in order.
    KeyRanges,
    /// This many equal ranges of the hash, until [`Table::reshard`](crate::Table::reshard) sets
    /// another number.
    Slots(usize),
    /// A ring on which each core has this many points for each unit of its weight. Each point starts
    /// a shard.
    Ring(usize),
    /// This many slots, each on the core with the highest weighted score for it.
    Rendezvous(usize),
    /// This many slots, placed by jump consistent hashing.
    Jump(usize),
}

/// A core that takes shards. Its weight is not 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub(crate) core: CoreId,
    pub(crate) weight: u32,
}

impl Scheme {
    pub(crate) fn slots(self) -> Option<usize> {
        match self {
            Self::Slots(slots) | Self::Rendezvous(slots) | Self::Jump(slots) => Some(slots),
            _ => None,
        }
    }

    /// Checks that the scheme gives these cores a number of shards that a table can have.
    pub(crate) fn check(self, shares: &[Share]) -> Result<()> {
        let weights = shares.iter().map(|share| share.weight as usize).sum();
        let shards = if let Self::Ring(points) = self {
            Some(points.saturating_mul(weights))
        } else {
            self.slots()
        };
        match shards.filter(|shards| !(1..=MAX_SHARDS).contains(shards)) {
            Some(shards) => Err(Error::setting(format!(
                "{self:?} gives these cores {shards} shards, and a table has 1 to {MAX_SHARDS}"
            ))),
            None => Ok(()),
        }
    }

    /// The layout of shards that start at `starts`, which a ring ignores. `turn` differs from table
    /// to table, so that those of few shards do not all sit on one core.
    pub(crate) fn lay_out(self, starts: Vec<Token>, shares: &[Share], turn: usize) -> Vec<Cut> {
        let slots = 0..starts.len() as u64;
        let cores: Vec<CoreId> = match self {
            Self::Ring(points) => return consistent::ring(points, shares),
            Self::Rendezvous(_) => slots.map(|slot| consistent::rendezvous(slot, shares)).collect(),
            Self::Jump(_) => slots.map(|slot| consistent::jump(slot, shares)).collect(),
            _ => deal::in_turn(shares, turn).take(starts.len()).collect(),
        };
        starts
            .into_iter()
            .zip(cores)
            .map(|(start, core)| Cut { start, core, is_automatic: false })
            .collect()
    }

    /// The layout for other cores or weights. `sizes` has the bytes of each shard.
    pub(crate) fn deal_again(
        self,
        mut cuts: Vec<Cut>,
        sizes: &[u64],
        shares: &[Share],
    ) -> Vec<Cut> {
        match self {
            Self::KeyRanges => deal::even_out(&mut cuts, sizes, shares),
            Self::HashRanges | Self::Slots(_) => {
                let ends = cuts[1..].iter().map(|next| next.start.hash()).chain([u64::MAX]);
                let widths: Vec<_> =
                    cuts.iter().zip(ends).map(|(cut, end)| end - cut.start.hash()).collect();
                deal::even_out(&mut cuts, &widths, shares);
            }
            _ => return self.lay_out(cuts.into_iter().map(|cut| cut.start).collect(), shares, 0),
        }
        cuts
    }
}

/// The starts of `count` equal ranges of the hash.
pub(crate) fn equal_ranges(count: usize) -> Vec<Token> {
    let start =
        |range: usize| Token::from_hash(((range as u128) << 64).div_ceil(count as u128) as u64);
    [Token::default()].into_iter().chain((1..count).map(start)).collect()
}

/// The core that is furthest below its share once it has `more`, given what each core has.
pub(crate) fn lightest(shares: &[Share], more: f64, load: impl Fn(CoreId) -> f64) -> Share {
    let after = |share: &Share| (load(share.core) + more) / f64::from(share.weight);
    *shares
        .iter()
        .min_by(|one, other| after(one).total_cmp(&after(other)))
        .expect("a store has a core")
}
