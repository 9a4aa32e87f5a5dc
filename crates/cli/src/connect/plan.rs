//! What each client of `connect` is set up with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::primitive::PlayerId;
use uewire_codec::{Framing, NetworkVersion, Profile, RuntimeFeatures, Side};
use uewire_proto::player::PlayerClient;
use uewire_proto::{Client, ClientConfig};

use super::args::Connect;
use crate::args::remote_url;

/// The name and the id of each client of a load test, unless the user has chosen.
const DEFAULT_PATTERN: &str = "Player{n}";

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub args: &'a Connect,
    pub server: SocketAddr,
    pub profile: Profile,
    pub network_version: NetworkVersion,
    pub features: RuntimeFeatures,
}

impl Plan<'_> {
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new(self.profile, self.network_version);
        config.common.features = self.features;
        let zeros = |len: usize| vec![0; len].into_boxed_slice();
        let prefix = self
            .args
            .prefix
            .clone()
            .unwrap_or_else(|| zeros(self.profile.prefix_len(Side::Client)));
        let suffix = self
            .args
            .suffix
            .clone()
            .unwrap_or_else(|| zeros(self.profile.suffix_len(Side::Client)));
        config.common.framing = Framing::new(&prefix, &suffix);
        // `--timeout` is for the whole login, so no stage has a deadline of its own.
        let timers = &mut config.common.timers;
        timers.stage = Duration::MAX;
        timers.silence = timers.silence.max(self.args.timeout);
        config
    }

    pub fn player(&self, client: Client) -> PlayerClient {
        let mut config = self.args.rpcs.player_config(&self.profile);
        // The user has named the one server that this command may talk to.
        config.follow_travel = false;
        PlayerClient::new(client, config)
    }

    /// The client with this number, about to connect. The first is 1.
    pub fn client(&self, mut config: ClientConfig, number: usize) -> anyhow::Result<Client> {
        let args = self.args;
        let fill = |pattern: &str| pattern.replace("{n}", &number.to_string());
        let text = args.url.to_string();
        let mut url =
            if text.contains("{n}") { remote_url(&fill(&text))? } else { args.url.clone() };
        if let Some(name) = &args.name {
            url.set_option("Name", Some(&fill(name))).context("--name")?;
        }
        let default = args.is_load_test().then_some(DEFAULT_PATTERN);
        if let Some(name) = default {
            config.name = fill(name);
        }
        if let Some(id) = args.player_id.as_deref().or(default) {
            config.player_id = PlayerId::new(&fill(id), &self.profile);
        }
        let mut client = Client::new(config, &mut rand::rng())?;
        client.connect(url);
        Ok(client)
    }
}
