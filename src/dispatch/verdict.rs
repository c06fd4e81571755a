//! What came of a flight that has landed.

use super::Route;
use super::flight::{Flight, Phase, Place};
use crate::message::{Failure, Parcel};
use crate::shard::{JobBox, Reply, Status};
use crate::types::{Error, Outcome, Result};

impl Flight {
    /// The reply at `position`, and the buffer that has its value.
    #[inline(always)]
    pub(crate) fn reply(&self, route: Route<'_>, position: usize) -> Result<(Reply, &[u8])> {
        let place = self.places.get(position).filter(|_| self.phase == Phase::Landed);
        let Some(&Place { lane, index }) = place else { return Err(Error::NoSuchAnswer(position)) };
        let Some(parcel) = &self.lanes[lane as usize].home else {
            return Err(Error::Timeout(Outcome::Unknown));
        };
        let (_, reply, bytes) = parcel.reply(index);
        match reply.status {
            Status::Pending | Status::Failed | Status::Refused(_) => {
                Err(self.explain(route, parcel, index))
            }
            _ => Ok((reply, bytes)),
        }
    }

    #[cold]
    fn explain(&self, route: Route<'_>, parcel: &Parcel, index: u32) -> Error {
        let (_, reply, _) = parcel.reply(index);
        match (reply.status, parcel.failures.get(reply.number as usize)) {
            (Status::Refused(refusal), _) => route.dispatcher.explain(refusal),
            (Status::Failed, Some(Failure::Error(error))) => error.clone(),
            (Status::Failed, _) => Error::Panicked,
            _ => self.stop.clone().unwrap_or(Error::Closed),
        }
    }

    /// Whether every operation was served. Resumes a closure's panic.
    #[inline]
    pub(crate) fn verdict(&mut self, route: Route<'_>) -> Result<()> {
        let succeeded =
            |&lane: &usize| self.lanes[lane].home.as_ref().is_some_and(|parcel| parcel.succeeded());
        if self.active.iter().all(succeeded) { Ok(()) } else { self.first_failure(route) }
    }

    #[cold]
    fn first_failure(&mut self, route: Route<'_>) -> Result<()> {
        let parcels = self.lanes.iter_mut().filter_map(|lane| lane.home.as_mut());
        for failure in parcels.flat_map(|parcel| &mut parcel.failures) {
            if let Failure::Panic(payload) = failure
                && let Some(payload) = payload.take()
            {
                std::panic::resume_unwind(payload);
            }
        }
        let (mut first, mut wrote) = (None, false);
        for (position, &Place { lane, index }) in self.places.iter().enumerate() {
            match self.reply(route, position) {
                Err(error) if error.outcome() == Outcome::Unknown => return Err(error),
                Err(error) => first = first.or(Some(error)),
                Ok(_) => {
                    let parcel = self.lanes[lane as usize].home.as_ref();
                    wrote |= parcel.is_some_and(|parcel| !parcel.reply(index).0.is_read());
                }
            }
        }
        first.map_or(Ok(()), |error| Err(if wrote { error.into_partial() } else { error }))
    }

    /// The job of a flight that had just that one operation.
    pub(crate) fn only_job(&mut self) -> Option<&mut JobBox> {
        self.lanes[self.places.first()?.lane as usize].home.as_mut()?.jobs.last_mut()?.as_mut()
    }
}
