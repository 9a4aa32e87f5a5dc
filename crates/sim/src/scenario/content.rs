//! What the bunch of a step holds.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::message::{
    ControlMessage, Hello, Login, Message, MessageKind, Upgrade, Welcome,
};
use uewire_proto::codec::primitive::{Guid, NetGuid, NetString, PlayerId};
use uewire_proto::codec::{Context, NetworkVersion, Profile, RuntimeFeatures};

/// A short text. It is kept inline, since a step is `Copy`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Text {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Text {
    const CAPACITY: usize = 47;

    /// As much of `text` as fits.
    pub fn new(text: &str) -> Self {
        let fits = |len: &usize| text.is_char_boundary(*len);
        let len = (0..=Self::CAPACITY).rev().find(fits).unwrap_or(0);
        let mut bytes = [0; Self::CAPACITY];
        bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
        Self { bytes, len: len as u8 }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len.into()]).unwrap_or_default()
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::new("")
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text.len() > Self::CAPACITY {
            return Err(de::Error::custom(format!("a text has {} bytes at most", Self::CAPACITY)));
        }
        Ok(Self::new(&text))
    }
}

/// The payload of a bunch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// This many bits, which no earlier payload of four bytes or more has had.
    Bits(u32),
    /// These bytes.
    Hex(#[serde(deserialize_with = "hex_digits")] Text),
    Message(MessageSpec),
}

impl Default for Content {
    fn default() -> Self {
        Self::Bits(0)
    }
}

fn hex_digits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    let text = Text::deserialize(deserializer)?;
    hex::decode(text.as_str()).map(|_| text).map_err(de::Error::custom)
}

/// A kind of control message, by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub struct Kind(pub MessageKind);

impl From<Kind> for &'static str {
    fn from(kind: Kind) -> Self {
        kind.0.name()
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let kind = MessageKind::ALL.iter().find(|kind| kind.name() == name);
        kind.map(|&kind| Self(kind)).ok_or_else(|| format!("there is no message `{name}`"))
    }
}

/// A control message. Its first text field gets `text`, and its numeric fields get `number`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MessageSpec {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default)]
    pub number: i32,
    #[serde(default)]
    pub text: Text,
    /// The runtime features of a Hello or an Upgrade.
    #[serde(default)]
    pub features: u16,
    /// Whether a Hello says that its sender is big-endian.
    #[serde(default)]
    pub big_endian: bool,
    /// How many options are added to the URL of a Login.
    #[serde(default)]
    pub more_options: u16,
    /// A second message in the same bunch, with the same values.
    #[serde(default)]
    pub then: Option<Kind>,
}

impl MessageSpec {
    pub fn new(kind: MessageKind, number: i32, text: &str) -> Self {
        Self {
            kind: Kind(kind),
            number,
            text: Text::new(text),
            features: 0,
            big_endian: false,
            more_options: 0,
            then: None,
        }
    }

    /// The payload. A message that the dialect lacks is left out.
    pub fn encode(&self, cx: &Context) -> BitBuf {
        let mut payload = BitBuf::new();
        for Kind(kind) in [self.kind].into_iter().chain(self.then) {
            let message = ControlMessage::new(self.body(kind, &cx.profile), &cx.profile);
            let bits = message.encode(cx).unwrap_or_default();
            uewire_proto::codec::bits::append(&mut payload, (&bits).into());
        }
        payload
    }

    fn body(&self, kind: MessageKind, profile: &Profile) -> Message {
        use {Message as M, MessageKind as K};
        let number = self.number;
        let unsigned = number.cast_unsigned();
        let text = NetString::new(self.text.as_str());
        let version = NetworkVersion(unsigned);
        let features = RuntimeFeatures(self.features);
        let player_id = PlayerId::new("", profile);
        let handle = u64::from(unsigned);
        match kind {
            K::Hello => {
                let mut hello = Hello::new(version, profile);
                hello.little_endian = u8::from(!self.big_endian);
                hello.encryption_token = hello.encryption_token.map(|_| text);
                hello.features = hello.features.map(|_| features);
                M::Hello(hello)
            }
            K::Login => {
                let options: String =
                    (0..self.more_options).map(|key| format!("?{key:x}")).collect();
                M::Login(Login::new(&format!("{}{options}", self.text.as_str()), profile))
            }
            K::Welcome => M::Welcome(Welcome::new(self.text.as_str(), "")),
            K::Upgrade => M::Upgrade(Upgrade::new(version, features, profile)),
            K::Challenge => M::Challenge { challenge: text },
            K::Netspeed => M::Netspeed { rate: number },
            K::Failure => M::Failure { reason: text },
            K::JoinSplit => M::JoinSplit { url: text, player_id },
            K::Skip => M::Skip { guid: Guid([unsigned; 4]) },
            K::Abort => M::Abort { guid: Guid([unsigned; 4]) },
            K::PCSwap => M::PCSwap { child: number },
            K::ActorChannelFailure => M::ActorChannelFailure { channel: number },
            K::DebugText => M::DebugText { text },
            K::NetGUIDAssign => M::NetGUIDAssign { guid: NetGuid(handle), path: text },
            K::SecurityViolation => M::SecurityViolation { reason: text },
            K::GameSpecific => M::GameSpecific { subtype: number as u8, text },
            K::EncryptionAck => M::EncryptionAck,
            K::DestructionInfo => M::DestructionInfo { body: BitBuf::new() },
            K::CloseReason => M::CloseReason { reason: text },
            K::NetPing => M::NetPing { subtype: number as u8, text },
            K::BeaconWelcome => M::BeaconWelcome,
            K::BeaconJoin => M::BeaconJoin { beacon_type: text, player_id },
            K::BeaconAssignGUID => M::BeaconAssignGUID { guid: NetGuid(handle) },
            K::BeaconNetGUIDAck => M::BeaconNetGUIDAck { beacon_type: text },
            K::IrisProtocolMismatch => M::IrisProtocolMismatch { handle },
            K::IrisNetRefHandleError => {
                let handles = (profile.net_version() >= 43).then(Vec::new);
                M::IrisNetRefHandleError { error: unsigned, handle, handles }
            }
            K::IrisNetRefHandleErrorWithArray => {
                M::IrisNetRefHandleErrorWithArray { error: unsigned, handle, handles: Vec::new() }
            }
            K::JoinNoPawn => M::JoinNoPawn,
            K::JoinNoPawnSplit => M::JoinNoPawnSplit { url: text, player_id },
            K::CloseChildConnection => M::CloseChildConnection { child: number },
            _ => M::Join,
        }
    }
}
