//! A flight's message to one core: being filled, waiting before a full mailbox, or away.

use crate::message::{Parcel, Sender};
use crate::raw::{Envelope, Letter, Receipt};
use crate::shard::Home;
use crate::types::Refusal;

#[derive(Default)]
pub(super) struct Lane {
    /// Missing before the first use, while the message is mailed, and after it has been given up.
    pub(super) home: Option<Envelope<Parcel>>,
    /// The place in the flight of each operation in the message.
    origins: Vec<u32>,
    /// Sealed, and waiting for room in the mailbox.
    queued: Option<Letter<Parcel>>,
    receipt: Option<Receipt<Parcel>>,
}

impl Lane {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    /// Adds the flight's entry at `index` to the message, which has not been mailed yet.
    #[inline(always)]
    pub(super) fn add(&mut self, own: &mut Parcel, index: usize) -> Result<(), Refusal> {
        self.origins.try_reserve(1)?;
        own.send(index, self.home.get_or_insert_default())?;
        self.origins.push(index as u32);
        Ok(())
    }

    /// Posts the message, if there is room. With no core to go to, it comes straight back.
    #[inline]
    pub(super) fn mail(&mut self, own: &Parcel, to: Option<&Home>, sender: Sender) {
        if let Some(mut envelope) = self.home.take() {
            (envelope.table, envelope.stages) = (own.table, own.stages);
            let (letter, receipt) = envelope.seal();
            (self.queued, self.receipt) = (Some(letter), Some(receipt));
        }
        self.queued = self.queued.take().and_then(|letter| to?.mailbox.post(sender, letter).err());
    }

    #[inline(always)]
    pub(super) fn is_queued(&self) -> bool {
        self.queued.is_some()
    }

    /// If the message is back, gives its replies to the flight, empties the lane, and says whether all
    /// of it was served.
    #[inline]
    pub(super) fn collect(&mut self, own: &mut Parcel) -> Option<bool> {
        let message = match self.receipt.take()?.redeem() {
            Ok(envelope) => self.home.insert(envelope),
            Err(receipt) => {
                self.receipt = Some(receipt);
                return None;
            }
        };
        message.prefetch_replies();
        let was_served = message.remaining() == 0;
        own.receive(message, &self.origins);
        self.clear();
        Some(was_served)
    }

    pub(super) fn watch(&mut self, waker: &std::task::Waker) {
        self.receipt.iter_mut().for_each(|receipt| receipt.watch(waker));
    }

    /// Has a message that found no room come back unserved.
    pub(super) fn withdraw(&mut self) {
        self.queued = None;
    }

    /// Forgets the message. One that is with its core stays there, and may yet be served.
    #[inline]
    pub(super) fn clear(&mut self) {
        (self.queued, self.receipt) = (None, None);
        self.origins.clear();
        self.home.iter_mut().for_each(|message| message.clear());
    }
}
