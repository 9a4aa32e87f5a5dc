//! The command line of `connect`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use uewire_codec::url::Url;
use uewire_codec::{NetworkVersion, Profile};

use crate::args::{Features, Rpcs, chance, network_version, positive, seconds};
use crate::key::CipherArgs;

#[derive(Debug, Args)]
pub struct Connect {
    #[arg(value_parser = Url::remote, help = as_written("The engine's URL, such as 127.0.0.1:7777?Name=Ann; {n} stands for the client's number"))]
    pub url: Url,
    /// The dialect, such as 4.18,max-packet=512; or auto, to find it by trial logins
    #[arg(long, value_name = "PROFILE", default_value = "4.21", value_parser = |text: &str| or_auto(text, str::parse::<Profile>))]
    pub engine: Setting<Profile>,
    /// The checksum of the game's build; or auto, to adopt the server's [default: 0, or auto with --engine auto]
    #[arg(long, value_name = "N", value_parser = |text: &str| or_auto(text, network_version))]
    pub network_version: Option<Setting<NetworkVersion>>,
    #[command(flatten)]
    pub features: Features,
    /// The bytes before each datagram, if the dialect has a client-prefix [default: zeros]
    #[arg(long, value_name = "HEX", value_parser = bytes)]
    pub prefix: Option<Box<[u8]>>,
    /// The bytes after each datagram, such as a proxy's token, if it has a client-suffix [default: zeros]
    #[arg(long, value_name = "HEX", value_parser = bytes)]
    pub suffix: Option<Box<[u8]>>,
    #[arg(long, value_name = "PATTERN", help = as_written("The player's name, in which {n} stands for the client's number [default: the URL's, or Player; Player{n} for many]"))]
    pub name: Option<String>,
    #[arg(long, value_name = "PATTERN", help = as_written("The player's id, likewise [default: none; Player{n} for many]"))]
    pub player_id: Option<String>,
    #[command(flatten)]
    pub cipher: CipherArgs,
    /// How many clients log in, each from its own port
    #[arg(long, value_name = "N", default_value = "1")]
    pub clients: NonZeroU32,
    /// How many logins begin each second [default: all at once]
    #[arg(long, value_name = "N", value_parser = positive)]
    pub rate: Option<f64>,
    /// How long each client stays after joining, such as 10s
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = seconds)]
    pub hold: Duration,
    /// How long each login may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = seconds)]
    pub timeout: Duration,
    #[command(flatten)]
    pub rpcs: Rpcs,
    /// Save the traffic: as pcapng if the name ends so, else as a hex transcript
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub thresholds: Thresholds,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Thresholds, past which the exit status is 1")]
pub struct Thresholds {
    /// How many clients may fail to join or to travel, be kicked or dropped, or get no ack for a probe or their close; a number or a percentage
    #[arg(long, value_name = "N", default_value = "0", value_parser = allowance)]
    pub max_failures: Allowance,
    /// The longest login, at the 99th percentile
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    pub max_latency: Option<Duration>,
    /// The longest round trip while holding, at the 99th percentile
    #[arg(long, value_name = "DURATION", value_parser = seconds, requires = "hold")]
    pub max_rtt: Option<Duration>,
    /// The fewest logins per second
    #[arg(long, value_name = "N", value_parser = positive)]
    pub min_rate: Option<f64>,
}

/// A value that the user gives, or leaves to be found out from the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting<T> {
    Given(T),
    Auto,
}

#[derive(Clone, Copy, Debug)]
pub enum Allowance {
    Clients(usize),
    /// A share of all clients, from 0 to 1.
    Share(f64),
}

impl Allowance {
    pub fn of(self, clients: usize) -> usize {
        match self {
            Self::Clients(count) => count,
            // The product for 29% of 100 falls just short of 29.
            Self::Share(share) => (share * clients as f64 + 1e-6) as usize,
        }
    }
}

impl Connect {
    pub fn is_load_test(&self) -> bool {
        self.clients.get() > 1
    }

    pub fn network_version(&self) -> Setting<NetworkVersion> {
        self.network_version.unwrap_or(match self.engine {
            Setting::Given(_) => Setting::Given(NetworkVersion::default()),
            Setting::Auto => Setting::Auto,
        })
    }
}

/// clap prints `{n}` as a line break. It does not see one with a reset of the style inside.
fn as_written(help: &str) -> String {
    help.replace("{n}", &format!("{{{}n}}", anstyle::Reset))
}

fn or_auto<T, E>(text: &str, parse: fn(&str) -> Result<T, E>) -> Result<Setting<T>, E> {
    if text == "auto" { Ok(Setting::Auto) } else { parse(text).map(Setting::Given) }
}

fn allowance(text: &str) -> Result<Allowance, &'static str> {
    if text.ends_with('%') {
        return chance(text).map(Allowance::Share);
    }
    text.parse().map(Allowance::Clients).or(Err("not a number of clients, nor a percentage"))
}

pub fn bytes(text: &str) -> Result<Box<[u8]>, &'static str> {
    let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or("not pairs of hex digits")
}
