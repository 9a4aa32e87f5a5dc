//! A row as a tree of fields, for views such as `uewire decode` and the Wireshark plugin.

use std::fmt;

use uewire_codec::actor::{ActorBunch, Block};
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::message::{Message, Messages};
use uewire_codec::primitive::{NetGuid, packed};
use uewire_codec::{Datagram, DecodeError, Field, Layer, bits};
use uewire_proto::WholeBunch;
use uewire_proto::observer::Observation;

use crate::actors::{Call, TypedBlock, TypedBunch, TypedProperty};
use crate::{Row, Undecoded};

/// A branch of the tree, or a leaf of the latest branch.
#[derive(Debug)]
pub enum Node<'a> {
    /// A new branch.
    Branch(Branch<'a>),
    /// A field on the wire.
    Field(&'a Field<'a>),
    /// An id and its path, if the capture has all of that. The path is not escaped.
    Export(NetGuid, Option<&'a str>),
    /// A property in a block.
    Property(&'a TypedProperty<'a>),
    /// A call in a block.
    Call(&'a Call<'a>),
}

/// A group of leaves. It displays as its title, in which text from the wire is escaped.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Branch<'a> {
    /// What the leaves make up.
    pub part: Part<'a>,
    /// The whole bunch from whose payload the bits of the leaves count. Without one, they count from
    /// the start of [`Row::payload`].
    pub within: Option<Within<'a>>,
}

/// A whole bunch that a row completes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Within<'a> {
    /// The bunch.
    pub bunch: &'a WholeBunch,
    /// Its place among the packet's bunches, from 0, unless it came in pieces or out of order.
    pub place: Option<usize>,
}

/// What a branch stands for. Numbers count from 1.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// A header, an inline ack, or whatever was being read at an error; and its number, or 0.
    Layer(Layer, u32),
    /// A bunch of the packet.
    Bunch {
        /// Its number.
        number: u32,
        /// Its channel.
        channel: ChannelIndex,
        /// What the channel is for, not escaped.
        name: Option<&'a str>,
        /// Whether it is a retransmission.
        is_resent: bool,
    },
    /// A control message.
    Message(&'a Message),
    /// The ids that a bunch gives a path.
    Exports,
    /// An actor bunch that does not split into blocks, and why. It has no leaves.
    Unframed(DecodeError),
    /// The opening of an actor.
    Opening {
        /// The path of its archetype or, for a static actor, its own. It is not escaped.
        path: Option<&'a str>,
        /// Whether it is a player controller.
        is_controller: bool,
    },
    /// What precedes the blocks of a bunch that does not open.
    Start,
    /// A content block, with its number before it and what it holds after it.
    Block(u32, &'a Block<'a>, &'a TypedBlock<'a>),
}

impl Branch<'_> {
    /// The channel that it belongs to, if it belongs to one.
    pub fn channel(&self) -> Option<ChannelIndex> {
        match self.part {
            Part::Bunch { channel, .. } => Some(channel),
            _ => self.within.map(|within| within.bunch.channel),
        }
    }

    /// The words that lead its title, if they are worth emphasis.
    pub fn subject(&self) -> Option<&'static str> {
        match self.part {
            Part::Message(message) => Some(message.name()),
            Part::Opening { is_controller: true, .. } => Some("player controller"),
            Part::Opening { .. } => Some("actor"),
            _ => None,
        }
    }
}

impl fmt::Display for Branch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channel = self.channel().unwrap_or(ChannelIndex::CONTROL);
        f.write_str(self.subject().unwrap_or_default())?;
        match self.part {
            Part::Layer(layer, 0) => layer.fmt(f),
            Part::Layer(layer, number) => write!(f, "{layer} {number}"),
            Part::Bunch { number, name, is_resent, .. } => {
                write!(f, "bunch {number}, channel {channel}")?;
                // Escaping goes a character at a time, which a large capture would feel.
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
                match name {
                    Some(name) if name.bytes().all(is_plain) => write!(f, ": {name}")?,
                    Some(name) => write!(f, ": {}", name.escape_debug())?,
                    None => {}
                }
                f.write_str(if is_resent { " (resent)" } else { "" })
            }
            Part::Message(_) => match self.within.and_then(|within| within.place) {
                Some(place) => write!(f, ", in the payload of bunch {}", place + 1),
                None => {
                    f.write_str(", in the payload of a bunch that came in pieces or out of order")
                }
            },
            Part::Exports => write!(f, "exports on channel {channel}"),
            Part::Unframed(error) => write!(f, "channel {channel} stays raw: {error}"),
            Part::Opening { path, .. } => {
                write!(f, " opens on channel {channel}: {}", shown_path(path))
            }
            Part::Start => write!(f, "start of the payload on channel {channel}"),
            Part::Block(number, block, typed) => {
                write!(f, "block {number} on channel {channel}: ")?;
                match block.target.subobject() {
                    None => f.write_str("the actor")?,
                    Some(object) if block.target.has_payload() => write!(f, "sub-object {object}")?,
                    Some(object) => write!(f, "sub-object {object} is deleted")?,
                }
                typed.class.iter().try_for_each(|name| write!(f, ", {}", name.escape_debug()))?;
                if !typed.inferred.is_empty() {
                    write!(f, " (inferred: {})", typed.inferred)?;
                }
                let Some(handle) = typed.unknown_handle else { return Ok(()) };
                write!(f, "; stops at the unknown handle {}", handle.0)?;
                write_unknown_value(block, typed.unread, f)
            }
        }
    }
}

/// Shows the bits behind an unknown handle as bytes of their own, in which a value can be recognised.
fn write_unknown_value(
    block: &Block<'_>,
    unread: usize,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    const MOST_SHOWN_BITS: usize = 128;
    let handle = block.payload.cursor().split(block.payload.len().saturating_sub(unread));
    let Some((rest, _)) = handle.and_then(|(rest, _)| packed(32)(rest).ok()) else { return Ok(()) };
    let shown = &rest.as_bits()[..rest.len().min(MOST_SHOWN_BITS)];
    let more = if shown.len() < rest.len() { "…" } else { "" };
    write!(f, ", before {} bits: {}{more}", rest.len(), hex::encode(bits::to_bytes(shown)))
}

/// An object's path in quotes and escaped, or words that say that it is missing.
pub fn shown_path(path: Option<&str>) -> String {
    path.map_or("(its path is not in the capture)".into(), |path| format!("{path:?}"))
}

/// Tells where one layer, ack, bunch, message or block ends and the next begins.
#[derive(Default)]
struct Boundary(Option<(Layer, u32)>);

impl Boundary {
    fn is_crossed_by(&mut self, field: &Field<'_>) -> bool {
        self.0.replace((field.layer, field.item)) != self.0
    }
}

/// The item of `list` that a field's number names.
fn item_of<'a, T>(list: &'a [T], field: &Field<'_>) -> Option<&'a T> {
    list.get((field.item as usize).checked_sub(1)?)
}

impl Row<'_> {
    /// Tells `visit` of the datagram's fields, then of the control messages that it completes, and
    /// then of the actor bunches that it completes. An [`Interpreter`](crate::actors::Interpreter)
    /// gives those as `actors`.
    pub fn dissect(&self, actors: &[TypedBunch<'_>], mut visit: impl FnMut(Node<'_>)) {
        if !matches!(self.datagram, Err(Undecoded::Cut(_))) {
            self.dissect_datagram(&mut visit);
        }
        for observation in self.observations {
            if let Observation::Bunch { bunch, place, messages: Some(messages), .. } = observation {
                let within = Within { bunch, place: *place };
                self.dissect_messages(within, messages.as_ref().ok(), &mut visit);
            }
        }
        let places = self.observations.iter().filter_map(|observation| match observation {
            Observation::Bunch { bunch, place, .. } if self.names.is_actor(bunch) => Some(*place),
            _ => None,
        });
        for (typed, place) in actors.iter().zip(places) {
            self.dissect_actor(Within { bunch: typed.bunch, place }, typed, &mut visit);
        }
    }

    fn dissect_datagram(&self, visit: &mut impl FnMut(Node<'_>)) {
        let bunches: Vec<Bunch<'_>> = match &self.datagram {
            Ok(Datagram::Packet(packet)) => packet.bunches().collect(),
            _ => Vec::new(),
        };
        let mut boundary = Boundary::default();
        // The row has the result already.
        _ = Datagram::dissect(self.payload(), &self.cx, |field| {
            if boundary.is_crossed_by(&field) {
                let part = match item_of(&bunches, &field).filter(|_| field.layer == Layer::Bunch) {
                    Some(bunch) => Part::Bunch {
                        number: field.item,
                        channel: bunch.channel,
                        name: self.names.get(bunch.channel),
                        is_resent: self
                            .observations
                            .contains(&Observation::Resent(field.item as usize - 1)),
                    },
                    None => Part::Layer(field.layer, field.item),
                };
                visit(Node::Branch(Branch { part, within: None }));
            }
            visit(Node::Field(&field));
        });
    }

    fn dissect_messages(
        &self,
        within: Within<'_>,
        messages: Option<&Messages>,
        visit: &mut impl FnMut(Node<'_>),
    ) {
        let mut boundary = Boundary::default();
        _ = Messages::dissect(&within.bunch.payload, &self.cx, |field| {
            if boundary.is_crossed_by(&field) {
                let message = messages.and_then(|messages| item_of(&messages.list, &field));
                let part = message
                    .map_or(Part::Layer(field.layer, field.item), |it| Part::Message(&it.body));
                visit(Node::Branch(Branch { part, within: Some(within) }));
            }
            visit(Node::Field(&field));
        });
    }

    fn dissect_actor(
        &self,
        within: Within<'_>,
        typed: &TypedBunch<'_>,
        visit: &mut impl FnMut(Node<'_>),
    ) {
        let bunch = within.bunch;
        let branch = |part| Node::Branch(Branch { part, within: Some(within) });
        for (index, (id, path)) in self.exports(bunch).enumerate() {
            if index == 0 {
                visit(branch(Part::Exports));
            }
            visit(Node::Export(id, path.as_deref()));
        }
        let content = match &typed.content {
            Ok(content) => content,
            Err(error) => return visit(branch(Part::Unframed(*error))),
        };
        let path = content.opening.as_ref().and_then(|opening| {
            self.names.package_map().path(opening.archetype.as_ref().unwrap_or(&opening.actor))
        });
        let start = match content.opening {
            Some(_) => {
                Part::Opening { path: path.as_deref(), is_controller: content.player.is_some() }
            }
            None => Part::Start,
        };

        let mut boundary = Boundary::default();
        _ = ActorBunch::dissect((&bunch.payload).into(), content.layout(), &self.cx, |field| {
            let block = item_of(&content.blocks, &field).zip(item_of(&typed.blocks, &field));
            if boundary.is_crossed_by(&field) {
                let part =
                    block.map_or(start, |(block, typed)| Part::Block(field.item, block, typed));
                visit(Node::Branch(Branch { part, within: Some(within) }));
            }
            visit(Node::Field(&field));
            if let Some((_, typed)) = block.filter(|_| field.name == "payload") {
                typed.properties.iter().for_each(|property| visit(Node::Property(property)));
                typed.calls.iter().for_each(|call| visit(Node::Call(call)));
            }
        });
    }
}
