//! Reliable bunches on a joined connection. Each time is for one batch, with its share of the acks.

use std::hint::black_box;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant as Clock};

use criterion::Criterion;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::{
    Client, ClientEvent, ConnectionId, Instant, Pacing, Server, ServerEvent, WholeBunch,
};

use crate::pair::{self, NOW};

const BATCHES_PER_ACK: u64 = 16;
const BATCH_PERIOD: Duration = Duration::from_millis(1);
/// The settings are the defaults but for this rate, which lets the largest batch through.
const RATE: Pacing = Pacing::Rate(NonZeroU32::new(2_000_000).unwrap());

/// What the two ends have in common.
trait End {
    fn send(&mut self, bunch: &WholeBunch);
    fn transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> bool;
    /// Gives the number of bunches delivered.
    fn receive(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> usize;
}

impl End for Client {
    fn send(&mut self, bunch: &WholeBunch) {
        assert!(Client::send(self, bunch).is_ok());
    }

    fn transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        self.poll_transmit(now, out).is_some()
    }

    fn receive(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> usize {
        self.handle_datagram(now, from, datagram);
        let mut count = 0;
        while let Some(ClientEvent::Bunch(bunch)) = self.poll_event() {
            black_box(&bunch);
            self.recycle(bunch);
            count += 1;
        }
        count
    }
}

impl End for (Server, ConnectionId) {
    fn send(&mut self, bunch: &WholeBunch) {
        assert!(self.0.send(self.1, bunch).is_ok());
    }

    fn transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        self.0.poll_transmit(now, out).is_some()
    }

    fn receive(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) -> usize {
        self.0.handle_datagram(now, from, datagram);
        let mut count = 0;
        while let Some((_, ServerEvent::Bunch(bunch))) = self.0.poll_event() {
            black_box(&bunch);
            self.0.recycle(bunch);
            count += 1;
        }
        count
    }
}

/// How long it takes to send `batches` batches, and how long to receive them.
fn stream(
    (sender, receiver): (&mut impl End, &mut impl End),
    now: &mut Instant,
    address: SocketAddr,
    batch: &[WholeBunch],
    batches: u64,
) -> [Duration; 2] {
    let mut datagrams = vec![Vec::new(); 64];
    let mut ack = Vec::new();
    let rounds = batches.div_ceil(BATCHES_PER_ACK);
    let mut times = [Duration::ZERO; 2];
    for _ in 0..rounds {
        let start = Clock::now();
        let mut count = 0;
        sender.receive(*now, address, &ack);
        for _ in 0..BATCHES_PER_ACK {
            *now += BATCH_PERIOD;
            batch.iter().for_each(|bunch| sender.send(black_box(bunch)));
            while sender.transmit(*now, &mut datagrams[count]) {
                count += 1;
            }
        }
        let middle = Clock::now();
        let delivered: usize = datagrams[..count]
            .iter()
            .map(|datagram| receiver.receive(*now, address, datagram))
            .sum();
        assert!(receiver.transmit(*now, &mut ack));
        times = [times[0] + (middle - start), times[1] + middle.elapsed()];
        assert_eq!(delivered, batch.len() * BATCHES_PER_ACK as usize);
    }
    sender.receive(*now, address, &ack);
    times.map(|time| time.mul_f64(batches as f64 / (rounds * BATCHES_PER_ACK) as f64))
}

pub fn bench(c: &mut Criterion) {
    for (family, address) in pair::families() {
        let profile = pair::profile("5.1");
        let mut server = pair::server(profile);
        let mut client = pair::client(profile, address);
        let player = pair::converse(&mut client, &mut server, address).expect("it joins");
        server.set_pacing(player, RATE).expect("it has joined");
        client.set_pacing(RATE).expect("it has joined");
        let mut server = (server, player);
        let mut now = NOW;
        for (count, bytes) in [(1, 16), (8, 100), (1, 950)] {
            // The voice channel is open from the start, both ways.
            let payload = BitBuf::from_vec((0..bytes).map(|byte| byte as u8).collect());
            let batch = vec![WholeBunch::reliable(ChannelIndex::VOICE, payload); count];
            for (half, work) in ["send", "receive"].into_iter().enumerate() {
                for end in ["server", "client"] {
                    c.bench_function(&format!("{work}/{count}x{bytes}/{end}/{family}"), |b| {
                        b.iter_custom(|batches| match (work, end) {
                            ("send", "server") | ("receive", "client") => stream(
                                (&mut server, &mut client),
                                &mut now,
                                address,
                                &batch,
                                batches,
                            )[half],
                            _ => stream(
                                (&mut client, &mut server),
                                &mut now,
                                address,
                                &batch,
                                batches,
                            )[half],
                        })
                    });
                }
            }
        }
    }
}
