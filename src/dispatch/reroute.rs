//! Sends the operations that a flight could not finish to their present owners, in the caller's order.

use super::Route;
use super::flight::{Flight, Place, home_of};
use crate::message::Parcel;
use crate::shard::{Atlas, JobBox, Op};
use crate::types::{Error, Refusal};

impl Flight {
    /// Sorts every pending operation into the lanes again. All parcels are at home. Returns `false`,
    /// with the reason in `stop`, if there is nowhere to send them.
    #[cold]
    pub(super) fn reroute(&mut self, route: Route<'_>) -> bool {
        let atlas = route.set.lens().atlas.clone();
        let (mut pending, mut positions, mut stages) = (Parcel::default(), Vec::new(), None);
        let is_gone = route.set.is_gone();
        for (position, &Place { lane, index }) in
            self.places.iter().enumerate().filter(|_| !is_gone)
        {
            let Some(parcel) = self.lanes[lane as usize].home.as_mut() else { continue };
            stages = parcel.stages;
            let Some((op, job)) = parcel.take_pending(index) else { continue };
            if let Ok(index) =
                with_job(&mut pending, op, job).and_then(|op| pending.push(op, Default::default()))
            {
                positions.push((position, index));
            }
        }
        // An entry that gets no new place keeps this as its answer.
        let refusal = if is_gone { Refusal::Gone } else { Refusal::OutOfMemory };
        for &number in &self.active {
            let lane = &mut self.lanes[number];
            lane.was_tried = false;
            if let Some(parcel) = &mut lane.home {
                parcel.refuse_rest(refusal);
                parcel.forget_requests();
            }
        }
        for (position, index) in positions {
            let Some((op, job)) = pending.take_pending(index) else { continue };
            if let Ok(place) = self.place_again(&atlas, op, job) {
                let parcel = self.open(place.lane as usize);
                (parcel.table, parcel.version, parcel.stages) =
                    (route.set.id, atlas.map.version, stages);
                self.places[position] = place;
            }
        }
        // Only a core that has died leaves the newest map pointing at a closed mailbox.
        let is_dead = |&lane: &usize| {
            self.lanes[lane].home.as_ref().is_some_and(|parcel| parcel.remaining() > 0)
                && home_of(&atlas, lane).is_none_or(|home| home.mailbox.is_closed())
        };
        if self.active.iter().any(is_dead)
            && route.set.version() == atlas.map.version
            && !route.set.is_gone()
        {
            self.stop = Some(Error::Closed);
        }
        self.stop.is_none()
    }

    fn place_again(
        &mut self,
        atlas: &Atlas,
        op: Op<'_>,
        job: Option<JobBox>,
    ) -> Result<Place, Refusal> {
        let shard = atlas.index_of(op.kind, op.key);
        let lane = atlas.map.owner(shard).index() + 1;
        let op = with_job(self.open(lane), op, job)?;
        self.place(atlas, (lane, shard), op)
    }
}

/// The operation as it must read in `parcel`, which is given its job.
fn with_job<'a>(parcel: &mut Parcel, op: Op<'a>, job: Option<JobBox>) -> Result<Op<'a>, Refusal> {
    Ok(Op { number: job.map_or(Ok(op.number), |job| parcel.add_job(job))?, ..op })
}
