//! The fields and the expert info that the plugin registers, with their names in display filters.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use uewire_codec::Layer;

use Kind::*;

/// The type of a field in Wireshark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A branch that has no value.
    Branch,
    Flag,
    Unsigned,
    Signed,
    /// An unsigned number that is shown in hex.
    Mask,
    /// An unsigned number of 64 bits.
    Wide,
    Float,
    Frame,
    Text,
    /// Bits that need not start on a byte, as hex text.
    Bits,
}

impl Kind {
    /// The names of its type in Wireshark's `ftypes`, and of its display in `base`.
    pub const fn wireshark_names(self) -> (&'static str, &'static str) {
        match self {
            Branch => ("NONE", "NONE"),
            Flag => ("BOOLEAN", "NONE"),
            Unsigned => ("UINT32", "DEC"),
            Signed => ("INT32", "DEC"),
            Mask => ("UINT32", "HEX"),
            Wide => ("UINT64", "DEC"),
            Float => ("DOUBLE", "NONE"),
            Frame => ("FRAMENUM", "NONE"),
            Text | Bits => ("STRING", "UNICODE"),
        }
    }
}

/// A field's label, its filter name after `unreal.`, and its type.
pub type Definition = (&'static str, &'static str, Kind);

/// A field, by its place in [`all`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FieldId(pub u16);

macro_rules! own_fields {
    ($($name:ident: $definition:expr,)*) => {
        /// The fields that the plugin adds to those of the codec.
        #[derive(Clone, Copy, Debug)]
        pub enum Own { $($name),* }
        const OWN: &[Definition] = &[$($definition),*];
    };
}

own_fields! {
    Conversation: ("conversation", "conversation", Unsigned),
    Sender: ("sender", "from", Text),
    Engine: ("dialect", "engine", Text),
    Cipher: ("cipher", "cipher", Text),
    DuplicateOf: ("duplicate of frame", "duplicate_of", Frame),
    Earlier: ("earlier frame", "earlier", Frame),
    ChannelName: ("channel name", "channel_name", Text),
    Class: ("class", "class", Text),
    Unread: ("bits that no schema reads", "block.unread", Unsigned),
    ProxyHeader: ("PROXY header", "proxy_header", Branch),
    Handshake: ("handshake", "handshake", Text),
    Packet: ("packet header", "packet", Branch),
    InlineAck: ("inline ack", "inline_ack", Branch),
    Bunch: ("bunch", "bunch", Branch),
    Message: ("message", "message", Text),
    Exports: ("exports", "exports", Branch),
    Export: ("export", "export", Text),
    Opening: ("actor opens", "opening", Text),
    Block: ("block", "block", Branch),
    Property: ("property", "property", Text),
    PropertyHandle: ("handle", "property.handle", Unsigned),
    PropertyValue: ("value", "property.value", Text),
    PropertyNumber: ("as a number", "property.number", Float),
    Rpc: ("RPC", "rpc", Text),
    UnnamedRpc: ("RPC without a name", "unnamed_rpc", Branch),
    RpcIndex: ("index", "rpc.index", Unsigned),
    RpcParameters: ("parameters", "rpc.parameters", Text),
    Other: ("other part", "other", Branch),
    Unlisted: ("field without a filter name", "unlisted", Text),
}

impl Own {
    /// Whether it is worked out from the conversation, which Wireshark shows in brackets.
    pub const GENERATED: std::ops::RangeInclusive<usize> =
        Self::Conversation as usize..=Self::Unread as usize;
}

impl From<Own> for FieldId {
    fn from(own: Own) -> Self {
        Self(own as u16)
    }
}

/// The codec's fields in a datagram. Here and below, the label is the codec's name.
const DATAGRAM: &[Definition] = &[
    ("prefix", "prefix", Bits),
    ("suffix", "suffix", Bits),
    ("magic header", "magic", Mask),
    ("session id", "session_id", Unsigned),
    ("client id", "client_id", Unsigned),
    ("handshake", "is_handshake", Flag),
    ("handler flags", "handler_flags", Unsigned),
    ("wrapped", "opaque", Bits),
    ("restart", "handshake.restart", Flag),
    ("minimum version", "handshake.min_version", Unsigned),
    ("version", "handshake.version", Unsigned),
    ("packet type", "handshake.type", Unsigned),
    ("send count", "handshake.send_count", Unsigned),
    ("network version", "handshake.network_version", Unsigned),
    ("features", "handshake.features", Mask),
    ("secret id", "handshake.secret_id", Unsigned),
    ("timestamp", "handshake.timestamp", Float),
    ("cookie", "handshake.cookie", Bits),
    ("original cookie", "handshake.original_cookie", Bits),
    ("padding", "handshake.padding", Bits),
    ("sequence", "seq", Unsigned),
    ("acked sequence", "ack", Unsigned),
    ("history words", "history_words", Unsigned),
    ("history", "history", Mask),
    ("extra bits", "header_bits", Text),
    ("has info", "has_info", Flag),
    ("jitter clock", "jitter_clock", Unsigned),
    ("has frame time", "has_frame_time", Flag),
    ("frame time in ms", "frame_time", Unsigned),
    ("incoming KiB/s", "incoming_kibps", Unsigned),
    ("is ack", "is_ack", Flag),
    ("channel", "channel", Unsigned),
    ("open or close", "bunch.open_or_close", Flag),
    ("open", "bunch.open", Flag),
    ("close", "bunch.close", Flag),
    ("close reason", "bunch.close_reason", Text),
    ("paused", "bunch.paused", Flag),
    ("reliable", "bunch.reliable", Flag),
    ("extra flags", "bunch.extra_flags", Unsigned),
    ("exports", "bunch.exports", Flag),
    ("must be mapped", "bunch.must_be_mapped", Flag),
    ("partial", "bunch.partial", Flag),
    ("reliable sequence", "bunch.reliable_seq", Unsigned),
    ("first piece", "bunch.partial_initial", Flag),
    ("ends custom exports", "bunch.partial_custom_exports_final", Flag),
    ("last piece", "bunch.partial_final", Flag),
    ("channel kind", "bunch.kind", Text),
    ("payload length", "bunch.bits", Unsigned),
    ("payload", "bunch.payload", Bits),
];

const MESSAGE: &[Definition] = &[
    ("id", "message.id", Unsigned),
    ("is guid", "message.is_guid", Flag),
    ("little endian", "message.little_endian", Unsigned),
    ("network version", "message.network_version", Unsigned),
    ("encryption token", "message.encryption_token", Text),
    ("features", "message.features", Mask),
    ("challenge", "message.challenge", Text),
    ("response", "message.response", Text),
    ("url", "message.url", Text),
    ("player id", "message.player_id", Text),
    ("platform", "message.platform", Text),
    ("map", "message.map", Text),
    ("game mode", "message.game_mode", Text),
    ("redirect url", "message.redirect_url", Text),
    ("rate", "message.rate", Signed),
    ("reason", "message.reason", Text),
    ("guid", "message.guid", Text),
    ("child", "message.child", Signed),
    ("channel", "message.channel", Signed),
    ("text", "message.text", Text),
    ("path", "message.path", Text),
    ("subtype", "message.subtype", Unsigned),
    ("beacon type", "message.beacon_type", Text),
    ("error", "message.error", Unsigned),
    ("handle count", "message.handle_count", Unsigned),
    ("handle", "message.handle", Wide),
    ("extra", "message.extra", Text),
    ("raw bits", "message.raw", Bits),
];

const ACTOR: &[Definition] = &[
    ("guid count", "mapped_count", Unsigned),
    ("guid", "mapped", Wide),
    ("actor", "opening.actor", Wide),
    ("archetype", "opening.archetype", Wide),
    ("level", "opening.level", Wide),
    ("has location", "opening.has_location", Flag),
    ("location", "opening.location", Text),
    ("has rotation", "opening.has_rotation", Flag),
    ("rotation", "opening.rotation", Text),
    ("has scale", "opening.has_scale", Flag),
    ("scale", "opening.scale", Text),
    ("has velocity", "opening.has_velocity", Flag),
    ("velocity", "opening.velocity", Text),
    ("player index", "opening.player", Unsigned),
    ("first id", "opening.first_id", Unsigned),
    ("second id", "opening.second_id", Signed),
    ("is field layouts", "exports.is_field_layouts", Flag),
    ("export count", "exports.count", Unsigned),
    ("flags", "object.flags", Mask),
    ("outer", "object.outer", Wide),
    ("name", "object.name", Text),
    ("checksum", "object.checksum", Mask),
    ("has properties", "block.has_properties", Flag),
    ("is the actor", "block.is_actor", Flag),
    ("sub-object", "block.subobject", Wide),
    ("stably named", "block.stably_named", Flag),
    ("destroy", "block.destroy", Flag),
    ("reason", "block.destroy_reason", Unsigned),
    ("class", "block.class_id", Wide),
    ("actor is the outer", "block.actor_is_outer", Flag),
    ("payload length", "block.bits", Unsigned),
    ("payload", "block.payload", Bits),
];

const TABLES: [&[Definition]; 4] = [OWN, DATAGRAM, MESSAGE, ACTOR];

/// Every field, in the order of their ids.
pub fn all() -> impl Iterator<Item = &'static Definition> {
    TABLES.into_iter().flatten()
}

/// The field that stands for one of the codec's.
pub fn find(layer: Layer, name: &'static str) -> Option<(FieldId, Kind)> {
    type ByLabel = HashMap<&'static str, (FieldId, Kind)>;
    static INDEX: LazyLock<[ByLabel; 4]> = LazyLock::new(|| {
        let mut ids = (0..).map(FieldId);
        TABLES.map(|table| {
            table.iter().zip(&mut ids).map(|(&(label, _, kind), id)| (label, (id, kind))).collect()
        })
    });
    let [_, datagram, message, actor] = &*INDEX;
    let table = match layer {
        Layer::Message => message,
        Layer::Actor | Layer::Block => actor,
        _ => datagram,
    };
    table.get(name).copied()
}

/// A kind of expert info.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Expert {
    Error,
    Warning,
    Cut,
    Retransmission,
    Duplicate,
    WrongKey,
    Unrecognized,
}

/// For each [`Expert`] in order: its filter name after `unreal.`, its summary, and the names of its
/// group and its severity in Wireshark.
pub const EXPERTS: [[&str; 4]; 7] = [
    ["error", "The datagram or a message does not decode", "MALFORMED", "ERROR"],
    ["warning", "A bunch is missing or does not fit", "SEQUENCE", "WARN"],
    ["cut", "The capture holds only the start of the datagram", "UNDECODED", "NOTE"],
    ["retransmission", "A reliable bunch is sent again", "SEQUENCE", "NOTE"],
    ["duplicate", "The datagram was captured before", "SEQUENCE", "NOTE"],
    ["wrong_key", "The key does not open this packet", "DECRYPTION", "WARN"],
    ["unrecognized", "No dialect fits so far: name one in the preferences", "UNDECODED", "NOTE"],
];

/// A field's label as Wireshark spells its own.
pub fn label(words: &str) -> String {
    let spelled = words.split(' ').map(|word| match word {
        "id" | "guid" | "url" => word.to_uppercase(),
        "length" => "length in bits".into(),
        _ => word.into(),
    });
    capitalized(Vec::from_iter(spelled).join(" "))
}

/// `text` with a capital first letter, as Wireshark's labels have.
pub fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
