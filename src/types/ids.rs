//! Identifiers, each a type of its own so that none can stand in for another.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

macro_rules! index_id {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($number);

        impl $name {
            /// The id with this number.
            pub const fn new(index: $number) -> Self {
                Self(index)
            }

            /// The number, counted from 0.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

index_id! {
    /// One of a store's executors.
    CoreId(u16)
}
index_id! {
    /// A CPU, as the kernel numbers them.
    CpuId(u16)
}
index_id! {
    /// A NUMA node, as the kernel numbers them.
    NodeId(u16)
}
index_id! {
    /// One shard of a table. A split leaves it with the lower part, and a merge keeps the lower's.
    ShardId(u32)
}

macro_rules! unique_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub(crate) struct $name(u64);

        impl $name {
            pub(crate) fn fresh() -> Self {
                static NEXT: AtomicU64 = AtomicU64::new(1);
                Self(NEXT.fetch_add(1, Ordering::Relaxed))
            }
        }
    };
}

unique_id! {
    /// A store, among all that this process has opened.
    StoreId
}
unique_id! {
    /// A table, among all that this process has created. A name can come back, an id cannot.
    TableId
}

/// One state of one record, for compare-and-set. A store never gives the same version twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(NonZeroU64);

impl Version {
    /// The version as a number, for an ETag or the like. It is never 0.
    pub const fn get(self) -> u64 {
        self.0.get()
    }

    /// The version that [`get`](Self::get) gave this number for, or `None` for 0.
    pub fn new(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }
}
