//! A server's two stateless answers, from datagram to datagram, beside the HMAC that each needs.

use std::hint::black_box;
use std::net::SocketAddr;

use criterion::Criterion;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use uewire_proto::Server;

use crate::pair::{self, NOW};

fn answer(server: &mut Server, from: SocketAddr, request: &[u8], reply: &mut Vec<u8>) {
    server.handle_datagram(NOW, black_box(from), black_box(request));
    assert!(server.poll_transmit(NOW, reply).is_some());
}

pub fn bench(c: &mut Criterion) {
    for (family, address) in pair::families() {
        // As long as what a cookie is made of: a timestamp, and the address as a string.
        let key = Hmac::<Sha1>::new(&[7; 64].into());
        let text = format!("{address}");
        let input = vec![b'1'; 8 + 4 + text.len() + 1];
        c.bench_function(&format!("hmac/{family}"), |b| {
            b.iter(|| black_box(&key).clone().chain_update(black_box(&input)).finalize())
        });

        for release in ["5.1", "4.21"] {
            let profile = pair::profile(release);
            let mut server = pair::server(profile);
            let mut client = pair::client(profile, address);
            let mut request = Vec::new();
            let mut reply = Vec::new();
            // The first response makes a connection; the timed ones are repeats, and make none.
            for name in ["challenge", "ack"] {
                assert!(client.poll_transmit(NOW, &mut request).is_some());
                answer(&mut server, address, &request, &mut reply);
                client.handle_datagram(NOW, address, &reply);
                c.bench_function(&format!("{name}/{release}/{family}"), |b| {
                    b.iter(|| answer(&mut server, address, &request, &mut reply))
                });
            }
        }
    }
}
