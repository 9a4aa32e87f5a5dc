//! Profiles: which dialect of the protocol is spoken.
//!
//! A profile is a release followed by changes, and that text is the way to build one:
//!
//! ```
//! use uewire_codec::Profile;
//!
//! let profile: Profile = "4.18, reliable-bits=12, max-packet=512".parse()?;
//! assert_eq!(profile.max_packet(), 512);
//! assert_eq!(profile.to_string(), "4.18,max-packet=512,reliable-bits=12");
//! # Ok::<(), uewire_codec::profile::ProfileError>(())
//! ```

mod change;
mod features;
mod release;
mod text;

pub use features::{ExtraType, HandshakeFormat, Magic, PacketFormat};
pub use release::{Defaults, Release};
pub use text::ProfileError;
#[doc(hidden)]
pub use {
    change::Change,
    features::{HelloFormat, LoginFormat, PlayerIdFormat},
};

use crate::Side;
use crate::message_kind::{MessageKind, Releases};
use features::{Features, FramingLengths};

/// The most `extra=` fields in one profile.
const MAX_EXTRAS: usize = 8;

/// A dialect: a release, and what a game has changed in it. The default is 4.21.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Profile {
    release: Release,
    features: Features,
    /// Sorted by message, so that equal dialects are equal values.
    extras: [Option<(MessageKind, ExtraType)>; MAX_EXTRAS],
}

impl Default for Profile {
    fn default() -> Self {
        Release::default().into()
    }
}

impl From<Release> for Profile {
    fn from(release: Release) -> Self {
        Self { release, features: release.features(), extras: [None; MAX_EXTRAS] }
    }
}

impl Profile {
    /// The release that the changes start from.
    pub const fn release(&self) -> Release {
        self.release
    }

    /// The engine's network version, which decides the control messages that exist.
    #[doc(alias = "EngineNetVer")]
    pub const fn net_version(&self) -> u32 {
        self.features.net_version as u32
    }

    /// How many bytes of [`Framing`](crate::Framing) stand before each datagram from `sender`.
    pub const fn prefix_len(&self, sender: Side) -> usize {
        match sender {
            Side::Client => self.features.framing.client_prefix as usize,
            Side::Server => self.features.framing.server_prefix as usize,
        }
    }

    /// How many bytes of [`Framing`](crate::Framing) stand after each datagram from `sender`.
    pub const fn suffix_len(&self, sender: Side) -> usize {
        match sender {
            Side::Client => self.features.framing.client_suffix as usize,
            Side::Server => self.features.framing.server_suffix as usize,
        }
    }

    /// Whether either side's datagrams have a prefix or a suffix.
    #[inline]
    pub fn is_framed(&self) -> bool {
        self.features.framing != FramingLengths::NONE
    }

    /// This profile with no prefix or suffix: the dialect of what they enclose.
    pub const fn unframed(mut self) -> Self {
        self.features.framing = FramingLengths::NONE;
        self
    }

    /// The bits that lead every datagram.
    pub const fn magic(&self) -> Option<Magic> {
        self.features.magic
    }

    /// The largest datagram that a sender makes, in bytes.
    pub const fn max_packet(&self) -> usize {
        self.features.max_packet as usize
    }

    /// The width of a [`ChannelSeq`](crate::ChannelSeq).
    pub const fn reliable_bits(&self) -> u32 {
        self.features.reliable_bits as u32
    }

    /// How many handler flags follow a data packet's handshake flag.
    pub const fn handler_bits(&self) -> u32 {
        self.features.handler_bits as u32
    }

    /// How many bits of unknown meaning follow the ack history.
    pub const fn header_bits(&self) -> u32 {
        self.features.header_bits as u32
    }

    /// How many flags of unknown meaning follow a bunch's channel index.
    pub const fn bunch_bits(&self) -> u32 {
        self.features.bunch_bits as u32
    }

    /// Whether every data packet is encrypted or compressed in a way that we do not know.
    pub const fn is_opaque(&self) -> bool {
        self.features.opaque
    }

    /// The layout and flow of the handshake.
    pub const fn handshake(&self) -> HandshakeFormat {
        self.features.handshake
    }

    /// Whether a versioned handshake packet carries runtime features.
    pub const fn has_long_handshake_header(&self) -> bool {
        self.features.long_handshake_header
    }

    /// Whether any bits may follow the cookie of an unversioned handshake packet, not just a string.
    pub const fn has_any_handshake_tail(&self) -> bool {
        self.features.any_handshake_tail
    }

    /// The layout of a data packet's header.
    pub const fn packet(&self) -> PacketFormat {
        self.features.packet
    }

    /// Whether a channel index is packed, not bounded.
    pub const fn has_packed_channel_index(&self) -> bool {
        self.features.packed_channel_index
    }

    /// Whether a channel's kind is a name, not a three-bit type.
    pub const fn has_channel_names(&self) -> bool {
        self.features.channel_names
    }

    /// Whether a closing bunch gives a reason, not just a dormancy flag.
    pub const fn has_close_reason(&self) -> bool {
        self.features.close_reason
    }

    /// The width of a close reason, if the game has made it a plain number of its own size.
    pub const fn close_bits(&self) -> Option<u32> {
        match self.features.close_bits {
            Some(bits) => Some(bits.get() as u32),
            None => None,
        }
    }

    /// Whether a partial bunch has a flag that ends a block of custom exports.
    pub const fn has_custom_exports(&self) -> bool {
        self.features.custom_exports
    }

    /// Whether Hello has an encryption token, and EncryptionAck exists.
    pub const fn has_encryption_token(&self) -> bool {
        !matches!(self.features.hello, HelloFormat::Plain)
    }

    /// Whether Hello and Upgrade carry runtime features.
    pub const fn has_runtime_features(&self) -> bool {
        matches!(self.features.hello, HelloFormat::Features)
    }

    /// Whether Login names the platform.
    pub const fn has_login_platform(&self) -> bool {
        !matches!(self.features.login, LoginFormat::NoPlatform)
    }

    /// Whether Login's URL is an array of UTF-8 bytes, not a string.
    pub const fn has_login_url_bytes(&self) -> bool {
        matches!(self.features.login, LoginFormat::UrlBytes)
    }

    /// Whether a player id starts with a byte of flags, not a size.
    pub const fn has_player_id_flags(&self) -> bool {
        !matches!(self.features.player_id, PlayerIdFormat::Sized)
    }

    /// Whether a player id may be an account of UE5's online services.
    pub const fn has_account_ids(&self) -> bool {
        matches!(self.features.player_id, PlayerIdFormat::Accounts)
    }

    /// The width of a [`NetGuid`](crate::primitive::NetGuid) before packing: 32 or 64.
    pub const fn net_guid_bits(&self) -> u32 {
        if self.features.wide_net_guids { 64 } else { 32 }
    }

    /// The most units in a string, its closing NUL included.
    pub const fn max_string(&self) -> u32 {
        self.features.max_string
    }

    /// The fields that the game has added to the end of a message.
    pub fn extras(&self, kind: MessageKind) -> impl Iterator<Item = ExtraType> {
        self.extras.into_iter().flatten().filter(move |extra| extra.0 == kind).map(|extra| extra.1)
    }

    /// Whether the dialect defines a message.
    pub const fn has_message(&self, kind: MessageKind) -> bool {
        let version = self.features.net_version;
        match kind.releases() {
            Releases::All => true,
            Releases::Since(first) => version >= first,
            Releases::Between(first, last) => first <= version && version <= last,
            Releases::WithEncryption => self.has_encryption_token(),
        }
    }

    /// Whether the opening of a spawned actor names its level.
    pub(crate) const fn has_spawn_level(&self) -> bool {
        self.features.net_version >= 5
    }

    /// Whether BeaconAssignGUID says what kind of id follows.
    pub(crate) const fn has_beacon_id_variant(&self) -> bool {
        self.features.net_version >= 39
    }

    /// Whether IrisNetRefHandleError ends in an array.
    pub(crate) const fn has_iris_error_array(&self) -> bool {
        self.features.net_version >= 43
    }

    /// Whether Login's strings may be longer than [`max_string`](Self::max_string).
    pub(crate) const fn has_long_login_strings(&self) -> bool {
        matches!(self.features.login, LoginFormat::UrlString)
    }

    /// This profile with no limit of its own on strings.
    pub(crate) const fn with_long_strings(mut self) -> Self {
        self.features.max_string = features::LONGEST_STRING;
        self
    }
}
