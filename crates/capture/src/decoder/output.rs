//! What a decoder gives.

use std::fmt;
use std::net::SocketAddr;

use uewire_codec::message::ControlMessage;
use uewire_codec::{Context, Datagram, DecodeError, EncodeError, Profile, Side};
use uewire_proto::observer::Observation;
use uewire_proto::transform::Cipher;

use super::Redactor;
use crate::{Captured, ChannelNames, Role};

/// A conversation's number, from 1 in the order of first datagrams.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct ConversationId(pub u64);

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One client's traffic with one server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversation {
    /// Its number.
    pub id: ConversationId,
    /// The client's latest address and the server's; a transcript has none.
    pub ends: Option<(SocketAddr, SocketAddr)>,
    /// The dialect, as it stands.
    pub profile: Profile,
    /// Others that fit as well.
    pub also: Vec<Profile>,
    /// How many of the client's packets, and of the server's, the other side has reported lost.
    pub lost: [u64; 2],
    /// Whether the evidence for the dialect is thin.
    pub guess: bool,
    /// The name of a proxy's header that leads its datagrams, or only the first.
    pub wrapper: Option<&'static str>,
    /// The address that the server's replies come from, if it is not the one that the client asked.
    pub reply_source: Option<SocketAddr>,
    /// The cipher with which [the key](crate::Options::key) has opened its packets.
    pub cipher: Option<Cipher>,
    /// How many of its encrypted or compressed packets the key has not opened.
    pub undecrypted: u64,
}

impl Conversation {
    /// Whether a key was given, and has opened none of the encrypted packets.
    pub fn has_wrong_key(&self) -> bool {
        self.cipher.is_none() && self.undecrypted > 0
    }

    pub(super) fn key_notice(&self) -> Option<Notice> {
        let notice = if self.has_wrong_key() { Notice::WrongKey } else { Notice::Undecrypted };
        (self.undecrypted > 0).then(|| notice(self.id, self.undecrypted))
    }
}

/// Why a row has no datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undecoded {
    /// The capture holds only this many bytes of it.
    #[error("cut short: the capture holds only its first {0} bytes")]
    Cut(usize),
    /// It is whole, and wrong for the dialect.
    #[error(transparent)]
    Malformed(DecodeError),
}

/// One datagram of a conversation.
#[derive(Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// Its number among the rows, from 1.
    pub n: u64,
    /// Its conversation.
    pub conversation: &'a Conversation,
    /// Its bytes, frame and time.
    pub captured: &'a Captured,
    /// The profile and the sender that it was read with.
    pub cx: Context,
    /// What it is.
    pub datagram: Result<Datagram<'a>, Undecoded>,
    /// The whole bunches that it completes, and what else it shows.
    pub observations: &'a [Observation],
    /// What each open actor channel is for.
    pub names: &'a ChannelNames,
    /// The frame of which this one is a second capture. Such a row has no observations.
    pub duplicate_of: Option<u64>,
    /// What the datagram is, if the conversation shows that it is not what its flags say.
    pub role: Option<Role>,
    /// The text of the profile.
    pub engine: &'a str,
    pub(crate) proxy_header_len: usize,
    pub(crate) redactor: &'a Redactor,
}

impl Row<'_> {
    /// The bytes that the profile reads: all that was captured, less a PROXY header that is no part of its prefix.
    pub fn payload(&self) -> &[u8] {
        &self.captured.bytes[self.proxy_header_len..]
    }

    /// The control messages that this packet completes, resends left out.
    pub fn messages(&self) -> impl Iterator<Item = &ControlMessage> {
        self.observations.iter().flat_map(Observation::messages)
    }

    /// What is wrong with the datagram or with a control message, in words.
    pub fn errors(&self) -> impl Iterator<Item = String> {
        let in_messages = self.observations.iter().filter_map(|observation| match observation {
            Observation::Bunch { messages: Some(Err(error)), .. } => Some(error.to_string()),
            _ => None,
        });
        self.datagram.as_ref().err().map(Undecoded::to_string).into_iter().chain(in_messages)
    }

    /// What is odd although all decoded, in words.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.observations.iter().filter_map(|observation| match observation {
            Observation::Gap(channel, first, count) => Some(format!("channel {channel}: the capture misses {count} reliable bunch(es) from {first} on")),
            Observation::Fault(channel, error) => Some(format!("channel {channel}: {error}")),
            Observation::Bunch { messages: Some(Ok(messages)), .. } if !messages.unread.is_empty() => {
                Some(format!("{} bits after a control message are unread; the profile may lack an extra= field", messages.unread.len()))
            }
            _ => None,
        })
    }
}

/// Why a row does not verify.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// What was decoded does not encode.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The datagram encodes as these other bytes.
    #[error("it encodes as {}", hex::encode(.0))]
    Datagram(Vec<u8>),
    /// Its control messages encode as other bits.
    #[error("its control messages encode as other bits")]
    Messages,
    /// One of its actor bunches encodes as other bits.
    #[error("an actor bunch encodes as other bits")]
    Actor,
}

/// Something that the user should know, and that belongs to no row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// Nothing showed who sent the datagram on this line.
    #[error(
        "line {0} has no C or S, and nothing shows who sent it; some fields depend on that, so mark the lines"
    )]
    GuessedSender(u64),
    /// These control messages, by name, waited behind a bunch that the capture lacks.
    #[error("conversation {0} ends with messages behind a bunch that the capture misses: {names}", names = .1.join(", "))]
    Stranded(ConversationId, Vec<&'static str>),
    /// This many quiet conversations were ended to stay within the limits.
    #[error(
        "over the limit of 16,384 live conversations or 448 MiB of their state; the {0} quietest were ended, and go on under new numbers"
    )]
    Evicted(usize),
    /// This many datagrams between a conversation's addresses were passed over before it was recognized.
    #[error(
        "conversation {0} comes after {1} datagram(s) between the same addresses that fit no dialect"
    )]
    LateStart(ConversationId, u64),
    /// The key opens none of a conversation's packets, of which this many are encrypted or compressed.
    #[error(
        "wrong key for conversation {0}: it opens none of the {1} encrypted packet(s) as AES-256-GCM or ECB"
    )]
    WrongKey(ConversationId, u64),
    /// The key fits a conversation, but not this many of its packets.
    #[error(
        "conversation {0} has {1} packet(s) that its key does not open; they are damaged, forged or under another key"
    )]
    Undecrypted(ConversationId, u64),
    /// This many datagrams are not Unreal's, and have the port and the header of this kind of tunnel.
    #[error("{1} frame(s) of {0} were not looked into, and may hide Unreal traffic")]
    Tunnel(&'static str, u64),
    /// This many flows fit no dialect although one end is an Unreal server's address; and the ends of one.
    #[error("{0} flow(s) to an Unreal server's address or port fit no dialect and were left out, such as that between {a} and {b}", a = .1.0, b = .1.1)]
    Unrecognized(usize, (SocketAddr, SocketAddr)),
}

/// What a decoder gives, in the order of the file.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output<'a> {
    /// A conversation is about to have its first row, or has a new dialect or address.
    Conversation(&'a Conversation),
    /// A datagram.
    Row(&'a Row<'a>),
    /// A conversation has had its last row.
    Ended(&'a Conversation),
    /// An ICMP error says that nothing listens at one side's port.
    #[non_exhaustive]
    PortClosed {
        /// The conversation.
        conversation: ConversationId,
        /// Whose port it is.
        side: Side,
        /// The frame of the ICMP error.
        frame: u64,
    },
    /// A notice.
    Notice(Notice),
}

/// What a decoder has made of a whole file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Conversations found, those filtered out included.
    pub conversations: u64,
    /// Rows given.
    pub rows: u64,
    /// Datagrams that were not taken for Unreal's.
    pub unrelated: u64,
    /// Of those, the ones that were cut short.
    pub unrelated_cut: u64,
    /// Of those, the lines of a transcript, which should have no unrelated traffic.
    pub unrelated_lines: u64,
    /// The units of work that dialect searches took; each is about one failed parse.
    pub search_work: u64,
}
