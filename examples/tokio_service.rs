//! A tokio server that counts words for its clients: `cargo run --example tokio_service`.
//!
//! A client sends a line of words, and gets back how often each has been seen by any client. The
//! example listens on a free loopback port and plays the clients itself.

use std::error::Error;

use coreshard::{Store, Table};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const CLIENTS: u64 = 8;
const LINES: u64 = 100;

async fn serve(mut socket: TcpStream, counts: Table<str, u64>) -> Result<()> {
    let (reader, mut writer) = socket.split();
    let mut lines = BufReader::new(reader).lines();
    // One batch for the life of the connection, so that a request allocates nothing in the store.
    let mut batch = counts.batch();
    while let Some(line) = lines.next_line().await? {
        for word in line.split_whitespace() {
            batch.incr(word, 1)?;
        }
        batch.run_async().await?;
        let mut reply = String::new();
        for answer in batch.answers() {
            reply += &format!("{} ", answer?.value()?.unwrap_or(0));
        }
        writer.write_all(format!("{reply}\n").as_bytes()).await?;
    }
    Ok(())
}

async fn ask(socket: TcpStream) -> Result<()> {
    let (mut socket, mut reply) = (BufReader::new(socket), String::new());
    for _ in 0..LINES {
        socket.write_all(b"to be or not to be\n").await?;
        socket.read_line(&mut reply).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    // With the defaults the store shares tokio's CPUs, and its cores sleep while they are not needed.
    let store = Store::builder().open()?;
    let counts: Table<str, u64> = store.table("counts")?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..CLIENTS {
        tasks.spawn(ask(TcpStream::connect(listener.local_addr()?).await?));
        tasks.spawn(serve(listener.accept().await?.0, counts.clone()));
    }
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;

    assert_eq!(counts.get_async("be").await?, Some(2 * CLIENTS * LINES));
    println!("{counts:?}: {:?}", store.stats().operations);
    Ok(store.close_async().await?)
}
