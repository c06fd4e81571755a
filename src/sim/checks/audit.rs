//! Looks inside the shards, and holds their claims, records and pages against the newest map.

use std::sync::Arc;

use super::{Act, Check, Seen, ensure};
use crate::routing::{Bounds, TokenBytes};
use crate::shard::{Atlas, Held, Kind, Lens, Op, Shard};
use crate::sim::subject::Subject;
use crate::sim::world::World;
use crate::storage::{Copied, Scratch, Selection, Sink, Slice};

/// Takes a shard as its owner. No borrower has one during an audit.
fn hold<'a>(world: &World, shard: &'a Arc<Shard>) -> Held<'a> {
    let seat = world.seat_of(shard.owner());
    let held = seat.and_then(|seat| {
        seat.take();
        Held::try_new(shard)
    });
    ensure!(held.is_some(), Check::Owner, "core {} cannot take its shard", shard.owner());
    held.expect("it has been checked")
}

/// Checks the claims after each new map. Reading the records sorts an ordered shard's newest keys,
/// which would hide faults if it were done at every step.
pub(in crate::sim) fn audit_running(world: &mut World) {
    for table in world.live_tables() {
        let atlas = table.set.atlas();
        let last = table.audited.replace(Some(atlas.clone()));
        if last.as_ref().is_none_or(|last| !Arc::ptr_eq(last, &atlas)) {
            audit_claims(world, &table, &atlas);
            last.iter().for_each(|last| audit_leavers(world, &table, last, &atlas));
        }
        if world.dice.one_in(if atlas.transit.is_some() { 20 } else { 500 } + table.key_count() / 8)
        {
            audit_records(world, &table, &atlas);
        }
    }
}

/// Judges all that has happened since the last calm. Nothing is under way.
pub(in crate::sim) fn audit_at_rest(world: &mut World) {
    world.pass_time();
    let mut live_bytes = 0;
    for table in world.live_tables() {
        let lens = Lens::new(table.set.atlas());
        ensure!(
            lens.transit.is_none(),
            Check::Progress,
            "{}: a transfer was left half done",
            table.name()
        );
        for (key, stored) in audit_records(world, &table, &lens).into_iter().enumerate() {
            let acts = vec![
                (Act::GET, Some(Seen::of_value(stored))),
                (Act::GET, read(&table, &lens, key)),
            ];
            table.history.borrow_mut().add(key, world.tick..=world.tick, acts);
        }
        for shard in &lens.shards {
            let is_near =
                lens.roster.get(shard.owner()).is_some_and(|home| home.node == shard.node);
            ensure!(
                is_near,
                Check::Change,
                "{}: a shard's memory is not on its owner's node",
                table.name()
            );
            live_bytes += shard.bytes();
        }
    }
    world.tables.iter().for_each(|table| table.history.borrow_mut().judge(table.name()));
    world.tables = world.live_tables();
    let used_bytes = (world.memory.limit_bytes() - world.memory.available_bytes()) as u64;
    // A close frees whole arenas instead.
    let is_sound = used_bytes == live_bytes || world.catalog.is_closed();
    ensure!(
        is_sound,
        Check::Pages,
        "{used_bytes} bytes are in use, and live shards have {live_bytes}"
    );
    world.note("calm", used_bytes);
}

fn read(table: &Subject, lens: &Lens, key: usize) -> Option<Seen> {
    let op = Op { kind: Kind::Get, key: table.key(key), value: &[], number: 0 };
    let mut sink = Scratch::default();
    let reply = lens.read(table.set.schema.layout, op, &mut sink);
    ensure!(
        reply.is_some(),
        Check::Progress,
        "{}: key {key} cannot be read directly at rest",
        table.name()
    );
    Some(Seen::of_reply(table.values(), reply?, sink.bytes()))
}

fn audit_claims(world: &World, table: &Subject, atlas: &Atlas) {
    let (name, roster) = (table.name(), world.catalog.roster());
    let (source, target) = atlas.transit.unzip();
    for (place, shard) in atlas.shards.iter().enumerate() {
        let index = atlas.map.indexes().nth(place);
        let owner = index.or(source).map(|index| atlas.map.owner(index));
        ensure!(
            owner == Some(shard.owner()),
            Check::Owner,
            "{name}: shard {place} is on core {}, not {owner:?}",
            shard.owner()
        );
        let homes = atlas.roster.get(shard.owner()).zip(roster.get(shard.owner()));
        ensure!(
            homes.is_some_and(|(one, other)| Arc::ptr_eq(one, other)),
            Check::Owner,
            "{name}: mail for shard {place} goes to a core that has left"
        );
        let mut held = hold(world, shard);
        let (claim, bounds) =
            (held.parts().1, index.map_or(Bounds::NONE, |index| atlas.map.bounds(index)));
        ensure!(
            claim.range.bounds() == bounds,
            Check::Owner,
            "{name}: shard {place} claims {:?}, not {bounds:?}",
            claim.range
        );
        let gives_to = claim.transit.as_ref().map(|transit| Arc::as_ptr(&transit.target));
        let should_give_to =
            target.filter(|_| index == source).map(|target| Arc::as_ptr(atlas.shard(target)));
        let should_receive = target.is_some_and(|target| target.get() == place);
        ensure!(
            (gives_to, claim.is_receiving) == (should_give_to, should_receive),
            Check::Owner,
            "{name}: shard {place} and the map differ on a transit"
        );
    }
}

/// Stale maps still lead to a shard that has left the table, so it must answer for nothing.
fn audit_leavers(world: &mut World, table: &Subject, last: &Atlas, atlas: &Atlas) {
    if last.transit.is_none() || atlas.transit.is_some() {
        return;
    }
    let stays = |old: &Arc<Shard>| atlas.shards.iter().any(|shard| Arc::ptr_eq(shard, old));
    for shard in
        last.shards.iter().filter(|old| !stays(old) && world.seat_of(old.owner()).is_some())
    {
        let mut held = hold(world, shard);
        let (writer, claim) = held.parts();
        let is_void = claim.range.bounds().is_empty() && writer.records.len() == 0;
        ensure!(is_void, Check::Owner, "{}: a shard that has left still answers", table.name());
    }
    let automatic =
        |atlas: &Atlas| atlas.map.indexes().filter(|&index| atlas.map.is_automatic(index)).count();
    if automatic(atlas) > automatic(last) {
        world.note("automatic split", ());
    } else if automatic(atlas) < automatic(last) {
        world.note("automatic cut removed", ());
    }
}

fn records_of(held: &mut Held<'_>) -> Copied {
    let (mut writer, mut slice, mut copied) = (held.writer(), Slice::default(), Copied::default());
    let (layout, mut next) = (writer.records.layout(), Some(TokenBytes::new()));
    while let Some(start) = next {
        let marks = Bounds { start: &start, end: None };
        let selection = Selection { tokens: Bounds::ALL, marks, reverse: false, limit: 1024 };
        writer.select(layout, selection, &mut slice).expect("memory for an audit");
        writer.copy_out(layout, &slice, &mut copied).expect("memory for an audit");
        next = slice.rest.take();
    }
    copied
}

/// Checks where each record is, and the table's count. Returns the value of each key.
fn audit_records(world: &World, table: &Subject, atlas: &Atlas) -> Vec<Option<u64>> {
    let (name, mut values) = (table.name(), vec![None; table.key_count()]);
    let transit = atlas.transit.and_then(|(source, target)| {
        let mut held = hold(world, atlas.shard(source));
        let transit = held.parts().1.transit.as_ref()?;
        Some((transit.range.clone(), transit.moved.clone(), target))
    });
    for (place, shard) in atlas.shards.iter().enumerate() {
        for (key, value) in records_of(&mut hold(world, shard)).iter(table.set.schema.layout) {
            let key = table.key_of(key);
            let (token, position) =
                (&table.tokens[key][..], table.key(key).hash.position().to_be_bytes());
            let mark = if atlas.tokenizer.is_ordered() { token } else { &position };
            let home = match &transit {
                Some((range, moved, target))
                    if range.bounds().contains(token) && moved.bounds().contains(mark) =>
                {
                    *target
                }
                _ => atlas.map.index_of_token(token),
            };
            ensure!(
                home.get() == place,
                Check::Placement,
                "{name}: key {key} is in shard {place}, not {home:?}"
            );
            let twin = values[key].replace(table.values().decode(value));
            ensure!(twin.is_none(), Check::Placement, "{name}: key {key} has two records");
        }
    }
    let (len, records) = (atlas.keys(), values.iter().flatten().count() as u64);
    ensure!(len == records, Check::Len, "{name}: the length is {len}, with {records} records");
    values
}
