//! What the bunch of a step holds.

use serde::{Deserialize, Deserializer, Serialize, de};
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::message::{
    ControlMessage, Hello, Login, Message, MessageKind, Upgrade, Welcome,
};
use uewire_proto::codec::primitive::{Guid, NetGuid, NetString, PlayerId};
use uewire_proto::codec::{Context, NetworkVersion, Profile, RuntimeFeatures};

/// The longest text in a step.
const MAX_TEXT_BYTES: usize = 200;

pub(super) fn short_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.len() > MAX_TEXT_BYTES {
        return Err(de::Error::custom(format!("a text has {MAX_TEXT_BYTES} bytes at most")));
    }
    Ok(text)
}

/// The payload of a bunch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    /// This many bits, which no earlier payload of four bytes or more has had.
    Bits(u32),
    /// These bytes.
    Hex(#[serde(deserialize_with = "hex_digits")] String),
    Message(MessageSpec),
}

impl Default for Content {
    fn default() -> Self {
        Self::Bits(0)
    }
}

fn hex_digits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = short_text(deserializer)?;
    hex::decode(text.as_str()).map(|_| text).map_err(de::Error::custom)
}

/// A kind of control message, by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub(super) struct Kind(pub MessageKind);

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MessageSpec {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default)]
    pub number: i32,
    #[serde(default, deserialize_with = "short_text")]
    pub text: String,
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
            text: text.into(),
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
        let text = NetString::new(&self.text);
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
                M::Login(Login::new(&format!("{}{options}", self.text), profile))
            }
            K::Welcome => M::Welcome(Welcome::new(&self.text, "")),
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
