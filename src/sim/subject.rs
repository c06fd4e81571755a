//! A table under test: its kind, the keys and values that it can have, and what is known of it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::checks::{Check, History, ensure};
use super::plan::Dice;
use super::world::World;
use crate::message::Stages;
use crate::partition::{self, Scheme};
use crate::routing::{HASH_BYTES, Key, KeyHasher, Order, Token, TokenBytes, Tokenizer, word_at};
use crate::shard::{Atlas, Policy, Roster, Schema, ShardSet};
use crate::storage::Shape;
use crate::table::Widths;

const PARTITION_BYTES: usize = 2;
const OLD_ATLASES: usize = 8;

pub(super) struct Subject {
    pub(super) set: Arc<ShardSet>,
    pub(super) stages: &'static Stages,
    /// Sorted. Everything else knows a key by its place here.
    keys: Vec<Vec<u8>>,
    pub(super) tokens: Vec<TokenBytes>,
    pub(super) history: RefCell<History>,
    /// The last version that a caller saw of each key.
    pub(super) versions: Vec<Cell<u64>>,
    /// Some that were once the newest.
    old_atlases: RefCell<Vec<Arc<Atlas>>>,
    /// The newest at the last audit of claims.
    pub(super) audited: RefCell<Option<Arc<Atlas>>>,
}

fn draw_policy(dice: &mut Dice) -> (&'static str, Policy) {
    let slots = dice.within(1..9);
    let compound = |can_split| Order::Partitions { partition_len: |_| PARTITION_BYTES, can_split };
    let hashed = if dice.one_in(4) { compound(false) } else { Order::Hashes };
    let (kind, scheme, order) = match dice.below(12) {
        0 | 1 => ("hash ranges", Scheme::HashRanges, Order::Hashes),
        2..=4 => ("key ranges", Scheme::KeyRanges, Order::Keys),
        5 => ("whole partitions", Scheme::HashRanges, compound(false)),
        6 | 7 => ("split partitions", Scheme::HashRanges, compound(true)),
        8 => ("slots", Scheme::Slots(slots), hashed),
        9 => ("ring", Scheme::Ring(1 + slots % 2), hashed),
        10 => ("rendezvous", Scheme::Rendezvous(slots), hashed),
        _ => ("jump", Scheme::Jump(slots), hashed),
    };
    let has_ranges = matches!(scheme, Scheme::HashRanges | Scheme::KeyRanges);
    let max_shard_bytes = dice.pick(&[None, Some(16 << 10), Some(64 << 10)]).filter(|_| has_ranges);
    let tokenizer = Tokenizer { hasher: KeyHasher::new(dice.word()), order };
    (kind, Policy { scheme, tokenizer, max_shard_bytes, first_shards: None })
}

/// Keys of any width share a long stem, and some are prefixes of others.
fn draw_keys(dice: &mut Dice, count: usize, is_fixed: bool) -> Vec<Vec<u8>> {
    let (partitions, stem) = (dice.pick(&[1, 3, 40]), dice.pick(&[0, 7, 60]));
    let key = |number: usize| {
        let mut key = vec![0, dice.below(partitions) as u8];
        key.resize(PARTITION_BYTES + if is_fixed { 2 } else { stem }, b'k');
        key.extend((number as u32 / 2).to_be_bytes());
        if is_fixed {
            key[PARTITION_BYTES] = number as u8 % 2;
        } else {
            key.resize(key.len() + number % 2, 0);
        }
        key
    };
    let mut keys: Vec<_> = (0..count).map(key).collect();
    keys.sort();
    keys
}

impl Subject {
    /// Creates a table of any kind.
    pub(super) fn create(world: &mut World) -> Rc<Self> {
        let dice = &mut world.dice;
        let ((kind, policy), is_fixed) = (draw_policy(dice), dice.one_in(2));
        let (layout, stages) = if is_fixed {
            (Widths::<u64, u64>::default().layout(), Stages::of::<Widths<u64, u64>>())
        } else {
            (Widths::<[u8], [u8]>::default().layout(), Stages::of::<Widths<[u8], [u8]>>())
        };
        let count = dice.within(world.plan.keys / 2..world.plan.keys);
        let keys = draw_keys(dice, count, is_fixed);
        let shards = policy.scheme.slots().unwrap_or(dice.within(1..4));
        let starts = if policy.scheme == Scheme::KeyRanges {
            let start = |shard: usize| Token(keys[shard * count / shards][..].into());
            [Token::default()].into_iter().chain((1..shards).map(start)).collect()
        } else {
            partition::equal_ranges(shards)
        };
        let name = format!("{kind} {}.{}", world.tick, world.tables.len());
        let schema = Schema { name, key_type: String::new(), value_type: String::new(), layout };
        let create = |roster: Arc<Roster>, turn| {
            let cuts = policy.scheme.lay_out(starts.clone(), &roster.shares(), turn);
            Ok(ShardSet::new(schema.clone(), policy, &cuts, roster, turn))
        };
        let set = world.catalog.open(&schema.name, create).expect("the store is open");
        let token = |key: &Vec<u8>| policy.tokenizer.token(key, &mut TokenBytes::new()).into();
        let table = Rc::new(Self {
            stages,
            tokens: keys.iter().map(token).collect(),
            keys,
            history: History::new(count).into(),
            versions: vec![Cell::new(0); count],
            old_atlases: vec![set.atlas(); OLD_ATLASES].into(),
            audited: None.into(),
            set,
        });
        world.note(kind, (count, is_fixed, policy.max_shard_bytes));
        world.tables.push(table.clone());
        table
    }

    pub(super) fn name(&self) -> &str {
        &self.set.schema.name
    }

    pub(super) fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn key(&self, key: usize) -> Key<'_> {
        self.set.policy.tokenizer.key(&self.keys[key])
    }

    /// Which key these bytes from the store are.
    pub(super) fn key_of(&self, bytes: &[u8]) -> usize {
        let found = self.keys.binary_search_by(|key| key[..].cmp(bytes));
        ensure!(found.is_ok(), Check::Bytes, "{}: nobody wrote the key {bytes:?}", self.name());
        found.unwrap_or_default()
    }

    /// A token at which a shard may start, at or near a key.
    pub(super) fn cut_near(&self, key: usize) -> Token {
        let token = &self.tokens[key];
        let is_hash = self.set.policy.tokenizer.cuts_at_hashes();
        Token(token[..if is_hash { HASH_BYTES } else { token.len() }].into())
    }

    pub(super) fn values(&self) -> Values {
        Values { is_fixed: self.set.schema.layout.value.is_some() }
    }

    /// The newest atlas or, in a storm, often one from long ago.
    pub(super) fn some_atlas(&self, world: &mut World) -> Arc<Atlas> {
        let (newest, mut old) = (self.set.atlas(), self.old_atlases.borrow_mut());
        // Each place is renewed half as often as the one before, so all ages are at hand.
        old[(world.dice.word().trailing_zeros() as usize).min(OLD_ATLASES - 1)] = newest.clone();
        let atlas =
            if world.is_calm || world.dice.one_in(2) { newest } else { world.dice.pick(&old) };
        if atlas.map.version != self.set.version() {
            world.note("stale atlas", atlas.map.version);
        }
        atlas
    }
}

/// Each value stands for a number, from which all its bytes follow.
#[derive(Clone, Copy)]
pub(super) struct Values {
    pub(super) is_fixed: bool,
}

impl Values {
    pub(super) fn encode(self, number: u64) -> Vec<u8> {
        let len = match number % 1024 {
            _ if self.is_fixed => 8,
            // Too large for a shard's heap.
            1000 => 40_000,
            rest => 8 + rest as usize % 120,
        };
        let mut bytes = number.to_be_bytes().repeat(len.div_ceil(8));
        bytes.truncate(len);
        bytes
    }

    pub(super) fn decode(self, bytes: &[u8]) -> u64 {
        let number = word_at(bytes, 0);
        ensure!(bytes == self.encode(number), Check::Bytes, "nobody wrote the value {bytes:?}");
        number
    }
}
