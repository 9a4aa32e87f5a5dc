//! `actors`.

mod map;
mod table;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use uewire_capture::actors::Tracker;
use uewire_capture::{Output, json};
use uewire_codec::actor::RpcTable;

use super::args::Actors;
use super::input::View;
use super::pipe::Wait;
use super::{Stdout, create, read, save, stdout};
use crate::{Outcome, note, tree};
use map::Map;

struct ActorView {
    tracker: Tracker,
    /// `None` if a file goes to standard output instead.
    out: Option<Stdout>,
    is_json: bool,
    map: Option<Map>,
    has_actors: bool,
    /// The releases that had actors, and whose stock classes are not known.
    unknown_releases: BTreeSet<String>,
}

impl View for ActorView {
    fn show(&mut self, output: Output<'_>) -> io::Result<()> {
        let actors = self.tracker.handle(&output);
        let Output::Ended(conversation) = output else { return Ok(()) };
        if actors.is_empty() {
            return Ok(());
        }
        self.has_actors = true;
        if RpcTable::known(&conversation.profile).is_none() {
            self.unknown_releases.insert(conversation.profile.release().to_string());
        }
        match &mut self.out {
            Some(out) if self.is_json => {
                actors.iter().try_for_each(|it| json::write_line(it, out))?
            }
            Some(out) => {
                tree::write_conversation(conversation, out)?;
                table::write(&actors, out)?;
            }
            None => {}
        }
        if let Some(map) = &mut self.map {
            actors.into_iter().for_each(|actor| map.add(actor));
        }
        Ok(())
    }

    fn wait(&mut self, _: Wait) -> io::Result<()> {
        self.out.iter_mut().try_for_each(Write::flush)
    }
}

pub fn actors(args: &Actors) -> anyhow::Result<Outcome> {
    let Actors { input, classes, svg, draft_schema } = args;
    anyhow::ensure!(svg.is_none() || svg != draft_schema, "--svg and --draft-schema name one file");
    let to_stdout = [svg, draft_schema].into_iter().flatten().any(|path| path == Path::new("-"));
    let source = input.file.as_deref().unwrap_or(Path::new("-"));
    let [svg, draft] =
        [svg, draft_schema].map(|path| path.as_ref().map(|path| create(path, source)));
    let (svg, draft) = (svg.transpose()?, draft.transpose()?);
    let mut view = ActorView {
        tracker: Tracker::new(classes.schemas()?),
        out: (!to_stdout).then(|| stdout(input.json)),
        is_json: input.json,
        map: svg.is_some().then(Map::default),
        has_actors: false,
        unknown_releases: BTreeSet::new(),
    };
    let outcome = read(input, input.options()?, &mut view);
    view.wait(Wait::Tick)?;
    let outcome = outcome?;
    if !view.has_actors && outcome == Outcome::Fine {
        note(
            "no actors: the capture ends before the game begins, or is encrypted, or the game uses Iris",
        );
    }
    for release in view.unknown_releases.iter().filter(|_| classes.schema.is_none()) {
        note(format_args!(
            "the stock properties of {release} are not known, so names and tracks need --schema"
        ));
    }
    if let Some((mut file, map)) = svg.zip(view.map) {
        map.write(&mut file)?;
        save(file, outcome)?;
    }
    if let Some(mut file) = draft {
        file.write_all(view.tracker.draft_schema().to_json().as_bytes())?;
        save(file, outcome)?;
    }
    Ok(outcome)
}

/// Text from the wire, escaped, and cut in its middle to about `max` characters.
fn shortened(text: &str, max: usize) -> String {
    let count = text.chars().count();
    let kept: String = match count > max {
        true => (text.chars().take(max - max / 4 - 1))
            .chain(['…'])
            .chain(text.chars().skip(count - max / 4))
            .collect(),
        false => text.into(),
    };
    kept.escape_debug().to_string().replace("\\'", "'")
}
