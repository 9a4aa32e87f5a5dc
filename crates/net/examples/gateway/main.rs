//! A gateway. It queues logins, routes each to a server by the URL option `Shard`, and then forwards
//! bunches both ways.
//!
//! ```sh
//! uewire serve --listen 127.0.0.1:7001 --map /Game/Red &
//! uewire serve --listen 127.0.0.1:7002 --map /Game/Blue &
//! cargo run --example gateway -- 127.0.0.1:7777 red=127.0.0.1:7001 blue=127.0.0.1:7002 &
//! uewire connect '127.0.0.1:7777?Name=Ann?Shard=blue'
//! ```

mod gateway;
mod node;
mod relay;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use uewire_net::Socket;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    const USAGE: &str = "usage: gateway LISTEN NAME=ADDRESS...";
    let mut args = std::env::args().skip(1);
    let mut shards = HashMap::new();
    let socket = Socket::bind(args.next().ok_or(USAGE)?)?;
    for arg in args {
        let (name, address) = arg.split_once('=').ok_or(USAGE)?;
        shards.insert(name.to_owned(), address.parse()?);
    }
    println!("listening on {}", socket.local_addr());
    gateway::serve(socket, shards)
}
