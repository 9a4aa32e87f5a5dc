//! `cargo bench`: the figures of the README, in memory and on one thread.

#![allow(missing_docs, reason = "criterion's macro makes a public function")]

mod bunches;
mod crowd;
mod handshake;
mod pair;

criterion::criterion_group!(benches, handshake::bench, bunches::bench, crowd::bench);
criterion::criterion_main!(benches);
