//! Gives both codecs the same bits as a whole actor bunch, a block's payload, and each value type.

use uewire_codec::actor::{
    ActorBunch, Block, ControllerRpc, FieldBound, Layout, NetField, NetFields, PropertyReader,
    RpcTable, SpawnVector, StockRpc, Target,
};
use uewire_codec::bits::{self, Bits, Cursor};
use uewire_codec::url::TravelType;
use uewire_codec::value::{
    Array, Enum, Movement, NetQuantize, NetQuantize100, Quantized, Rotator, Text, TextHistory,
    UnitVector, Vector,
};
use uewire_codec::{Context, DecodeError};

use super::compare::{agree, dialect, same_primitive, sender};
use super::fields::{self, Builder, list, number, object, raw, string};
use crate::reference::{Reader, Told, Value};

/// Both codecs must refuse this payload of a whole actor bunch, or read the same fields from it.
///
/// # Panics
///
/// If they do not.
pub fn same_actor_bunch(payload: &Bits, layout: Layout, cx: &Context) {
    let told = Told {
        sender: sender(cx),
        exports: layout.exports,
        must_be_mapped: layout.must_be_mapped,
        opens: layout.open,
        controller: layout.controller,
    };
    let expected = Reader { bits: payload, profile: &dialect(cx) }.actor_bunch(told);
    let aligned = bits::copy(payload);
    let ours = ActorBunch::decode(Cursor::from(&aligned), layout, cx);
    agree("bunch", ours.map(|it| bunch(&it)), expected.map(Value::Fields), payload, cx);
}

/// Reads the bits as everything that an actor channel can hold.
pub(super) fn same_blocks(bits: &Bits, cx: &Context) {
    for flags in [0b0000, 0b0010, 0b0100, 0b0101, 0b0110, 0b1100, 0b1111] {
        let mut layout = Layout::default();
        layout.exports = flags & 1 != 0;
        layout.must_be_mapped = flags & 2 != 0;
        layout.open = flags & 4 != 0;
        layout.controller = flags & 8 != 0;
        same_actor_bunch(bits, layout, cx);
    }
    let aligned = bits::copy(bits);
    let input = Cursor::from(&aligned);
    same_payloads(input, cx);
    same_values(input, cx);
}

fn same_payloads(input: Cursor<'_>, cx: &Context) {
    let bits = input.as_bits();
    let start = Reader { bits, profile: &dialect(cx) };
    for (has_properties, bound) in [(false, 0), (false, 94), (false, 205), (true, 3)] {
        let expected = { start }.payload(has_properties.then_some(8), bound as usize);
        agree("payload", payload(input, has_properties, FieldBound(bound), cx), expected, bits, cx);
    }
    let table = RpcTable::UE_5_7;
    for (kind, index) in StockRpc::ALL.iter().filter_map(|&it| Some((it, table.index(it)?))) {
        let field = NetField { index, bits: input.into() };
        if let Some(ours) = ControllerRpc::decode(&field, &table, cx).transpose() {
            let expected = { start }.parameters(kind.name());
            agree(kind.name(), ours.map(|rpc| parameters(&rpc)), expected, bits, cx);
        }
    }
}

fn same_values(input: Cursor<'_>, cx: &Context) {
    let signed = |width| move |reader: &mut Reader<'_>| reader.signed(width).map(Value::Number);
    let unsigned = |width| move |reader: &mut Reader<'_>| reader.uint(width).map(Value::from);
    same_primitive("i8", input, cx, |it: &i8| number(*it), signed(8));
    same_primitive("i16", input, cx, |it: &i16| number(*it), signed(16));
    same_primitive("i64", input, cx, |it: &i64| number(*it), signed(64));
    same_primitive("f32", input, cx, |it: &f32| number(it.to_bits()), unsigned(32));
    same_primitive("f64", input, cx, |it: &f64| number(it.to_bits()), unsigned(64));
    same_primitive("role", input, cx, |it: &Enum<4>| number(it.0), |it| it.enum_value(4));
    same_primitive("enum", input, cx, |it: &Enum<7>| number(it.0), |it| it.enum_value(7));
    same_primitive("vector", input, cx, vector, |it| it.plain_vector());
    same_primitive("unit", input, cx, |it: &UnitVector| floats(it.get()), |it| it.unit_vector());
    same_primitive("rotator", input, cx, |it: &Rotator| floats(it.degrees()), |it| it.rotator(16));
    same_primitive::<NetQuantize>("ones", input, cx, quantized, |it| it.quantized(1, 20));
    same_primitive::<NetQuantize100>("hundredths", input, cx, quantized, |it| {
        it.quantized(100, 30)
    });
    same_primitive("text", input, cx, text, |it| it.text());
    same_primitive("movement", input, cx, movement, |it| it.movement(100, 8, 1));
    let bytes = |array: &Array<u8>| list(array.0.iter().copied(), number);
    same_primitive("array", input, cx, bytes, |it| it.array(|it| Ok(it.uint(8)?.into())));
}

fn bunch(bunch: &ActorBunch<'_>) -> Value {
    let out = &mut fields::actor_start(bunch);
    if let Some(transform) = &bunch.transform {
        out.set("location", transform.location.map(spawn_vector));
        out.set("rotation", transform.rotation.map(|it| floats(it.degrees())));
        out.set("scale", transform.scale.map(spawn_vector));
        out.set("velocity", transform.velocity.map(spawn_vector));
    }
    if let Some(player) = bunch.player {
        out.number("player_index", player.index);
        out.set("first_id", player.first_id.map(number));
        out.set("second_id", player.second_id.map(number));
    }
    out.set("blocks", list(&bunch.blocks, block)).finish()
}

fn block(block: &Block<'_>) -> Value {
    let out = &mut Builder::default();
    out.number("has_properties", block.has_properties);
    out.set("subobject", block.target.subobject().map(object));
    out.set("payload", block.target.has_payload().then(|| raw(&block.payload)));
    match &block.target {
        Target::Created { class, outer, .. } => {
            out.set("class", object(class)).set("outer", outer.as_ref().map(object))
        }
        Target::Deleted(_) => out.number("deleted", true),
        Target::Destroyed { reason, .. } => out.number("destroyed", *reason),
        _ => out,
    }
    .finish()
}

/// Any properties, each taken for a byte, and then the fields.
fn payload(
    input: Cursor<'_>,
    has_properties: bool,
    bound: FieldBound,
    cx: &Context,
) -> Result<Value, DecodeError> {
    let out = &mut Builder::default();
    let mut items = Vec::new();
    let mut fields = NetFields::new(input, bound);
    if has_properties {
        let mut reader = PropertyReader::new(input, cx)?;
        while let Some(handle) = reader.next_handle()? {
            items.push(
                out.number("handle", handle.0).number("value", reader.read::<u8>()?).finish(),
            );
        }
        fields = reader.into_fields(bound);
    }
    for field in fields {
        let field = field?;
        items.push(out.number("index", field.index.0).set("bits", raw(&field.bits)).finish());
    }
    Ok(Value::List(items))
}

fn parameters(rpc: &ControllerRpc) -> Value {
    use ControllerRpc as R;
    let out = &mut Builder::default();
    match rpc {
        R::ClientRestart { pawn } | R::ServerAcknowledgePossession { pawn } => {
            out.set("pawn", pawn.as_ref().map(object))
        }
        R::ClientWasKicked { reason } | R::ClientReturnToMainMenuWithTextReason { reason } => {
            out.set("reason", reason.as_ref().map(text))
        }
        R::ServerNotifyLoadedWorld { world } => out.set("world", world.as_ref().map(fields::name)),
        R::ClientTravelInternal { url, travel_type, seamless, map_guid } => {
            let word = travel_type.map(|how| match how {
                TravelType::Absolute => "Absolute",
                TravelType::Partial => "Partial",
                TravelType::Relative => "Relative",
            });
            out.set("url", url.as_ref().map(string)).set("type", word.map(Value::Word));
            out.number("seamless", *seamless).set("guid", map_guid.as_ref().map(fields::guid))
        }
        _ => out.set("rpc", Value::Word("an RPC that the comparison does not know")),
    }
    .finish()
}

pub(super) fn floats(components: [f64; 3]) -> Value {
    list(components, |component| number(component.to_bits()))
}

pub(super) fn vector(vector: &Vector) -> Value {
    let out = &mut Builder::default();
    match *vector {
        Vector::Single(components) => out.set("f32", list(components, |it| number(it.to_bits()))),
        Vector::Double(components) => out.set("f64", floats(components)),
    }
    .finish()
}

fn quantized<const SCALE: u32, const LIMIT: u32>(value: &Quantized<SCALE, LIMIT>) -> Value {
    match value {
        Quantized::Floats(floats) => vector(floats),
        _ => floats(value.get()),
    }
}

fn spawn_vector(value: SpawnVector) -> Value {
    match value {
        SpawnVector::Quantized(it) => quantized(&it),
        SpawnVector::Plain(it) => vector(&it),
    }
}

pub(super) fn text(text: &Text) -> Value {
    let out = &mut Builder::default();
    out.number("flags", text.flags);
    match &text.history {
        TextHistory::Base { namespace, key, source } => {
            out.set("namespace", string(namespace)).set("key", string(key));
            out.set("source", string(source))
        }
        TextHistory::Invariant(it) => out.set("string", string(it)),
        _ => out,
    }
    .finish()
}

fn movement(movement: &Movement) -> Value {
    movement_of(movement, quantized, movement.rotation.degrees(), quantized)
}

pub(super) fn movement_of<L, R, V>(
    movement: &Movement<L, R, V>,
    location: fn(&L) -> Value,
    degrees: [f64; 3],
    rate: fn(&V) -> Value,
) -> Value {
    Builder::default()
        .number("asleep", movement.asleep)
        .set("location", location(&movement.location))
        .set("rotation", floats(degrees))
        .set("velocity", rate(&movement.velocity))
        .set("angular_velocity", movement.angular_velocity.as_ref().map(rate))
        .set("frame", movement.frame.map(number))
        .set("handle", movement.handle.map(number))
        .set("acceleration", movement.acceleration.as_ref().map(rate))
        .finish()
}
