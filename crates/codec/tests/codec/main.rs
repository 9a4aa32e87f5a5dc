//! Expected bits here are worked out from `spec/`.

mod actor_bunches;
mod actors;
mod awkward;
mod building;
mod datagrams;
mod field_faults;
mod framing;
mod generators;
mod messages;
mod primitives;
mod profiles;
mod properties;
mod schema_files;
mod schema_values;
mod sizes;
mod texts;
mod urls;
mod values;

use uewire_codec::bits::BitBuf;
use uewire_codec::{Context, Side};

fn client(profile: &str) -> Context {
    Context::new(profile.parse().unwrap(), Side::Client)
}

fn server(profile: &str) -> Context {
    Context::new(profile.parse().unwrap(), Side::Server)
}

fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn hex_bits(text: &str) -> BitBuf {
    BitBuf::from_vec(unhex(text))
}

/// Lays out `(value, width)` fields with bitvec alone.
fn fields(fields: &[(u64, u32)]) -> BitBuf {
    fields
        .iter()
        .flat_map(|&(value, width)| (0..width).map(move |bit| bit < 64 && value >> bit & 1 == 1))
        .collect()
}

/// As [`fields`], filled with zeros to a byte.
fn bytes(layout: &[(u64, u32)]) -> Vec<u8> {
    let mut bits = fields(layout);
    bits.set_uninitialized(false);
    bits.into_vec()
}
