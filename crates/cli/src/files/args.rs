//! The arguments of the commands that read files.

use std::path::PathBuf;

use clap::Args;
use uewire_codec::Profile;
use uewire_codec::message::MessageKind;

use crate::args::Rpcs;
use crate::key::KeyArgs;

#[derive(Debug, Args)]
pub struct Input {
    /// The capture, or - for standard input
    #[arg(required_unless_present = "hex")]
    pub file: Option<PathBuf>,
    /// A datagram in place of a file, perhaps led by C or S; can be repeated
    #[arg(long, conflicts_with = "file")]
    pub hex: Vec<String>,
    #[command(flatten)]
    pub selection: Selection,
    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,
    /// Hide all that is not known to be harmless, for output that goes into a bug report
    #[arg(long)]
    pub redact: bool,
}

#[derive(Debug, Args)]
pub struct Selection {
    /// The dialect, such as 4.18,max-packet=512 [default: worked out]
    #[arg(long, value_name = "PROFILE")]
    pub engine: Option<Profile>,
    /// Look only at datagrams to or from this port
    #[arg(long)]
    pub port: Option<u16>,
    /// Show only the conversation with this number
    #[arg(long, value_name = "N")]
    pub conversation: Option<u64>,
    #[command(flatten)]
    pub key: KeyArgs,
}

#[derive(Debug, Args)]
pub struct Decode {
    #[command(flatten)]
    pub input: Input,
    /// Encode every datagram, and every message and actor bunch from its typed fields, again and compare the bits
    #[arg(long)]
    pub verify: bool,
    /// Show only packets with a bunch on this channel; can be repeated
    #[arg(long, value_name = "N")]
    pub channel: Vec<u32>,
    /// Show only packets that complete this control message, such as Login; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = message_kind)]
    pub message: Vec<MessageKind>,
    /// Print one line for each datagram: frame, time, conversation, direction, bytes, summary
    #[arg(long, conflicts_with = "json")]
    pub brief: bool,
    /// With --json, add the openings, blocks and values of actor channels, which the text always shows
    #[arg(long)]
    pub actors: bool,
    #[command(flatten)]
    pub classes: Classes,
}

#[derive(Debug, Args)]
pub struct Classes {
    /// The game's own classes, as a schema file [default: the stock classes, and what is inferred]
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    #[command(flatten)]
    pub rpcs: Rpcs,
}

#[derive(Debug, Args)]
pub struct Actors {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub classes: Classes,
    /// Draw the tracks as a map; - is standard output, in place of the table
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    /// Write what was inferred as a schema, to edit and pass to --schema [default: standard output, in place of the table]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub draft_schema: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Explain {
    #[command(flatten)]
    pub input: Input,
    /// Print one line for each conversation, and totals by verdict
    #[arg(long, conflicts_with = "json")]
    pub table: bool,
    /// Show passwords, tokens and player ids
    #[arg(long, conflicts_with = "redact")]
    pub show_secrets: bool,
}

#[derive(Debug, Args)]
pub struct Annotate {
    /// The capture, or - for standard input
    pub file: PathBuf,
    /// The pcapng file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub selection: Selection,
    /// Write the datagrams anew without their secrets, and leave out all frames that are not read
    #[arg(long)]
    pub redact: bool,
    /// Show passwords, tokens and player ids in the comments
    #[arg(long, conflicts_with = "redact")]
    pub show_secrets: bool,
}

#[derive(Debug, Args)]
pub struct Encode {
    /// The JSON Lines, or - for standard input
    pub file: PathBuf,
    /// The file to write: pcapng if its name ends so, else a hex transcript [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write pcapng, whatever the name
    #[arg(long)]
    pub pcapng: bool,
    /// The dialect of rows that have no `engine` [default: 4.21]
    #[arg(long, value_name = "PROFILE")]
    pub engine: Option<Profile>,
    #[command(flatten)]
    pub key: KeyArgs,
}

fn message_kind(text: &str) -> Result<MessageKind, String> {
    let name = text.strip_prefix("NMT_").unwrap_or(text);
    let found = MessageKind::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| {
        let names: Vec<&str> = MessageKind::ALL.iter().map(|kind| kind.name()).collect();
        format!("the control messages are {}", names.join(", "))
    })
}
