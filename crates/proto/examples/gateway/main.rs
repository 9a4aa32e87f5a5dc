//! A gateway on tokio. It queues logins, routes each to a server by the URL option `Shard`, and then
//! forwards bunches both ways.
//!
//! ```sh
//! uewire serve --listen 127.0.0.1:7001 --map /Game/Red &
//! uewire serve --listen 127.0.0.1:7002 --map /Game/Blue &
//! cargo run --example gateway -- 127.0.0.1:7777 red=127.0.0.1:7001 blue=127.0.0.1:7002 &
//! uewire connect '127.0.0.1:7777?Name=Ann?Shard=blue'
//! ```

mod back;
mod front;
mod relay;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use tokio::net::UdpSocket;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    const USAGE: &str = "usage: gateway LISTEN NAME=ADDRESS...";
    let mut args = std::env::args().skip(1);
    let mut shards = HashMap::new();
    let socket = UdpSocket::bind(args.next().ok_or(USAGE)?).await?;
    for arg in args {
        let (name, address) = arg.split_once('=').ok_or(USAGE)?;
        shards.insert(name.to_owned(), address.parse()?);
    }
    println!("listening on {}", socket.local_addr()?);
    front::serve(socket, shards).await
}
