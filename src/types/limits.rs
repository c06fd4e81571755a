//! The sizes past which input is refused.

/// The longest key, once encoded: 64 KiB.
pub const MAX_KEY_BYTES: usize = 64 << 10;

/// The longest value, once encoded: 64 MiB.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// The most keys and values that one [`Batch`](crate::Batch) takes in, and the most that it brings
/// back from one core: 2 GiB.
pub const MAX_BATCH_BYTES: usize = 2 << 30;

/// The most operations in one [`Batch`](crate::Batch).
pub const MAX_BATCH_OPERATIONS: usize = 1 << 26;

/// The longest table name.
pub const MAX_NAME_BYTES: usize = 1024;

/// The most cores in a store.
pub const MAX_CORES: usize = 1024;

/// The most shards in a table.
pub const MAX_SHARDS: usize = 16_384;

/// The most messages that a mailbox can be asked to hold.
pub const MAX_MAILBOX_CAPACITY: usize = 1 << 20;

/// The greatest weight of a core.
pub const MAX_WEIGHT: u32 = 100;

/// The most changes of layout that can wait their turn in a store.
pub const MAX_QUEUED_CHANGES: usize = 1024;

/// The most unfinished tasks on one core.
pub const MAX_TASKS_PER_CORE: usize = 1 << 20;
