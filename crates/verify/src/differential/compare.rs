//! Gives the same bits to both codecs, and reports the first field in which they differ.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;

use uewire_codec::actor::{ActorBunch, Exports, Layout};
use uewire_codec::bits::{self, Bits, CowBits, Cursor};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::Messages;
use uewire_codec::primitive::{Guid, Name, NetGuid, NetStr, PlayerId, Wire};
use uewire_codec::{Context, Datagram, Limits, Profile, Side};

use super::fields;
use crate::reference::{self, Reader, Refusal, Sender, Value};

/// Both codecs must refuse this datagram, or read the same fields from it.
///
/// # Panics
///
/// If they do not, or if the context's limits are not the default ones, which the spec gives.
pub fn same_datagram(bytes: &[u8], cx: &Context) {
    let ours = Datagram::decode(bytes, cx).map(|datagram| fields::datagram(&datagram, cx));
    let expected = reference::datagram(&dialect(cx), sender(cx), bytes).map(Value::Fields);
    agree("datagram", ours, expected, Bits::from_slice(bytes), cx);
}

/// As [`same_datagram`], for the payload of a whole control bunch.
pub fn same_messages(payload: &Bits, cx: &Context) {
    let ours = Messages::decode(payload, cx).map(|messages| fields::messages(&messages));
    let expected = reference::messages(&dialect(cx), sender(cx), payload).map(Value::Fields);
    agree("payload", ours, expected, payload, cx);
}

/// Reads the bits as exports, and as the start of an actor's bunch with any flags.
pub(super) fn same_actor(bits: &Bits, cx: &Context) {
    let start = Reader { bits, profile: &dialect(cx) };
    let mut reader = start;
    let expected = reader.exports().map(|mut exports| {
        exports.insert("rest", reader.rest());
        Value::Fields(exports)
    });
    let ours = Exports::decode(bits, cx).map(|exports| fields::exports(&exports));
    agree("exports", ours, expected, bits, cx);

    let aligned = bits::copy(bits);
    for (must_be_mapped, opens) in [(false, true), (true, false), (true, true)] {
        let mut layout = Layout::default();
        layout.must_be_mapped = must_be_mapped;
        layout.open = opens;
        let ours = ActorBunch::decode_start(Cursor::from(&aligned), layout, cx);
        let expected = { start }.actor_start(must_be_mapped, opens).map(Value::Fields);
        agree("actor", ours.map(|start| fields::actor_start(&start).finish()), expected, bits, cx);
    }
}

/// Reads the start of the bits as each primitive in turn.
pub(super) fn same_primitives(bits: &Bits, cx: &Context) {
    let aligned = bits::copy(bits);
    let input = Cursor::from(&aligned);
    let max_string = dialect(cx).number("max-string");
    same_primitive("string", input, cx, |it: &NetStr<'_>| fields::string(it), |it| it.string());
    same_primitive("name", input, cx, |it: &Name<'_>| fields::name(it), |it| it.name());
    same_primitive::<PlayerId>("id", input, cx, fields::player_id, |it| it.player_id(max_string));
    same_primitive::<Guid>("guid", input, cx, fields::guid, |it| it.guid());
    let object_id = |reader: &mut Reader<'_>| reader.object_id().map(Value::from);
    same_primitive("object id", input, cx, |id: &NetGuid| id.0.into(), object_id);
    let channel = |reader: &mut Reader<'_>| reader.channel().map(Value::from);
    same_primitive("channel", input, cx, |it: &ChannelIndex| fields::number(it.0), channel);

    if let Ok((_, string)) = NetStr::read(input, cx) {
        super::derived::string_text(&string);
    }
    if let Ok((_, id)) = PlayerId::read(input, cx) {
        super::derived::player_id_text(&id);
    }
}

pub(super) fn same_primitive<'a, T: Wire<'a>>(
    what: &str,
    input: Cursor<'a>,
    cx: &Context,
    describe: impl Fn(&T) -> Value,
    read: impl Fn(&mut Reader<'_>) -> Result<Value, Refusal>,
) {
    let with_rest = |value: Value, left: usize| {
        Value::Fields([("value", value), ("bits_left", fields::number(left as u64))].into())
    };
    let ours = T::read(input, cx).map(|(rest, value)| with_rest(describe(&value), rest.len()));
    let mut reader = Reader { bits: input.as_bits(), profile: &dialect(cx) };
    let expected = read(&mut reader).map(|value| with_rest(value, reader.bits.len()));
    agree(what, ours, expected, input.as_bits(), cx);
}

pub(super) fn sender(cx: &Context) -> Sender {
    match cx.sender {
        Side::Client => Sender::Client,
        Side::Server => Sender::Server,
    }
}

/// The reference codec's reading of the profile's text. One input mostly stays with one profile, so
/// the last is kept.
pub(super) fn dialect(cx: &Context) -> Rc<reference::Profile> {
    thread_local! {
        static LAST: RefCell<Option<(Profile, Rc<reference::Profile>)>> = const { RefCell::new(None) };
    }
    assert_eq!(cx.limits, Limits::default(), "the reference codec knows only the default limits");
    LAST.with_borrow_mut(|last| {
        last.take_if(|(profile, _)| *profile != cx.profile);
        let (_, dialect) = last.get_or_insert_with(|| {
            let dialect = reference::Profile::parse(&cx.profile.to_string())
                .unwrap_or_else(|refusal| panic!("{}: {refusal}", cx.profile));
            super::derived::features(&cx.profile, &dialect);
            (cx.profile, Rc::new(dialect))
        });
        Rc::clone(dialect)
    })
}

pub(super) fn agree(
    what: &str,
    ours: Result<Value, impl Display>,
    expected: Result<Value, Refusal>,
    bits: &Bits,
    cx: &Context,
) {
    let difference = match (ours, expected) {
        (Err(_), Err(_)) => return,
        (Ok(ours), Ok(expected)) if ours == expected => return,
        (Ok(ours), Ok(expected)) => first_difference(Some(&ours), Some(&expected)),
        (Ok(_), Err(refusal)) => format!(": the codec reads it, but by the spec {refusal}"),
        (Err(error), Ok(_)) => format!(": valid by the spec, but the codec says: {error}"),
    };
    panic!(
        "the codec differs from the reference codec in {what}{difference}\nfrom a {} under {}: {:?}",
        cx.sender,
        cx.profile,
        CowBits::from(bits)
    );
}

/// The path to the first field in which two unequal values differ, and what each has there.
fn first_difference(ours: Option<&Value>, expected: Option<&Value>) -> String {
    let inner = match (ours, expected) {
        (Some(Value::Fields(ours)), Some(Value::Fields(expected))) => {
            let mut names = ours.keys().chain(expected.keys());
            let name = names.find(|name| ours.get(*name) != expected.get(*name));
            name.map(|name| (format!(".{name}"), ours.get(name), expected.get(name)))
        }
        (Some(Value::List(ours)), Some(Value::List(expected))) => {
            let at =
                (0..ours.len().max(expected.len())).find(|&at| ours.get(at) != expected.get(at));
            at.map(|at| (format!("[{at}]"), ours.get(at), expected.get(at)))
        }
        _ => None,
    };
    match inner {
        Some((step, ours, expected)) => step + &first_difference(ours, expected),
        None => format!(": expected {}, got {}", show(expected), show(ours)),
    }
}

fn show(value: Option<&Value>) -> String {
    match value {
        None => "nothing".into(),
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::Word(word)) => (*word).into(),
        Some(Value::Bits(bits)) => format!("{:?}", CowBits::from(bits)),
        Some(Value::Narrow(units)) => format!("the bytes {units:02x?}"),
        Some(Value::Wide(units)) => format!("the UTF-16 units {units:04x?}"),
        Some(Value::List(items)) => format!("a list of {}", items.len()),
        Some(Value::Fields(fields)) => format!("the fields {:?}", fields.keys()),
    }
}
