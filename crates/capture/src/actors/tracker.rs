//! Following the actors of each conversation from their opening to the end of the capture.

use std::convert::Infallible;
use std::io::Read;

use uewire_codec::bunch::ChannelIndex;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{ClassDef, SchemaFile};
use uewire_codec::{Context, Profile, Side};
use uewire_proto::WholeBunch;

use super::history::{Arrival, History};
use super::world::{ClassIndex, Occupant, World};
use super::{Actor, HashMap, Object, Schemas};
use crate::{ConversationId, Decoder, Options, Output, Reader, Row, SourceError};

/// The actors of a whole capture. For notices, or for a file that may be cut short, use a [`Tracker`].
pub fn read(
    file: impl Read,
    options: Options,
    schemas: Schemas,
) -> Result<Vec<Actor>, SourceError> {
    let (mut decoder, mut tracker) = (Decoder::new(options), Tracker::new(schemas));
    let mut actors = Vec::new();
    let mut sink = |output: Output<'_>| {
        actors.extend(tracker.handle(&output));
        Ok::<(), Infallible>(())
    };
    for captured in Reader::new(file)? {
        let Ok(()) = decoder.push(captured?, &mut sink);
    }
    let Ok(_) = decoder.finish(&mut sink);
    Ok(actors)
}

/// Turns a decoder's output into one [`Actor`] for each actor.
#[derive(Debug, Default)]
pub struct Tracker {
    schemas: Schemas,
    conversations: HashMap<ConversationId, Cast>,
    /// What the conversations that have ended add to the user's classes.
    draft: SchemaFile,
}

/// The actors of one conversation.
#[derive(Debug)]
struct Cast {
    world: World,
    /// The latest row's.
    profile: Profile,
    /// In the order in which they were first seen.
    actors: Vec<Tracked>,
    by_id: HashMap<NetGuid, usize>,
    by_channel: HashMap<ChannelIndex, usize>,
    /// Whether the capture has the opening of the player's controller, and so began before the game.
    has_start: bool,
    /// Room for the classes of one bunch's blocks.
    classes: Vec<ClassIndex>,
}

#[derive(Debug)]
struct Tracked {
    actor: Actor,
    history: History,
    reopenings: u32,
    has_reliable: bool,
    /// Whether it is only unreliable bunches that have overtaken an opening, which the client has dropped.
    is_stray: bool,
}

impl Tracker {
    /// A tracker that has seen nothing.
    pub fn new(schemas: Schemas) -> Self {
        Self { schemas, ..Self::default() }
    }

    /// Takes all that a decoder gives. When a conversation has ended, this gives its actors in the
    /// order in which they were first seen.
    pub fn handle(&mut self, output: &Output<'_>) -> Vec<Actor> {
        match output {
            Output::Row(row) => {
                let cast = self.conversations.entry(row.conversation.id);
                let cast = cast.or_insert_with(|| Cast::new(&mut self.schemas, &row.cx));
                cast.world.begin_row(row, &mut self.schemas);
                if std::mem::replace(&mut cast.profile, row.cx.profile).release()
                    != row.cx.profile.release()
                {
                    cast.reconsider();
                }
                row.actor_bunches().for_each(|bunch| cast.add(bunch, row));
                Vec::new()
            }
            Output::Ended(conversation) => {
                let Some(mut cast) = self.conversations.remove(&conversation.id) else {
                    return Vec::new();
                };
                cast.reconsider();
                cast.world.drafts().for_each(|(name, def)| self.add_draft(name, def));
                cast.finish()
            }
            _ => Vec::new(),
        }
    }

    /// The user's classes, and all that was inferred in the conversations that have ended.
    pub fn draft_schema(&self) -> SchemaFile {
        let mut file = self.schemas.file().clone();
        file.classes.extend(self.draft.classes.clone());
        file
    }

    /// Conversations see different parts of one game, so each fills the gaps that the earlier ones leave.
    fn add_draft(&mut self, name: &str, def: ClassDef) {
        // A schema file has no place for such a name.
        if name.is_empty() || name.contains(char::is_control) || name.starts_with("Default__") {
            return;
        }
        let Some(old) = self.draft.classes.get_mut(name) else {
            self.draft.classes.insert(name.into(), def);
            return;
        };
        if old.parent.as_deref().is_none_or(|parent| parent == "Actor") {
            old.parent = def.parent.or(old.parent.take());
        }
        // Each has the smallest bound that fits, and more traffic only raises that.
        old.bound = old.bound.max(def.bound);
        if old.properties.len() < def.properties.len() {
            old.properties = def.properties;
        }
    }
}

impl Cast {
    fn new(schemas: &mut Schemas, cx: &Context) -> Self {
        Self {
            world: World::new(schemas, cx),
            profile: cx.profile,
            actors: Vec::new(),
            by_id: HashMap::default(),
            by_channel: HashMap::default(),
            has_start: false,
            classes: Vec::new(),
        }
    }

    fn add(&mut self, bunch: &WholeBunch, row: &Row<'_>) {
        let content = bunch.frame(&row.cx).ok();
        self.has_start |= content.as_ref().is_some_and(|content| content.player.is_some());
        let occupant = self.world.learn(bunch, content.as_ref(), row, &mut self.classes);
        let at = match self.by_channel.get(&bunch.channel) {
            Some(&at) if !occupant.is_new => at,
            _ => self.place(occupant, bunch.channel, row),
        };
        let Tracked { actor, history, reopenings, has_reliable, .. } = &mut self.actors[at];
        let (frame, time, sender) = (row.captured.frame, row.captured.time, row.cx.sender);
        *has_reliable |= bunch.reliable;
        if sender == Side::Server && bunch.close.is_some() {
            actor.closed = Some(frame);
        }
        let Some(content) = content else {
            // Exports are read, and their paths would pass for strings.
            if !bunch.inline_exports {
                history.find_strings((&bunch.payload).into(), frame);
            }
            return;
        };
        actor.spawn_location = actor.spawn_location.or(content.transform.map(|it| it.location()));
        if row.is_redacted() {
            return;
        }
        for (block, &class) in content.blocks.iter().zip(&self.classes) {
            let arrival = Arrival { frame, time, sender, class, reopenings: *reopenings };
            history.push(block, arrival, &self.world, &row.cx.profile);
        }
    }

    /// Finds or adds the actor that has come to a channel.
    fn place(&mut self, occupant: Occupant, channel: ChannelIndex, row: &Row<'_>) -> usize {
        let next = self.actors.len();
        let at = occupant
            .id
            .filter(|id| id.0 > 1)
            .map_or(next, |id| *self.by_id.entry(id).or_insert(next));
        if let Some(previous) = self.by_channel.insert(channel, at) {
            let previous = &mut self.actors[previous];
            previous.is_stray =
                self.has_start && previous.actor.opened.is_none() && !previous.has_reliable;
        }
        if let Some(known) = self.actors.get_mut(at) {
            known.reopenings = known.reopenings.wrapping_add(1);
            known.actor.closed = None;
            return at;
        }
        let actor = Actor {
            conversation: row.conversation.id,
            channel,
            object: Object { id: occupant.id, ..Object::default() },
            stock_class: None,
            name: None,
            player: None,
            opened: occupant.id.map(|_| row.captured.frame),
            closed: None,
            spawn_location: None,
            track: Vec::new(),
            strings: Vec::new(),
            subobjects: Vec::new(),
        };
        let history = History::new(occupant.class);
        self.actors.push(Tracked {
            actor,
            history,
            reopenings: 0,
            has_reliable: false,
            is_stray: false,
        });
        at
    }

    /// A block can come before the right release, or the class of an actor that it refers to, is known.
    fn reconsider(&mut self) {
        for Tracked { actor, history, .. } in &self.actors {
            history.reconsider(actor.object.id, &mut self.world, &self.profile);
        }
    }

    fn finish(self) -> Vec<Actor> {
        let mut links = Vec::new();
        let mut actors = Vec::new();
        for Tracked { mut actor, history, .. } in self.actors.into_iter().filter(|it| !it.is_stray)
        {
            links.push(history.finish(&mut actor, &self.world, &self.profile));
            actors.push(actor);
        }
        let names: HashMap<NetGuid, String> =
            actors.iter().filter_map(|actor| actor.object.id.zip(actor.name.clone())).collect();
        for (actor, link) in actors.iter_mut().zip(links) {
            actor.player = link.and_then(|id| names.get(&id).cloned());
        }
        actors
    }
}
