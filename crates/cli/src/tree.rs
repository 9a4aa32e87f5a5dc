//! The text view of a datagram: a tree of fields, each with its bits and its value.

mod actors;

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use uewire_capture::{Conversation, Row, Undecoded};
use uewire_codec::actor::RpcTable;
use uewire_codec::bunch::Bunch;
use uewire_codec::message::Messages;
use uewire_codec::{Datagram, Field, Layer, Profile, Side};
use uewire_proto::observer::Observation;

pub const BOLD: Paint = Paint(Style::new().bold());
const DIM: Paint = Paint(Style::new().dimmed());
const MESSAGE: Paint = Paint(AnsiColor::Green.on_default());
const TROUBLE: Paint = Paint(AnsiColor::Red.on_default());
/// How many of the other profiles that fit are named.
const NAMED_PROFILES: usize = 8;
/// The widths of a leaf's first two columns.
const BITS_WIDTH: usize = 11;
const NAME_WIDTH: usize = 19;
const SPACES: &str = "                    ";
const TRUNK: &str = "│";

/// Whether stdout takes styles: it is a terminal and `NO_COLOR` is unset, or colour is forced.
pub fn is_styled() -> bool {
    static IS_STYLED: LazyLock<bool> = LazyLock::new(|| {
        anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
    });
    *IS_STYLED
}

/// A style that prints as nothing where it would be stripped. `{:#}` ends it.
#[derive(Clone, Copy)]
pub struct Paint(Style);

impl fmt::Display for Paint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_styled() { self.0.fmt(f) } else { Ok(()) }
    }
}

struct Branch {
    layer: Layer,
    item: u32,
    /// Empty for a branch that is named after its layer.
    title: String,
    /// Whole lines, each led by the trunk.
    leaves: String,
}

impl Branch {
    fn titled(layer: Layer, title: String) -> Self {
        Self { layer, item: 0, title, leaves: String::new() }
    }

    fn add_leaf(&mut self, leaf: impl fmt::Display) {
        _ = writeln!(self.leaves, "{TRUNK}{leaf}");
    }

    /// A large capture has millions of fields, so the columns are filled without `format!`.
    fn add_field(&mut self, field: &Field<'_>) {
        let mut first = itoa::Buffer::new();
        let mut last = itoa::Buffer::new();
        let bits = match field.bits.len() {
            0 => ["-", "", ""],
            1 => [first.format(field.bits.start), "", ""],
            _ => [first.format(field.bits.start), "-", last.format(field.bits.end - 1)],
        };
        let line = &mut self.leaves;
        line.push_str(TRUNK);
        if is_styled() {
            _ = write!(line, "{DIM}{:>BITS_WIDTH$}{DIM:#}", bits.concat());
        } else {
            line.push_str(
                &SPACES[..BITS_WIDTH.saturating_sub(bits.iter().map(|part| part.len()).sum())],
            );
            line.extend(bits);
        }
        line.extend(["  ", field.name, &SPACES[..=NAME_WIDTH.saturating_sub(field.name.len())]]);
        _ = write!(line, "{}", field.value);
        line.push('\n');
    }

    fn name(&self) -> impl fmt::Display + use<> {
        Name(self.layer, self.item)
    }

    fn write(&self, is_last: bool, out: &mut impl Write) -> io::Result<()> {
        out.write_all(if is_last { "└─ " } else { "├─ " }.as_bytes())?;
        if self.title.is_empty() {
            write!(out, "{}", self.name())?;
        }
        out.write_all(self.title.as_bytes())?;
        out.write_all(b"\n")?;
        if !is_last {
            return out.write_all(self.leaves.as_bytes());
        }
        self.leaves.split_inclusive('\n').try_for_each(|leaf| {
            out.write_all(b" ")?;
            out.write_all(leaf.strip_prefix(TRUNK).unwrap_or(leaf).as_bytes())
        })
    }
}

/// A layer, with the number of an ack, a bunch or a message.
struct Name(Layer, u32);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(layer, 0) => layer.fmt(f),
            Self(layer, item) => write!(f, "{layer} {item}"),
        }
    }
}

/// Gathers fields into one branch for each layer, ack, bunch and message.
fn gather(branches: &mut Vec<Branch>) -> impl FnMut(Field<'_>) {
    move |field| {
        if branches.last().is_none_or(|last| (last.layer, last.item) != (field.layer, field.item)) {
            let leaves = String::with_capacity(1000);
            branches.push(Branch {
                layer: field.layer,
                item: field.item,
                title: String::new(),
                leaves,
            });
        }
        if let Some(last) = branches.last_mut() {
            last.add_field(&field);
        }
    }
}

pub fn dialect(profile: &Profile, also: &[Profile], guess: bool, wrapper: Option<&str>) -> String {
    let mut text = profile.to_string();
    if let Some(wrapper) = wrapper {
        text += &format!(", behind a {wrapper}");
    }
    if guess {
        text += "  (a guess: the evidence is thin)";
    }
    if !also.is_empty() {
        let others: Vec<String> =
            also.iter().take(NAMED_PROFILES).map(Profile::to_string).collect();
        let unnamed = also.len() - others.len();
        let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
        text += &format!("  (these fit as well: {}{more})", others.join("  "));
    }
    text
}

pub fn write_conversation(conversation: &Conversation, out: &mut impl Write) -> io::Result<()> {
    let ends = conversation
        .ends
        .map_or(String::new(), |(client, server)| format!(": client {client}, server {server}"));
    writeln!(
        out,
        "{BOLD}conversation {}{ends}{BOLD:#}\ndialect {}\n",
        conversation.id,
        dialect(
            &conversation.profile,
            &conversation.also,
            conversation.guess,
            conversation.wrapper
        )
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
        _ = Datagram::dissect(row.payload(), &row.cx, gather(&mut branches));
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
        let title = &mut branch.title;
        title.reserve(80);
        _ = write!(title, "bunch {}, channel {}", branch.item, bunch.channel);
        if let Some(name) = row.names.get_plain(bunch.channel) {
            title.extend([": ", name]);
        } else if let Some(name) = row.names.get(bunch.channel) {
            _ = write!(title, ": {}", name.escape_debug());
        }
        if row.observations.contains(&Observation::Resent(place)) {
            title.push_str(" (resent)");
        }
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
    let trouble =
        |text: String| Branch::titled(Layer::Datagram, format!("{TROUBLE}{text}{TROUBLE:#}"));
    branches.extend(
        row.errors()
            .map(|error| format!("error: {error}"))
            .chain(row.warnings().map(|warning| format!("warning: {warning}")))
            .map(trouble),
    );

    write_heading(row, remark, out)?;
    for (index, branch) in branches.iter().enumerate() {
        branch.write(index + 1 == branches.len(), out)?;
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
    write!(out, "{BOLD}#{}  {way}  {what}{BOLD:#}  {} bytes", row.n, row.captured.sent().len())?;
    row.captured.encryption.iter().try_for_each(|it| write!(out, ", decrypted ({})", it.cipher))?;
    if row.conversation.ends.is_some() {
        write!(out, ", conversation {}, frame {}", row.conversation.id, row.captured.frame)?;
    }
    row.captured
        .time
        .iter()
        .try_for_each(|time| write!(out, ", at {:.3} s", time.as_secs_f64()))?;
    row.duplicate_of.iter().try_for_each(|frame| write!(out, ", a duplicate of frame {frame}"))?;
    writeln!(out, "{TROUBLE}{remark}{TROUBLE:#}")
}
