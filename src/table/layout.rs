//! Where a table's keys are, and the calls that change that.

use super::call::Mode;
use super::{Codec, Encode, Table};
use crate::reshard::{Edit, Request};
use crate::routing::{Cut, HASH_BYTES, Token, TokenBytes};
use crate::shard::Kind;
use crate::store::Change;
use crate::types::{CoreId, Result, ShardId};

/// One shard of a table. From [`Table::shards`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardInfo {
    /// The shard.
    pub id: ShardId,
    /// Its owner.
    pub core: CoreId,
    /// Its lowest token. It ends where the next shard starts.
    pub start: Token,
    /// The keys in it.
    pub keys: u64,
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// The shards, in the order of their tokens.
    pub fn shards(&self) -> Result<Vec<ShardInfo>> {
        self.check_open(Mode::Async)?;
        let atlas = self.set.atlas();
        let info = |(cut, index): (Cut, _)| ShardInfo {
            id: atlas.map.id(index),
            core: cut.core,
            start: cut.start,
            keys: atlas.shard(index).keys(),
        };
        Ok(atlas.map.cuts().into_iter().zip(atlas.map.indexes()).map(info).collect())
    }

    /// The token at which a shard could start with this key or, where partitions stay whole, with
    /// its partition.
    pub fn token_of(&self, key: &(impl Encode<K> + ?Sized)) -> Result<Token> {
        let (tokenizer, encoded) = (&self.set.policy.tokenizer, key.encode()?);
        let mut token = TokenBytes::from_slice(
            tokenizer.token(self.key(encoded.as_ref())?.bytes, &mut TokenBytes::new()),
        );
        if tokenizer.cuts_at_hashes() {
            token.truncate(HASH_BYTES);
        }
        Ok(Token(token))
    }

    /// The shard that has a key now.
    pub fn shard_of(&self, key: &(impl Encode<K> + ?Sized)) -> Result<ShardId> {
        Ok(self.place_of(key)?.0)
    }

    /// The core that owns a key now. [`Store::spawn`](crate::Store::spawn) runs a task there.
    pub fn core_of(&self, key: &(impl Encode<K> + ?Sized)) -> Result<CoreId> {
        Ok(self.place_of(key)?.1)
    }

    fn place_of(&self, key: &(impl Encode<K> + ?Sized)) -> Result<(ShardId, CoreId)> {
        let encoded = key.encode()?;
        let key = self.key(encoded.as_ref())?;
        Ok(self.set.with_lens(|lens| {
            let index = lens.index_of(key.hash, || (Kind::Get, key.bytes));
            (lens.map.id(index), lens.map.owner(index))
        }))
    }

    fn edit_layout(&self, edit: Edit) -> Result<Change> {
        self.store.change(Request::Table(self.set.clone(), edit))
    }

    /// Splits a shard at its median. The upper half becomes a new shard on the same core.
    pub fn split(&self, shard: ShardId) -> Result<Change> {
        self.edit_layout(Edit::SplitAtMedian(shard))
    }

    /// Starts a new shard at a token, on the core that has the token now.
    pub fn split_at(&self, token: Token) -> Result<Change> {
        self.edit_layout(Edit::SplitAt(token))
    }

    /// Merges two neighbours, on the core of the larger.
    pub fn merge(&self, one: ShardId, other: ShardId) -> Result<Change> {
        self.edit_layout(Edit::Merge(one, other))
    }

    /// Gives a shard to a core. Within a NUMA node that copies nothing. Across nodes the new owner
    /// serves it at once, and the change ends when its memory has followed.
    pub fn move_shard(&self, shard: ShardId, core: CoreId) -> Result<Change> {
        self.edit_layout(Edit::Move(shard, core))
    }

    /// Gives a table that has a fixed number of slots another number.
    pub fn reshard(&self, slots: usize) -> Result<Change> {
        self.edit_layout(Edit::Reslot(slots))
    }
}
