//! What the cases know of the endpoint under test: what they are told, and what they have measured.

use std::time::Duration;

use uewire_proto::codec::message::Login;
use uewire_proto::codec::primitive::PlayerId;
use uewire_proto::codec::{Context, Framing, NetworkVersion, Profile, RuntimeFeatures, Side};
use uewire_proto::transform::DatagramCipher;

use crate::Transit;

/// What the cases must know of the endpoint under test.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// The dialect.
    pub profile: Profile,
    /// The checksum of the game's build.
    pub network_version: NetworkVersion,
    /// The build's runtime features.
    pub features: RuntimeFeatures,
    /// The URL in Login, with the options that the game needs; `?Name=Check{n}`. `{n}` stands for a
    /// number of the case's own.
    pub login_url: String,
    /// The player id in Login; none.
    pub player_id: PlayerId,
    /// What we put around each datagram, if the dialect has a prefix or a suffix; zeros.
    pub framing: Option<Framing<'static>>,
    /// The cipher and the key to speak, in a dialect with that cipher's handler bits; none.
    pub cipher: Option<DatagramCipher>,
    /// The map that a client is welcomed to; `/Engine/Maps/Entry`, which every build has.
    pub map: String,
    /// How long an answer of a quick endpoint may take; 3 s. A fifth of it passes for no answer.
    /// Both waits grow with the delays that a clean login shows.
    pub patience: Duration,
    pub(super) delays: Delays,
    /// Whether the delays are being measured for the first time, so that any is to be waited for.
    pub(super) is_measuring: bool,
    /// Why a clean login drew no Welcome or Login. Their absence then proves nothing.
    pub(super) login_obstacle: Option<String>,
}

/// The longest that the endpoint has been seen to take.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delays {
    /// For a step of the handshake, in which the game has no say.
    pub round_trip: Duration,
    /// For any answer but a client's Join.
    pub answer: Duration,
    /// For a client's Join, before which it loads the map.
    pub join: Duration,
}

impl Suite {
    /// The defaults for this dialect and build.
    pub fn new(profile: Profile, network_version: NetworkVersion) -> Self {
        Self {
            profile,
            network_version,
            features: RuntimeFeatures::default(),
            login_url: "?Name=Check{n}".into(),
            player_id: Login::new("", &profile).player_id,
            framing: None,
            cipher: None,
            map: "/Engine/Maps/Entry".into(),
            patience: Duration::from_secs(3),
            delays: Delays::default(),
            is_measuring: false,
            login_obstacle: None,
        }
    }

    pub(super) fn login_url_of(&self, player: u16) -> String {
        self.login_url.replace("{n}", &player.to_string())
    }

    pub(super) fn framing_for(&self, sender: Side) -> Framing<'static> {
        let prefix = vec![0; self.profile.prefix_len(sender)];
        let suffix = vec![0; self.profile.suffix_len(sender)];
        self.framing.clone().unwrap_or_else(|| Framing::new(&prefix, &suffix))
    }

    /// The clear form of a datagram, if it is encrypted with our key.
    pub(super) fn decrypt(&self, transit: &Transit) -> Option<Vec<u8>> {
        let cx = Context::new(self.profile, transit.sender);
        Some(self.cipher.as_ref()?.open(&transit.bytes, &cx).ok()?.clear)
    }
}
