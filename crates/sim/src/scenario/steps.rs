//! The steps that have many fields. In a file, a field that is left out is zero, false or empty.

use serde::{Deserialize, Serialize};
use uewire_proto::codec::Side;

use super::{Content, Text};

/// Declares plain data that a scenario file spells in snake case.
macro_rules! fields {
    ($($(#[$meta:meta])* $visibility:vis $keyword:ident $name:ident $body:tt)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case", deny_unknown_fields)]
        $(#[$meta])*
        $visibility $keyword $name $body
    )*};
}

fields! {
    /// The client or the server.
    pub enum Party {
        #[default]
        Server,
        Client,
    }

    pub enum Place {
        /// Where the client starts.
        #[default]
        Home,
        OtherPort,
        OtherHost,
        /// Its home, as an IPv4-mapped address.
        Mapped,
        Ipv6,
        FirstClientsHome,
        /// One link-local address, on either of two interfaces.
        Scope1,
        Scope2,
    }

    /// A client gets another address. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct Relocation {
        pub client: u8,
        pub to: Place,
    }

    pub enum Kind {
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
    pub struct BunchSpec {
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
    pub struct Repeats {
        /// How many more follow on the same channel.
        pub more: u16,
        /// Whether those open the channel too, if the first does.
        pub reopen: bool,
        /// On how many of the next channels all that happens again.
        pub more_channels: u16,
    }

    /// An application sends bunches. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct Sending {
        pub from: Party,
        pub client: u8,
        pub bunch: BunchSpec,
        /// Whether the application asks for receipts.
        pub tracked: bool,
        pub repeat: Repeats,
        /// Whether all that is on its way arrives whenever a send is pushed back.
        pub persist: bool,
    }

    pub enum How {
        #[default]
        Absolute,
        Partial,
        Relative,
        Seamless,
    }

    /// A client's application asks for a travel. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct Browse {
        pub client: u8,
        pub url: Text,
        pub how: How,
    }

    #[serde(default)]
    pub struct Fragment {
        pub first: bool,
        pub last: bool,
        pub ends_custom_exports: bool,
        /// Whether each fragment but the last has the opposite of the flags that the last decides.
        pub mixed_flags: bool,
    }

    /// Which of its victim's packets a forged one acks.
    pub enum Ack {
        #[default]
        Newest,
        /// The one that was acked last.
        Same,
        /// The one before that.
        Stale,
        Unsent,
    }

    /// A misbehaving peer sends data packets. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct ForgedPacket {
        pub to: Party,
        pub client: u8,
        pub bunch: BunchSpec,
        /// Repeats continue a first fragment.
        pub fragment: Option<Fragment>,
        /// How many packet numbers are left out.
        pub skip_packets: i16,
        /// How many reliable numbers are left out.
        pub skip_bunches: i16,
        /// Whether those follow after the repeats.
        pub fill_gap: bool,
        pub ack: Ack,
        /// The bits of the ack history that are clear.
        pub lost_mask: u32,
        /// Whether it goes in clear although a key is set.
        pub clear: bool,
        pub repeat: Repeats,
        /// Whether repeats share a packet for as long as they fit.
        pub packed: bool,
    }

    pub enum Greeting {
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
    pub enum Flaw {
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

    /// A misbehaving peer sends handshake packets. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct ForgedHandshake {
        pub to: Party,
        pub client: u8,
        pub packet: Greeting,
        /// How many of the server's challenges are newer than the one whose cookie it has.
        pub cookie_age: u8,
        pub flaw: Option<Flaw>,
        pub more: u16,
    }

    /// The applications stop polling. The README lists the fields that a file gives it.
    #[serde(default)]
    pub struct Pause {
        /// Whether events stay unpolled, until an application makes a call or the clock runs.
        pub events: bool,
        /// Whether datagrams stay unpolled, until the clock moves.
        pub datagrams: bool,
        /// For how many steps at most.
        pub steps: u8,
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
