//! The part of a flight that is for one core: a parcel at home, before a full mailbox, or away.

use crate::message::{Parcel, Sender};
use crate::raw::{Envelope, Letter, Receipt};
use crate::shard::Home;

#[derive(Default)]
pub(super) struct Lane {
    /// Missing before the first use, while the parcel is mailed, and after it has been given up.
    pub(super) home: Option<Envelope<Parcel>>,
    /// Sealed, and waiting for room in the mailbox.
    queued: Option<Letter<Parcel>>,
    receipt: Option<Receipt<Parcel>>,
    /// Whether the parcel has had its try. What is pending after that needs another route.
    pub(super) was_tried: bool,
}

impl Lane {
    /// The parcel, if it has entries that this thread has yet to serve or mail.
    #[inline(always)]
    pub(super) fn unsent(&mut self) -> Option<&mut Parcel> {
        self.home.as_deref_mut().filter(|parcel| !self.was_tried && parcel.remaining() > 0)
    }

    /// Posts the parcel, if there is room. With no core to go to, it comes straight back.
    #[inline]
    pub(super) fn mail(&mut self, to: Option<&Home>, sender: Sender) {
        if let Some((letter, receipt)) = self.home.take().map(Envelope::seal) {
            (self.queued, self.receipt, self.was_tried) = (Some(letter), Some(receipt), true);
        }
        self.queued = self.queued.take().and_then(|letter| to?.mailbox.post(sender, letter).err());
    }

    #[inline(always)]
    pub(super) fn is_queued(&self) -> bool {
        self.queued.is_some()
    }

    /// Brings the parcel home if it is back. Returns whether it is still out.
    #[inline]
    pub(super) fn is_out(&mut self) -> bool {
        match self.receipt.take().map(Receipt::redeem) {
            Some(Ok(envelope)) => self.home.insert(envelope).prefetch_replies(),
            Some(Err(receipt)) => self.receipt = Some(receipt),
            None => {}
        }
        self.receipt.is_some()
    }

    pub(super) fn watch(&mut self, waker: &std::task::Waker) {
        self.receipt.iter_mut().for_each(|receipt| receipt.watch(waker));
    }

    /// Takes back a parcel that found no room.
    pub(super) fn withdraw(&mut self) {
        self.queued = None;
        self.is_out();
    }

    /// Stops waiting. A parcel that is with its core stays there, and may yet be served.
    pub(super) fn abandon(&mut self) {
        self.withdraw();
        self.receipt = None;
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if self.receipt.is_some() {
            self.abandon();
        }
        self.was_tried = false;
        self.home.iter_mut().for_each(|parcel| parcel.clear());
    }
}
