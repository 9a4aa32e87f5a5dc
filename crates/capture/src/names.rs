//! What each channel is for, from the exports and the openings that the server has sent.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;
use uewire_codec::actor::ObjectRef;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::{Context, Side};
use uewire_proto::WholeBunch;
use uewire_proto::player::PackageMap;

/// Past this many bytes of names, no more objects are learnt.
const MAX_BYTES: usize = 8 << 20;
/// The most characters of a channel's name.
const MAX_NAME: usize = 256;
/// What a channel costs beside its name, in a table that may be half empty.
const CHANNEL_BYTES: usize = 64;

#[derive(Clone, Debug)]
struct OpenActor {
    name: Option<Box<str>>,
    /// Whether the name is only letters, digits and `_`, which no view needs to escape.
    is_plain: bool,
    is_controller: bool,
}

impl OpenActor {
    fn bytes(&self) -> usize {
        CHANNEL_BYTES + self.name.as_ref().map_or(0, |name| name.len())
    }
}

/// The names of a conversation's open actor channels. They are text from the wire, not escaped.
#[derive(Clone, Debug)]
pub struct ChannelNames {
    objects: PackageMap,
    actors: HashMap<ChannelIndex, OpenActor, RandomState>,
    actor_bytes: usize,
    /// Channels that are not an actor's. Most unreliable bunches do not give their kind.
    others: HashSet<ChannelIndex, RandomState>,
    /// Channels that the present datagram closes, which keep their names until the next.
    closed: Vec<ChannelIndex>,
}

impl Default for ChannelNames {
    fn default() -> Self {
        Self {
            objects: PackageMap::new(MAX_BYTES),
            actors: HashMap::default(),
            actor_bytes: 0,
            others: HashSet::from_iter([ChannelIndex::VOICE]),
            closed: Vec::new(),
        }
    }
}

impl ChannelNames {
    /// The class of a spawned actor, or the name of one that is part of the map.
    pub fn get(&self, channel: ChannelIndex) -> Option<&str> {
        self.actors.get(&channel)?.name.as_deref()
    }

    /// As [`get`](Self::get), if the name is only ASCII letters, digits and `_`, and so needs no escaping.
    pub fn get_plain(&self, channel: ChannelIndex) -> Option<&str> {
        self.actors.get(&channel).filter(|actor| actor.is_plain)?.name.as_deref()
    }

    /// Whether the capture shows that this channel was opened for a player controller.
    pub fn is_controller(&self, channel: ChannelIndex) -> bool {
        self.actors.get(&channel).is_some_and(|actor| actor.is_controller)
    }

    /// The paths that the server has exported so far.
    pub const fn package_map(&self) -> &PackageMap {
        &self.objects
    }

    /// Whether a bunch is on an actor channel. In mid-game, a channel of unknown kind is taken for one.
    pub(crate) fn is_actor(&self, bunch: &WholeBunch) -> bool {
        match &bunch.kind {
            _ if bunch.channel == ChannelIndex::CONTROL => false,
            Some(kind) => *kind == ChannelKind::Actor,
            None => !self.others.contains(&bunch.channel),
        }
    }

    /// An object's own name, such as `Default__Pawn`.
    pub(crate) fn name_of(&self, object: &ObjectRef) -> Option<String> {
        match &object.path {
            Some(path) => Some(path.name.text()),
            None => self.objects.name(object.guid).map(String::from),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.objects.bytes() + self.actor_bytes + self.others.len() * CHANNEL_BYTES
    }

    pub(crate) fn begin_datagram(&mut self) {
        while let Some(channel) = self.closed.pop() {
            self.forget(channel);
        }
    }

    /// Takes a whole bunch of either side. What does not parse just leaves a channel unnamed.
    pub(crate) fn learn(&mut self, bunch: &WholeBunch, cx: &Context) {
        match &bunch.kind {
            Some(ChannelKind::Actor) if bunch.open => _ = self.others.remove(&bunch.channel),
            Some(ChannelKind::Actor) | None => {}
            Some(_) => _ = self.others.insert(bunch.channel),
        }
        if cx.sender == Side::Client {
            return;
        }
        if bunch.inline_exports || !bunch.exports.is_empty() {
            self.objects.learn(bunch, cx);
        }
        if bunch.open && self.is_actor(bunch) {
            self.closed.retain(|&channel| channel != bunch.channel);
            self.forget(bunch.channel);
            let actor = self.describe(bunch, cx);
            self.actor_bytes += actor.bytes();
            self.actors.insert(bunch.channel, actor);
        }
        self.closed.extend(bunch.close.map(|_| bunch.channel));
    }

    fn describe(&self, bunch: &WholeBunch, cx: &Context) -> OpenActor {
        let opening = bunch.actor_opening(cx);
        let name = opening.and_then(|it| self.name_of(&it.archetype.unwrap_or(it.actor)));
        let name = name.map(|name| class_name(&name));
        let mut bytes = name.iter().flat_map(|name| name.bytes());
        OpenActor {
            is_plain: bytes.all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
            name,
            is_controller: bunch.frame(cx).is_ok_and(|content| content.player.is_some()),
        }
    }

    fn forget(&mut self, channel: ChannelIndex) {
        self.actor_bytes -= self.actors.remove(&channel).map_or(0, |actor| actor.bytes());
    }
}

/// The archetype of most actors is their class's default object.
fn class_name(archetype: &str) -> Box<str> {
    let name = archetype.strip_prefix("Default__").unwrap_or(archetype);
    if name.len() <= MAX_NAME {
        name.into()
    } else {
        name.chars().take(MAX_NAME).collect::<String>().into()
    }
}
