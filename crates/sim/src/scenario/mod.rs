//! Scenarios: what the network, the clock, the applications and a misbehaving peer do next.
//!
//! Every scenario can be run: a step that has nothing to act on does nothing, and a number that
//! picks one of several things wraps.

#[doc(hidden)]
pub mod adversary;
#[doc(hidden)]
pub mod content;
mod dice;
mod draw;
pub(crate) mod generate;
mod minimise;
#[doc(hidden)]
pub mod payloads;
#[doc(hidden)]
pub mod steps;
mod text;
mod version1;

use serde::{Deserialize, Serialize};
use uewire_proto::codec::{Profile, Side};

pub use content::{Content, Text};
pub use generate::Focus;
pub use generate::filled_up;
pub use steps::{Browse, ForgedHandshake, ForgedPacket, Pause, Relocation, Sending};
pub use text::ScenarioError;

pub use crate::report::Failure;

/// A setup, and steps from there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    /// How the ends are configured, and where they start.
    pub setup: Setup,
    /// What happens then.
    pub steps: Vec<Step>,
}

/// How far the logins have come before the first step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The initial packets are on their way.
    #[default]
    Asking,
    /// This many exchanges of datagrams have taken place.
    After(u8),
    /// As far as they get: mostly Join.
    Joined,
}

/// Something that is off unless a setup lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Switch {
    /// A reliable buffer of 6, bunches of 3,000 bytes, 8 channels and one pending login.
    SmallLimits,
    /// The first client's first packet number is just below the wrap.
    ClientNearWrap,
    /// The server's first packet number to the first client is.
    ServerNearWrap,
    /// The server has been up for 30 days.
    LongUptime,
    /// The clients send an encryption token.
    Token,
    /// The last client is of another build.
    OtherBuild,
    /// The server judges every Hello.
    JudgeEveryHello,
    /// The server requires encryption, if the profile allows it.
    RequireEncryption,
    /// Both ends take unknown messages as events.
    UnknownMessages,
    /// The clients supply their own Login.
    OwnLogin,
    /// The applications answer only when a step says so.
    Manual,
    /// 24 KiB behind gaps, 8 unpolled events or 8 KiB of them, two unpolled handshake replies, and
    /// no memory for the cookies of ended connections.
    TightMemory,
    /// The timers are the defaults. Otherwise waits are shorter, so that a timeout costs few packets.
    DefaultTimers,
    /// At each step the applications recycle 1 MiB in buffers of 64 KiB.
    LargeBuffers,
    /// Both ends have a reorder wait of 60 ms.
    Reorder,
    /// Both ends pace to Netspeed.
    Pacing,
    /// The server has room for one pending login, and evicts it after 1 s of silence.
    Evict,
    /// An encrypted connection drops what does not decode or decrypt.
    DropUnauthenticated,
    /// The clients require encryption, if the profile allows it.
    ClientsRequireEncryption,
}

/// How the ends are configured, and where they start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Setup {
    /// The dialect.
    pub profile: Profile,
    /// The seed of the server's secrets and of all padding.
    pub seed: u8,
    /// How many clients share the server beside the first, up to two.
    pub other_clients: u8,
    /// Where they start.
    pub start: Start,
    /// What is switched on.
    pub switches: Vec<Switch>,
}

/// One end of one client's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End(pub Side, pub u8);

/// What an application says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the call of that name")]
pub enum Call {
    /// The answer that lets the login go on, whatever has been asked.
    Yes,
    Close,
    Encrypt,
    AcceptHello,
    Upgrade,
    AcceptLogin,
    /// Accepts the Login with a map that is no URL.
    AcceptLoginBadly,
    AcceptJoin,
    Refuse,
    Login,
    MapLoaded,
    MapFailed,
    /// Says that the map of an earlier travel is loaded.
    OldMapLoaded,
    Unresolved,
    CloseAll,
    /// Gives the connection shorter deadlines and a longer silence.
    SetTimers,
    /// Paces the connection to 2,500 bytes per second.
    PaceSlowly,
    /// Paces it to 400,000.
    PaceQuickly,
    /// Turns its pacing off.
    StopPacing,
}

/// A bunch by a few numbers, as version 1 of the format has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Shape {
    /// Picks the channel; 0 is an actor's.
    pub channel: u8,
    /// From the lowest bit: unreliable, does not open, closes, has exports, has the wrong kind;
    /// and when forged: is a fragment, is not the first, is the last.
    pub flags: u8,
    /// Picks the length, or on the control channel the message.
    pub size: u8,
}

/// What happens next. A first number picks a datagram on its way, or a client.
///
/// `Move`, `Send`, `Travel`, `Forge` and `Greet` pick from short lists, as version 1 of the format
/// does. [`Scenario::upgraded`] replaces them with steps that name every field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A datagram arrives.
    Deliver(u8),
    /// All that is on its way arrives, and so this many more times.
    Flush(u8),
    /// A datagram is lost.
    Drop(u8),
    /// A datagram that was sent at any time arrives, perhaps again.
    Repeat(u8),
    /// A datagram changes places with the next.
    Swap(u8),
    /// A datagram has this bit flipped.
    Corrupt(u8, u16),
    /// The clock jumps by this many milliseconds.
    Wait(u32),
    /// This many seconds pass on a faultless network.
    Run(u8),
    /// A client gets another address.
    Move(u8, u8),
    /// An application makes a call.
    Call(End, Call),
    /// An application sends a bunch, and this many more like it.
    Send(End, Shape, u16),
    /// A client's application asks for one of a list of travels.
    Travel(u8, u8),
    /// A client's application holds the load, or the completion.
    Hold(u8, bool, bool),
    /// The server's application says whether it is accepting.
    Accepting(bool),
    /// The server's application begins a map change, seamless or not, or finishes the one under way.
    MapChange(bool),
    /// The applications start or stop answering at once.
    Answer(bool),
    /// A misbehaving peer sends this end a packet with one bunch, and this many more. The two signed
    /// numbers put its packet number and its reliable number off the ones that are due.
    Forge(End, Shape, i8, i8, u8),
    /// A misbehaving peer sends this end a handshake packet: which step, with which of the
    /// server's cookies, and with what wrong with it.
    Greet(End, u8, u8, u8),
    /// A client gets another address.
    Relocate(Relocation),
    /// An application sends bunches.
    SendBunch(Sending),
    /// A client's application asks for a travel.
    Browse(Browse),
    /// A misbehaving peer sends data packets.
    ForgePacket(ForgedPacket),
    /// A misbehaving peer sends handshake packets.
    ForgeHandshake(ForgedHandshake),
    /// The applications stop polling for a while.
    Pause(Pause),
}
