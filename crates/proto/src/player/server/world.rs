//! The server's actors and the values of their properties, whoever sees them.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use uewire_codec::actor::{Block, Handle, Target};
use uewire_codec::bits::{self, BitBuf};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Class, ClassId, Schema, Value, write_properties};
use uewire_codec::{Context, EncodeError};

use crate::player::{PlayerError, PropertyKey, Spawn};
use crate::{CallError, ConnectionId, WholeBunch};

/// Counts the changes to one actor. The default is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(u64);

#[derive(Clone, Debug)]
struct Stored {
    handle: Handle,
    value: Value,
    changed_in: Version,
}

#[derive(Clone, Debug)]
pub(super) struct WorldActor {
    /// What it opens as. An actor that was spawned on one client has opened already, and has none.
    pub spawn: Option<Box<Spawn>>,
    pub class: Option<ClassId>,
    /// Who sees it, unless it is for everyone.
    pub viewers: Option<BTreeSet<ConnectionId>>,
    pub version: Version,
    /// The properties that have been set, by rising handle.
    properties: Vec<Stored>,
    /// Whether it is in the world's `changed`.
    is_changed: bool,
    /// The latest update that was encoded, and the versions that it leads from and to. Most clients
    /// are equally up to date, so they share it.
    update: WholeBunch,
    update_spans: (Version, Version),
}

impl WorldActor {
    pub fn get(&self, handle: Handle) -> Option<&Value> {
        let at = self.properties.binary_search_by_key(&handle, |stored| stored.handle).ok()?;
        Some(&self.properties[at].value)
    }

    /// Replaces `payload` with the properties that have changed after `since`.
    fn write_changes(
        &self,
        since: Version,
        class: Class<'_>,
        payload: &mut BitBuf,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        let changed = self.properties.iter().filter(|stored| stored.changed_in > since);
        let pairs =
            changed.filter_map(|stored| Some((class.property(stored.handle)?, &stored.value)));
        payload.clear();
        bits::extend(payload, |out| write_properties(pairs, out, cx))
    }
}

#[derive(Clone, Debug)]
pub(super) struct World {
    pub actors: BTreeMap<NetGuid, WorldActor>,
    /// The actors that are for everyone, so that a join need not look at the others.
    pub public: BTreeSet<NetGuid>,
    /// The actors that have changed since their viewers were last told.
    changed: Vec<NetGuid>,
    last_id: NetGuid,
    /// Working space that holds nothing between calls.
    scratch: BitBuf,
    cx: Context,
    max_value_bytes: usize,
}

impl World {
    pub fn new(cx: Context, bunch_bytes: usize) -> Self {
        Self {
            actors: BTreeMap::new(),
            public: BTreeSet::new(),
            changed: Vec::new(),
            last_id: NetGuid(0),
            scratch: BitBuf::new(),
            cx,
            max_value_bytes: bunch_bytes / 2,
        }
    }

    /// An id for a spawned object. It is even, and the same on every client (P2).
    pub fn new_id(&mut self) -> NetGuid {
        self.last_id.0 += 2;
        self.last_id
    }

    pub fn insert(
        &mut self,
        object: NetGuid,
        spawn: Option<Box<Spawn>>,
        class: Option<ClassId>,
        viewers: Option<BTreeSet<ConnectionId>>,
    ) {
        self.public.extend(viewers.is_none().then_some(object));
        let actor = WorldActor {
            spawn,
            class,
            viewers,
            version: Version::default(),
            properties: Vec::new(),
            is_changed: false,
            update: WholeBunch::unreliable(ChannelIndex::CONTROL, BitBuf::new()),
            update_spans: Default::default(),
        };
        self.actors.insert(object, actor);
    }

    pub fn remove(&mut self, object: NetGuid) -> Option<WorldActor> {
        self.public.remove(&object);
        self.actors.remove(&object)
    }

    /// Notes that a client no longer sees an actor. One that was spawned on that client alone is gone.
    pub fn remove_viewer(&mut self, object: NetGuid, viewer: ConnectionId) {
        let Some(actor) = self.actors.get_mut(&object) else { return };
        let was_viewer = actor.viewers.as_mut().is_some_and(|viewers| viewers.remove(&viewer));
        if was_viewer && actor.spawn.is_none() {
            self.remove(object);
        }
    }

    pub fn class<'s>(&self, object: NetGuid, schema: &'s Schema) -> Result<Class<'s>, PlayerError> {
        let actor = self.actors.get(&object).ok_or(PlayerError::NoSuchActor)?;
        actor.class.and_then(|class| schema.get(class)).ok_or(PlayerError::UnknownClass)
    }

    pub fn set(
        &mut self,
        object: NetGuid,
        key: PropertyKey<'_>,
        value: Value,
        schema: &Schema,
    ) -> Result<(), PlayerError> {
        let property = key.find(self.class(object, schema)?).ok_or(PlayerError::UnknownProperty)?;
        let value = property.ty.fit(value, &self.cx.profile).map_err(EncodeError::from)?;
        let actor = self.actors.get_mut(&object).ok_or(PlayerError::NoSuchActor)?;
        if actor.get(property.handle) == Some(&value) {
            return Ok(());
        }
        // A value that could never be sent is refused now, while the caller can still be told.
        self.scratch.clear();
        bits::extend(&mut self.scratch, |out| {
            write_properties([(property, &value)], out, &self.cx)
        })?;
        if self.scratch.len() / 8 > self.max_value_bytes {
            return Err(CallError::TooLarge.into());
        }

        actor.version.0 += 1;
        let stored = Stored { handle: property.handle, value, changed_in: actor.version };
        match actor.properties.binary_search_by_key(&stored.handle, |stored| stored.handle) {
            Ok(at) => actor.properties[at] = stored,
            Err(at) => actor.properties.insert(at, stored),
        }
        if !core::mem::replace(&mut actor.is_changed, true) {
            self.changed.push(object);
        }
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Gives each actor that has changed since the last call, and who sees it.
    pub fn take_changes(&mut self, mut tell: impl FnMut(NetGuid, Option<&BTreeSet<ConnectionId>>)) {
        for object in self.changed.drain(..) {
            if let Some(actor) = self.actors.get_mut(&object) {
                actor.is_changed = false;
                tell(object, actor.viewers.as_ref());
            }
        }
    }

    /// A shared actor as it opens now, with all its properties, and their version.
    pub fn opening(
        &self,
        object: NetGuid,
        schema: &Schema,
    ) -> Result<(Spawn, Version), PlayerError> {
        let actor = self.actors.get(&object).ok_or(PlayerError::NoSuchActor)?;
        let mut spawn = Spawn::clone(actor.spawn.as_ref().ok_or(PlayerError::NotShared)?);
        if !actor.properties.is_empty() {
            let mut payload = BitBuf::new();
            actor.write_changes(
                Version::default(),
                self.class(object, schema)?,
                &mut payload,
                &self.cx,
            )?;
            spawn.blocks.push(Block::new(Target::Actor, true, payload));
        }
        Ok((spawn, actor.version))
    }

    /// The bunch that brings a client from `since` to the present version; `None` if it is there.
    /// The caller fills in the channel.
    pub fn update(
        &mut self,
        object: NetGuid,
        since: Version,
        schema: &Schema,
    ) -> Result<Option<(&mut WholeBunch, Version)>, EncodeError> {
        let Some(actor) = self.actors.get_mut(&object).filter(|actor| actor.version > since) else {
            return Ok(None);
        };
        if actor.update_spans != (since, actor.version) {
            let Some(class) = actor.class.and_then(|class| schema.get(class)) else {
                return Ok(None);
            };
            actor.write_changes(since, class, &mut self.scratch, &self.cx)?;
            let block = Block::new(Target::Actor, true, &self.scratch);
            actor.update.payload.clear();
            bits::extend(&mut actor.update.payload, |out| block.write(out, &self.cx))?;
            actor.update_spans = (since, actor.version);
        }
        Ok(Some((&mut actor.update, actor.version)))
    }
}
