//! What each actor channel is for, from the exports that the server has sent.

use std::collections::HashMap;
use std::sync::Arc;

use uewire_codec::Context;
use uewire_codec::actor::{ActorStart, Exports, ObjectRef};
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::primitive::NetGuid;
use uewire_proto::WholeBunch;

/// Past this many bytes of names, no more objects are learnt.
const MAX_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 64;

/// The names of a conversation's open actor channels. They are text from the wire, not escaped.
#[derive(Clone, Debug, Default)]
pub struct ChannelNames {
    objects: HashMap<NetGuid, Arc<str>>,
    channels: HashMap<ChannelIndex, Arc<str>>,
    /// Channels that the present datagram closes, which keep their names until the next.
    closed: Vec<ChannelIndex>,
    bytes: usize,
}

impl ChannelNames {
    /// The class of a spawned actor, or the name of one that is part of the map.
    pub fn get(&self, channel: ChannelIndex) -> Option<&str> {
        self.channels.get(&channel).map(|name| &**name)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes + self.channels.len() * ENTRY_BYTES
    }

    pub(crate) fn begin_datagram(&mut self) {
        for channel in self.closed.drain(..) {
            self.channels.remove(&channel);
        }
    }

    /// Takes a whole bunch of the server's. What does not parse just leaves a channel unnamed.
    pub(crate) fn learn(&mut self, bunch: &WholeBunch, cx: &Context) {
        let pieces = bunch
            .exports
            .iter()
            .filter(|export| !export.custom)
            .flat_map(|export| Exports::decode(&export.bits, cx));
        let inline =
            bunch.inline_exports.then(|| Exports::decode(&bunch.payload, cx).ok()).flatten();
        pieces
            .chain(inline.clone())
            .flat_map(|exports| exports.objects)
            .flatten()
            .for_each(|object| self.learn_object(&object));

        if bunch.open && bunch.kind == Some(ChannelKind::Actor) {
            let payload = inline.as_ref().map_or(&bunch.payload, |exports| &exports.rest);
            let opening = ActorStart::decode(payload, bunch.must_be_mapped, true, cx)
                .ok()
                .and_then(|start| start.opening);
            self.closed.retain(|&channel| channel != bunch.channel);
            match opening.and_then(|opening| {
                self.name_of(opening.archetype.as_ref().unwrap_or(&opening.actor))
            }) {
                Some(name) => self.channels.insert(bunch.channel, name),
                None => self.channels.remove(&bunch.channel),
            };
        }
        self.closed.extend(bunch.close.map(|_| bunch.channel));
    }

    fn learn_object(&mut self, object: &ObjectRef) {
        let Some(path) = &object.path else { return };
        self.learn_object(&path.outer);
        if self.bytes < MAX_BYTES && !self.objects.contains_key(&object.guid) {
            let name = short(&path.name.text());
            self.bytes += ENTRY_BYTES + name.len();
            self.objects.insert(object.guid, name);
        }
    }

    fn name_of(&self, object: &ObjectRef) -> Option<Arc<str>> {
        object
            .path
            .as_ref()
            .map(|path| short(&path.name.text()))
            .or_else(|| self.objects.get(&object.guid).cloned())
    }
}

/// The archetype of most actors is their class's default object.
fn short(name: &str) -> Arc<str> {
    name.strip_prefix("Default__").unwrap_or(name).chars().take(256).collect::<String>().into()
}
