//! A thread-per-core sharded store.
