//! The actors that one server has had.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use uewire_proto::codec::primitive::NetGuid;
use uewire_sim::report::{Checked, require};

use super::view::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Of the one class that the game's schema adds.
    Hero,
    /// Of a class that the schema lacks.
    Unknown,
    Controller,
    PlayerState,
}

/// Who can see an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    OneClient,
    /// Those to whom it is shown.
    Chosen,
    Everyone,
}

#[derive(Debug)]
pub(crate) struct Actor {
    pub kind: Kind,
    pub reach: Reach,
    /// The path of its archetype.
    pub path: String,
    /// The first component of its location.
    pub place: f64,
    pub is_owned: bool,
    pub is_alive: bool,
    /// The properties that the game has set.
    pub values: Values,
    pub possessor: Option<SocketAddr>,
    pub was_possessed: bool,
}

impl Actor {
    pub fn new(kind: Kind, reach: Reach, path: &str) -> Self {
        Self {
            kind,
            reach,
            path: path.into(),
            place: 0.0,
            is_owned: kind == Kind::Controller,
            is_alive: true,
            values: Values::new(),
            possessor: None,
            was_possessed: false,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Actors {
    all: BTreeMap<NetGuid, Actor>,
    /// Every id that an actor or a sub-object has had.
    ids: BTreeSet<NetGuid>,
}

impl Actors {
    pub fn get(&self, object: NetGuid) -> Option<&Actor> {
        self.all.get(&object)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NetGuid, &Actor)> + Clone {
        self.all.iter().map(|(&object, actor)| (object, actor))
    }

    pub fn check_new_id(&mut self, object: NetGuid) -> Checked {
        let is_new = self.ids.insert(object) && object.0 > 0 && object.0.is_multiple_of(2);
        require!("P2", is_new, "a new, even id", "{object}");
        Ok(())
    }

    pub(super) fn insert(&mut self, object: NetGuid, actor: Actor) -> Checked {
        self.all.insert(object, actor);
        self.check_new_id(object)
    }
}

impl Index<NetGuid> for Actors {
    type Output = Actor;

    fn index(&self, object: NetGuid) -> &Actor {
        &self.all[&object]
    }
}

impl IndexMut<NetGuid> for Actors {
    fn index_mut(&mut self, object: NetGuid) -> &mut Actor {
        self.all.get_mut(&object).expect("only an actor that was spawned is named")
    }
}
