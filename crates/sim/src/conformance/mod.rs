#![doc = include_str!("../../CONFORMANCE.md")]

mod attack;
mod cases;
mod chart;
mod link;
mod memory;
mod peer;
mod report;
mod stages;
mod tester;
mod trial;
mod watched;

use std::time::Duration;

use uewire_proto::codec::message::Login;
use uewire_proto::codec::primitive::PlayerId;
use uewire_proto::codec::{Framing, NetworkVersion, Profile, RuntimeFeatures, Side};

pub use attack::Breach;
pub use cases::{Case, Pace};
pub use report::{Report, Reports, Verdict};
pub use trial::Trial;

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
    /// The URL in Login, with the options that the game needs; `?Name=Check`.
    pub login_url: String,
    /// The player id in Login; none.
    pub player_id: PlayerId,
    /// What we put around each datagram, if the dialect has a prefix or a suffix; zeros.
    pub framing: Option<Framing<'static>>,
    /// The map that a client is welcomed to; `/Game/Maps/Lobby`.
    pub map: String,
    /// How long an answer may take; 3 s. A fifth of it passes for no answer. A client has five
    /// times as long to start, and to load the map.
    pub patience: Duration,
}

impl Suite {
    /// The defaults for this dialect and build.
    pub fn new(profile: Profile, network_version: NetworkVersion) -> Self {
        Self {
            profile,
            network_version,
            features: RuntimeFeatures::default(),
            login_url: "?Name=Check".into(),
            player_id: Login::new("", &profile).player_id,
            framing: None,
            map: "/Game/Maps/Lobby".into(),
            patience: Duration::from_secs(3),
        }
    }

    fn framing_for(&self, sender: Side) -> Framing<'static> {
        let zeros = |len: usize| vec![0; len];
        self.framing.clone().unwrap_or_else(|| {
            Framing::new(
                &zeros(self.profile.prefix_len(sender)),
                &zeros(self.profile.suffix_len(sender)),
            )
        })
    }
}
