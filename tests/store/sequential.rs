//! One caller sends every operation through every interface, and a `HashMap` says what must come back.

use crate::support::driver::{Opener, open};
use crate::support::model::Model;
use crate::support::steps::{Call, Form};
use crate::support::workload::Workload;
use crate::support::{Setup, each_setup};

#[derive(Clone, Copy)]
struct Load {
    keys: u64,
    /// The most steps in one call.
    steps: usize,
    sizes: &'static [usize],
}

/// Enough for calls to span several windows and groups, and for an index to grow.
const SMALL_RECORDS: Load = Load { keys: 4000, steps: 600, sizes: &[0, 40, 200] };

fn matches_the_model(open: Opener, load: Load) {
    each_setup(move |setup: Setup| {
        let store = setup.open();
        let forms = Form::all(&store);
        for shards in [1, 13] {
            let table = open(&store, &format!("of {shards}"), shards);
            let stream = (shards as u64) << 8 | (setup.ways as u64) << 4 | setup.backend as u64;
            let mut workload = Workload::new(table.shape(), stream, 0..load.keys);
            workload.sizes = load.sizes;
            let mut model = Model::of(&*table);
            for &form in &forms {
                // With few keys a version is often still good when it is expected.
                for (keys, most) in [(load.keys, load.steps), (5, 4), (5, load.steps.min(30))] {
                    workload.keys = 0..keys;
                    for call in Call::ALL {
                        let most = if call == Call::Single { most.min(30) } else { most };
                        let steps = workload.steps(call, most);
                        let replies = model.run(call, form, &steps);
                        workload.learn(&steps, &replies);
                    }
                }
                match workload.pick(&["clear", "reserve", "scan", "scan"]) {
                    "clear" => model.clear(form),
                    "reserve" => table.reserve(form, workload.pick(&[0, 1, 3000, 20_000])),
                    _ => model.check_scan(form, |_| Vec::new()),
                }
            }
            model.check_scan(Form::Blocking, |_| Vec::new());
        }
    });
}

#[test]
fn word_keys_and_word_counters() {
    matches_the_model(open::<u64, u64>, SMALL_RECORDS);
}

#[test]
fn a_key_and_a_counter_in_one_word() {
    matches_the_model(open::<u32, u32>, SMALL_RECORDS);
}

#[test]
fn a_set_of_single_bytes() {
    matches_the_model(open::<u8, ()>, SMALL_RECORDS);
}

#[test]
fn widths_that_straddle_words() {
    matches_the_model(open::<[u8; 3], [u8; 13]>, SMALL_RECORDS);
}

#[test]
fn keys_of_any_length_and_tiny_signed_counters() {
    matches_the_model(open::<[u8], i8>, SMALL_RECORDS);
}

#[test]
fn keys_and_values_of_any_length() {
    matches_the_model(open::<[u8], [u8]>, SMALL_RECORDS);
}

#[test]
fn values_around_the_edges_of_size_classes() {
    let sizes = &[0, 1 << 10, 2 << 10, 4 << 10, 32 << 10];
    matches_the_model(open::<[u8], [u8]>, Load { keys: 200, steps: 80, sizes });
}

#[test]
fn values_around_a_huge_page() {
    let sizes = &[0, 0, 0, 0, 32 << 10, 2 << 20];
    matches_the_model(open::<[u8], [u8]>, Load { keys: 5, steps: 2, sizes });
}
