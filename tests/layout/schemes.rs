//! Each scheme's shares, and what it moves when cores come and go.

use coreshard::{CoreId, Error, Scheme, Store, TableOptions};

use crate::support::{Numbers, assert_filled, by_key, filled, store};

const KEYS: u64 = 20_000;

fn a_table_of_each_scheme(store: &Store) -> Vec<Numbers> {
    let hashed = [
        Scheme::HashRanges,
        Scheme::Slots(240),
        Scheme::Ring(150),
        Scheme::Rendezvous(1000),
        Scheme::Jump(1000),
    ];
    let options = hashed.map(|scheme| (format!("{scheme:?}"), TableOptions::new().scheme(scheme)));
    let ranges = ("KeyRanges".into(), by_key().split_points((0..KEYS).step_by(200)));
    options
        .into_iter()
        .chain([ranges])
        .map(|(name, options)| filled(store, &name, options, KEYS))
        .collect()
}

fn owners(table: &Numbers) -> Vec<CoreId> {
    (0..KEYS).map(|key| table.core_of(&key).unwrap()).collect()
}

#[track_caller]
fn assert_share(table: &Numbers, core: CoreId, expected: f64) {
    let share = owners(table).iter().filter(|&&owner| owner == core).count() as f64 / KEYS as f64;
    assert!(
        (share - expected).abs() <= expected / 4.0,
        "{}: core {core} has {share}",
        table.name()
    );
}

#[test]
fn a_new_core_takes_its_share_and_nothing_else_moves() {
    let store = store(4);
    let tables = a_table_of_each_scheme(&store);
    let before: Vec<_> = tables.iter().map(owners).collect();
    let (new, change) = store.add_core(store.stats().cores[0].cpu.index()).unwrap();
    change.wait().unwrap();
    for (table, before) in tables.iter().zip(&before) {
        assert_share(table, new, 0.2);
        assert!(
            owners(table).iter().zip(before).all(|(now, then)| now == then || *now == new),
            "{table:?}"
        );
        assert_filled(table, KEYS);
    }

    store.remove_core(new).unwrap().wait().unwrap();
    assert_eq!(store.cores().len(), 4);
    assert_eq!(store.spawn(new, || async {}).err(), Some(Error::NoSuchCore(new)));
    for (table, before) in tables.iter().zip(&before) {
        let is_computed =
            ["Ring", "Rendezvous", "Jump"].iter().any(|name| table.name().starts_with(name));
        assert!(!is_computed || owners(table) == *before, "{table:?}");
        store.cores().for_each(|core| assert_share(table, core, 0.25));
        assert_filled(table, KEYS);
    }
}

#[test]
fn shares_follow_weights_and_a_drained_core_has_none() {
    let store = Store::builder().cores(3).weights([1, 3, 0]).seed(1).open().unwrap();
    let (tables, cores) = (a_table_of_each_scheme(&store), Vec::from_iter(store.cores()));
    let assert_shares = |shares: [f64; 3]| {
        for table in &tables {
            cores.iter().zip(shares).for_each(|(&core, share)| assert_share(table, core, share));
            assert_filled(table, KEYS);
        }
    };
    assert_shares([0.25, 0.75, 0.0]);
    store.set_weight(cores[2], 1).unwrap().wait().unwrap();
    assert_shares([0.2, 0.6, 0.2]);
    store.drain_core(cores[1]).unwrap().wait().unwrap();
    assert_shares([0.5, 0.0, 0.5]);
    assert_eq!(store.spawn(cores[1], || async { 7 }).unwrap().join(), Ok(7));
}

#[test]
fn settings_that_do_not_fit_are_named() {
    let store = store(2);
    filled(&store, "existing", TableOptions::new(), 1);
    let slots = || TableOptions::new().scheme(Scheme::Slots(4));
    let misfits = [
        ("new", slots().shards(3), "`shards`"),
        ("new", slots().split_points([1]), "`split_points`"),
        ("new", slots().max_shard_bytes(1 << 20), "`max_shard_bytes`"),
        ("new", TableOptions::new().max_shard_bytes(1), "`max_shard_bytes`"),
        ("new", TableOptions::new().compound(), "tuples"),
        ("new", TableOptions::new().scheme(Scheme::Jump(0)), "0 shards"),
        ("new", TableOptions::new().scheme(Scheme::Ring(usize::MAX)), "Ring"),
        ("existing", by_key(), "`scheme`"),
    ];
    for (name, options, cause) in misfits {
        let refusal = store.table_with::<u64, u64>(name, options).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(store.tables().len(), 1);
    for weights in [&[1][..], &[0, 0], &[1, 101]] {
        let refusal = Store::builder().cores(2).weights(weights.to_vec()).open().unwrap_err();
        assert!(refusal.to_string().contains("`weights`"));
    }
}
