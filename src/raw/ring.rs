//! A bounded lock-free queue, after Vyukov's, whose consumer polls one slot and nothing else.
//!
//! crossbeam's `ArrayQueue` has the same design, but an empty pop there fences and reads the tail. A
//! polling core so takes that line from the producers over and over, and each post pays to get it back.

use crossbeam::utils::CachePadded;

use super::prefetch;
use super::sync::{AtomicU64, Ordering, UnsafeCell, fence};

#[repr(align(64))]
struct Slot<T> {
    /// Twice the ticket that may fill the slot next, or one more once it has.
    stamp: AtomicU64,
    value: UnsafeCell<Option<T>>,
}

pub(crate) struct Ring<T> {
    /// The next tickets to empty and to fill a slot. At 64 bits they never wrap.
    head: CachePadded<AtomicU64>,
    tail: CachePadded<AtomicU64>,
    /// A power of two of them.
    slots: Box<[Slot<T>]>,
    capacity: u64,
}

// SAFETY: a slot's value is reached only by the thread that has won the slot's ticket.
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        let slot =
            |ticket| Slot { stamp: AtomicU64::new(2 * ticket), value: UnsafeCell::new(None) };
        let slots = (0..capacity.next_power_of_two() as u64).map(slot).collect();
        Self {
            head: AtomicU64::new(0).into(),
            tail: AtomicU64::new(0).into(),
            slots,
            capacity: capacity as u64,
        }
    }

    #[inline(always)]
    fn slot(&self, ticket: u64) -> &Slot<T> {
        &self.slots[ticket as usize & (self.slots.len() - 1)]
    }

    /// Takes the next ticket of `end`, unless `is_ready` finds its slot not ready for it yet.
    #[inline(always)]
    fn claim(&self, end: &AtomicU64, is_ready: impl Fn(u64) -> bool) -> Option<u64> {
        let mut ticket = end.load(Ordering::Relaxed);
        while is_ready(ticket) {
            match end.compare_exchange(ticket, ticket + 1, Ordering::Relaxed, Ordering::Relaxed) {
                Ok(_) => return Some(ticket),
                Err(later) => ticket = later,
            }
        }
        None
    }

    /// Whether the slot of `ticket` has come to `stamp`. One that is past it has a ticket that
    /// another thread has taken, which the exchange then finds out.
    #[inline(always)]
    fn has_reached(&self, ticket: u64, stamp: u64) -> bool {
        self.slot(ticket).stamp.load(Ordering::Acquire) >= stamp
    }

    /// Adds a value, or hands it back if the queue is full.
    ///
    /// Either way there is a full fence, after the value is counted in [`len`](Self::len) and before it
    /// is stored. There it costs little, where one after the store would wait for the consumer's CPU.
    #[inline]
    pub(crate) fn push(&self, value: T) -> Result<(), T> {
        let slots = self.slots.len() as u64;
        // With fewer places than slots, the ticket that many before this one must have been emptied.
        let has_room = |ticket: u64| {
            let spare = ticket + slots - self.capacity;
            self.has_reached(ticket, 2 * ticket) && self.has_reached(spare, 2 * spare)
        };
        let claimed = self.claim(&self.tail, has_room);
        fence(Ordering::SeqCst);
        let Some(ticket) = claimed else { return Err(value) };
        let slot = self.slot(ticket);
        // SAFETY: the stamp showed that the slot's last value has been taken, no other thread has this
        // ticket, and no consumer comes before the next store.
        slot.value.with_mut(|place| unsafe { *place = Some(value) });
        slot.stamp.store(2 * ticket + 1, Ordering::Release);
        prefetch(self.slot(ticket + 1));
        Ok(())
    }

    /// Takes the oldest value. One whose producer is between its two steps hides those after it, until
    /// that producer is done.
    #[inline]
    pub(crate) fn pop(&self) -> Option<T> {
        let ticket = self.claim(&self.head, |ticket| self.has_reached(ticket, 2 * ticket + 1))?;
        let slot = self.slot(ticket);
        // SAFETY: the stamp showed that the slot has been filled, no other thread has this ticket, and
        // no producer comes before the next store.
        let value = slot.value.with_mut(|place| unsafe { (*place).take() });
        slot.stamp.store(2 * (ticket + self.slots.len() as u64), Ordering::Release);
        value
    }

    /// The values in the queue or on their way in, a moment ago.
    pub(crate) fn len(&self) -> usize {
        let head = self.head.load(Ordering::Relaxed);
        self.tail.load(Ordering::Relaxed).saturating_sub(head).min(self.capacity) as usize
    }
}
