//! What a scenario starts from, and the configurations that its switches stand for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{ClientConfig, Config, Pacing, ServerConfig};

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
    /// What differs from the defaults.
    pub switches: Vec<Switch>,
}

/// How far the logins have come before the first step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Start {
    /// The initial packets are on their way.
    #[default]
    Asking,
    /// This many exchanges of datagrams have taken place.
    After(u8),
    /// As far as they get: mostly Join.
    Joined,
}

/// A departure from the default settings, or from ordinary circumstances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Switch {
    /// The first client's first packet number is just below the wrap.
    ClientNearWrap,
    /// The server's first packet number to the first client is just below the wrap.
    ServerNearWrap,
    /// The server has been up for 30 days.
    LongUptime,
    /// The clients send an encryption token.
    Token,
    /// The last client is of another build.
    OtherBuild,
    /// The applications answer only when a step says so.
    Manual,
    /// At each step the applications recycle 1 MiB in buffers of 64 KiB.
    LargeBuffers,
    /// The scenario is a game: the endpoints have the player layer, and there is a second server.
    Players,
    /// The players of a game have names of 300 characters.
    LongNames,

    /// Keep-alives are rarer and waits shorter, so that a timeout costs few packets.
    ShortTimers,
    /// The server lingers for 2 s, as a client does.
    ShortLinger,
    /// Unreliable bunches wait for the pacer for as long as it takes.
    NoExpiry,
    /// A client that has not been welcomed may make the server hold as much as any other.
    NoLoginLimit,
    /// A reliable buffer of 6, bunches of 3,000 bytes, 8 channels and one pending login.
    SmallLimits,
    /// 24 KiB behind gaps, 8 unpolled events or 8 KiB of them, two unpolled handshake replies, and
    /// no memory for the cookies of ended connections.
    TightMemory,
    /// The server has room for one pending login, and may evict it after 1 s.
    QuickEviction,

    /// The server judges every Hello.
    JudgeEveryHello,
    /// The server has keys for clients that send a token.
    AcceptEncryption,
    /// The server requires encryption, if the profile allows it.
    RequireEncryption,
    /// The clients require encryption, if the profile allows it.
    ClientsRequireEncryption,
    /// Both ends take unknown messages as events.
    UnknownMessages,
    /// The clients supply their own Login.
    OwnLogin,
    /// Neither end paces what it sends.
    NoPacing,
    /// Neither end waits for a packet that another has overtaken.
    NoReorderBuffer,
    /// The server evicts no pending login.
    NoEviction,
    /// An encrypted connection closes on a datagram that does not decode or decrypt.
    CloseOnForgedPacket,
    /// A login that asked for encryption may go on in clear.
    AllowCleartext,
    /// The server is a beacon host, and the clients ask for a beacon.
    Beacon,
    /// The server sends 10,000 bytes a second at most.
    LowRate,
    /// The servers of a game order a player who joins on the wrong map to travel.
    EnforceMap,
    /// The clients of a game do not follow orders to travel.
    IgnoreOrders,
    /// Only two players of a game see each other's PlayerState.
    SmallRoster,
}

impl Setup {
    /// The build of the server, which is also what a step's Hello calls 1.
    pub const BUILD: NetworkVersion = NetworkVersion(1);

    /// Whether it lists this switch.
    pub fn has(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }

    /// How many clients there are.
    pub fn clients(&self) -> usize {
        1 + usize::from(self.other_clients.min(2))
    }

    /// The configuration of the server.
    pub fn server_config(&self) -> ServerConfig {
        let mut config = ServerConfig::new(self.profile, Self::BUILD);
        self.configure(&mut config.common);
        config.judge_every_hello |= self.has(Switch::JudgeEveryHello);
        config.accept_encryption |= self.has(Switch::AcceptEncryption);
        config.require_encryption |= self.has(Switch::RequireEncryption) && self.can_encrypt();
        if self.has(Switch::QuickEviction) {
            // This is shorter than the short timers' keep-alive, so honest clients are evicted too.
            config.evict_after = Duration::from_secs(1);
        }
        if self.has(Switch::SmallLimits) || self.has(Switch::QuickEviction) {
            config.pending_logins = 1;
        }
        config.beacon_host |= self.has(Switch::Beacon);
        if self.has(Switch::LowRate) {
            config.max_rate = 10_000;
        }
        if self.has(Switch::TightMemory) {
            config.queued_replies = 2;
            config.ended_cookies = 0;
        }
        config
    }

    /// The configuration of the client with this index.
    pub fn client_config(&self, index: usize) -> ClientConfig {
        let is_other_build = self.has(Switch::OtherBuild) && index + 1 == self.clients();
        let build = NetworkVersion(Self::BUILD.0 + u32::from(is_other_build));
        let mut config = ClientConfig::new(self.profile, build);
        self.configure(&mut config.common);
        config.require_encryption |=
            self.has(Switch::ClientsRequireEncryption) && self.can_encrypt();
        config.own_login |= self.has(Switch::OwnLogin);
        if self.has(Switch::Beacon) {
            config.beacon_type = Some("Hero_C".into());
        }
        config
    }

    fn can_encrypt(&self) -> bool {
        self.profile.has_encryption_token() && self.profile.handler_bits() > 0
    }

    fn configure(&self, config: &mut Config) {
        let Config { timers, limits, unprotected, .. } = config;
        for switch in &self.switches {
            match switch {
                Switch::ShortTimers => {
                    timers.keep_alive = Duration::from_millis(1900);
                    timers.stage = Duration::from_secs(20);
                    timers.silence = Duration::from_secs(24);
                    timers.join = Duration::from_secs(30);
                }
                Switch::ShortLinger => timers.linger = Duration::from_secs(2),
                Switch::NoExpiry => timers.unreliable_life = Duration::from_secs(u32::MAX.into()),
                Switch::NoLoginLimit => limits.login_bytes = usize::MAX,
                Switch::SmallLimits => {
                    limits.reliable_buffer = 6;
                    limits.bunch_bytes = 3000;
                    limits.channels = 8;
                    limits.send_bytes = 8000;
                }
                Switch::TightMemory => {
                    limits.receive_bytes = 24 << 10;
                    limits.events = 8;
                    limits.event_bytes = 8 << 10;
                }
                Switch::UnknownMessages => config.unknown_messages = true,
                Switch::NoPacing => config.pacing = Pacing::Off,
                Switch::NoReorderBuffer => unprotected.no_reorder_buffer = true,
                Switch::NoEviction => unprotected.no_eviction = true,
                Switch::CloseOnForgedPacket => unprotected.close_on_forged_packet = true,
                Switch::AllowCleartext => unprotected.allow_cleartext = true,
                _ => {}
            }
        }
    }
}
