//! What the codec's fuzz targets run: its own laws, and a comparison with the reference codec.
//!
//! The reference codec is a second reader, written from `spec/` alone. On all the bits that a check
//! reads or writes, the two must both refuse, or give the same field values. So a mistake that the
//! codec makes alike in reading and in writing is caught, though it obeys both laws.
//!
//! Random input seldom lands exactly on a limit. So each check starts, once in a process, with the
//! values on both sides of the spec's limits.
//!
//! # Panics
//!
//! Each check panics when a law is broken or the codecs differ, and names the field.

mod block_round_trips;
mod blocks;
mod choices;
mod compare;
mod derived;
mod edges;
mod fast_paths;
mod fields;
mod perturb;
mod round_trips;
mod schema;
mod urls;

use std::sync::Once;

pub use self::blocks::same_actor_bunch;
pub use self::compare::{same_datagram, same_messages};
pub(crate) use self::urls::resolved;

/// Integers, strings, names and ids; sequence numbers.
pub fn primitives(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::primitives);
    round_trips::primitives(data);
    derived::sequences(data);
}

/// Handshake packets, cookies, and the first sequence numbers that follow from them.
pub fn handshake(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::datagrams);
    round_trips::handshake(data);
    derived::cookie(data);
}

/// Data packets with their acks and bunches; sequence numbers.
pub fn packet(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::datagrams);
    round_trips::packet(data);
    derived::sequences(data);
}

/// Control messages.
pub fn message(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::messages);
    round_trips::message(data);
}

/// Exports, and the start of an actor's bunch.
pub fn actor(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::actors);
    round_trips::actor(data);
}

/// Whole actor bunches, the properties and RPCs in their blocks, and the value types.
pub fn blocks(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, edges::blocks);
    block_round_trips::blocks(data);
}

/// Schema files: one is refused with a printable error, or writes back with the same meaning.
pub fn schema(data: &[u8]) {
    schema::files(data);
}

/// Typed properties and calls, under a random schema.
pub fn values(data: &[u8]) {
    schema::values(data);
}

/// URLs under each type of travel, profiles and network versions. Profiles are not compared.
pub fn url(data: &[u8]) {
    static EDGES: Once = Once::new();
    once(&EDGES, urls::edges);
    round_trips::url(data);
    urls::resolve_alike(data);
    derived::network_version(data);
}

/// Runs `check` until it has passed once, so that a test which shrinks its input sees the same
/// failure each time.
fn once(state: &Once, check: fn()) {
    state.call_once_force(|_| check());
}
