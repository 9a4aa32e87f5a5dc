//! Changes as values, for a search that tries thousands of profiles and cannot afford their text.

use super::features::{HelloFormat, LONGEST_STRING, LoginFormat, PlayerIdFormat};
use super::text::{
    BUNCH_BITS, CLOSE_BITS, FRAMING_BYTES, HANDLER_BITS, HEADER_BITS, MAX_PACKET, RELIABLE_BITS,
};
use super::{ExtraType, HandshakeFormat, Magic, PacketFormat, Profile};
use crate::Side;
use crate::message_kind::MessageKind;

/// One change of a profile's text. It serves `uewire-capture`; other programs use [`Profile::with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "spec/profiles.md describes each")]
pub enum Change {
    Handshake(HandshakeFormat),
    LongHandshakeHeader(bool),
    AnyHandshakeTail,
    Packet(PacketFormat),
    PackedChannelIndex(bool),
    ChannelNames(bool),
    CloseReason(bool),
    CloseBits(u8),
    CustomExports(bool),
    Hello(HelloFormat),
    Login(LoginFormat),
    PlayerId(PlayerIdFormat),
    LongStrings,
    Prefix(Side, u8),
    Suffix(Side, u8),
    Magic(Option<Magic>),
    MaxPacket(u16),
    ReliableBits(u8),
    HandlerBits(u8),
    HeaderBits(u8),
    BunchBits(u8),
    Opaque(bool),
    Extra(MessageKind, ExtraType),
}

impl Change {
    fn is_in_range(self) -> bool {
        match self {
            Self::CloseBits(bits) => CLOSE_BITS.contains(&bits),
            Self::Prefix(_, len) | Self::Suffix(_, len) => FRAMING_BYTES.contains(&len),
            Self::MaxPacket(len) => MAX_PACKET.contains(&len),
            Self::ReliableBits(bits) => RELIABLE_BITS.contains(&bits),
            Self::HandlerBits(bits) => HANDLER_BITS.contains(&bits),
            Self::HeaderBits(bits) => HEADER_BITS.contains(&bits),
            Self::BunchBits(bits) => BUNCH_BITS.contains(&bits),
            Self::Extra(kind, _) => kind != MessageKind::DestructionInfo,
            _ => true,
        }
    }
}

impl Profile {
    /// This profile with more changes; `None` if the text of one of them would be refused.
    #[doc(hidden)]
    pub fn changed(mut self, changes: impl IntoIterator<Item = Change>) -> Option<Self> {
        for change in changes {
            let features = &mut self.features;
            match change {
                _ if !change.is_in_range() => return None,
                Change::Handshake(format) => features.handshake = format,
                Change::LongHandshakeHeader(is_long) => features.long_handshake_header = is_long,
                Change::AnyHandshakeTail => features.any_handshake_tail = true,
                Change::Packet(format) => features.packet = format,
                Change::PackedChannelIndex(is_packed) => features.packed_channel_index = is_packed,
                Change::ChannelNames(has_names) => features.channel_names = has_names,
                Change::CloseReason(has_reason) => features.close_reason = has_reason,
                Change::CloseBits(bits) => features.close_bits = bits.try_into().ok(),
                Change::CustomExports(has_flag) => features.custom_exports = has_flag,
                Change::Hello(format) => features.hello = format,
                Change::Login(format) => features.login = format,
                Change::PlayerId(format) => features.player_id = format,
                Change::LongStrings => features.max_string = LONGEST_STRING,
                Change::Prefix(Side::Client, len) => features.framing.client_prefix = len,
                Change::Prefix(Side::Server, len) => features.framing.server_prefix = len,
                Change::Suffix(Side::Client, len) => features.framing.client_suffix = len,
                Change::Suffix(Side::Server, len) => features.framing.server_suffix = len,
                Change::Magic(magic) => features.magic = magic,
                Change::MaxPacket(len) => features.max_packet = len,
                Change::ReliableBits(bits) => features.reliable_bits = bits,
                Change::HandlerBits(bits) => features.handler_bits = bits,
                Change::HeaderBits(bits) => features.header_bits = bits,
                Change::BunchBits(bits) => features.bunch_bits = bits,
                Change::Opaque(is_opaque) => features.opaque = is_opaque,
                Change::Extra(kind, ty) => self.add_extra((kind, ty)).ok()?,
            }
        }
        Some(self)
    }
}
