//! The arguments of the small commands, and those that commands share.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use uewire_codec::actor::RpcTable;
use uewire_codec::url::Url;
use uewire_codec::{NetworkVersion, Profile, RuntimeFeatures};
use uewire_proto::player::{PackageMap, PlayerConfig, PlayerError, Spawn};

#[derive(Debug, Args)]
pub struct Engine {
    /// The dialect: a release and any changes, such as 4.18,max-packet=512
    #[arg(long = "engine", value_name = "PROFILE", default_value = "4.21")]
    pub profile: Profile,
}

#[derive(Debug, Args)]
pub struct Endpoint {
    #[command(flatten)]
    pub engine: Engine,
    /// The checksum of the game's build
    #[arg(long, value_name = "N", default_value = "0", value_parser = network_version)]
    pub network_version: NetworkVersion,
    #[command(flatten)]
    pub features: Features,
    /// Save the traffic: as pcapng if the name ends so, else as a hex transcript
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Features {
    /// The build's runtime features, from 5.1: iris, remote-objects, or their bits as a number
    #[arg(long = "features", value_name = "LIST", default_value = "0", value_parser = features)]
    pub bits: RuntimeFeatures,
}

impl Features {
    /// The features, unless the dialect has no field for them.
    pub fn checked(&self, profile: &Profile) -> anyhow::Result<RuntimeFeatures> {
        let fits = profile.has_runtime_features() || self.bits == RuntimeFeatures::default();
        anyhow::ensure!(fits, "--features: the dialect {profile} has none; they came with 5.1");
        Ok(self.bits)
    }
}

#[derive(Debug, Args)]
pub struct Rpcs {
    /// The controller's RPCs, such as 5.7,bound=96,ClientRestart=41 [default: known for 4.22 and 5.7]
    #[arg(long = "rpcs", value_name = "TABLE")]
    pub table: Option<RpcTable>,
}

impl Rpcs {
    /// The player layer's settings.
    pub fn player_config(&self, profile: &Profile) -> PlayerConfig {
        let mut config = PlayerConfig::new(profile);
        config.rpcs = self.table.or(config.rpcs);
        config
    }
}

#[derive(Debug, Args)]
pub struct Demo {
    #[command(flatten)]
    pub endpoint: Endpoint,
    /// The same seed gives the same bytes
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The chance that a datagram is lost, from 0 to 1
    #[arg(long, value_name = "P", default_value = "0", value_parser = chance)]
    pub loss: f64,
}

#[derive(Debug, Args)]
pub struct Serve {
    #[command(flatten)]
    pub endpoint: Endpoint,
    /// The address to listen on; if its port is busy the next is taken
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7777")]
    pub listen: SocketAddr,
    /// Fail if the port is busy
    #[arg(long)]
    pub strict_port: bool,
    /// How many logins may be under way, past which the server is full
    #[arg(long, value_name = "N", default_value = "4096")]
    pub max_pending: NonZeroUsize,
    /// How many MiB all connections together may hold, past which the heaviest is closed [default: 512]
    #[arg(long, value_name = "MIB")]
    pub max_memory: Option<NonZeroUsize>,
    /// The map to name in Welcome, which each client must have; every build has the default
    #[arg(long, value_name = "M", default_value = "/Engine/Maps/Entry")]
    pub map: String,
    /// The class of each player's controller
    #[arg(long, value_name = "CLASS", default_value = "/Script/Engine.PlayerController", value_parser = class)]
    pub controller: String,
    #[command(flatten)]
    pub cipher: crate::key::CipherArgs,
    #[command(flatten)]
    pub rpcs: Rpcs,
}

#[derive(Debug, Args)]
pub struct Ping {
    /// The engine's URL, such as 127.0.0.1:7777
    #[arg(value_parser = Url::remote)]
    pub url: Url,
    /// The dialect, such as 4.18,max-packet=512 [default: each stock handshake is tried]
    #[arg(long, value_name = "PROFILE")]
    pub engine: Option<Profile>,
    /// The checksum of the game's build, for a server that ignores other builds
    #[arg(long, value_name = "N", default_value = "0", value_parser = network_version)]
    pub network_version: NetworkVersion,
    /// How many challenges to ask for
    #[arg(short, long, value_name = "N", default_value = "1")]
    pub count: NonZeroU32,
    /// The time from one to the next
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = seconds)]
    pub interval: Duration,
    /// How long to wait for each, such as 500ms
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = seconds)]
    pub timeout: Duration,
    /// Print a JSON object for each
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Replay {
    /// The scenario, or - for standard input
    pub file: PathBuf,
}

pub fn network_version(text: &str) -> Result<NetworkVersion, std::num::ParseIntError> {
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16))
        .map(NetworkVersion)
}

fn class(text: &str) -> Result<String, PlayerError> {
    PackageMap::check_path(&Spawn::new(text).archetype).map(|()| text.into())
}

pub fn chance(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    number
        .parse()
        .ok()
        .map(|number: f64| number / whole)
        .filter(|chance| (0.0..=1.0).contains(chance))
        .ok_or("not from 0 to 1, nor a percentage")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_normal() && *number > 0.0)
        .ok_or("not a positive number")
}

/// A duration with a unit, or a bare number of seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    number
        .parse()
        .ok()
        .and_then(|number: f64| Duration::try_from_secs_f64(number * unit).ok())
        .ok_or("not a number of seconds, nor a duration such as 500ms, 2s, 5m or 1h")
}

fn features(text: &str) -> Result<RuntimeFeatures, &'static str> {
    let bits = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
        "iris" => Some(RuntimeFeatures::IRIS.0),
        "remote-objects" => Some(RuntimeFeatures::REMOTE_OBJECTS.0),
        number => network_version(number).ok()?.0.try_into().ok(),
    };
    text.split(',')
        .try_fold(0, |all, word| Some(all | bits(word)?))
        .map(RuntimeFeatures)
        .ok_or("the features are iris, remote-objects, or their 16 bits as a number")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_or_is_in_seconds() {
        let millis = |text| seconds(text).ok().map(|time| time.as_millis());
        assert_eq!(
            ["500ms", "2s", "0.25", "1.5m", "1h"].map(millis),
            [500, 2000, 250, 90_000, 3_600_000].map(Some)
        );
        assert_eq!(["", "ms", "-1s", "2x", "1mss", "inf", "nans"].map(millis), [None; 7]);
    }
}
