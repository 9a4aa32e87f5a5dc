//! `cargo bench`: the figures of the README, in memory and on one thread.

mod bunches;
mod crowd;
mod handshake;
mod pair;

criterion::criterion_group!(benches, handshake::bench, bunches::bench, crowd::bench);
criterion::criterion_main!(benches);
