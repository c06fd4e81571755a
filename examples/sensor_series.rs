//! Two keys for the same readings: `cargo run --release --example sensor_series`.
//!
//! With the time first, every new reading goes to the last shard, however often the table splits. With
//! the sensor as the partition, writes spread over all shards, and each sensor still scans in time order.

use std::collections::HashMap;

use coreshard::{Result, Scheme, ShardId, Store, Table, TableOptions};

const SENSORS: u32 = 500;
const SECONDS: i64 = 1000;

fn celsius(sensor: u32, second: i64) -> f64 {
    f64::from(sensor % 30) + (second as f64 / 60.0).sin()
}

/// The share of one second's writes that the busiest shard takes.
fn busiest_share(shard_of: impl Fn(u32) -> Result<ShardId>) -> Result<f64> {
    let mut writes = HashMap::<ShardId, u32>::new();
    for sensor in 0..SENSORS {
        *writes.entry(shard_of(sensor)?).or_default() += 1;
    }
    Ok(f64::from(writes.into_values().max().unwrap_or(0)) / f64::from(SENSORS))
}

fn main() -> Result<()> {
    let store = Store::builder().open()?;
    let by_time: Table<(i64, u32), f64> =
        store.table_with("by_time", TableOptions::new().scheme(Scheme::KeyRanges))?;
    let by_sensor: Table<(u32, i64), f64> =
        store.table_with("by_sensor", TableOptions::new().compound())?;

    for second in 0..SECONDS {
        by_time.put_many((0..SENSORS).map(|sensor| ((second, sensor), celsius(sensor, second))))?;
        by_sensor
            .put_many((0..SENSORS).map(|sensor| ((sensor, second), celsius(sensor, second))))?;
    }

    let hot = busiest_share(|sensor| by_time.shard_of(&(SECONDS, sensor)))?;
    let spread = busiest_share(|sensor| by_sensor.shard_of(&(sensor, SECONDS)))?;
    for (key, shards, share) in [
        ("(second, sensor)", by_time.shards()?.len(), hot),
        ("(sensor, second)", by_sensor.shards()?.len(), spread),
    ] {
        println!(
            "{key}: {shards} shards, and the busiest takes {:.0}% of new writes",
            share * 100.0
        );
    }
    assert!(spread < hot / 4.0);

    // One sensor's readings are next to each other, in one shard.
    let latest = by_sensor.prefix(&(7,))?.rev().limit(3).to_vec()?;
    println!("the latest of sensor 7: {latest:.2?}");
    let mut sum = 0.0;
    let count = by_sensor.range((7, 60)..(7, 120))?.for_each(|_, reading| sum += reading)?;
    println!("its mean in the second minute: {:.2}", sum / count as f64);
    assert_eq!((latest[0].0, count), ((7, SECONDS - 1), 60));

    // The time key is still the one for dropping old data, whole shards at a time.
    let dropped = by_time.range(..(SECONDS - 60, 0))?.delete()?;
    assert_eq!(by_time.len()?, 60 * u64::from(SENSORS));
    println!("keeping the last minute by time dropped {dropped} readings");
    store.close()
}
