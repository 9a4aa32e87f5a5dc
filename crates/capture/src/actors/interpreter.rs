//! The typed properties and calls of one row.

use std::fmt;
use std::ops::Range;

use serde::Serialize;
use uewire_codec::DecodeError;
use uewire_codec::actor::{ActorBunch, Block, Handle, NetField};
use uewire_codec::schema::{Property, ReadError, Rpc, Value};
use uewire_proto::WholeBunch;

use super::world::{ClassIndex, World};
use super::{HashMap, Inferred, Schemas};
use crate::{ConversationId, Row, inert};

/// Reads the actor bunches of each row by their classes.
///
/// A row is read with the evidence up to its own end. The [`Tracker`](super::Tracker) also uses what
/// comes later.
#[derive(Debug, Default)]
pub struct Interpreter {
    schemas: Schemas,
    worlds: HashMap<ConversationId, World>,
}

/// A whole bunch on an actor channel.
#[derive(Debug)]
#[non_exhaustive]
pub struct TypedBunch<'a> {
    /// The bunch.
    pub bunch: &'a WholeBunch,
    /// Its opening and its blocks, or why it does not split into those.
    pub content: Result<ActorBunch<'a>, DecodeError>,
    /// What each of those blocks holds.
    pub blocks: Vec<TypedBlock<'a>>,
}

/// What a block holds, as far as its class is known. Nothing is read in a redacted row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypedBlock<'a> {
    /// The name of its class, not escaped. A static object's class has the object's name.
    pub class: Option<&'a str>,
    /// What has been inferred of that class so far.
    pub inferred: Inferred,
    /// Its properties, up to the first that is unknown or does not read.
    pub properties: Vec<TypedProperty<'a>>,
    /// The handle at which they stop, if the class lacks it.
    pub unknown_handle: Option<Handle>,
    /// Its fields, if the properties were read to their end and the fields end at the last bit.
    pub calls: Vec<Call<'a>>,
    /// How many bits follow all that.
    pub unread: usize,
}

/// One property in a block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TypedProperty<'a> {
    /// Its handle, name and type.
    pub property: &'a Property,
    /// Its value.
    pub value: Value,
    /// Where its handle and value stand in the bunch's payload.
    pub bits: Range<usize>,
}

/// One field in a block, most often an RPC.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Its index and its content.
    pub field: NetField<'static>,
    /// Its RPC, if the class knows the index.
    pub rpc: Option<&'a Rpc>,
    /// Its parameters, if their types are known and they read. See [`Rpc::decode`].
    pub parameters: Option<Vec<Option<Value>>>,
    /// Where its index, length and content stand in the bunch's payload.
    pub bits: Range<usize>,
}

impl TypedProperty<'_> {
    /// The value as JSON has it.
    pub fn json(&self) -> impl Serialize {
        self.property.ty.json(&self.value)
    }

    /// The name and the value, as one line that is safe for a terminal.
    pub fn text(&self) -> impl fmt::Display {
        format!("{} = {}", self.property.name.escape_debug(), inert::to_text(&self.json()))
    }
}

impl Call<'_> {
    /// The parameters as JSON has them.
    pub fn json(&self) -> Option<impl Serialize> {
        Some(self.rpc?.json(self.parameters.as_ref()?))
    }

    /// The index, the length and what is known of the RPC, as one line that is safe for a terminal.
    pub fn text(&self) -> impl fmt::Display {
        let mut text = format!("{}, {} bits", self.field.index, self.field.bits.len());
        text.extend(self.rpc.map(|rpc| format!(": {}", rpc.name.escape_debug())));
        text.extend(self.json().map(|parameters| format!(" {}", inert::to_text(&parameters))));
        text
    }
}

impl Interpreter {
    /// An interpreter that has seen no row.
    pub fn new(schemas: Schemas) -> Self {
        Self { schemas, worlds: HashMap::default() }
    }

    /// Learns from a row, and reads its [actor bunches](Row::actor_bunches). Give it every row once, in order.
    pub fn read<'a>(&'a mut self, row: &'a Row<'_>) -> Vec<TypedBunch<'a>> {
        let Self { schemas, worlds } = self;
        let world =
            worlds.entry(row.conversation.id).or_insert_with(|| World::new(schemas, &row.cx));
        world.begin_row(row, schemas);
        let learnt = Vec::from_iter(row.actor_bunches().map(|bunch| {
            let content = bunch.frame(&row.cx);
            let mut classes = Vec::new();
            world.learn(bunch, content.as_ref().ok(), row, &mut classes);
            (bunch, content, classes)
        }));
        let world = &*world;
        Vec::from_iter(learnt.into_iter().map(|(bunch, content, classes)| {
            let blocks = content.iter().flat_map(|content| &content.blocks).zip(classes);
            let blocks =
                blocks.map(|(block, class)| read_block(world, class, block, row)).collect();
            TypedBunch { bunch, content, blocks }
        }))
    }

    /// Frees what is known of a conversation that has [ended](crate::Output::Ended).
    pub fn end(&mut self, conversation: ConversationId) {
        self.worlds.remove(&conversation);
    }
}

fn read_block<'a>(
    world: &'a World,
    class: ClassIndex,
    block: &Block<'_>,
    row: &Row<'_>,
) -> TypedBlock<'a> {
    let mut typed = TypedBlock {
        class: world.class(class).name.as_deref(),
        inferred: world.class(class).inferred(),
        properties: Vec::new(),
        unknown_handle: None,
        calls: Vec::new(),
        unread: block.payload.len(),
    };
    if row.is_redacted() {
        return typed;
    }
    let layout = world.layout(class);
    let mut reader = layout.reader(block, &row.cx);
    // The first handle follows the checksum flag.
    let mut start = reader.unread().offset() + 1;
    let has_ended = loop {
        match reader.next_property() {
            Ok(Some((property, value))) => {
                let end = reader.unread().offset();
                typed.properties.push(TypedProperty { property, value, bits: start..end });
                start = end;
            }
            Err(ReadError::UnknownHandle(handle)) => {
                typed.unknown_handle = Some(handle);
                break false;
            }
            other => break other.is_ok(),
        }
    };
    let rest = reader.unread();
    typed.unread = rest.len();
    start = rest.offset();
    let fields = if block.has_properties { layout.after_properties(rest) } else { Some(rest) };
    for field in fields.filter(|_| has_ended).and_then(|it| layout.fields(it)).into_iter().flatten()
    {
        let end = field.bits.cursor().offset() + field.bits.len();
        let rpc = layout.rpc(field.index, row.cx.sender);
        let parameters = rpc.and_then(|rpc| rpc.decode(&field, &row.cx).ok());
        typed.calls.push(Call { field: field.into_owned(), rpc, parameters, bits: start..end });
        typed.unread = 0;
        start = end;
    }
    typed
}
