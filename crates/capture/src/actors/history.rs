//! The blocks of one actor, read into its last values, its track and its counts.
//!
//! Evidence for a class may come after the blocks that it explains, so blocks wait in a backlog of
//! bounded size and are read as late as that allows.

use std::collections::BTreeMap;
use std::time::Duration;

use uewire_codec::actor::{Block, FieldIndex, Handle, Target};
use uewire_codec::bits::{self, BitBuf, Cursor, Writer};
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Property, ReadError, Scale, Value};
use uewire_codec::{Context, Profile, Side};
use uewire_proto::player::PlayerConfig;

use super::movement::factor;
use super::world::{ClassIndex, World};
use super::{Actor, Object, Position, strings};

/// The backlog is read when it has this many blocks, or this many bytes.
const BACKLOG_BLOCKS: usize = 256;
const BACKLOG_BYTES: usize = 16 << 10;
/// How many partly read blocks are kept for a parent that may yet be recognised.
const MAX_LEFTOVERS: usize = 16;

/// How many of an actor's first blocks are looked at again. They have its references.
const RECONSIDERED: usize = 3;

/// When and from whom a block came, and what it is about.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub frame: u64,
    pub time: Option<Duration>,
    pub sender: Side,
    pub class: ClassIndex,
    /// How many times the actor had been opened again.
    pub reopenings: u32,
}

#[derive(Debug)]
struct Waiting {
    arrival: Arrival,
    subobject: Option<NetGuid>,
    has_properties: bool,
    /// Where its payload starts among the backlog's bytes, and its length in bits.
    start: usize,
    len: usize,
}

/// A block that was read up to a handle that `Actor` lacks.
#[derive(Debug)]
struct Leftover {
    handle: Handle,
    payload: BitBuf,
}

/// The values and calls of an actor or a sub-object.
#[derive(Debug)]
struct State {
    class: ClassIndex,
    /// By rising handle.
    properties: Vec<(Property, Value)>,
    /// For each index, how often the client and the server have sent it.
    calls: BTreeMap<FieldIndex, [u64; 2]>,
}

#[derive(Debug)]
pub(super) struct History {
    backlog: Vec<Waiting>,
    bytes: Vec<u8>,
    /// The first, which has the whole state, and the latest of each other shape.
    leftovers: Vec<Leftover>,
    own: State,
    subobjects: BTreeMap<NetGuid, State>,
    track: Vec<Position>,
    /// The scale with which the track was read, and the `reopenings` of its last point.
    track_end: Option<(Scale, u32)>,
    /// Each with the frame in which it was first seen, and its place among those found.
    strings: BTreeMap<String, (u64, usize)>,
    player_state: Option<NetGuid>,
    /// Whether no more evidence can come.
    has_ended: bool,
}

impl Waiting {
    fn block<'a>(&self, bytes: &'a [u8]) -> Block<'a> {
        let rest = Cursor::new(&bytes[self.start..]);
        Block::new(Target::Actor, self.has_properties, rest.split(self.len).map_or(rest, |it| it.1))
    }
}

impl State {
    fn new(class: ClassIndex) -> Self {
        Self { class, properties: Vec::new(), calls: BTreeMap::new() }
    }

    fn set(&mut self, property: &Property, value: Value) {
        match self.properties.binary_search_by_key(&property.handle, |(it, _)| it.handle) {
            Ok(at) if self.properties[at].0.name == property.name => {
                self.properties[at].1.apply(value)
            }
            // The dialect was corrected, and the handle has another meaning.
            Ok(at) => self.properties[at] = (property.clone(), value),
            Err(at) => self.properties.insert(at, (property.clone(), value)),
        }
    }

    fn finish(self, id: Option<NetGuid>, world: &World) -> Object {
        let layout = world.layout(self.class);
        let mut rpcs = BTreeMap::new();
        for (index, counts) in self.calls {
            for (sender, count) in
                [Side::Client, Side::Server].into_iter().zip(counts).filter(|it| it.1 > 0)
            {
                let name =
                    layout.rpc(index, sender).map_or(index.to_string(), |rpc| rpc.name.clone());
                *rpcs.entry(name).or_default() += count;
            }
        }
        let class = world.class(self.class);
        let name = class.name.as_deref().map(String::from);
        Object { id, class: name, inferred: class.inferred(), properties: self.properties, rpcs }
    }
}

impl History {
    pub fn new(class: ClassIndex) -> Self {
        Self {
            backlog: Vec::new(),
            bytes: Vec::new(),
            leftovers: Vec::new(),
            own: State::new(class),
            subobjects: BTreeMap::new(),
            track: Vec::new(),
            track_end: None,
            strings: BTreeMap::new(),
            player_state: None,
            has_ended: false,
        }
    }

    pub fn push(&mut self, block: &Block<'_>, arrival: Arrival, world: &World, profile: &Profile) {
        if block.payload.is_empty() {
            return;
        }
        let start = self.bytes.len();
        Writer::new(&mut self.bytes).copy(block.payload.cursor());
        let subobject = block.target.subobject().map(|object| object.guid);
        let (has_properties, len) = (block.has_properties, block.payload.len());
        self.backlog.push(Waiting { arrival, subobject, has_properties, start, len });
        if self.backlog.len() == BACKLOG_BLOCKS || self.bytes.len() >= BACKLOG_BYTES {
            self.read_backlog(world, profile);
        }
    }

    /// Has `world` look again at the oldest blocks of the actor's own properties that still wait.
    pub fn reconsider(&self, id: Option<NetGuid>, world: &mut World, profile: &Profile) {
        let own = self.backlog.iter().filter(|it| it.subobject.is_none() && it.has_properties);
        for waiting in own.take(RECONSIDERED) {
            let Arrival { class, sender, .. } = waiting.arrival;
            world.reconsider(
                class,
                &waiting.block(&self.bytes),
                id,
                &Context::new(*profile, sender),
            );
        }
    }

    /// Takes bits that no schema reads.
    pub fn find_strings(&mut self, bits: Cursor<'_>, frame: u64) {
        strings::find(bits, |text| {
            let place = self.strings.len();
            self.strings.entry(text).or_insert((frame, place));
        });
    }

    /// Fills in what the blocks say of the actor, and gives the latest PlayerState that it has referred to.
    pub fn finish(
        mut self,
        actor: &mut Actor,
        world: &World,
        profile: &Profile,
    ) -> Option<NetGuid> {
        self.has_ended = true;
        self.read_backlog(world, profile);
        let layout = world.layout(self.own.class);
        actor.stock_class = layout.stock_class();
        actor.object = self.own.finish(actor.object.id, world);
        // The name became private in 4.19.
        let old_name =
            || actor.object.property("PlayerName").filter(|_| layout.is_a("PlayerState"));
        actor.name = actor
            .object
            .property(PlayerConfig::PLAYER_NAME)
            .or_else(old_name)
            .and_then(Value::text);
        actor.track = self.track;
        let mut strings = Vec::from_iter(self.strings);
        strings.sort_by_key(|&(_, order)| order);
        actor.strings = strings.into_iter().map(|(text, _)| text).collect();
        actor.subobjects =
            self.subobjects.into_iter().map(|(id, it)| it.finish(Some(id), world)).collect();
        self.player_state
    }

    fn read_backlog(&mut self, world: &World, profile: &Profile) {
        self.revise(world, profile);
        let (mut backlog, mut bytes) =
            (std::mem::take(&mut self.backlog), std::mem::take(&mut self.bytes));
        for waiting in backlog.drain(..) {
            let cx = Context::new(*profile, waiting.arrival.sender);
            self.read(&waiting.block(&bytes), waiting.subobject, waiting.arrival, world, &cx);
        }
        bytes.clear();
        (self.backlog, self.bytes) = (backlog, bytes);
    }

    /// Brings what was read from earlier backlogs up to the present evidence.
    fn revise(&mut self, world: &World, profile: &Profile) {
        let class = world.class(self.own.class);
        if let Some(((old, _), precision)) = self.track_end.as_mut().zip(class.inferred().movement)
            && *old != precision.location
        {
            let rescale = |value: f64| (value * factor(*old)).round() / factor(precision.location);
            self.track.iter_mut().for_each(|point| point.location = point.location.map(rescale));
            *old = precision.location;
            for (_, value) in &mut self.own.properties {
                if let Value::Movement(movement) = value {
                    movement.location.scale = precision.location;
                }
            }
        }
        if class.lacks_parent() {
            return;
        }
        let cx = Context::new(*profile, Side::Server);
        for Leftover { handle, payload } in std::mem::take(&mut self.leftovers) {
            let block = Block::new(Target::Actor, true, &payload);
            let mut reader = world.layout(self.own.class).reader(&block, &cx);
            while let Ok(Some((property, value))) = reader.next_property() {
                if property.handle >= handle {
                    value.text().iter().for_each(|text| _ = self.strings.remove(text));
                    self.set_own(property, value);
                }
            }
        }
    }

    fn read(
        &mut self,
        block: &Block<'_>,
        subobject: Option<NetGuid>,
        arrival: Arrival,
        world: &World,
        cx: &Context,
    ) {
        let layout = world.layout(arrival.class);
        let mut reader = layout.reader(block, cx);
        let stop = loop {
            match reader.next_property() {
                Ok(Some((property, value))) if subobject.is_some() => {
                    self.state(subobject, arrival.class).set(property, value);
                }
                Ok(Some((property, value))) => {
                    if let Value::Movement(movement) = &value {
                        let end =
                            self.track_end.replace((movement.location.scale, arrival.reopenings));
                        let after_gap =
                            end.is_some_and(|(_, reopenings)| reopenings != arrival.reopenings);
                        let Arrival { frame, time, .. } = arrival;
                        self.track.push(Position {
                            frame,
                            time,
                            location: movement.location.get(),
                            after_gap,
                        });
                    }
                    self.set_own(property, value);
                }
                other => break other.err(),
            }
        };
        if let Some(ReadError::UnknownHandle(handle)) = stop
            && !self.has_ended
            && world.class(arrival.class).lacks_parent()
        {
            self.keep_leftover(handle, block.payload.cursor());
        }
        let rest = reader.unread();
        let Some(fields) = stop.is_none().then(|| layout.fields(rest)).flatten() else {
            return self.find_strings(rest, arrival.frame);
        };
        for field in fields {
            let counts = self.state(subobject, arrival.class).calls.entry(field.index).or_default();
            counts[usize::from(cx.sender == Side::Server)] += 1;
            // Looking for a string is quicker than reading the parameters, and seldom finds one.
            let mut has_string = false;
            strings::find(field.bits.cursor(), |_| has_string = true);
            let is_read = || {
                layout.rpc(field.index, cx.sender).is_some_and(|rpc| rpc.decode(&field, cx).is_ok())
            };
            if has_string && !is_read() {
                self.find_strings(field.bits.cursor(), arrival.frame);
            }
        }
    }

    fn state(&mut self, subobject: Option<NetGuid>, class: ClassIndex) -> &mut State {
        match subobject {
            Some(id) => self.subobjects.entry(id).or_insert_with(|| State::new(class)),
            None => &mut self.own,
        }
    }

    fn set_own(&mut self, property: &Property, value: Value) {
        // A pawn that dies loses its PlayerState, and its track is still that player's.
        if let Some(id) = value.as_object().filter(|id| id.0 != 0 && property.name == "PlayerState")
        {
            self.player_state = Some(id);
        }
        self.own.set(property, value);
    }

    fn keep_leftover(&mut self, handle: Handle, payload: Cursor<'_>) {
        let is_alike = |old: &Leftover| old.handle == handle && old.payload.len() == payload.len();
        let replaced = (1..self.leftovers.len()).find(|&at| is_alike(&self.leftovers[at]));
        let replaced = replaced.or((self.leftovers.len() == MAX_LEFTOVERS).then_some(1));
        let mut copy = replaced.map(|at| self.leftovers.remove(at).payload).unwrap_or_default();
        copy.clear();
        bits::append(&mut copy, payload);
        self.leftovers.push(Leftover { handle, payload: copy });
    }
}
