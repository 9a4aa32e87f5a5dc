//! The steps of a scenario. In a file, a field that is left out is zero, false or empty.

use serde::{Deserialize, Serialize};
use uewire_proto::codec::Side;

use super::content::{Content, short_text};
use super::game::GameStep;

/// What happens next. The [README](crate#the-file-format) gives the fields of each step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the README describes the fields")]
#[rustfmt::skip]
pub enum Step {
    /// A datagram arrives.
    Deliver { #[serde(default)] datagram: u8 },
    /// All that is on its way arrives.
    Flush { #[serde(default)] more_rounds: u8 },
    /// A datagram is lost.
    Drop { #[serde(default)] datagram: u8 },
    /// A datagram that was sent at any time arrives, perhaps again.
    Duplicate { #[serde(default)] earlier_datagram: u8 },
    /// A datagram changes places with the next.
    Swap { #[serde(default)] datagram: u8 },
    /// A datagram has a bit flipped.
    Corrupt { #[serde(default)] datagram: u8, #[serde(default)] bit: u16 },
    /// The clock jumps.
    Wait { #[serde(default)] milliseconds: u32 },
    /// Time passes on a faultless network.
    Run { #[serde(default)] seconds: u8 },
    /// Time passes on a bad network.
    Lossy(Lossy),
    /// A client gets another address.
    Move { #[serde(default)] client: u8, #[serde(default)] to: Place },
    /// An application makes a call.
    Call {
        by: Side,
        #[serde(default)] client: u8,
        call: Call,
        #[serde(default, skip_serializing_if = "Handle::is_live")] handle: Handle,
    },
    /// An application sends bunches.
    Send(Sending),
    /// A client's application asks for a travel.
    Travel {
        #[serde(default)] client: u8,
        #[serde(default, deserialize_with = "short_text")] url: String,
        #[serde(default)] how: TravelKind,
    },
    /// A client's application holds the load, or the completion.
    Hold {
        #[serde(default)] client: u8,
        #[serde(default)] load: bool,
        #[serde(default)] completion: bool,
    },
    /// The server's application says whether it takes new clients.
    SetAccepting { #[serde(default)] accepting: bool },
    /// The applications start or stop answering at once.
    SetAnswering { #[serde(default)] answering: bool },
    /// The server's application begins a map change, or finishes the one under way.
    MapChange { #[serde(default)] seamless: bool },
    /// The applications stop polling for a while.
    Pause(Pause),
    /// An application makes a call of the player layer, if the setup has that.
    Game(GameStep),
    /// A misbehaving peer sends data packets.
    ForgePacket(ForgedPacket),
    /// A misbehaving peer sends handshake packets.
    ForgeHandshake(ForgedHandshake),
}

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
    /// Connects to the server by its address.
    Connect,
    /// Sends a GameSpecific message.
    SendMessage,
    /// Accepts the Login with one more field than the dialect's Welcome has.
    AcceptLoginWithExtraField,
    /// Names another map as the server's, with no map change.
    SetMap,
    /// Begins a seamless map change, even during another.
    BeginMapChange,
    /// Finishes the map change, even if there is none.
    FinishMapChange,
    /// Reads the connection's state and counters.
    Inspect,
    AcceptBeacon,
}

/// Declares plain data that a scenario file spells in snake case.
macro_rules! fields {
    ($($(#[$meta:meta])* $visibility:vis $keyword:ident $name:ident $body:tt)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case", deny_unknown_fields)]
        $(#[$meta])*
        $visibility $keyword $name $body
    )*};
}
pub(super) use fields;

fields! {
    /// The client or the server.
    #[derive(Copy)]
    pub(super) enum Party {
        #[default]
        Server,
        Client,
    }

    /// Which id a call names: a `ConnectionId` at the server, a `TravelId` at a client.
    #[derive(Copy)]
    pub enum Handle {
        /// The one that the endpoint gave for this connection or question.
        #[default]
        Live,
        /// That of a connection that has drained, or of an earlier travel.
        Ended,
        /// One that another endpoint gave out.
        Foreign,
    }

    /// An address that a client can move to.
    #[derive(Copy)]
    pub enum Place {
        /// Where the client starts.
        #[default]
        Home,
        /// Its own host, with another port.
        OtherPort,
        /// Another host, with the same port.
        OtherHost,
        /// Its home, as an IPv4-mapped address.
        Mapped,
        /// The IPv6 loopback address.
        Ipv6,
        /// Where the first client starts.
        FirstClientsHome,
        /// A link-local address.
        Scope1,
        /// The same address on another interface.
        Scope2,
    }

    #[derive(Copy)]
    pub(super) enum Kind {
        #[default]
        Actor,
        Voice,
        Control,
        /// A data stream, or before channels had names a file.
        Other,
        /// A name that the engine does not have, or before channels had names the type 5.
        Custom,
    }

    #[serde(default)]
    pub(super) struct BunchSpec {
        pub channel: u16,
        pub kind: Kind,
        pub unreliable: bool,
        pub open: bool,
        pub close: bool,
        pub paused: bool,
        pub must_be_mapped: bool,
        /// A sent bunch has two blocks of exports, and a forged one has the flag.
        pub exports: bool,
        pub content: Content,
    }

    /// How a step repeats its bunch.
    #[serde(default)]
    #[derive(Copy)]
    pub(super) struct Repeats {
        /// How many more follow on the same channel.
        pub more: u16,
        /// Whether those open the channel too, if the first does.
        pub reopen: bool,
        /// On how many of the next channels all that happens again.
        pub more_channels: u16,
    }

    /// An application sends bunches.
    #[serde(default)]
    pub struct Sending {
        pub(super) from: Party,
        pub(super) client: u8,
        pub(super) bunch: BunchSpec,
        /// Whether the application asks for receipts.
        pub(super) tracked: bool,
        pub(super) repeat: Repeats,
        /// Whether all that is on its way arrives whenever a send is pushed back.
        pub(super) persist: bool,
        #[serde(skip_serializing_if = "Handle::is_live")]
        pub(super) handle: Handle,
    }

    /// The type of a travel.
    #[derive(Copy)]
    #[allow(missing_docs, reason = "each is the type of that name")]
    pub enum TravelKind {
        #[default]
        Absolute,
        Partial,
        Relative,
        Seamless,
    }

    #[serde(default)]
    #[derive(Copy)]
    pub(super) struct Fragment {
        pub first: bool,
        pub last: bool,
        pub ends_custom_exports: bool,
        /// Whether each fragment but the last has the opposite of the flags that the last decides.
        pub mixed_flags: bool,
    }

    /// Which of its victim's packets a forged one acks.
    #[derive(Copy)]
    pub(super) enum Ack {
        #[default]
        Newest,
        /// The one that was acked last.
        Same,
        /// The one before that.
        Stale,
        Unsent,
    }

    /// A misbehaving peer sends data packets.
    #[serde(default)]
    pub struct ForgedPacket {
        pub(super) to: Party,
        pub(super) client: u8,
        pub(super) bunch: BunchSpec,
        /// Repeats continue a first fragment.
        pub(super) fragment: Option<Fragment>,
        /// How many packet numbers are left out.
        pub(super) skip_packets: i16,
        /// How many reliable numbers are left out.
        pub(super) skip_bunches: i16,
        /// Whether those follow after the repeats.
        pub(super) fill_gap: bool,
        pub(super) ack: Ack,
        /// The bits of the ack history that are clear.
        pub(super) lost_mask: u32,
        /// Whether it goes in clear although a key is set.
        pub(super) clear: bool,
        pub(super) repeat: Repeats,
        /// Whether repeats share a packet for as long as they fit.
        pub(super) packed: bool,
    }

    #[derive(Copy)]
    pub(super) enum HandshakeKind {
        #[default]
        Initial,
        /// An initial packet with the restart flag.
        RestartInitial,
        Response,
        RestartResponse,
        Challenge,
        Ack,
        RestartRequest,
        VersionUpgrade,
    }

    /// What is wrong with a handshake packet.
    #[derive(Copy)]
    pub(super) enum Flaw {
        #[default]
        /// It names the connection before the latest.
        EarlierConnection,
        OtherSecret,
        AlteredCookie,
        LaterTimestamp,
        AlteredOriginal,
        OtherSession,
        OtherClientId,
        FutureVersion,
        OlderVersion,
        TooLittlePadding,
        LeastPadding,
    }

    /// A misbehaving peer sends handshake packets.
    #[serde(default)]
    pub struct ForgedHandshake {
        pub(super) to: Party,
        pub(super) client: u8,
        pub(super) packet: HandshakeKind,
        /// How many of the server's challenges are newer than the one whose cookie it has.
        pub(super) cookie_age: u8,
        pub(super) flaw: Option<Flaw>,
        pub(super) more: u16,
    }

    /// Time passes in rounds. In each, what is on its way meets its fate, and then the clock jumps.
    #[serde(default)]
    #[derive(Copy)]
    pub struct Lossy {
        pub(super) rounds: u8,
        /// The length of a round.
        pub(super) milliseconds: u16,
        /// Of 100 datagrams, how many are lost, and how many are still on their way after a round.
        pub(super) lost: u8,
        pub(super) late: u8,
        pub(super) seed: u8,
    }

    /// The applications stop polling.
    #[serde(default)]
    #[derive(Copy)]
    pub struct Pause {
        /// Whether events stay unpolled, until an application makes a call or the clock runs.
        pub events: bool,
        /// Whether datagrams stay unpolled, until the clock moves.
        pub datagrams: bool,
        /// For how many steps at most.
        pub steps: u8,
        /// Whether events stay unpolled during a client's call that names no travel.
        pub outlasts_calls: bool,
    }
}

impl Handle {
    fn is_live(&self) -> bool {
        *self == Self::Live
    }
}

impl From<Party> for Side {
    fn from(party: Party) -> Self {
        if party == Party::Server { Self::Server } else { Self::Client }
    }
}

impl From<Side> for Party {
    fn from(side: Side) -> Self {
        if side == Side::Server { Self::Server } else { Self::Client }
    }
}
