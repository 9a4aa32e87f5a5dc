//! The command line of `check`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use uewire_codec::secrets::hide_url;
use uewire_codec::url::Url;
use uewire_codec::{NetworkVersion, Side};
use uewire_sim::Level;
use uewire_sim::conformance::Report;

use crate::args::{Engine, network_version, seconds};
use crate::connect::args::bytes;
use crate::key::CipherArgs;

const HIDDEN: &str = "***";

#[derive(Debug, Args)]
pub struct Check {
    /// The server, with any login options that the game needs, such as 127.0.0.1:7777?Password=x
    #[arg(value_parser = Url::remote, required_unless_present_any = ["client", "list"], conflicts_with = "client")]
    pub url: Option<Url>,
    /// Check a client: start COMMAND for each case
    #[arg(long)]
    pub client: bool,
    /// The client. {address}, {host} and {port} are filled in; with none, the address is appended
    #[arg(last = true, requires = "client", conflicts_with = "url")]
    pub command: Vec<String>,
    #[command(flatten)]
    pub engine: Engine,
    /// The checksum of the game's build [default: the one that the server names, or 0]
    #[arg(long, value_name = "N", value_parser = network_version)]
    pub network_version: Option<NetworkVersion>,
    /// The player id to send in Login [default: none]
    #[arg(long, value_name = "ID", conflicts_with = "client")]
    pub player_id: Option<String>,
    /// The map to welcome a client to [default: /Engine/Maps/Entry]
    #[arg(long, value_name = "M", requires = "client")]
    pub map: Option<String>,
    /// The bytes before each of our datagrams, if the dialect has a prefix [default: zeros]
    #[arg(long, value_name = "HEX", value_parser = bytes)]
    pub prefix: Option<Box<[u8]>>,
    /// The bytes after each, such as a proxy's token, if it has a suffix [default: zeros]
    #[arg(long, value_name = "HEX", value_parser = bytes)]
    pub suffix: Option<Box<[u8]>>,
    #[command(flatten)]
    pub cipher: CipherArgs,
    /// Leave out the cases that wait on a timer of over 2 s
    #[arg(long)]
    pub quick: bool,
    /// Run only this case, the cases of this rule, or with a final * those that start so; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub case: Vec<String>,
    /// Leave out these cases, named as for --case; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// List the cases, and run none
    #[arg(long)]
    pub list: bool,
    /// Exit with 1 if a should fails, too
    #[arg(long)]
    pub strict: bool,
    /// Print a JSON object for each case
    #[arg(long)]
    pub json: bool,
    /// Write the results as JUnit XML too
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Save the traffic of the failed cases, or of all if none fails: as pcapng if the name ends so
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// How many cases run side by side [default: 32 for a server, 12 for a client]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// How long an answer may take; a fifth of it passes for no answer. Measured delays add to both
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = patience)]
    pub patience: Duration,
    /// The server is not on loopback, and it is yours to test
    #[arg(long, conflicts_with = "client")]
    pub my_server: bool,
}

fn patience(text: &str) -> Result<Duration, &'static str> {
    // With more, a cookie could expire while a case waits for something else.
    let range = Duration::from_millis(100)..=Duration::from_secs(10);
    Some(seconds(text)?).filter(|patience| range.contains(patience)).ok_or("not from 0.1 to 10")
}

impl Check {
    /// The side under test.
    pub fn subject(&self) -> Side {
        if self.client { Side::Client } else { Side::Server }
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or(if self.client { 12 } else { 32 }, NonZeroUsize::get)
    }

    /// Whether this result makes the run fail.
    pub fn is_failure(&self, report: &Report) -> bool {
        report.breaks(Level::Must) || (self.strict && report.has_failed())
    }

    /// The command that runs one case as this run did, with stars for what may be secret.
    pub fn rerun(&self, case: &str) -> String {
        let mut words: Vec<String> =
            self.url.iter().map(|url| hide_url(&url.to_string())).collect();
        let options = [
            ("--engine", Some(self.engine.profile.to_string())),
            ("--network-version", self.network_version.map(|version| version.to_string())),
            ("--player-id", self.player_id.as_ref().map(|_| HIDDEN.into())),
            ("--prefix", self.prefix.as_ref().map(|_| HIDDEN.into())),
            ("--suffix", self.suffix.as_ref().map(|_| HIDDEN.into())),
            ("--key", self.cipher.has_key().then(|| HIDDEN.into())),
            ("--cipher", self.cipher.cipher.map(|cipher| cipher.to_string())),
            ("--map", self.map.clone()),
            (
                "--patience",
                (self.patience != Duration::from_secs(3))
                    .then(|| self.patience.as_secs_f64().to_string()),
            ),
            ("--case", Some(case.into())),
        ];
        for (flag, value) in options {
            words.extend(value.into_iter().flat_map(|value| [flag.into(), value]));
        }
        words.extend(self.my_server.then(|| "--my-server".into()));
        if self.client {
            words.extend(["--client".into(), "--".into()]);
            // The client's arguments may hold its key or its password.
            words.extend(self.command.first().cloned());
            words.extend(self.command.get(1).map(|_| HIDDEN.into()));
        }
        let words: Vec<String> = words.iter().map(|word| quoted(word)).collect();
        format!("uewire check {}", words.join(" "))
    }
}

/// A word as a POSIX shell reads it back.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:/=".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
