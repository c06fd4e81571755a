//! Operations on one key keep their order within a batch and a pipeline, however crowded the store.

use std::thread;

use coreshard::{Table, TableOptions};

use crate::support::driver::open;
use crate::support::model::Model;
use crate::support::steps::{Call, Form};
use crate::support::workload::Workload;
use crate::support::{each_setup, numbers};

/// Each caller has keys of its own in shared shards, so its model holds whatever the others do.
#[test]
fn batches_and_pipelines_keep_order_through_held_shards_and_full_mailboxes() {
    each_setup(|setup| {
        let store = setup.builder().mailbox_capacity(1).open().unwrap();
        let table: Table<u64, u64> =
            store.table_with("crowded", TableOptions::new().shards(2)).unwrap();
        let subject = &*open::<u64, u64>(&store, "crowded", 2);
        let caller = |first_key: u64, form| {
            let mut workload = Workload::new(subject.shape(), first_key, first_key..first_key + 6);
            let mut model = Model::of(subject).beside_others();
            for call in [Call::Batch, Call::Pipeline, Call::GetMany].into_iter().cycle().take(30) {
                // A batch that meets a full mailbox in `try_run` is rightly left half done.
                let form =
                    if (call, form) == (Call::Batch, Form::Trying) { Form::Blocking } else { form };
                let steps = workload.steps(call, 900);
                let replies = model.run(call, form, &steps);
                workload.learn(&steps, &replies);
            }
            model.len()
        };
        let keys: u64 = thread::scope(|scope| {
            let forms = (0..).step_by(6).zip(Form::all(&store));
            let callers: Vec<_> = forms
                .map(|(first_key, form)| scope.spawn(move || caller(first_key, form)))
                .collect();
            callers.into_iter().map(|caller| caller.join().unwrap()).sum()
        });
        assert_eq!(table.len(), Ok(keys));
    });
}

/// A versioned read of a fresh record has to go to the writer, while a plain one could be direct.
#[test]
fn reads_of_one_key_in_a_batch_never_go_back_in_time() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let mut batch = table.batch();
                for round in 0..300 {
                    table.delete(&0).unwrap();
                    table.incr(&0, 1).unwrap();
                    batch.get_versioned(&0).unwrap();
                    for _ in 0..round % 100 {
                        batch.get(&0).unwrap();
                    }
                    batch.run().unwrap();
                    let counts: Vec<_> =
                        batch.answers().map(|answer| answer.unwrap().value().unwrap()).collect();
                    assert!(counts.is_sorted(), "{counts:?}");
                }
            });
            while !reader.is_finished() {
                table.incr(&0, 1).unwrap();
            }
        });
    });
}

#[test]
fn the_later_of_two_puts_to_a_key_stands_across_groups() {
    each_setup(|setup| {
        let table = numbers(&setup.open());
        table.put_many((0..5000).map(|turn| (turn % 100, turn))).unwrap();
        assert!((0..100).all(|key| table.get(&key) == Ok(Some(4900 + key))));
    });
}
