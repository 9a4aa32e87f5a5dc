//! The actors and the values that one client has been told of, and those that it may yet be.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_sim::report::{Checked, broken, require};

/// The properties that scenarios set. The player layer sets all others itself.
pub(crate) const GAME_PROPERTIES: [&str; 4] = ["Health", "Armour", "Motto", "Friend"];

/// An actor's values, by the property's name.
pub(crate) type Values = BTreeMap<String, Value>;

#[derive(Debug, Default)]
pub(crate) struct View {
    /// The actors that are open, with their latest values.
    pub open: BTreeMap<NetGuid, Values>,
    /// The latest channel of every actor that has been open.
    pub channels: BTreeMap<NetGuid, ChannelIndex>,
    /// The controller and the pawn, while they are open.
    pub controller: Option<NetGuid>,
    pub pawn: Option<NetGuid>,
    /// How many values have been told of each actor.
    pub told: BTreeMap<NetGuid, u32>,
    /// How many more times each actor may open.
    openings: BTreeMap<NetGuid, u32>,
    /// The values that each property has had in this client's sight, from the last one told.
    allowed: BTreeMap<NetGuid, BTreeMap<String, VecDeque<Value>>>,
    /// The properties that each actor had when it first came into sight.
    in_opening: BTreeMap<NetGuid, Vec<String>>,
    /// The references, each a holder and a property, whose actor has just opened.
    resolving: BTreeSet<(NetGuid, String)>,
}

impl View {
    /// Notes that an actor with these values has come into sight.
    pub(super) fn allow_actor(&mut self, actor: NetGuid, values: &Values) {
        *self.openings.entry(actor).or_default() += 1;
        self.in_opening.entry(actor).or_insert_with(|| values.keys().cloned().collect());
        values.iter().for_each(|(name, value)| self.allow_value(actor, name, value));
    }

    pub(super) fn allow_value(&mut self, actor: NetGuid, name: &str, value: &Value) {
        let allowed = self.allowed.entry(actor).or_default();
        allowed.entry(name.into()).or_default().push_back(value.clone());
    }

    pub(super) fn value(&self, actor: NetGuid, name: &str) -> Option<&Value> {
        self.open.get(&actor)?.get(name)
    }

    pub(super) fn check_open(&self, actor: NetGuid) -> Checked {
        require!("P4", self.open.contains_key(&actor), "nothing of a closed actor", "{actor}");
        Ok(())
    }

    pub(super) fn opened(&mut self, actor: NetGuid, channel: ChannelIndex) -> Checked {
        let openings = self.openings.entry(actor).or_default();
        require!("P14", *openings > 0, "one opening each time that it is shown", "{actor}");
        *openings -= 1;
        for (holder, values) in &self.open {
            let references = values.iter().filter(|(_, value)| value.as_object() == Some(actor));
            self.resolving.extend(references.map(|(name, _)| (*holder, name.clone())));
        }
        self.channels.insert(actor, channel);
        let was_open = self.open.insert(actor, Values::new()).is_some();
        require!("P14", !was_open, "the close of {actor} first", "another opening");
        Ok(())
    }

    pub(super) fn closed(&mut self, actor: NetGuid) -> Checked {
        self.check_open(actor)?;
        self.open.remove(&actor);
        self.controller.take_if(|controller| *controller == actor);
        self.pawn.take_if(|pawn| *pawn == actor);
        Ok(())
    }

    pub(super) fn changed(&mut self, actor: NetGuid, name: &str, value: &Value) -> Checked {
        self.check_open(actor)?;
        self.open.entry(actor).or_default().insert(name.into(), value.clone());
        *self.told.entry(actor).or_default() += 1;
        if GAME_PROPERTIES.contains(&name) {
            let allowed = self.allowed.entry(actor).or_default().entry(name.into()).or_default();
            let Some(passed) = allowed.iter().position(|it| it == value) else {
                return Err(broken!(
                    "P13",
                    "{name} of {actor} to be new, and set in sight",
                    "{value:?}"
                ));
            };
            allowed.drain(..passed);
        }
        Ok(())
    }

    pub(super) fn resolved(&mut self, actor: NetGuid, name: &str, target: NetGuid) -> Checked {
        let was_waiting = self.resolving.remove(&(actor, name.into()))
            && self.value(actor, name).and_then(Value::as_object) == Some(target);
        require!("P15", was_waiting, "a reference that waits", "{name} of {actor} to {target}");
        Ok(())
    }

    /// Checks what must hold once all the events of one moment have been taken.
    pub fn check_moment(&self) -> Checked {
        if let Some((actor, name)) = self.resolving.first() {
            return Err(broken!("P15", "{name} of {actor} to be resolved", "no event"));
        }
        for (actor, values) in &self.open {
            let mut names = self.in_opening.get(actor).into_iter().flatten();
            if let Some(name) = names.find(|name| !values.contains_key(*name)) {
                return Err(broken!("P12", "{actor} to open with {name}", "an opening without it"));
            }
        }
        Ok(())
    }
}
