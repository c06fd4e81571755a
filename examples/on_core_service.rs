//! Requests that go to their data: `cargo run --release --example on_core_service`.
//!
//! Each core runs a task that books orders for the accounts which that core owns. A front thread
//! sends every order to the right task, so no write needs a lock or a message of the store's.

use coreshard::{Result, Store, Table};
use futures_channel::mpsc;
use futures_lite::{StreamExt, future};

const ACCOUNTS: u64 = 10_000;
const ORDERS: u64 = 1_000_000;
const ORDERS_PER_MESSAGE: usize = 64;

struct Order {
    account: u64,
    cents: i64,
}

async fn book(balances: Table<u64, i64>, mut inbox: mpsc::Receiver<Vec<Order>>) -> Result<()> {
    let mut batch = balances.batch();
    while let Some(orders) = inbox.next().await {
        for Order { account, cents } in orders {
            batch.incr(&account, cents)?;
        }
        batch.run_async().await?;
    }
    Ok(())
}

fn send(inbox: &mut mpsc::Sender<Vec<Order>>, orders: Vec<Order>) {
    let room = future::block_on(future::poll_fn(|context| inbox.poll_ready(context)));
    room.and_then(|()| inbox.start_send(orders)).expect("the task runs until its inbox closes");
}

fn main() -> Result<()> {
    let store = Store::builder().dedicated().open()?;
    let balances: Table<u64, i64> = store.table("balances")?;

    let (mut outboxes, mut tasks) = (Vec::new(), Vec::new());
    for core in store.cores() {
        let (balances, (sender, inbox)) = (balances.clone(), mpsc::channel(256));
        tasks.push(store.spawn(core, move || book(balances, inbox))?);
        outboxes.push((sender, Vec::new()));
    }

    for number in 0..ORDERS {
        let order = Order { account: number % ACCOUNTS, cents: 250 };
        let (sender, orders) = &mut outboxes[balances.core_of(&order.account)?.index()];
        orders.push(order);
        if orders.len() == ORDERS_PER_MESSAGE {
            send(sender, std::mem::take(orders));
        }
    }
    for (mut sender, orders) in outboxes {
        send(&mut sender, orders);
    }
    for task in tasks {
        task.join()??;
    }

    let operations = store.stats().operations;
    assert_eq!(operations.on_core, ORDERS);
    assert_eq!(balances.get(&0)?, Some(250 * (ORDERS / ACCOUNTS) as i64));
    println!("{balances:?}: {operations:?}");
    store.close()
}
