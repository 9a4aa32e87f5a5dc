//! What the spec works out from fields that have been read.

use super::{Bits, Profile};

/// How many places `a` is after `b` among numbers of `width` bits. Half the circle counts as before.
pub fn distance(a: u16, b: u16, width: usize) -> i32 {
    let circle = 1 << width;
    let ahead = (i32::from(a) - i32::from(b)).rem_euclid(circle);
    if ahead < circle / 2 { ahead } else { ahead - circle }
}

/// The first packet numbers of the server and of the client.
pub fn first_packets(profile: &Profile, cookie: &[u8; 20]) -> [u16; 2] {
    if profile.word("handshake") == "h1" {
        return [0, 0];
    }
    [0, 2].map(|at| (u16::from(cookie[at]) + 256 * u16::from(cookie[at + 1])) % 16_384)
}

/// The first reliable sequence of a side whose first packet has this number.
pub fn first_reliable(profile: &Profile, packet: u16) -> u32 {
    (u32::from(packet) + 1) % (1 << profile.number("reliable-bits"))
}

/// The network version of a release, for a project named in ASCII and with no custom versions.
pub fn network_version(release: (u8, u8), project: &str, version: &str, numbers: [u32; 3]) -> u32 {
    let [changelist, engine, game] = numbers;
    let project = project.to_ascii_lowercase();
    if release < (4, 18) {
        let text = project.chars().chain(version.chars()).map(u32::from);
        return crc32(changelist, text.chain([engine, game]));
    }
    let label = if release < (5, 2) { "netver" } else { "networkversion" };
    let numbers = format!("netcl: {changelist}, engine{label}: {engine}, game{label}: {game}");
    crc32(0, format!("{project} {version}, {numbers}").to_ascii_lowercase().chars().map(u32::from))
}

fn crc32(seed: u32, words: impl Iterator<Item = u32>) -> u32 {
    let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
    let step =
        |crc: u32, bit: bool| (crc >> 1) ^ if (crc & 1 == 1) != bit { 0xedb8_8320 } else { 0 };
    !Bits::from_slice(&bytes).iter().by_vals().fold(!seed, step)
}
