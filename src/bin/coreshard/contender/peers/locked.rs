//! dashmap and scc: maps that lock a shard or a bucket, and change values in place.

use std::borrow::Borrow;

use super::{Hasher, Held, Map, Owned, Tuning};
use crate::traffic::{Request, Shape};

/// Sixteen times dashmap's default, so that callers seldom meet and a resize moves few keys.
pub const DASHMAP_SHARDS_PER_CPU: usize = 64;

pub(super) type Dash<S> =
    dashmap::DashMap<Owned<<S as Shape>::Key>, Owned<<S as Shape>::Value>, Hasher>;
pub(super) type Scc<S> = scc::HashMap<Owned<<S as Shape>::Key>, Owned<<S as Shape>::Value>, Hasher>;

#[inline]
fn modify<S: Shape<Value: Held>>(request: &Request<S>, value: &mut Owned<S::Value>) -> Option<u64> {
    S::Value::modify(value);
    request.check((*value).borrow())
}

impl<S: Shape<Key: Held, Value: Held>> Map<S> for Dash<S> {
    type Guard<'a> = ();

    fn new(tuning: Tuning) -> Self {
        let shards = (tuning.cpus * DASHMAP_SHARDS_PER_CPU).next_power_of_two();
        Self::with_capacity_and_hasher_and_shard_amount(tuning.capacity, Hasher::default(), shards)
    }

    fn guard(&self) {}

    #[inline]
    fn read(&self, request: &Request<S>, (): &()) -> Option<u64> {
        request.check(self.get(request.key())?.value().borrow())
    }

    #[inline]
    fn update(&self, request: &Request<S>, (): &()) -> bool {
        self.get_mut(request.key()).map(|mut old| request.value().overwrite(&mut old)).is_some()
    }

    #[inline]
    fn insert(&self, request: &Request<S>, (): &()) {
        self.insert(request.key().own(), request.value().own());
    }

    #[inline]
    fn modify(&self, request: &Request<S>, (): &()) -> Option<u64> {
        modify(request, self.get_mut(request.key())?.value_mut())
    }

    #[inline]
    fn delete(&self, request: &Request<S>, (): &()) -> bool {
        self.remove(request.key()).is_some()
    }
}

impl<S: Shape<Key: Held, Value: Held>> Map<S> for Scc<S> {
    type Guard<'a> = ();

    fn new(tuning: Tuning) -> Self {
        Self::with_capacity_and_hasher(tuning.capacity, Hasher::default())
    }

    fn guard(&self) {}

    #[inline]
    fn read(&self, request: &Request<S>, (): &()) -> Option<u64> {
        self.read_sync(request.key(), |_, value| request.check(value.borrow()))?
    }

    #[inline]
    fn update(&self, request: &Request<S>, (): &()) -> bool {
        self.update_sync(request.key(), |_, old| request.value().overwrite(old)).is_some()
    }

    #[inline]
    fn insert(&self, request: &Request<S>, (): &()) {
        self.upsert_sync(request.key().own(), request.value().own());
    }

    #[inline]
    fn modify(&self, request: &Request<S>, (): &()) -> Option<u64> {
        self.update_sync(request.key(), |_, value| modify(request, value))?
    }

    #[inline]
    fn delete(&self, request: &Request<S>, (): &()) -> bool {
        self.remove_sync(request.key()).is_some()
    }
}
