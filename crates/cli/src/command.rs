//! The list of commands.

use clap::{Parser, Subcommand};

use crate::args::{Demo, Ping, Replay, Serve};

/// Unreal Engine's UDP connection protocol: decode it, explain it, speak it.
#[derive(Debug, Parser)]
#[command(
    name = "uewire",
    version,
    after_help = "\
Examples:
  uewire demo --loss 0.3                 Watch a login on a lossy virtual network
  uewire explain game.pcapng             Find the dialect, and why a client did not get in
  uewire decode game.pcapng --json       One JSON object for each datagram
  uewire serve --engine 5.3              A login server on 127.0.0.1:7777
  uewire connect '127.0.0.1?Name=Ann'    Log in to it

Exit status: 0 all well; 1 a datagram, a capture, a login or a replay failed; 2 bad usage or input."
)]
pub struct Cli {
    /// Log each dropped datagram, change of state and ending of our client or server to stderr
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show a whole login between our client and server on a virtual network
    #[command(
        after_help = "Example:\n  uewire demo --engine 5.7 --loss 0.3 --seed 4 --record login.pcapng"
    )]
    Demo(Demo),
    /// Dissect a capture: pcap, pcapng or hex text
    #[command(
        after_help = "Examples:\n  uewire decode game.pcapng --channel 0\n  uewire decode --engine 4.22 --hex 'S 07'"
    )]
    Decode(crate::files::args::Decode),
    /// Turn JSON Lines from `decode --json`, edited or not, into a hex transcript or pcapng
    #[command(
        after_help = "Example:\n  uewire decode login.hex --json | sed s/Name=Ann/Name=Bob/ | uewire encode -"
    )]
    Encode(crate::files::args::Encode),
    /// Give the dialect, a chart and a verdict for each conversation of a capture
    #[command(after_help = "Example:\n  uewire explain game.pcapng --port 7777")]
    Explain(crate::files::args::Explain),
    /// Write a capture again as pcapng, with summaries and verdicts as comments for Wireshark
    #[command(
        after_help = "Example:\n  uewire annotate game.pcap -o noted.pcapng && tshark -r noted.pcapng -Y 'frame.comment contains \"Login\"'"
    )]
    Annotate(crate::files::args::Annotate),
    /// List the actors of a capture, with their players, values, tracks and RPCs
    #[command(
        after_help = "Examples:\n  uewire actors game.pcapng --svg tracks.svg\n  uewire actors game.pcapng --draft-schema game.json\n  uewire actors game.pcapng --schema game.json --json"
    )]
    Actors(crate::files::args::Actors),
    /// Run a login server that lets everyone in, and gives each a player controller
    #[command(
        after_help = "Example:\n  uewire serve --listen '[::1]:7777' --engine 5.3 --map /Game/Maps/Arena"
    )]
    Serve(Serve),
    /// Log in, report, close and exit; or load-test a server of your own
    #[command(
        after_help = "Examples:\n  uewire connect '127.0.0.1:7777?Name=Ann'\n  uewire connect 127.0.0.1 --engine auto\n  uewire connect 127.0.0.1 --clients 1000 --rate 200 --hold 10s --max-latency 500ms"
    )]
    Connect(Box<crate::connect::args::Connect>),
    /// Find a server's dialect and time its challenge, which leaves no state on it
    #[command(after_help = "Example:\n  uewire ping 127.0.0.1:7777 --count 5")]
    Ping(Ping),
    /// Test a server or a client of your own against the spec
    #[command(
        after_help = "Examples:\n  uewire check 127.0.0.1:7777 --engine 5.3 --quick\n  uewire check --engine 5.3 --client -- ./bot --server {address}\n\nExit status: 1 if a must fails; 2 if not even a clean handshake works; 3 if musts could not be tried."
    )]
    Check(crate::check::args::Check),
    /// Run a saved scenario against the reference model
    #[command(after_help = "Example:\n  uewire replay finding.scenario")]
    Replay(Replay),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(uewire completions bash)")]
    Completions { shell: clap_complete::Shell },
}
