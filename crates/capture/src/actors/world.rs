//! The objects of one conversation, and the evidence for their classes.

use std::collections::BTreeMap;
use std::sync::Arc;

use uewire_codec::actor::{ActorBunch, Block, ObjectRef, Opening, Target, Transform};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::Message;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::Movement;
use uewire_codec::{Context, Side};
use uewire_proto::WholeBunch;

use super::HashMap;
use super::class::{Layout, Origin, SeenClass};
use super::movement::{Trial, length};
use super::schemas::{Linked, Schemas};
use super::survey::{self, PAWN, PLAYER_CONTROLLER, PLAYER_STATE, Survey};
use crate::Row;

/// The most classes, channels, sub-objects and awaited actors of one conversation, each.
const MAX_ENTRIES: usize = 65_536;
/// The most characters of a class's name.
const MAX_NAME: usize = 256;
/// How many blocks of a class with no known parent are tried as a stock class's.
const SHAPE_TRIALS: u8 = 8;

/// A class of one [`World`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ClassIndex(usize);

/// The classes of the objects that are past the limits, or have no name. They learn nothing.
const ANY_ACTOR: ClassIndex = ClassIndex(0);
const ANY_SUBOBJECT: ClassIndex = ClassIndex(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum ClassKey {
    Name(Box<str>),
    /// An archetype or an object whose path is not in the capture.
    Id(NetGuid),
}

/// The actor that a channel is for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Occupant {
    /// `None` if its opening is not in the capture.
    pub id: Option<NetGuid>,
    pub class: ClassIndex,
    /// Whether this is the first bunch since the channel was opened or taken over.
    pub is_new: bool,
}

/// A closed channel is kept, since a client's calls may still be on their way.
#[derive(Debug)]
struct Channel {
    occupant: Occupant,
    is_closed: bool,
    /// Where the actor was spawned, until its first movement.
    spawn: Option<Box<Transform>>,
    /// The latest movement of an actor with no opening.
    movement: Option<Box<Movement>>,
    subobjects: BTreeMap<NetGuid, ClassIndex>,
}

#[derive(Debug)]
pub(super) struct World {
    linked: Arc<Linked>,
    classes: Vec<SeenClass>,
    by_key: HashMap<(ClassKey, bool), ClassIndex>,
    channels: HashMap<ChannelIndex, Channel>,
    subobject_count: usize,
    /// The classes of the actors that are open.
    actors: HashMap<NetGuid, ClassIndex>,
    /// The stock classes of actors that a reference has named before their opening.
    awaited: HashMap<NetGuid, &'static str>,
    /// The furthest from the origin that an actor is known to have been.
    radius: f64,
}

impl World {
    pub fn new(schemas: &mut Schemas, cx: &Context) -> Self {
        let linked = schemas.of(&cx.profile);
        let classes =
            [Origin::Spawned, Origin::Subobject].map(|it| SeenClass::new(None, it, &linked));
        Self {
            linked,
            classes: classes.into(),
            by_key: HashMap::default(),
            channels: HashMap::default(),
            subobject_count: 0,
            actors: HashMap::default(),
            awaited: HashMap::default(),
            radius: 0.0,
        }
    }

    pub fn class(&self, index: ClassIndex) -> &SeenClass {
        &self.classes[index.0]
    }

    pub fn layout(&self, index: ClassIndex) -> Layout<'_> {
        self.class(index).layout(&self.linked)
    }

    /// Each named class of which something was inferred, with its definition.
    pub fn drafts(&self) -> impl Iterator<Item = (&str, uewire_codec::schema::ClassDef)> {
        self.classes.iter().filter_map(|it| Some((it.name.as_deref()?, it.draft(&self.linked)?)))
    }

    /// Takes a row's dialect, which may have been corrected, and its control messages.
    pub fn begin_row(&mut self, row: &Row<'_>, schemas: &mut Schemas) {
        if self.linked.release != row.cx.profile.release() {
            self.linked = schemas.of(&row.cx.profile);
            self.classes.iter_mut().for_each(|class| class.choose(&self.linked));
        }
        for message in row.messages() {
            if let Message::BeaconAssignGUID { guid, .. } = message.body {
                self.refer(guid, "OnlineBeaconClient");
            }
        }
    }

    /// Learns from a bunch, and puts the class of each of its blocks in `classes`. `content` is `None`
    /// if it does not frame.
    pub fn learn(
        &mut self,
        bunch: &WholeBunch,
        content: Option<&ActorBunch<'_>>,
        row: &Row<'_>,
        classes: &mut Vec<ClassIndex>,
    ) -> Occupant {
        classes.clear();
        let blocks = content.map_or(&[][..], |content| &content.blocks);
        let is_server = row.cx.sender == Side::Server;
        let has_room = self.channels.len() < MAX_ENTRIES;
        // While the channel is out of the table, its evidence can change any class.
        let mut channel = match self.channels.remove(&bunch.channel) {
            Some(channel) if !is_server || !(bunch.open || channel.is_closed) => channel,
            None if !has_room => self.open(None, None, row),
            old => {
                old.into_iter().for_each(|old| self.forget(&old));
                self.open(bunch.actor_opening(&row.cx).filter(|_| is_server), content, row)
            }
        };
        for block in blocks {
            let class = self.class_of(block, &mut channel, row);
            classes.push(class);
            if ![ANY_ACTOR, ANY_SUBOBJECT].contains(&class) && !row.is_redacted() {
                self.learn_block(class, block, &mut channel, &row.cx);
            }
        }
        let occupant = channel.occupant;
        channel.occupant.is_new = false;
        if is_server && bunch.close.is_some() {
            channel.is_closed = true;
            occupant.id.iter().for_each(|id| _ = self.actors.remove(id));
        }
        match self.channels.len() < MAX_ENTRIES {
            true => _ = self.channels.insert(bunch.channel, channel),
            false => self.forget(&channel),
        }
        occupant
    }

    fn forget(&mut self, channel: &Channel) {
        self.subobject_count -= channel.subobjects.len();
        if let Some(id) = channel.occupant.id.filter(|_| !channel.is_closed) {
            self.actors.remove(&id);
        }
    }

    fn open(
        &mut self,
        opening: Option<Opening>,
        content: Option<&ActorBunch<'_>>,
        row: &Row<'_>,
    ) -> Channel {
        let class = match &opening {
            Some(Opening { archetype: Some(archetype), .. }) => {
                self.class_named_by(archetype, Origin::Spawned, row)
            }
            Some(opening) => self.class_named_by(&opening.actor, Origin::Placed, row),
            None => self.add_class(None, Origin::Spawned).unwrap_or(ANY_ACTOR),
        };
        let id = opening.map(|opening| opening.actor.guid);
        if let Some(id) = id {
            self.actors.insert(id, class);
            let is_controller = content.is_some_and(|content| content.player.is_some());
            let awaited = self.awaited.remove(&id);
            if let Some(parent) = is_controller.then_some(PLAYER_CONTROLLER).or(awaited) {
                self.recognise(class, parent);
            }
        }
        let spawn = content.and_then(|content| content.transform);
        self.radius = self.radius.max(spawn.map_or(0.0, |spawn| length(spawn.location())));
        Channel {
            occupant: Occupant { id, class, is_new: true },
            is_closed: false,
            spawn: spawn.map(Box::new),
            movement: None,
            subobjects: BTreeMap::new(),
        }
    }

    fn class_of(&mut self, block: &Block<'_>, channel: &mut Channel, row: &Row<'_>) -> ClassIndex {
        let Some(object) = block.target.subobject() else { return channel.occupant.class };
        if !block.target.has_payload() {
            let class = channel.subobjects.remove(&object.guid);
            self.subobject_count -= usize::from(class.is_some());
            return class.unwrap_or(ANY_SUBOBJECT);
        }
        if let Some(&class) = channel.subobjects.get(&object.guid) {
            return class;
        }
        let named_by =
            if let Target::Created { class, .. } = &block.target { class } else { object };
        let class = self.class_named_by(named_by, Origin::Subobject, row);
        // The id 1 stands for any object that has no id yet.
        if self.subobject_count < MAX_ENTRIES
            && object.path.is_none()
            && self.class(class).name.is_some()
        {
            self.subobject_count += 1;
            channel.subobjects.insert(object.guid, class);
        }
        class
    }

    fn class_named_by(&mut self, object: &ObjectRef, origin: Origin, row: &Row<'_>) -> ClassIndex {
        let name = row.names.name_of(object).map(|name| class_name(&name));
        let is_subobject = origin == Origin::Subobject;
        let key = (name.clone().map_or(ClassKey::Id(object.guid), ClassKey::Name), is_subobject);
        if let Some(&class) = self.by_key.get(&key) {
            return class;
        }
        let added =
            self.add_class(name, origin).inspect(|&class| _ = self.by_key.insert(key, class));
        added.unwrap_or(if is_subobject { ANY_SUBOBJECT } else { ANY_ACTOR })
    }

    fn add_class(&mut self, name: Option<Box<str>>, origin: Origin) -> Option<ClassIndex> {
        (self.classes.len() < MAX_ENTRIES).then(|| {
            self.classes.push(SeenClass::new(name, origin, &self.linked));
            ClassIndex(self.classes.len() - 1)
        })
    }

    /// Takes the word of a reference that the actor `id` is of a stock class.
    fn refer(&mut self, id: NetGuid, parent: &'static str) {
        match self.actors.get(&id) {
            Some(&class) => self.recognise(class, parent),
            None if id.0 <= 1 => {}
            None => {
                // Most of a full table is actors that have closed.
                if self.awaited.len() == MAX_ENTRIES {
                    self.awaited.clear();
                }
                self.awaited.insert(id, parent);
            }
        }
    }

    fn recognise(&mut self, index: ClassIndex, parent: &'static str) {
        let class = &mut self.classes[index.0];
        if class.parent.is_none() && index != ANY_ACTOR {
            class.parent = Some(parent);
            class.choose(&self.linked);
        }
    }

    fn learn_block(
        &mut self,
        index: ClassIndex,
        block: &Block<'_>,
        channel: &mut Channel,
        cx: &Context,
    ) {
        let mut survey = Survey::of(&self.layout(index), block, cx);
        if block.target == Target::Actor && block.has_properties {
            if self.learn_movement(index, &survey, block, channel, cx) {
                survey = Survey::of(&self.layout(index), block, cx);
            }
            let lacked_parent = self.class(index).lacks_parent();
            self.learn_parents(index, &survey, block, channel.occupant.id, cx);
            if lacked_parent && !self.class(index).lacks_parent() {
                survey = Survey::of(&self.layout(index), block, cx);
            }
        }
        let Some(fields) = survey.fields.filter(|fields| !fields.is_empty()) else { return };
        let class = &mut self.classes[index.0];
        let bounds =
            if block.has_properties { &mut class.trailing_bounds } else { &mut class.bounds };
        if bounds.narrow(fields) {
            class.choose(&self.linked);
        }
        if cx.sender == Side::Server
            && class.parent == Some(PLAYER_CONTROLLER)
            && let Some(pawn) = survey::restarted_pawn(&self.layout(index), fields, cx)
        {
            self.refer(pawn, PAWN);
        }
    }

    /// Looks again at an earlier block of the actor `id`, which later evidence may have made readable.
    pub fn reconsider(
        &mut self,
        index: ClassIndex,
        block: &Block<'_>,
        id: Option<NetGuid>,
        cx: &Context,
    ) {
        let class = &mut self.classes[index.0];
        class.shape_trials = 0;
        if class.movement.place_within(self.radius) {
            class.choose(&self.linked);
        }
        let survey = Survey::of(&self.layout(index), block, cx);
        self.learn_parents(index, &survey, block, id, cx);
    }

    fn learn_parents(
        &mut self,
        index: ClassIndex,
        survey: &Survey<'_>,
        block: &Block<'_>,
        id: Option<NetGuid>,
        cx: &Context,
    ) {
        let lacked_parent = self.class(index).lacks_parent();
        survey.references().for_each(|(id, parent)| self.refer(id, parent));
        if self.class(index).lacks_parent() && survey.fields.is_none() {
            self.recognise_by_shape(index, block, id, cx);
        }
        if lacked_parent && !self.class(index).lacks_parent() {
            let survey = Survey::of(&self.layout(index), block, cx);
            survey.references().for_each(|(id, parent)| self.refer(id, parent));
        }
    }

    /// Says whether the block may now read differently.
    fn learn_movement(
        &mut self,
        index: ClassIndex,
        survey: &Survey<'_>,
        block: &Block<'_>,
        channel: &mut Channel,
        cx: &Context,
    ) -> bool {
        let class = &mut self.classes[index.0];
        if !class.infers_movement() || (survey.is_sound && survey.movement.is_none()) {
            return false;
        }
        class.has_moved |= survey.movement.is_some();
        let spawn = channel.spawn.take();
        let has_turned =
            survey.movement.as_ref().is_some_and(|it| it.rotation.0.iter().any(Option::is_some));
        let trials = [
            spawn.as_ref().filter(|spawn| spawn.location.is_some()).map(|_| Trial::Spawn),
            (!survey.is_sound).then_some(Trial::Misfit),
            has_turned.then_some(Trial::Turn),
        ];
        let reader = class.layout(&self.linked).reader(block, cx);
        let mut has_news = (trials.into_iter().flatten())
            .any(|trial| class.movement.try_all(trial, &reader, spawn.as_deref()));
        if let Some(movement) = survey.movement.as_ref().filter(|_| channel.occupant.id.is_none()) {
            let previous = channel.movement.get_or_insert_with(|| Box::new(*movement));
            has_news |= class.movement.add_step(previous, movement);
            **previous = *movement;
            self.radius = self.radius.max(class.movement.known_distance().unwrap_or(0.0));
            has_news |= class.movement.place_within(self.radius);
        }
        if has_news {
            class.choose(&self.linked);
            class.has_moved |=
                Survey::of(&class.layout(&self.linked), block, cx).movement.is_some();
        }
        has_news
    }

    /// Tries a block as that of each stock class that no reference may ever name.
    fn recognise_by_shape(
        &mut self,
        index: ClassIndex,
        block: &Block<'_>,
        id: Option<NetGuid>,
        cx: &Context,
    ) {
        let class = &mut self.classes[index.0];
        if class.shape_trials == SHAPE_TRIALS {
            return;
        }
        class.shape_trials += 1;
        let is_player_state = |id: NetGuid| match self.actors.get(&id) {
            Some(&class) => self.layout(class).is_a(PLAYER_STATE),
            None => self.awaited.get(&id) == Some(&PLAYER_STATE),
        };
        let subject =
            survey::Subject { id, name: self.class(index).name.as_deref().unwrap_or_default() };
        let layout = self.layout(index);
        if let Some(parent) = subject.shape(layout, &self.linked.schema, block, is_player_state, cx)
        {
            self.recognise(index, parent);
        }
    }
}

/// The last part of an object's name, less `Default__`, as a schema spells it.
fn class_name(object: &str) -> Box<str> {
    let last = object.rsplit(['/', '.', ':']).next().unwrap_or(object);
    let name = last.strip_prefix("Default__").unwrap_or(last);
    name[..name.char_indices().nth(MAX_NAME).map_or(name.len(), |(at, _)| at)].into()
}
