//! What the current thread is doing, which decides the calls that it may make.

use std::cell::Cell;

use crate::types::{CoreId, Error, Result, StoreId};

const ON_CORE: u8 = 1;
const INSIDE_WRITE: u8 = 2;

/// How many operations an on-core task gets before its core looks at the mailbox again.
const TURN_OPERATIONS: usize = 32;

struct Role {
    flags: Cell<u8>,
    core: Cell<Option<(StoreId, CoreId)>>,
    operations: Cell<usize>,
}

thread_local! {
    static ROLE: Role = const {
        Role { flags: Cell::new(0), core: Cell::new(None), operations: Cell::new(0) }
    };
}

/// Makes this thread a core, for the rest of its life.
pub(crate) fn become_core(store: StoreId, core: CoreId) {
    ROLE.with(|role| {
        role.flags.set(ON_CORE);
        role.core.set(Some((store, core)));
    });
}

/// Undoes [`become_core`], for the simulator.
#[cfg(all(test, not(coreshard_loom)))]
pub(crate) fn leave_core() {
    ROLE.with(|role| {
        role.flags.set(0);
        role.core.set(None);
    });
}

/// The core of `store` that this thread is, if any.
#[inline(always)]
pub(crate) fn core_of(store: StoreId) -> Option<CoreId> {
    ROLE.with(|role| role.core.get()).filter(|&(of, _)| of == store).map(|(_, core)| core)
}

/// Whether this thread is a core of any store.
#[inline(always)]
pub(crate) fn is_core() -> bool {
    ROLE.with(|role| role.flags.get()) & ON_CORE != 0
}

/// Checks that a call may be made here. Another store's cores and closures count too, because two
/// stores that wait for each other hang as surely as one.
#[inline(always)]
pub(crate) fn check_call(blocking: bool) -> Result<()> {
    match ROLE.with(|role| role.flags.get()) {
        0 => Ok(()),
        ON_CORE if !blocking => Ok(()),
        ON_CORE => Err(Error::BlockingOnCore),
        _ => Err(Error::InsideWriteClosure),
    }
}

/// Counts operations that a task does without waiting.
#[inline(always)]
pub(crate) fn count_work(operations: usize) {
    ROLE.with(|role| role.operations.set(role.operations.get().wrapping_add(operations)));
}

/// Counts more of them. True when the task is on a core and must now give way.
#[inline(always)]
pub(crate) fn turn_is_over(operations: usize) -> bool {
    is_core() && {
        count_work(operations);
        let is_over = ROLE.with(|role| role.operations.get()) >= TURN_OPERATIONS;
        if is_over {
            end_turn();
        }
        is_over
    }
}

/// Notes that the task is about to give way, so that the next turn is a whole one.
#[inline(always)]
pub(crate) fn end_turn() {
    ROLE.with(|role| role.operations.set(0));
}

/// Marks the thread as inside a write closure until this drops.
pub(super) struct InsideWrite(());

impl InsideWrite {
    #[inline(always)]
    pub(super) fn enter() -> Self {
        ROLE.with(|role| role.flags.set(role.flags.get() | INSIDE_WRITE));
        Self(())
    }
}

impl Drop for InsideWrite {
    #[inline(always)]
    fn drop(&mut self) {
        ROLE.with(|role| role.flags.set(role.flags.get() & !INSIDE_WRITE));
    }
}
