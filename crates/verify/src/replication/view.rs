//! What one client has been told, and what it may yet be told.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::player::ClientPlayerEvent;

use super::{Verdict, require};

/// The properties that scenarios set. The player layer sets all others itself.
pub(super) const GAME_PROPERTIES: [&str; 4] = ["Health", "Armour", "Motto", "Friend"];

/// An actor's values, by the property's name.
pub(super) type Values = BTreeMap<String, Value>;

#[derive(Debug, Default)]
pub(super) struct View {
    /// The actors that are open, with their latest values.
    pub open: BTreeMap<NetGuid, Values>,
    /// How many values have been told of each actor.
    pub told: BTreeMap<NetGuid, u32>,
    /// How many references have been resolved.
    pub resolved: u32,
    /// The values that each property has had in this client's sight, from the last one told.
    allowed: BTreeMap<NetGuid, BTreeMap<String, VecDeque<Value>>>,
    /// The properties that each actor had when it first came into sight.
    in_opening: BTreeMap<NetGuid, Vec<String>>,
    /// The references, each a holder and a property, whose actor has just opened.
    resolving: BTreeSet<(NetGuid, String)>,
}

impl View {
    /// Notes that an actor with these values has come into sight.
    pub fn allow_actor(&mut self, actor: NetGuid, values: &Values) {
        self.in_opening.entry(actor).or_insert_with(|| values.keys().cloned().collect());
        values.iter().for_each(|(name, value)| self.allow_value(actor, name, value));
    }

    pub fn allow_value(&mut self, actor: NetGuid, name: &str, value: &Value) {
        let allowed = self.allowed.entry(actor).or_default();
        allowed.entry(name.into()).or_default().push_back(value.clone());
    }

    pub fn value(&self, actor: NetGuid, name: &str) -> Option<&Value> {
        self.open.get(&actor)?.get(name)
    }

    pub fn take(&mut self, event: &ClientPlayerEvent) -> Verdict {
        use ClientPlayerEvent as E;
        match event {
            E::Controller { actor, .. } => self.opened(actor.id),
            E::ActorOpened { actor, .. } => {
                let is_allowed = self.in_opening.contains_key(&actor.id);
                require(is_allowed, || "P14: an actor opened that the client may not see".into())?;
                self.opened(actor.id)
            }
            E::ActorClosed { actor, .. } => {
                require(self.open.remove(actor).is_some(), || "P4: it was not open".into())
            }
            E::Property { actor, name, value, .. } => self.changed(*actor, name, value),
            E::Resolved { actor, name, target, .. } => {
                self.resolved += 1;
                let is_due = self.resolving.remove(&(*actor, name.clone()));
                let is_named = self.value(*actor, name).and_then(Value::as_object) == Some(*target);
                require(is_due && is_named, || "P15: no such reference was waiting".into())
            }
            E::Block { actor, .. } if self.in_opening.contains_key(actor) => {
                Err("P6: a block of a known class came out unread".into())
            }
            _ => Ok(()),
        }
    }

    fn opened(&mut self, actor: NetGuid) -> Verdict {
        for (holder, values) in &self.open {
            let references = values.iter().filter(|(_, value)| value.as_object() == Some(actor));
            self.resolving.extend(references.map(|(name, _)| (*holder, name.clone())));
        }
        let was_open = self.open.insert(actor, Values::new()).is_some();
        require(!was_open, || "P14: an actor opened before its close".into())
    }

    fn changed(&mut self, actor: NetGuid, name: &str, value: &Value) -> Verdict {
        let values = self.open.get_mut(&actor).ok_or("P4: a value of an actor that is not open")?;
        values.insert(name.into(), value.clone());
        *self.told.entry(actor).or_default() += 1;
        if GAME_PROPERTIES.contains(&name) {
            let allowed = self.allowed.entry(actor).or_default().entry(name.into()).or_default();
            let passed = allowed.iter().position(|it| it == value);
            allowed.drain(..passed.ok_or("P13: an older value, or one set out of sight (P14)")?);
        }
        Ok(())
    }

    /// Checks what must hold once all the events of one moment have been taken.
    pub fn finish_moment(&self) -> Verdict {
        require(self.resolving.is_empty(), || format!("P15: not resolved: {:?}", self.resolving))?;
        for (actor, values) in &self.open {
            let mut names = self.in_opening.get(actor).into_iter().flatten();
            if let Some(name) = names.find(|name| !values.contains_key(*name)) {
                return Err(format!("P12: {actor} opened without {name}"));
            }
        }
        Ok(())
    }
}
