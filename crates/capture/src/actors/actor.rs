//! What a capture shows of one actor, and its row of JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Property, Value};

use super::Inferred;
use crate::ConversationId;

/// One actor of one conversation. It serialises as a row of `uewire actors --json`.
///
/// All its text is from the wire, and is not escaped.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Actor {
    /// Its conversation.
    pub conversation: ConversationId,
    /// The channel on which it was first seen.
    pub channel: ChannelIndex,
    /// Its id, class, properties and calls.
    #[serde(flatten)]
    pub object: Object,
    /// The nearest stock class that it is known or inferred to derive from.
    pub stock_class: Option<&'static str>,
    /// The name of the player, if it is a PlayerState.
    pub name: Option<String>,
    /// The name in the latest PlayerState that it has referred to, as a pawn or a controller does.
    pub player: Option<String>,
    /// The frame of its first opening, if the capture has that.
    pub opened: Option<u64>,
    /// The frame in which the server closed its channel, unless it was opened again.
    pub closed: Option<u64>,
    /// Where it was spawned.
    pub spawn_location: Option<[f64; 3]>,
    /// Its replicated movement.
    pub track: Vec<Position>,
    /// The strings in what no schema reads, each once, in the order of their first frames.
    pub strings: Vec<String>,
    /// Those of its sub-objects of which a property or a call was read.
    pub subobjects: Vec<Object>,
}

/// The state of an actor or a sub-object.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Object {
    /// Its id; `None` for an actor whose opening is not in the capture.
    pub id: Option<NetGuid>,
    /// The name of its class, if the capture has that. A static object's class has the object's name.
    pub class: Option<String>,
    /// What was inferred of that class.
    pub inferred: Inferred,
    /// The last value of each property, by rising handle.
    #[serde(serialize_with = "by_name")]
    pub properties: Vec<(Property, Value)>,
    /// How often each field was sent, by its RPC's name or else by its index.
    pub rpcs: BTreeMap<String, u64>,
}

/// One point of a track.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Position {
    /// The frame that brought it.
    pub frame: u64,
    /// The time of that frame. A transcript has none.
    #[serde(serialize_with = "as_seconds")]
    pub time: Option<Duration>,
    /// X, Y and Z in the engine's units, which are centimetres.
    pub location: [f64; 3],
    /// Whether the actor's channel was closed between the previous point and this one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_gap: bool,
}

impl Object {
    /// The last value of the property with this name.
    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|(property, _)| property.name == name).map(|(_, value)| value)
    }
}

fn as_seconds<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    // One division gives the float that is nearest to the decimal, which `as_secs_f64` does not.
    time.map(|time| time.as_nanos() as f64 / 1e9).serialize(serializer)
}

/// A table that flattens structs repeats names, so a later one gets its handle added.
fn by_name<S: Serializer>(list: &[(Property, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    let mut names = std::collections::BTreeSet::new();
    serializer.collect_map(list.iter().map(|(Property { name, handle, ty, .. }, value)| {
        let key = if names.insert(name) { name.clone() } else { format!("{name}#{}", handle.0) };
        (key, ty.json(value))
    }))
}
