//! The text view of a datagram: a tree of fields, each with its bits and its value.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use uewire_capture::actors::TypedBunch;
use uewire_capture::tree::{self, Node};
use uewire_capture::{Conversation, Row};
use uewire_codec::{Datagram, Field, Profile, Side};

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
    title: String,
    /// Whole lines, each led by the trunk.
    leaves: String,
}

impl Branch {
    fn new(branch: &tree::Branch<'_>) -> Self {
        let mut title = String::with_capacity(80);
        _ = write!(title, "{branch}");
        if let Some(subject) = branch.subject().filter(|_| is_styled()) {
            title.replace_range(..subject.len(), &format!("{MESSAGE}{subject}{MESSAGE:#}"));
        }
        Self { title, leaves: String::with_capacity(1000) }
    }

    fn trouble(text: String) -> Self {
        Self { title: format!("{TROUBLE}{text}{TROUBLE:#}"), leaves: String::new() }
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

    /// Adds what a schema has read inside a block's payload.
    fn add_typed(&mut self, bits: &Range<usize>, kind: &str, text: impl fmt::Display) {
        let bits = format!("{}-{}", bits.start, bits.end - 1);
        self.add_leaf(format_args!(
            "{DIM}{bits:>BITS_WIDTH$}{DIM:#}  {kind:NAME_WIDTH$} {MESSAGE}{text}{MESSAGE:#}"
        ));
    }

    fn write(&self, is_last: bool, out: &mut impl Write) -> io::Result<()> {
        out.write_all(if is_last { "└─ " } else { "├─ " }.as_bytes())?;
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
    actors: &[TypedBunch<'_>],
    out: &mut impl Write,
) -> io::Result<()> {
    let mut branches: Vec<Branch> = Vec::new();
    let mut is_shown = true;
    row.dissect(actors, |node| match (node, branches.last_mut().filter(|_| is_shown)) {
        (Node::Branch(branch), _) => {
            is_shown =
                channels.is_empty() || branch.channel().is_none_or(|it| channels.contains(&it.0));
            branches.extend(is_shown.then(|| Branch::new(&branch)));
        }
        (_, None) => {}
        (Node::Field(field), Some(branch)) => branch.add_field(field),
        (Node::Export(id, path), Some(branch)) => {
            branch.add_leaf(format_args!("{:>BITS_WIDTH$}  {}", id.0, tree::shown_path(path)))
        }
        (Node::Property(it), Some(branch)) => branch.add_typed(&it.bits, "property", it.text()),
        (Node::Call(it), Some(branch)) => branch.add_typed(&it.bits, "field", it.text()),
    });
    branches.extend(
        row.errors()
            .map(|error| format!("error: {error}"))
            .chain(row.warnings().map(|warning| format!("warning: {warning}")))
            .map(Branch::trouble),
    );

    write_heading(row, remark, out)?;
    for (index, branch) in branches.iter().enumerate() {
        branch.write(index + 1 == branches.len(), out)?;
    }
    writeln!(out)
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
