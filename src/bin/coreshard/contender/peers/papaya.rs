//! papaya: lock-free reads of immutable entries. Integers sit in atomics, to change in place.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicU64, Ordering};

use papaya::{LocalGuard, ResizeMode};

use super::{Hasher, Held, Map, Owned, Tuning};
use crate::traffic::{Request, Shape};

pub(super) type Papaya<S> =
    papaya::HashMap<Owned<<S as Shape>::Key>, <<S as Shape>::Value as Slotted>::Slot, Hasher>;

/// How papaya holds a value.
pub(super) trait Slotted: Held {
    type Slot: Slot<Self>;
}

impl Slotted for u64 {
    type Slot = AtomicU64;
}

impl<const N: usize> Slotted for [u8; N] {
    type Slot = Replaced<Self>;
}

impl Slotted for [u8] {
    type Slot = Replaced<Self>;
}

type SlotMap<S, T> = papaya::HashMap<Owned<<S as Shape>::Key>, T, Hasher>;

pub(super) trait Slot<V: ?Sized>: Sized + Send + Sync + 'static {
    fn new(value: &V) -> Self;

    fn check<S: Shape<Value = V>>(&self, request: &Request<S>) -> Option<u64>;

    fn update<S: Shape<Key: Held, Value = V>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> bool;

    fn modify<S: Shape<Key: Held, Value = V>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> Option<u64>;
}

impl Slot<u64> for AtomicU64 {
    #[inline]
    fn new(value: &u64) -> Self {
        Self::new(*value)
    }

    #[inline]
    fn check<S: Shape<Value = u64>>(&self, request: &Request<S>) -> Option<u64> {
        request.check(&self.load(Ordering::Acquire))
    }

    #[inline]
    fn update<S: Shape<Key: Held, Value = u64>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> bool {
        map.get(request.key(), guard)
            .map(|slot| slot.store(*request.value(), Ordering::Release))
            .is_some()
    }

    #[inline]
    fn modify<S: Shape<Key: Held, Value = u64>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> Option<u64> {
        request.check(&(map.get(request.key(), guard)?.fetch_add(1, Ordering::AcqRel) + 1))
    }
}

/// A value too wide for an atomic. A write replaces the entry, which keeps reads free of locks.
pub(super) struct Replaced<V: Held + ?Sized>(V::Owned);

impl<V: Held + ?Sized> Slot<V> for Replaced<V> {
    #[inline]
    fn new(value: &V) -> Self {
        Self(value.own())
    }

    #[inline]
    fn check<S: Shape<Value = V>>(&self, request: &Request<S>) -> Option<u64> {
        request.check(self.0.borrow())
    }

    #[inline]
    fn update<S: Shape<Key: Held, Value = V>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> bool {
        map.insert(request.key().own(), Self::new(request.value()), guard).is_some()
    }

    fn modify<S: Shape<Key: Held, Value = V>>(
        map: &SlotMap<S, Self>,
        request: &Request<S>,
        guard: &LocalGuard<'_>,
    ) -> Option<u64> {
        let next = |old: &Self| {
            let mut value = old.0.clone();
            V::modify(&mut value);
            Self(value)
        };
        map.update(request.key().own(), next, guard)?.check(request)
    }
}

impl<S: Shape<Key: Held, Value: Slotted>> Map<S> for Papaya<S> {
    type Guard<'a> = LocalGuard<'a>;

    fn new(tuning: Tuning) -> Self {
        let mode = if tuning.short_pauses { ResizeMode::default() } else { ResizeMode::Blocking };
        let builder = papaya::HashMap::builder().hasher(Hasher::default());
        builder.capacity(tuning.capacity).resize_mode(mode).build()
    }

    #[inline]
    fn guard(&self) -> LocalGuard<'_> {
        self.guard()
    }

    #[inline]
    fn read(&self, request: &Request<S>, guard: &LocalGuard<'_>) -> Option<u64> {
        self.get(request.key(), guard)?.check(request)
    }

    #[inline]
    fn update(&self, request: &Request<S>, guard: &LocalGuard<'_>) -> bool {
        Slot::update(self, request, guard)
    }

    #[inline]
    fn insert(&self, request: &Request<S>, guard: &LocalGuard<'_>) {
        self.insert(request.key().own(), Slot::new(request.value()), guard);
    }

    #[inline]
    fn modify(&self, request: &Request<S>, guard: &LocalGuard<'_>) -> Option<u64> {
        Slot::modify(self, request, guard)
    }

    #[inline]
    fn delete(&self, request: &Request<S>, guard: &LocalGuard<'_>) -> bool {
        self.remove(request.key(), guard).is_some()
    }
}
