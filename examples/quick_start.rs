//! The main calls, from a plain thread: `cargo run --example quick_start`.

use coreshard::{Store, Table};

fn main() -> coreshard::Result<()> {
    let store = Store::builder().open()?;
    let hits: Table<u64, u64> = store.table("hits")?;
    let pages: Table<[u8], [u8]> = store.table("pages")?;

    hits.put(&7, &1)?;
    hits.update(&7, |old| Some(old.unwrap_or(0) + 1))?;
    assert_eq!(hits.get(&7)?, Some(2));
    hits.delete(&7)?;

    pages.put(b"home", "<h1>Home</h1>")?;
    let length = pages.get_with(b"home", |bytes| bytes.len())?;
    println!("the home page has {length:?} bytes");

    // Many keys at once is where the speed is.
    hits.put_many([(&1, &10), (&2, &20)])?;
    hits.get_many([&1, &2, &3], |position, value| println!("key {position} has {value:?}"))?;

    // A batch mixes operations, and can be used again and again.
    let mut batch = hits.batch();
    let raised = batch.incr(&1, 5)?;
    batch.delete(&2)?;
    batch.run()?;
    assert_eq!(batch.answer(raised)?.value()?, Some(15));

    // Compare-and-set writes only if nobody else has.
    let (count, version) = hits.get_versioned(&1)?.expect("key 1 was put above");
    assert!(hits.compare_and_set(&1, Some(version), &(count * 2))?.is_ok());
    assert!(hits.compare_and_set(&1, Some(version), &0)?.is_err());

    println!("{hits:?}: {:?}", store.stats().operations);
    store.close()
}
