//! Opening the input, running it through a decoder, and saying what was left out.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use uewire_capture::actors::Schemas;
use uewire_capture::{
    Contents, ConversationId, Decoder, Notice, Options, Output, Reader, SourceError, Summary,
    Undecoded, dialect,
};
use uewire_codec::schema::{self, SchemaFile};
use uewire_proto::transform::Key;

use super::args::{Classes, Input, Selection};
use super::pipe::{Pipe, Wait};
use crate::{Outcome, note};

/// A file this long gets a progress bar, unless the results go to the terminal too.
const LONG_FILE: u64 = 8 << 20;

/// Where the results of reading a capture go.
pub trait View {
    fn show(&mut self, output: Output<'_>) -> io::Result<()>;

    /// Live input has nothing for now.
    fn wait(&mut self, _: Wait) -> io::Result<()> {
        Ok(())
    }
}

pub fn open(path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path).with_context(|| match path.to_string_lossy().parse::<Key>() {
        Ok(_) => "cannot open the input, whose name looks like a key; give that after --key".into(),
        Err(_) => format!("cannot open {path:?}"),
    })?;
    let len = file.metadata().map_or(0, |metadata| metadata.len());
    if len < LONG_FILE || io::stdout().is_terminal() {
        return Ok(Box::new(file));
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(len).with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(Box::new(bar.wrap_read(file)))
}

pub fn is_live(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// As [`open`]. If the input can stay open, `on_wait` is called while it has nothing.
pub fn open_live<'a>(
    path: &Path,
    on_wait: impl FnMut(Wait) -> io::Result<()> + 'a,
) -> anyhow::Result<Box<dyn Read + 'a>> {
    let input = open(path)?;
    Ok(if is_live(path) { Box::new(Pipe::new(input, on_wait)?) } else { input })
}

/// What is read.
pub enum Source<'a> {
    Path(&'a Path),
    Bytes(&'a [u8]),
}

impl Selection {
    pub fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options::default();
        options.profile = self.engine;
        options.port = self.port;
        options.conversation = self.conversation.map(ConversationId);
        options.key = self.key.read()?;
        Ok(options)
    }
}

impl Input {
    pub fn options(&self) -> anyhow::Result<Options> {
        let mut options = self.selection.options()?;
        options.redact = self.redact;
        Ok(options)
    }
}

impl Classes {
    pub fn schemas(&self) -> anyhow::Result<Schemas> {
        let Some(path) = &self.schema else {
            return Ok(Schemas::new(SchemaFile::default(), self.rpcs.table)?);
        };
        let read = || -> anyhow::Result<Schemas> {
            let mut bytes = Vec::new();
            File::open(path)?.take(schema::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(Schemas::new(SchemaFile::from_json(&bytes)?, self.rpcs.table)?)
        };
        read().with_context(|| format!("cannot use the schema {path:?}"))
    }
}

/// Passes a decoder's output to a view, and keeps what the closing notes need.
struct Relay<'a, V> {
    view: &'a mut V,
    cut_rows: u64,
    has_wrong_key: bool,
}

impl<V: View> Relay<'_, V> {
    fn show(&mut self, output: Output<'_>) -> io::Result<()> {
        match &output {
            Output::Notice(notice) => {
                self.has_wrong_key |= matches!(notice, Notice::WrongKey(..));
                note(notice);
            }
            Output::Row(row) => {
                self.cut_rows += u64::from(matches!(row.datagram, Err(Undecoded::Cut(_))))
            }
            _ => {}
        }
        self.view.show(output)
    }
}

/// Runs the input through a decoder. It fails if the input is cut short or has nothing of Unreal's, or
/// if the key is wrong.
pub fn read(source: Source<'_>, options: Options, view: &mut impl View) -> anyhow::Result<Outcome> {
    // The reader calls back while it waits, which is never while the decoder is in use.
    let state =
        RefCell::new((Decoder::new(options), Relay { view, cut_rows: 0, has_wrong_key: false }));
    let on_wait = |wait: Wait| {
        let (decoder, relay) = &mut *state.borrow_mut();
        if wait == Wait::Tick {
            decoder.handle_tick(&mut |output| relay.show(output))?;
        }
        relay.view.wait(wait)
    };
    let input = match source {
        Source::Path(path) => open_live(path, on_wait)?,
        Source::Bytes(bytes) => Box::new(bytes),
    };

    let mut stop = None;
    let mut contents = Contents::default();
    match Reader::new(input).map(Reader::with_icmp_errors) {
        Err(error) => stop = Some(error),
        Ok(mut reader) => {
            for item in reader.by_ref() {
                let (decoder, relay) = &mut *state.borrow_mut();
                match item {
                    Ok(captured) => decoder.push(captured, &mut |output| relay.show(output))?,
                    Err(error) => stop = Some(error),
                }
            }
            contents = reader.contents().clone();
        }
    }
    let (decoder, relay) = &mut *state.borrow_mut();
    let decoder = std::mem::replace(decoder, Decoder::new(options));
    let summary = decoder.finish(&mut |output| relay.show(output))?;
    let is_whole = stop.is_none();
    match stop {
        Some(cut @ SourceError::CutShort(_)) => note(cut),
        Some(SourceError::Io(error)) => return Err(error.into()),
        Some(other) => return Err(other.into()),
        None => {}
    }

    for (what, count) in &contents.unread {
        note(format_args!(
            "{count} frame(s) of {what} were not looked into, and may hide Unreal traffic"
        ));
    }
    let cut_rows = relay.cut_rows;
    if cut_rows > 0 {
        note(format_args!(
            "{cut_rows} datagram(s) are cut short, by a snap length or a copy from a packet list"
        ));
    }
    if summary.rows == 0 {
        note(nothing_found(&options, &summary, &contents));
    } else if summary.unrelated_lines > 0 {
        note(format_args!(
            "the first {} lines fit no dialect and were left out",
            summary.unrelated_lines
        ));
    } else if summary.unrelated_cut > 0 {
        note(format_args!(
            "{} datagram(s) of other flows are cut short, and may be Unreal's too",
            summary.unrelated_cut
        ));
    }
    Ok(Outcome::fine_if(
        is_whole
            && !relay.has_wrong_key
            && cut_rows == 0
            && summary.rows > 0
            && summary.unrelated_lines == 0,
    ))
}

fn nothing_found(options: &Options, summary: &Summary, contents: &Contents) -> String {
    if let Some(wanted) = options.conversation.filter(|_| summary.conversations > 0) {
        return format!(
            "there is no conversation {wanted}; the file has {}",
            summary.conversations
        );
    }
    let port = options.port.map_or(String::new(), |port| format!(" on port {port}"));
    let mut text = format!("no Unreal traffic{port}: the input holds {contents}");
    if summary.unrelated_cut + contents.snapped > 0 {
        text += &format!(", {} of them cut short", summary.unrelated_cut.max(contents.snapped));
    }
    match options.profile {
        _ if summary.unrelated == summary.unrelated_cut => text,
        Some(profile) => {
            format!("{text}. Tried: {profile}; without --engine every dialect is tried")
        }
        None if options.key.is_some() => format!("{text}. No dialect fits; the key may be wrong"),
        None => format!(
            "{text}. No dialect fits. Tried: {}. The game may encrypt its datagrams; a few with no handshake or Hello need --engine",
            dialect::TRIED
        ),
    }
}
