//! Serves a parcel one window at a time, in three stages: prefetch the buckets, prefetch the records,
//! and read or apply. Whoever has several windows takes them all through each stage, so that their
//! misses overlap.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrayvec::ArrayVec;

use super::parcel::{Entry, Failure, Parcel};
use crate::raw::{prefetch, prefetch_for_write};
use crate::shard::{Atlas, Detour, Held, Kind, Lens, Op, Patience, Probe, Reply, Status, Way};
use crate::storage::{Shape, Spot, Values};
use crate::types::CoreId;

/// As many lookups as a CPU can have under way, and one for each bit of a mask.
pub(crate) const WINDOW: usize = 64;

/// The most of a buffer that is fetched when a parcel arrives.
const PREFETCH_BYTES: usize = 8 << 10;

/// The entries of a window that have been through the first stage.
pub(crate) type Probes<'a> = ArrayVec<Probe<'a>, WINDOW>;

/// The terms on which a thread applies a window.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    /// That of the atlas which the probes are from.
    pub(crate) version: u64,
    /// The way for each owner's shards but those of `own`, which is `OnCore`.
    pub(crate) way: Way,
    pub(crate) own: Option<CoreId>,
    /// How long to wait for a held shard. `None` where only owners write, so that a latch which this
    /// thread cannot take is that of another core's shard.
    pub(crate) patience: Option<Patience>,
}

/// The later stages, compiled for a table's shape.
pub(crate) struct Stages {
    /// The flag says whether the records are to be written.
    pub(crate) prefetch_records: fn(&mut [Probe<'_>], bool),
    /// Reads directly. It stops with `false` at a read that fails, since a later read of that key must
    /// not see an older value than it will.
    pub(crate) read: fn(&mut Parcel, &Lens, &[Probe<'_>]) -> bool,
    /// After a detour, no later entry for the same key has been applied.
    pub(crate) apply: fn(&mut Parcel, &[Probe<'_>], Access) -> Result<(), Detour>,
}

impl Stages {
    pub(crate) fn of<S: Shape + Default>() -> &'static Self {
        const { &Self { prefetch_records: prefetch_records::<S>, read: read::<S>, apply: apply::<S> } }
    }
}

/// The offsets of the set bits of a mask, lowest first.
#[inline(always)]
pub(crate) fn offsets(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let offset = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        offset
    })
}

impl Parcel {
    #[inline(always)]
    pub(crate) fn stages(&self) -> &'static Stages {
        self.stages.expect("a parcel is addressed before it is served")
    }

    /// Starts to fetch the requests from the CPU that wrote them, and the room for their values from
    /// the CPU that read the last ones.
    #[inline]
    pub(crate) fn prefetch_requests(&self) {
        lines(&self.entries).for_each(prefetch_for_write);
        lines(&self.input).for_each(prefetch);
        lines(self.output.last_used()).for_each(prefetch_for_write);
    }

    /// Starts to fetch the replies from the CPU that wrote them, and the room for the next requests.
    #[inline]
    pub(crate) fn prefetch_replies(&self) {
        lines(&self.entries).for_each(prefetch_for_write);
        lines(self.output.used()).for_each(prefetch);
        lines(&self.input).for_each(prefetch_for_write);
    }

    /// The first stage for all pending entries of the window, which are routed afresh.
    #[inline]
    pub(crate) fn probe_window<'a>(&self, atlas: &'a Atlas, probes: &mut Probes<'a>) {
        for (offset, entry) in self.entries[self.window()].iter().enumerate() {
            if entry.status == Status::Pending {
                let (index, hash) = entry.route(atlas, &self.input);
                probes.push(atlas.probe(index, hash, offset));
            }
        }
    }

    #[inline(always)]
    fn apply(
        &mut self,
        held: &mut Held<'_>,
        route: (Way, u64),
        shape: impl Shape,
        probe: &Probe<'_>,
    ) -> Result<(), Detour> {
        let entry = &mut self.entries[self.next + probe.offset()];
        if entry.kind != Kind::ShardJob
            && let Some(reply) = held.apply_guessed(
                route.0,
                shape,
                probe.spot,
                entry.op(shape, &self.input),
                &mut self.output,
            )
        {
            entry.answer(reply);
            return Ok(());
        }
        self.apply_searching(held, route, shape, probe)
    }

    #[inline(never)]
    fn apply_searching(
        &mut self,
        held: &mut Held<'_>,
        route: (Way, u64),
        shape: impl Shape,
        probe: &Probe<'_>,
    ) -> Result<(), Detour> {
        let index = self.next + probe.offset();
        let Self { entries, input, output, has_failures, .. } = self;
        let entry = &mut entries[index];
        // Each common kind gets code of its own, with nothing in it of the others.
        macro_rules! quickly {
            ($($kind:ident),*) => {
                match entry.kind {
                    $(Kind::$kind => {
                        let op = Op { kind: Kind::$kind, ..entry.op(shape, input) };
                        if let Some(reply) = held.apply_quickly(route, shape, probe.spot, op, output) {
                            entry.answer(reply);
                            return Ok(());
                        }
                    })*
                    Kind::Job | Kind::ShardJob => return self.run_job(held, route, probe.spot, index),
                    _ => {}
                }
            };
        }
        quickly!(Put, Get, Delete, Incr);
        let reply = held.apply(route, entry.op(shape, input), output)?;
        *has_failures |= matches!(reply.status, Status::Refused(_));
        entry.answer(reply);
        Ok(())
    }

    #[inline(never)]
    fn run_job(
        &mut self,
        held: &mut Held<'_>,
        route: (Way, u64),
        spot: Spot,
        index: usize,
    ) -> Result<(), Detour> {
        let entry = &mut self.entries[index];
        let job = self.jobs[entry.number as usize].as_mut().expect("a pending entry has its job");
        let ran = held.run(route, (entry.kind, entry.key(&self.input), spot), |site| {
            // A job works on a copy and commits it last, so a panic leaves the shard as it was.
            let ran = catch_unwind(AssertUnwindSafe(|| job.run(site)));
            ran.map_err(|payload| Failure::Panic(Some(payload)))?.map_err(Failure::Error)
        })?;
        let reply = match ran {
            Ok(Ok(())) => Status::Ran.into(),
            Ok(Err(failure)) => {
                self.failures.push(failure);
                Reply { number: self.failures.len() as u64 - 1, ..Status::Failed.into() }
            }
            Err(refusal) => refusal.into(),
        };
        self.has_failures |= reply.status != Status::Ran;
        entry.answer(reply);
        Ok(())
    }
}

#[inline(always)]
fn lines<T>(buffer: &[T]) -> impl Iterator<Item = *const u8> {
    let start = buffer.as_ptr().cast::<u8>();
    let skew = if buffer.is_empty() { 0 } else { start.addr() % 64 };
    let bytes = skew + size_of_val(buffer).min(PREFETCH_BYTES);
    (0..bytes).step_by(64).map(move |offset| start.wrapping_add(offset))
}

fn prefetch_records<S: Shape + Default>(probes: &mut [Probe<'_>], write: bool) {
    for probe in probes {
        if write {
            probe.prefetch_record(S::default(), true)
        } else {
            probe.prefetch_record(S::default(), false)
        }
    }
}

fn read<S: Shape + Default>(parcel: &mut Parcel, lens: &Lens, probes: &[Probe<'_>]) -> bool {
    let (shape, reader, window) = (S::default(), lens.reader(), parcel.window());
    let (entries, input, output) =
        (&mut parcel.entries[window], &parcel.input[..], &mut parcel.output);
    for probe in probes {
        let entry = &mut entries[probe.offset()];
        if entry.kind == Kind::Get
            && let Some(reply) =
                reader.get_guessed(shape, probe, entry.op(shape, input).key.bytes, output)
        {
            entry.answer(reply);
        } else if !read_searching::<S>(entry, (input, output), lens, probe) {
            return false;
        }
    }
    true
}

#[inline(never)]
fn read_searching<S: Shape + Default>(
    entry: &mut Entry,
    (input, output): (&[u8], &mut Values),
    lens: &Lens,
    probe: &Probe<'_>,
) -> bool {
    let (shape, op) = (S::default(), entry.op(S::default(), input));
    let quick = lens.reader().read_quickly(shape, probe, (op.kind, op.key.bytes), output);
    quick
        .or_else(|| lens.read(shape.layout(), op, output))
        .map(|reply| entry.answer(reply))
        .is_some()
}

fn apply<S: Shape + Default>(
    parcel: &mut Parcel,
    probes: &[Probe<'_>],
    access: Access,
) -> Result<(), Detour> {
    let Some(mut patience) = access.patience else {
        for probe in probes {
            let mut held = Held::try_new(probe.shard).ok_or(Detour::Moved)?;
            parcel.apply(&mut held, (access.way, access.version), S::default(), probe)?;
        }
        return Ok(());
    };
    // The probes of each shard, modulo the length, so that a latch which others want is taken once.
    let mut by_shard = [0u64; WINDOW];
    for (place, probe) in probes.iter().enumerate() {
        by_shard[probe.index.get() % WINDOW] |= 1 << place;
        probe.shard.prefetch_latch();
    }
    let mut pending = u64::MAX.unbounded_shr((WINDOW - probes.len()) as u32);
    while pending != 0 {
        // One pass over the shards with work, skipping those that are held.
        let (before, mut untried) = (pending, pending);
        while untried != 0 {
            let first = &probes[untried.trailing_zeros() as usize];
            let group = by_shard[first.index.get() % WINDOW] & pending;
            untried &= !group;
            let Some(mut held) = Held::try_new(first.shard) else { continue };
            let way =
                if access.own == Some(first.shard.owner()) { Way::OnCore } else { access.way };
            for place in offsets(group) {
                if probes[place].index == first.index {
                    parcel.apply(&mut held, (way, access.version), S::default(), &probes[place])?;
                    pending &= !(1 << place);
                }
            }
        }
        if pending == before && !patience.wait() {
            return Err(Detour::Held);
        }
    }
    Ok(())
}
