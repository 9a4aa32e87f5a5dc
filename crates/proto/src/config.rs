//! Timers, limits and choices, with the engine's defaults where it has them.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::num::NonZeroU32;
use core::time::Duration;

use uewire_codec::message::ControlMessage;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_codec::{Framing, NetworkVersion, Profile, RuntimeFeatures, Side};

use crate::error::{ConfigError, Stage};
use crate::time::Instant;

/// The longest `reorder` wait. A longer one would look like a dead link to the peer.
const MAX_REORDER_WAIT: Duration = Duration::from_secs(1);
/// The lowest rate that an engine works with, in bytes per second.
pub(crate) const MIN_RATE: i32 = 1800;

/// How long each wait lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Timers {
    /// Between retransmissions of a handshake packet, and of the unacked opening bunch; 1 s.
    #[doc(alias = "retransmit")]
    pub resend: Duration,
    /// How long a client answers one challenge before it starts afresh; 15 s.
    pub challenge_life: Duration,
    /// How long after its last handshake packet a client ignores restart requests; 10 s.
    pub restart_guard: Duration,
    /// The shortest time for which a secret is the active one; 15 s.
    pub rotation_min: Duration,
    /// The longest; 20 s.
    pub rotation_max: Duration,
    /// The age at which a cookie is refused; 40 s.
    pub cookie_life: Duration,
    /// How long a side sends nothing before it sends an empty packet; 0.2 s.
    pub keep_alive: Duration,
    /// How long a side hears nothing before it gives up; 60 s.
    #[doc(alias = "idle_timeout", alias = "ConnectionTimeout")]
    pub silence: Duration,
    /// The wait for the peer in each stage of a login, which keep-alives do not extend; 60 s.
    pub stage: Duration,
    /// The server's wait for Join, while the client loads the map; 180 s.
    pub join: Duration,
    /// How long a side that closes goes on retransmitting; 2 s, and for a server 12 s, so that the
    /// reason for a kick or a refusal outlasts an outage of 10 s.
    pub linger: Duration,
    /// How long an unreliable bunch waits for the pacer before it is dropped as stale; 0.25 s.
    pub unreliable_life: Duration,
    /// How long a packet that has overtaken others waits for them in the reorder buffer, from 1 ms
    /// to 1 s; 60 ms. It should exceed the path's jitter, and each loss delays what follows by this much.
    #[doc(alias = "jitter", alias = "PacketOrderCorrection")]
    pub reorder: Duration,
}

impl Default for Timers {
    fn default() -> Self {
        let secs = Duration::from_secs;
        Self {
            resend: secs(1),
            challenge_life: secs(15),
            restart_guard: secs(10),
            rotation_min: secs(15),
            rotation_max: secs(20),
            cookie_life: secs(40),
            keep_alive: Duration::from_millis(200),
            silence: secs(60),
            stage: secs(60),
            join: secs(180),
            linger: secs(2),
            unreliable_life: Duration::from_millis(250),
            reorder: Duration::from_millis(60),
        }
    }
}

impl Timers {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        if !(Duration::from_millis(1)..=MAX_REORDER_WAIT).contains(&self.reorder) {
            return Err(ConfigError::ReorderWait);
        }
        let shortest = self.resend.min(self.keep_alive).min(self.rotation_min);
        let is_sound =
            shortest >= Duration::from_millis(1) && self.rotation_max >= self.rotation_min;
        if is_sound { Ok(()) } else { Err(ConfigError::Timers) }
    }

    /// How long to wait in `stage`; `None` where the wait is for our own application (E3).
    pub(crate) fn stage_timeout(&self, stage: Stage) -> Option<Duration> {
        match stage {
            Stage::Application | Stage::Playing => None,
            Stage::Join => Some(self.join),
            _ => Some(self.stage),
        }
    }
}

/// What one connection may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// One more than the highest channel index; 32,767. Each channel used takes up to 320 bytes.
    pub channels: u32,
    /// Reliable bunches on a channel that wait behind a gap; 256, from 5.4 512.
    pub reliable_buffer: u16,
    /// Reliable bunches on a channel that await an ack; 256, from 5.7 512. No more than
    /// `reliable_buffer` are sent, since the peer is taken to have the same limits.
    pub reliable_window: u16,
    /// The payload of a whole bunch, and its exports likewise; 65,536 bytes.
    pub bunch_bytes: usize,
    /// All that waits to be sent or acked; 1 MiB.
    pub send_bytes: usize,
    /// The bytes allocated for all that waits behind gaps, to be reordered or to be reassembled; 4 MiB.
    pub receive_bytes: usize,
    /// The same at a server until it has sent Welcome; 112 KiB.
    pub login_bytes: usize,
    /// Events not yet polled, past which the peer's bunches go unacked; 4,096.
    pub events: usize,
    /// The bytes allocated for those events, past which the same happens; 4 MiB.
    pub event_bytes: usize,
    /// Bytes of each datagram left free for a proxy's token; none.
    pub reserved_bytes: usize,
    /// Bytes of each datagram left free for a transform, if the profile has a handler bit; 32.
    pub transform_bytes: usize,
}

impl Limits {
    /// The defaults of the profile's release.
    pub fn new(profile: &Profile) -> Self {
        Self {
            channels: 32_767,
            reliable_buffer: profile.release().defaults().max_reliable_buffer,
            reliable_window: profile.release().defaults().reliable_buffer,
            bunch_bytes: 65_536,
            send_bytes: 1 << 20,
            receive_bytes: 4 << 20,
            login_bytes: 112 << 10,
            events: 4096,
            event_bytes: 4 << 20,
            reserved_bytes: 0,
            transform_bytes: 32,
        }
    }
}

/// How fast a connection sends. Acks and the control channel count, but never wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "rate_limit", alias = "throttle", alias = "CurrentNetSpeed")]
pub enum Pacing {
    /// As fast as the windows allow, in the order of the calls. A burst can then flood the path.
    Off,
    /// At the rate in Netspeed: for a client the one that it asks for, and for a server the one that
    /// it has granted, or `max_rate` until then.
    #[default]
    Netspeed,
    /// At this many bytes per second.
    Rate(NonZeroU32),
}

impl Pacing {
    /// The rate in bytes per second, on a connection whose Netspeed is `netspeed`.
    pub(crate) fn rate(self, netspeed: i32) -> Option<NonZeroU32> {
        match self {
            Self::Off => None,
            Self::Netspeed => NonZeroU32::new(netspeed.max(1).unsigned_abs()),
            Self::Rate(rate) => Some(rate),
        }
    }
}

/// The protections that have been turned off; by default none. Each is for imitating a peer that
/// lacks it, or for a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "dangerous", alias = "insecure")]
pub struct Unprotected {
    /// A packet that another has overtaken is dropped, so a little jitter loses much of a burst.
    pub no_reorder_buffer: bool,
    /// A login keeps its place under a server's cap until it joins or ends, so clients that stall
    /// can lock players out.
    pub no_eviction: bool,
    /// An encrypted connection closes on a datagram that does not decode or decrypt, as the engine's
    /// does. Anyone who can forge an address can then end it.
    pub close_on_forged_packet: bool,
    /// A login that asked for encryption goes on in clear if the server has none, password and all.
    pub allow_cleartext: bool,
}

/// What both ends configure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Config {
    /// The dialect.
    pub profile: Profile,
    /// The bytes that this end puts around each datagram, as many as the profile's prefix and suffix
    /// for its side; zeros. Bytes that vary can be written over these in what `poll_transmit` gives.
    /// The peer's are not checked, and [`Framing::split`] reads them.
    #[doc(alias = "prefix", alias = "suffix", alias = "token")]
    pub framing: Framing<'static>,
    /// The checksum of the game's build.
    pub network_version: NetworkVersion,
    /// The build's runtime features.
    pub features: RuntimeFeatures,
    /// Whether control messages that the dialect lacks are events, not violations; false.
    pub unknown_messages: bool,
    /// The ids of the game's own control messages, each with a stage in which it is an event; none.
    /// A server is otherwise strict about what may come before Welcome.
    pub game_messages: Vec<(u8, Stage)>,
    /// How fast each connection sends; at the rate in Netspeed.
    pub pacing: Pacing,
    /// Waits.
    pub timers: Timers,
    /// Sizes.
    pub limits: Limits,
    /// The protections that are off; none.
    pub unprotected: Unprotected,
}

impl Config {
    /// The defaults for this dialect and build.
    pub fn new(profile: Profile, network_version: NetworkVersion) -> Self {
        Self {
            profile,
            framing: Framing::default(),
            network_version,
            features: RuntimeFeatures::default(),
            unknown_messages: false,
            game_messages: Vec::new(),
            pacing: Pacing::default(),
            timers: Timers::default(),
            limits: Limits::new(&profile),
            unprotected: Unprotected::default(),
        }
    }

    /// Whether the game has claimed this message for itself in this stage (S18).
    pub(crate) fn is_game_message(&self, message: &ControlMessage, stage: Stage) -> bool {
        self.game_messages.contains(&(message.body.id(), stage))
    }

    /// Encryption needs a token in Hello, and a flag that marks encrypted packets.
    fn check_encryption(&self, is_required: bool) -> Result<(), ConfigError> {
        let is_possible = self.profile.has_encryption_token() && self.profile.handler_bits() > 0;
        if is_required && !is_possible { Err(ConfigError::NoEncryption) } else { Ok(()) }
    }

    fn check_framing(&self, side: Side) -> Result<(), ConfigError> {
        let given = (self.framing.prefix().len(), self.framing.suffix().len());
        let wanted = (self.profile.prefix_len(side), self.profile.suffix_len(side));
        if self.framing.is_empty() || given == wanted { Ok(()) } else { Err(ConfigError::Framing) }
    }

    /// The largest datagram before a transform has had it, and before it is framed.
    pub(crate) fn packet_bytes(&self) -> usize {
        let transform =
            if self.profile.handler_bits() > 0 { self.limits.transform_bytes } else { 0 };
        let framing = |side: Side| self.profile.prefix_len(side) + self.profile.suffix_len(side);
        self.profile
            .max_packet()
            .saturating_sub(framing(Side::Client).max(framing(Side::Server)))
            .saturating_sub(self.limits.reserved_bytes)
            .saturating_sub(transform)
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.timers.check()?;
        let limits = &self.limits;
        let faults = [
            (self.profile.is_opaque(), ConfigError::Opaque),
            (self.packet_bytes() < 128, ConfigError::Limit("reserved_bytes")),
            (limits.reliable_buffer < 2, ConfigError::Limit("reliable_buffer")),
            (limits.reliable_window < 2, ConfigError::Limit("reliable_window")),
            (limits.channels < 2, ConfigError::Limit("channels")),
            (limits.events == 0, ConfigError::Limit("events")),
            (limits.event_bytes == 0, ConfigError::Limit("event_bytes")),
        ];
        faults.into_iter().find(|&(is_faulty, _)| is_faulty).map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// What replicas share so as to accept each other's cookies. `Debug` does not show the key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SharedSecret {
    pub(crate) key: [u8; 64],
    pub(crate) origin: Instant,
}

impl SharedSecret {
    /// Every secret, and the time of every rotation, follows from `key`. Timestamps count from
    /// `origin`, which must be the same moment on each replica. Up to 4.24 it must also be within
    /// the last year, since a 32-bit timestamp grows too coarse.
    pub const fn new(key: [u8; 64], origin: Instant) -> Self {
        Self { key, origin }
    }
}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSecret").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// What a server configures.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ServerConfig {
    /// What both ends configure.
    pub common: Config,
    /// Where secrets come from; by default a random key, counting from the server's start.
    pub secret: Option<SharedSecret>,
    /// Whether this is a beacon host, whose clients come for RPCs on one actor and load no map; false.
    pub beacon_host: bool,
    /// Whether every Hello goes to the application. By default one with another version draws
    /// Upgrade, and only one that needs a key is an event.
    pub judge_every_hello: bool,
    /// Whether the application has keys, so that a Hello with an encryption token is an event;
    /// false, which refuses such a Hello with a Failure that says why.
    pub accept_encryption: bool,
    /// As `accept_encryption`, and a Hello with no token is refused; false.
    pub require_encryption: bool,
    /// The lowest rate granted, in bytes per second; 1,800.
    pub min_rate: i32,
    /// The highest; the release's default.
    pub max_rate: i32,
    /// The heap of all connections together, past which the heaviest is ended; 512 MiB.
    #[doc(alias = "budget")]
    pub memory_bytes: usize,
    /// Connections that have not been welcomed, past which no new one is made; 4,096.
    pub pending_logins: usize,
    /// At that cap, how long one of them must have stalled to be evicted for a new one; 3 s.
    pub evict_after: Duration,
    /// Handshake replies not yet polled, past which more are dropped; 256.
    pub queued_replies: usize,
    /// Ended connections whose cookies are remembered one by one; 65,536.
    pub ended_cookies: usize,
}

impl ServerConfig {
    /// The defaults for this dialect and build.
    pub fn new(profile: Profile, network_version: NetworkVersion) -> Self {
        let mut common = Config::new(profile, network_version);
        common.timers.linger = Duration::from_secs(12);
        Self {
            common,
            secret: None,
            beacon_host: false,
            judge_every_hello: false,
            accept_encryption: false,
            require_encryption: false,
            min_rate: MIN_RATE,
            max_rate: profile.release().defaults().max_rate,
            memory_bytes: 512 << 20,
            pending_logins: 4096,
            evict_after: Duration::from_secs(3),
            queued_replies: 256,
            ended_cookies: 65_536,
        }
    }

    /// Whether the application can answer a Hello with a key.
    pub(crate) fn has_keys(&self) -> bool {
        self.accept_encryption || self.require_encryption
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.common.check_framing(Side::Server)?;
        self.common.check_encryption(self.require_encryption)?;
        self.common.check()
    }
}

/// What a client configures.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ClientConfig {
    /// What both ends configure.
    pub common: Config,
    /// The `Name` option, if the URL has none; `Player`.
    pub name: String,
    /// Who the player is; no id.
    pub player_id: PlayerId,
    /// The online platform; `NULL`.
    pub platform: String,
    /// The rate to ask for, in bytes per second; the release's default.
    pub rate: i32,
    /// The map to fall back to, which old releases also name in Login; `/Engine/Maps/Entry`.
    pub default_map: String,
    /// The type of beacon to ask a beacon host for, in place of a login; none. It is the name of the
    /// client actor's class, such as `PartyBeaconClient`.
    pub beacon_type: Option<String>,
    /// A Hello to send in place of the stock one.
    pub hello: Option<ControlMessage>,
    /// Whether Challenge goes to the application, which then supplies the Login; false.
    pub own_login: bool,
    /// Whether Login never goes out in clear, even for a URL with no `EncryptionToken`; false.
    /// With a token, a server that does not encrypt ends the connection anyway.
    pub require_encryption: bool,
}

impl ClientConfig {
    /// The defaults for this dialect and build.
    pub fn new(profile: Profile, network_version: NetworkVersion) -> Self {
        Self {
            common: Config::new(profile, network_version),
            name: "Player".into(),
            player_id: PlayerId::new("", &profile),
            platform: "NULL".into(),
            rate: profile.release().defaults().client_rate,
            default_map: "/Engine/Maps/Entry".into(),
            beacon_type: None,
            hello: None,
            own_login: false,
            require_encryption: false,
        }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.common.check_framing(Side::Client)?;
        self.common.check_encryption(self.require_encryption)?;
        self.common.check()?;
        Url::default().set_option("Name", Some(&self.name)).or(Err(ConfigError::NotInUrl("name")))
    }
}
