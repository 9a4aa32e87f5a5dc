//! `cargo bench --bench memory`: the heap that an idle connection holds. It is a program of its own,
//! since counting allocations would slow the timed ones.

#[path = "speed/pair.rs"]
#[allow(dead_code, reason = "the timed benchmarks use the rest")]
mod pair;

use uewire_proto::ServerConfig;
use uewire_proto::codec::NetworkVersion;

const CONNECTIONS: u16 = 10_000;

fn main() {
    let profile = pair::profile("5.1");
    let [(_, mut address), _] = pair::families();
    let mut server = pair::server_with(ServerConfig::new(profile, NetworkVersion(1)));
    let mut clients = Vec::new();
    for port in 1..=CONNECTIONS {
        address.set_port(port);
        let mut client = pair::client(profile, address);
        pair::converse(&mut client, &mut server, address).expect("it joins");
        clients.push(client);
    }
    clients.shrink_to_fit();
    let each =
        |freed: allocation_counter::AllocationInfo| -freed.bytes_current / i64::from(CONNECTIONS);
    let server = each(allocation_counter::measure(|| drop(server)));
    let client = each(allocation_counter::measure(|| drop(clients)));
    println!("idle: {server} bytes for a connection of a Server, {client} for a whole Client");
}
