//! Readers check every value while two tables with the same keys grow, shrink and trade memory.

use std::thread;

use rand::RngExt;

use crate::support::driver::{Opener, open};
use crate::support::ledger::Ledger;
use crate::support::steps::{Call, Form, Op};
use crate::support::workload::random;
use crate::support::{Setup, each_setup, eventually};

const KEYS: u64 = 12_000;
/// These few are rewritten over and over, so that reads meet writes in mid-record.
const HOT_KEYS: [u64; 4] = [0, 1, 16, 17];
const THINNED: u64 = 3;
const CLEARED: u64 = 5;

fn is_present(key: u64, wave: u64) -> bool {
    match wave {
        0 | CLEARED => false,
        THINNED => key.is_multiple_of(20),
        _ => true,
    }
}

fn write_waves(ledgers: &[Ledger; 2]) {
    let store = ledgers[0].table.store();
    let (keys, forms): (Vec<_>, _) = ((0..KEYS).collect(), Form::all(store));
    let mut interfaces =
        [Call::Batch, Call::Pipeline].into_iter().cycle().zip(forms.into_iter().cycle());
    for wave in 1..=CLEARED + 1 {
        let before = store.stats().bytes;
        // One after the other, so that the second takes pages which the first has freed.
        for ledger in if wave % 2 == 0 { [0, 1] } else { [1, 0] }.map(|index| &ledgers[index]) {
            if wave == CLEARED {
                ledger.clear(interfaces.next().unwrap().1, wave);
                continue;
            }
            for (keys, (call, form)) in keys.chunks(1000).zip(&mut interfaces) {
                ledger.write(call, form, keys, wave);
            }
        }
        if wave == THINNED {
            eventually("the shards are compacted", || store.stats().bytes < before / 2);
        }
    }
    let owner = Form::OnCore(store.cores().next().unwrap());
    for wave in CLEARED + 2..CLEARED + 300 {
        ledgers[0].write(
            Call::Single,
            if wave % 8 == 0 { Form::Blocking } else { owner },
            &HOT_KEYS,
            wave,
        );
    }
}

fn reads_stay_true(setup: Setup, open: Opener) {
    let store = setup.open();
    let ledgers = [1, 2].map(|brand| {
        Ledger::new(open(&store, &format!("brand {brand}"), 2), brand, KEYS, is_present)
    });
    thread::scope(|scope| {
        let writer = scope.spawn(|| write_waves(&ledgers));
        let (mut random, forms) = (random(0), Form::all(&store));
        let calls = [Call::Single, Call::GetMany, Call::Batch].into_iter().cycle();
        for (turn, call) in calls.take_while(|_| !writer.is_finished()).enumerate() {
            let mut keys = Vec::from(HOT_KEYS);
            keys.extend(
                (0..if call == Call::Single { 4 } else { 100 })
                    .map(|_| random.random_range(0..KEYS)),
            );
            // Mostly from this thread, which can run beside a core's writes.
            let form = *forms.get(turn % 31).unwrap_or(&Form::Blocking);
            ledgers[turn % 2].read(call, form, &keys).unwrap();
        }
    });
    let all: Vec<_> = (0..KEYS).collect();
    for ledger in &ledgers {
        ledger.read(Call::GetMany, Form::Blocking, &all).unwrap();
        assert_eq!(ledger.table.len(), KEYS);
    }
}

#[test]
fn values_of_changing_size_are_never_torn_stale_or_foreign() {
    each_setup(|setup| reads_stay_true(setup, open::<[u8], [u8]>));
}

#[test]
fn values_of_one_size_are_never_torn_stale_or_foreign() {
    each_setup(|setup| reads_stay_true(setup, open::<[u8; 3], [u8; 13]>));
}

#[test]
fn the_ledger_rejects_planted_values() {
    let store = Setup::SHARED.open();
    let [ledger, other] = [1, 2]
        .map(|brand| Ledger::new(open::<[u8], [u8]>(&store, "planted", 1), brand, 2, is_present));
    ledger.write(Call::Single, Form::Blocking, &[1], 6);
    let mut torn = ledger.value(1, 6).unwrap();
    *torn.last_mut().unwrap() ^= 1;
    let plant = |value: Option<Vec<u8>>| {
        let steps = ledger.steps(&[1], |_| Op::Update(value.clone()));
        ledger.table.run(Call::Single, Form::Blocking, &steps);
        ledger.read(Call::Single, Form::Blocking, &[1])
    };
    for wrong in [Some(torn), ledger.value(1, 4), ledger.value(0, 6), other.value(1, 6), None] {
        assert!(plant(wrong).is_err());
    }
    assert_eq!(plant(ledger.value(1, 6)), Ok(()));
}
