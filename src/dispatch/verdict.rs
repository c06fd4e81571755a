//! What came of a flight that has landed.

use super::Route;
use super::flight::{Flight, Phase};
use crate::message::{Entry, Failure};
use crate::shard::{JobBox, Reply, Status};
use crate::types::{Error, Outcome, Result};

impl Flight {
    /// The reply at `position`, and the buffer that has its value.
    #[inline(always)]
    pub(crate) fn reply(&self, route: Route<'_>, position: usize) -> Result<(Reply, &[u8])> {
        match self.own.entries.get(position) {
            Some(entry) if self.phase == Phase::Landed && entry.status.is_success() => {
                Ok((entry.reply(), self.own.values()))
            }
            entry => Err(self.explain(route, entry, position)),
        }
    }

    #[cold]
    #[inline(never)]
    fn explain(&self, route: Route<'_>, entry: Option<&Entry>, position: usize) -> Error {
        let Some(entry) = entry.filter(|_| self.phase == Phase::Landed) else {
            return Error::NoSuchAnswer(position);
        };
        match (entry.status, self.own.failures.get(entry.reply().number as usize)) {
            (Status::Refused(refusal), _) => route.dispatcher.explain(refusal),
            (Status::Failed, Some(Failure::Error(error))) => error.clone(),
            (Status::Failed, _) => Error::Panicked,
            (Status::Sent, _) => Error::Timeout(Outcome::Unknown),
            (Status::ValueLost, _) if entry.kind.is_read() => Error::BatchTooLarge,
            (Status::ValueLost, _) => Error::BatchTooLarge.into_partial(),
            _ => self.stop.clone().unwrap_or(Error::Closed),
        }
    }

    /// Whether every operation was served. Resumes a closure's panic.
    #[inline]
    pub(crate) fn verdict(&mut self, route: Route<'_>) -> Result<()> {
        if self.own.has_failures || self.stop.is_some() {
            self.first_failure(route)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn first_failure(&mut self, route: Route<'_>) -> Result<()> {
        for failure in &mut self.own.failures {
            if let Failure::Panic(payload) = failure
                && let Some(payload) = payload.take()
            {
                std::panic::resume_unwind(payload);
            }
        }
        let (mut first, mut wrote) = (None, false);
        for (position, entry) in self.own.entries.iter().enumerate() {
            match self.reply(route, position) {
                Err(error) if error.outcome() == Outcome::Unknown => return Err(error),
                Err(error) => first = first.or(Some(error)),
                Ok(_) => wrote |= !entry.kind.is_read(),
            }
        }
        first.map_or(Ok(()), |error| Err(if wrote { error.into_partial() } else { error }))
    }

    /// The job of a flight that had just that one operation.
    pub(crate) fn only_job(&mut self) -> Option<&mut JobBox> {
        self.own.jobs.first_mut()?.as_mut()
    }
}
