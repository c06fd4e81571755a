//! What a store takes from its process as it grows, and what it gives back.

use std::thread;

use coreshard::{Error, Table, TableOptions};
use rand::RngExt;
use rustix::process::Resource;

use crate::support::process::{descriptors_and_threads, limit, status_bytes};
use crate::support::workload::random;
use crate::support::{Setup, alone, eventually, numbers};

const MIB: u64 = 1 << 20;

/// A pause comes from work, so this bounds the work: an index that doubled would take its whole size
/// in one step.
#[test]
fn a_table_grows_in_steps_that_do_not_grow_with_it() {
    let store = Setup::SHARED.open();
    let table: Table<u64, u64> =
        store.table_with("growing", TableOptions::new().shards(1)).unwrap();
    table.put(&0, &0).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for first in (0..2_000_000).step_by(100) {
                let before = store.stats().bytes;
                table.put_many((first..first + 100).map(|key| (key, key))).unwrap();
                let step = store.stats().bytes.saturating_sub(before);
                assert!(step < MIB, "{step} bytes at once, at {first} keys");
            }
        });
        let mut random = random(0);
        while !writer.is_finished() {
            let key = random.random_range(0..table.len().unwrap());
            assert_eq!(table.get(&key), Ok(Some(key)));
        }
    });
}

#[test]
fn resident_memory_falls_back_after_each_mass_delete() {
    alone(|| {
        let table = Setup::SHARED.open().table::<[u8], [u8]>("churned").unwrap();
        let (at_rest, mut random) = (status_bytes("RssAnon"), random(0));
        for size in [100, 3000, 700, 100_000] {
            let keys =
                (0..64 * MIB / (size + 24)).map(|number| (size << 32 | number).to_le_bytes());
            let value = vec![1; size as usize];
            table.put_many(keys.clone().map(|key| (key, &value))).unwrap();
            assert!(status_bytes("RssAnon") > at_rest + 48 * MIB);
            let mut pipeline = table.pipeline();
            keys.filter(|_| random.random_ratio(99, 100))
                .for_each(|key| pipeline.delete(&key).unwrap());
            pipeline.flush().unwrap();
            eventually("the memory is back", || status_bytes("RssAnon") < at_rest + 20 * MIB);
        }
    });
}

#[test]
fn a_clear_a_drop_and_a_close_give_memory_back_while_handles_live() {
    alone(|| {
        let store = Setup::SHARED.open();
        let at_rest = status_bytes("RssAnon");
        type End = fn(&Table<[u8], [u8]>) -> coreshard::Result<()>;
        let ends: [End; 3] = [
            Table::clear,
            |table| table.store().drop_table("big").map(drop),
            |table| table.store().close(),
        ];
        for end in ends {
            let table = store.table::<[u8], [u8]>("big").unwrap();
            table.put_many((0..50_000u32).map(|key| (key.to_le_bytes(), [1; 1000]))).unwrap();
            assert!(status_bytes("RssAnon") > at_rest + 40 * MIB);
            end(&table).unwrap();
            eventually("the memory is back", || status_bytes("RssAnon") < at_rest + 12 * MIB);
        }
    });
}

#[test]
fn two_thousand_stores_come_and_go_within_256_descriptors() {
    alone(|| {
        limit(Resource::Nofile, 256);
        let cycle = |stores: usize| {
            for turn in 0..stores {
                let setup = if turn % 2 == 0 { Setup::SHARED } else { Setup::MAIL_ONLY };
                let table =
                    numbers(&setup.open()).with_timeout(std::time::Duration::from_secs(600));
                assert_eq!(table.incr(&1, 1), Ok(1));
                if turn % 3 == 0 {
                    table.store().close().unwrap();
                }
            }
        };
        let threads = descriptors_and_threads()[1];
        cycle(100);
        let (descriptors, resident, addresses) =
            (descriptors_and_threads()[0], status_bytes("RssAnon"), status_bytes("VmSize"));
        cycle(1900);
        eventually("descriptors and threads are level", || {
            descriptors_and_threads() == [descriptors, threads]
        });
        assert!(status_bytes("RssAnon") < resident + 4 * MIB);
        assert!(status_bytes("VmSize") < addresses + 512 * MIB);
    });
}

#[test]
fn rationed_addresses_end_in_an_error_and_not_an_abort() {
    alone(|| {
        limit(Resource::As, status_bytes("VmSize") + 512 * MIB);
        let store = Setup::SHARED.builder().memory_limit(1 << 30).open().unwrap();
        assert!(store.shortfalls().iter().any(|lack| lack.to_string().contains("ulimit -v")));
        let (table, value) = (store.table::<[u8], [u8]>("big").unwrap(), vec![1; 4 << 20]);
        let error = (0..=u8::MAX).find_map(|key| table.put(&[key], &value).err());
        assert_eq!(error, Some(Error::OutOfMemory));
        assert_eq!(table.get_with(&[0], |stored| stored == value), Ok(Some(true)));
    });
}
