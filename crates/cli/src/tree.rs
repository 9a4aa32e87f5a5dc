//! The text view of a datagram: a tree of fields, each with its bits and its value.

mod actors;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use uewire_capture::{Conversation, Row, Undecoded};
use uewire_codec::actor::RpcTable;
use uewire_codec::bunch::Bunch;
use uewire_codec::message::Messages;
use uewire_codec::{Datagram, Field, Layer, Profile, Side};
use uewire_proto::observer::Observation;

pub const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const MESSAGE: Style = AnsiColor::Green.on_default();
const TROUBLE: Style = AnsiColor::Red.on_default();
/// How many of the other profiles that fit are named.
const NAMED_PROFILES: usize = 8;

struct Branch {
    layer: Layer,
    item: u32,
    title: String,
    leaves: Vec<String>,
}

/// Gathers fields into one branch for each layer, ack, bunch and message.
fn gather(branches: &mut Vec<Branch>) -> impl FnMut(Field<'_>) {
    move |field| {
        if branches.last().is_none_or(|last| (last.layer, last.item) != (field.layer, field.item)) {
            let title = if field.item == 0 {
                field.layer.to_string()
            } else {
                format!("{} {}", field.layer, field.item)
            };
            branches.push(Branch {
                layer: field.layer,
                item: field.item,
                title,
                leaves: Vec::new(),
            });
        }
        let bits = match field.bits.len() {
            0 => "-".into(),
            1 => field.bits.start.to_string(),
            _ => format!("{}-{}", field.bits.start, field.bits.end - 1),
        };
        branches.last_mut().into_iter().for_each(|last| {
            last.leaves.push(format!("{DIM}{bits:>11}{DIM:#}  {:<19} {}", field.name, field.value))
        });
    }
}

pub fn dialect(profile: &Profile, also: &[Profile]) -> String {
    let others: Vec<String> = also.iter().take(NAMED_PROFILES).map(Profile::to_string).collect();
    let more = if also.len() > NAMED_PROFILES {
        format!(" and {} more", also.len() - NAMED_PROFILES)
    } else {
        String::new()
    };
    if others.is_empty() {
        profile.to_string()
    } else {
        format!("{profile}  (these fit as well: {}{more})", others.join("  "))
    }
}

pub fn write_conversation(conversation: &Conversation, out: &mut impl Write) -> io::Result<()> {
    let ends = conversation
        .ends
        .map_or(String::new(), |(client, server)| format!(": client {client}, server {server}"));
    writeln!(
        out,
        "{BOLD}conversation {}{ends}{BOLD:#}\ndialect {}\n",
        conversation.id,
        dialect(&conversation.profile, &conversation.also)
    )
}

/// Writes a row, with `remark` after its heading. With `channels`, other channels' bunches are left out.
pub fn write_row(
    row: &Row<'_>,
    remark: &str,
    channels: &[u32],
    rpcs: Option<&RpcTable>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut branches = Vec::new();
    if !matches!(row.datagram, Err(Undecoded::Cut(_))) {
        // The row has the result already.
        _ = Datagram::dissect(&row.captured.bytes, &row.cx, gather(&mut branches));
    }
    let bunches: Vec<Bunch<'_>> = if let Ok(Datagram::Packet(packet)) = &row.datagram {
        packet.bunches().collect()
    } else {
        Vec::new()
    };
    branches.retain_mut(|branch| {
        let place = (branch.item as usize).wrapping_sub(1);
        let Some(bunch) = bunches.get(place).filter(|_| branch.layer == Layer::Bunch) else {
            return true;
        };
        let name = row
            .names
            .get(bunch.channel)
            .map_or(String::new(), |name| format!(": {}", name.escape_debug()));
        let resent =
            if row.observations.contains(&Observation::Resent(place)) { " (resent)" } else { "" };
        branch.title = format!("{}, channel {}{name}{resent}", branch.title, bunch.channel);
        channels.is_empty() || channels.contains(&bunch.channel.0)
    });
    if channels.is_empty() || channels.contains(&0) {
        row.observations
            .iter()
            .for_each(|observation| branches.extend(message_branches(observation, row)));
    }
    for bunch in row.actor_bunches() {
        if channels.is_empty() || channels.contains(&bunch.channel.0) {
            branches.extend(actors::branches(bunch, row, rpcs));
        }
    }
    let trouble = |text| Branch {
        layer: Layer::Datagram,
        item: 0,
        title: format!("{TROUBLE}{text}{TROUBLE:#}"),
        leaves: Vec::new(),
    };
    branches.extend(
        row.errors()
            .map(|error| format!("error: {error}"))
            .chain(row.warnings().map(|warning| format!("warning: {warning}")))
            .map(trouble),
    );

    write_heading(row, remark, out)?;
    for (index, branch) in branches.iter().enumerate() {
        let (fork, trunk) =
            if index + 1 == branches.len() { ("└─", ' ') } else { ("├─", '│') };
        writeln!(out, "{fork} {}", branch.title)?;
        branch.leaves.iter().try_for_each(|leaf| writeln!(out, "{trunk}{leaf}"))?;
    }
    writeln!(out)
}

fn message_branches(observation: &Observation, row: &Row<'_>) -> Vec<Branch> {
    let mut branches = Vec::new();
    if let Observation::Bunch { bunch, place, messages: Some(_), .. } = observation {
        let read =
            Messages::dissect(&bunch.payload, &row.cx, gather(&mut branches)).unwrap_or_default();
        let source = place.map_or("a bunch that came in pieces or out of order".into(), |place| {
            format!("bunch {}", place + 1)
        });
        for (branch, message) in branches.iter_mut().zip(&read.list) {
            branch.title =
                format!("{MESSAGE}{}{MESSAGE:#}, in the payload of {source}", message.body.name());
        }
    }
    branches
}

fn write_heading(row: &Row<'_>, remark: &str, out: &mut impl Write) -> io::Result<()> {
    let what = match &row.datagram {
        Ok(Datagram::Handshake(packet)) => format!("handshake {}", packet.step.name()),
        Ok(Datagram::Packet(packet)) if packet.records.bunch_count() == 0 => {
            format!("packet {}, no bunch", packet.header.seq)
        }
        Ok(Datagram::Packet(packet)) => format!("packet {}", packet.header.seq),
        Ok(Datagram::Opaque(_)) => "opaque".into(),
        Err(_) => "undecoded".into(),
    };
    let way = if row.cx.sender == Side::Client { "client → server" } else { "server → client" };
    write!(out, "{BOLD}#{}  {way}  {what}{BOLD:#}  {} bytes", row.n, row.captured.bytes.len())?;
    if row.conversation.ends.is_some() {
        write!(out, ", conversation {}, frame {}", row.conversation.id, row.captured.frame)?;
    }
    row.captured
        .time
        .iter()
        .try_for_each(|time| write!(out, ", at {:.3} s", time.as_secs_f64()))?;
    writeln!(out, "{TROUBLE}{remark}{TROUBLE:#}")
}
