//! The keys of a row, as they are read.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uewire_codec::cookie::Cookie;
use uewire_codec::packet::{AckHistory, FrameTime, PacketInfo};
use uewire_codec::{NetworkVersion, PacketSeq, Profile, RuntimeFeatures, Side};

use super::bunch::BunchKeys;
use super::encryption::EncryptionKeys;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Handshake,
    Packet,
    Opaque,
    Undecoded,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AckKeys {
    pub seq: PacketSeq,
    #[serde(default)]
    pub frame_time: FrameTime,
    #[serde(default)]
    pub incoming_kibps: u32,
    /// How many bunches stand before it.
    #[serde(default)]
    pub after: usize,
}

/// Declares keys that may all be left out, in groups by the kinds of row that have them.
macro_rules! line {
    ($($kinds:pat => { $($(#[$doc:meta])* $key:ident: $ty:ty,)* })*) => {
        #[derive(Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct Line {
            $($($(#[$doc])* pub $key: Option<$ty>,)*)*
        }

        impl Line {
            /// A key that this kind of row has no use for.
            pub fn stray_key(&self, kind: Kind) -> Option<&'static str> {
                $($(if self.$key.is_some() && !matches!(kind, $kinds) {
                    return Some(stringify!($key));
                })*)*
                None
            }
        }
    };
}

line! {
    _ => {
        n: Value,
        conversation: Value,
        frame: Value,
        time: Value,
        duplicate_of: Value,
        from: Side,
        engine: Profile,
        kind: Kind,
        error: String,
        input_error: String,
        problems: Vec<String>,
    }
    Kind::Opaque | Kind::Undecoded => {
        hex: String,
    }
    Kind::Handshake | Kind::Packet => {
        proxy_header: String,
        prefix: String,
        suffix: String,
        session_id: u8,
        client_id: u8,
    }
    Kind::Handshake => {
        step: String,
        restart: bool,
        min_version: u8,
        version: u8,
        send_count: u8,
        network_version: NetworkVersion,
        features: RuntimeFeatures,
        secret_id: u8,
        timestamp: f64,
        /// In place of a `timestamp` that JSON has no number for.
        timestamp_bits: String,
        cookie: Cookie,
        original_cookie: Cookie,
        padding: String,
        padding_bits: usize,
    }
    Kind::Packet => {
        encryption: EncryptionKeys,
        seq: PacketSeq,
        acked: PacketSeq,
        history: AckHistory,
        header_bits: String,
        info: PacketInfo,
        terminator_gap: u8,
        acks: Vec<AckKeys>,
        bunches: Vec<BunchKeys>,
        messages: Vec<Map<String, Value>>,
        /// A checksum of the messages that no bunch of this row holds whole, by which an edit is noticed.
        joined_crc: u32,
        actors: Value,
        /// The same for `actors`.
        actors_crc: u32,
    }
}

impl Line {
    /// A key that encoding would pass over, and the one that it needs beside it.
    pub fn orphan_key(&self) -> Option<(&'static str, &'static str)> {
        macro_rules! needs {
            ($($key:ident => $other:ident,)*) => {
                $(if self.$key.is_some() && self.$other.is_none() {
                    return Some((stringify!($key), stringify!($other)));
                })*
            };
        }
        needs! {
            session_id => client_id,
            client_id => session_id,
            min_version => version,
            send_count => version,
            network_version => version,
            features => version,
            history => acked,
            info => acked,
        }
        None
    }
}
