//! What each client of `connect` is set up with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::primitive::PlayerId;
use uewire_codec::secrets::Secrets;
use uewire_codec::url::Url;
use uewire_codec::{Framing, NetworkVersion, Profile, RuntimeFeatures, Side};
use uewire_proto::player::{PlayerClient, PlayerConfig};
use uewire_proto::transform::PacketTransform;
use uewire_proto::{Client, ClientConfig, ClientEvent};

use super::args::Connect;

/// The name and the id of each client of a load test, unless the user has chosen.
const DEFAULT_PATTERN: &str = "Player{n}";
/// What Hello asks for a key with, unless the URL has an `EncryptionToken`.
const DEFAULT_TOKEN: &str = "uewire";

pub struct Plan<'a> {
    pub args: &'a Connect,
    pub server: SocketAddr,
    pub profile: Profile,
    pub network_version: NetworkVersion,
    pub features: RuntimeFeatures,
    /// Its clones share what is large in it.
    pub layer: PlayerConfig,
    /// The cipher under the user's key. Its clones never share an IV.
    pub transform: Option<&'a (dyn PacketTransform + 'static)>,
}

impl Plan<'_> {
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new(self.profile, self.network_version);
        config.common.features = self.features;
        config.require_encryption = self.transform.is_some();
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

    /// The client with this number, about to connect, and what its login must not show. The first is 1.
    pub fn client(
        &self,
        mut config: ClientConfig,
        number: usize,
        follow_travel: bool,
    ) -> anyhow::Result<(PlayerClient, Secrets)> {
        let args = self.args;
        let fill = |pattern: &str| pattern.replace("{n}", &number.to_string());
        let text = args.url.to_string();
        let mut url =
            if text.contains("{n}") { Url::remote(&fill(&text))? } else { args.url.clone() };
        if let Some(name) = &args.name {
            url.set_option("Name", Some(&fill(name))).context("--name")?;
        }
        let default = args.is_load_test().then_some(DEFAULT_PATTERN);
        if let Some(name) = default {
            config.name = fill(name);
        }
        if self.transform.is_some() && url.option("EncryptionToken").is_none() {
            url.set_option("EncryptionToken", Some(DEFAULT_TOKEN))?;
        }
        let mut secrets = Secrets::default();
        secrets.learn_url(&url.to_string());
        args.player_id.iter().for_each(|id| secrets.learn_value(&fill(id)));
        if let Some(id) = args.player_id.as_deref().or(default) {
            config.player_id = PlayerId::new(&fill(id), &self.profile);
        }
        let mut layer = self.layer.clone();
        layer.follow_travel = follow_travel;
        let mut client = PlayerClient::new(Client::new(config, &mut rand::rng())?, layer);
        client.connect(url);
        Ok((client, secrets))
    }

    /// Answers an event that needs no decision. That fails only if the connection has ended since,
    /// which has its own event.
    pub fn answer(&self, client: &mut PlayerClient, event: &ClientEvent) {
        match (event, self.transform) {
            (ClientEvent::Resolve { id, host, port, .. }, _) => {
                // A lookup blocks every client, so the user's own host is not looked up again.
                let mut known = self.server;
                known.set_port(*port);
                let is_known = host == self.args.url.host();
                let address =
                    if is_known { Some(known) } else { uewire_net::resolve(host, *port).ok() };
                _ = client.resolved(*id, address);
            }
            (ClientEvent::NeedKey { id, .. }, Some(transform)) => {
                _ = client.encrypt(*id, transform.clone_transform());
            }
            (ClientEvent::LoadMap { id, .. }, _) => _ = client.map_loaded(*id),
            _ => {}
        }
    }
}
