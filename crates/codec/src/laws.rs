//! The two laws of the codec, as checks that tests and fuzz targets call.
//!
//! 1. A value encodes, and decodes to itself.
//! 2. Whatever decodes encodes to the same bits.
//!
//! # Panics
//!
//! Each check panics, saying what differs, when its law is broken.

mod actor;
mod schema;

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt::Debug;

use nom::Input;

pub use self::actor::{actor_bunch_survives, actor_payload_survives, fields_survive, rpc_survives};
pub use self::schema::{block_survives, call_survives, properties_survive};
use crate::actor::Exports;
use crate::bits::{self, BitBuf, Bits, CowBits, Cursor, Writer};
use crate::message::Messages;
use crate::packet::Record;
use crate::primitive::Wire;
use crate::url::Url;
use crate::{Context, Datagram, Field, Profile};

/// The first law for a datagram. Returns its bytes.
#[track_caller]
pub fn datagram_survives(datagram: &Datagram<'_>, cx: &Context) -> Vec<u8> {
    let mut bytes = Vec::new();
    assert_eq!(datagram.encode(cx, &mut bytes), Ok(()), "encoding {datagram:?} in {cx:?}");
    assert_eq!(
        Datagram::decode(&bytes, cx).as_ref(),
        Ok(datagram),
        "decoding {bytes:02x?} in {cx:?}"
    );
    bytes
}

/// The second law for a datagram, which also holds for its owned form and for its dissection.
/// Returns whether the bytes decode.
#[track_caller]
pub fn datagram_bytes_survive(bytes: &[u8], cx: &Context) -> bool {
    let decoded = Datagram::decode(bytes, cx);
    assert_eq!(
        Datagram::dissect(bytes, cx, fields_tile(bytes.len() * 8)),
        decoded,
        "dissecting {bytes:02x?} in {cx:?}"
    );
    match decoded {
        Ok(datagram) => {
            assert_eq!(datagram_survives(&datagram, cx), bytes, "encoding {datagram:?} in {cx:?}");
            assert_eq!(datagram.clone().into_owned(), datagram);
            if let Datagram::Packet(packet) = &datagram {
                let bunches =
                    packet.records.iter().filter(|record| matches!(record, Record::Bunch(_)));
                assert!(
                    packet.bunches().map(Record::Bunch).eq(bunches),
                    "walking {packet:?} in {cx:?}"
                );
                // With little room, some headers are kept and the others are read again.
                let mut headers = [None; 3];
                let Ok(Datagram::Packet(kept)) = Datagram::decode_with(bytes, cx, &mut headers)
                else {
                    panic!("keeping the headers of {packet:?} in {cx:?}")
                };
                assert!(kept.bunches().eq(packet.bunches()), "keeping {packet:?} in {cx:?}");
                assert_eq!(packet.bunches().count(), packet.records.bunch_count());
                assert_eq!(
                    packet.inline_acks().count(),
                    packet.records.iter().count() - packet.bunches().count()
                );
            }
            true
        }
        Err(error) => {
            assert!(error.bit <= bytes.len() * 8, "{error} is outside {bytes:02x?}");
            false
        }
    }
}

/// The first law for control messages. Returns their payload.
#[track_caller]
pub fn messages_survive(messages: &Messages, cx: &Context) -> BitBuf {
    let payload = messages
        .encode(cx)
        .unwrap_or_else(|error| panic!("{error}: encoding {messages:?} in {cx:?}"));
    assert_eq!(Messages::decode(&payload, cx).as_ref(), Ok(messages), "in {cx:?}");
    payload
}

/// The second law for the payload of a control bunch. Returns whether it decodes.
#[track_caller]
pub fn message_bits_survive(payload: &Bits, cx: &Context) -> bool {
    let decoded = Messages::decode(payload, cx);
    assert_eq!(
        Messages::dissect(payload, cx, fields_tile(payload.len())),
        decoded,
        "dissecting {:?} in {cx:?}",
        CowBits::from(payload)
    );
    decoded
        .inspect(|messages| {
            let again = CowBits::from(messages_survive(messages, cx));
            assert_eq!(again, payload.into(), "encoding {messages:?} in {cx:?}");
        })
        .is_ok()
}

/// The first law for a block of exports. Returns its bits.
#[track_caller]
pub fn exports_survive(exports: &Exports, cx: &Context) -> BitBuf {
    let bits = exports
        .encode(cx)
        .unwrap_or_else(|error| panic!("{error}: encoding {exports:?} in {cx:?}"));
    assert_eq!(Exports::decode(&bits, cx).as_ref(), Ok(exports), "in {cx:?}");
    bits
}

/// The second law for bits read as exports. Returns whether they decode.
#[track_caller]
pub fn export_bits_survive(bits: &Bits, cx: &Context) -> bool {
    let decoded = Exports::decode(bits, cx);
    decoded.inspect(|exports| assert_eq!(exports_survive(exports, cx), bits, "in {cx:?}")).is_ok()
}

/// The first law for a primitive, written `offset` bits, up to 64, into `buffer`.
#[track_caller]
pub fn primitive_survives<'a, T>(value: &T, offset: u32, buffer: &'a mut Vec<u8>, cx: &Context)
where
    T: Wire<'a> + PartialEq + Debug,
{
    buffer.clear();
    let mut out = Writer::new(buffer);
    out.uint(u64::MAX, offset);
    let start = out.len();
    assert_eq!(value.write(&mut out, cx), Ok(()), "encoding {value:?} in {cx:?}");
    let end = out.len();
    drop(out);
    let read = T::read(Cursor::new(buffer).take(end).take_from(start), cx);
    assert_eq!(read.as_ref().map(|(rest, value)| (rest.len(), value)), Ok((0, value)), "in {cx:?}");
}

/// The second law for a primitive at the start of `input`. Returns whether one is there.
#[track_caller]
pub fn primitive_bits_survive<'a, T: Wire<'a> + Debug>(input: Cursor<'a>, cx: &Context) -> bool {
    let Ok((rest, value)) = T::read(input, cx) else { return false };
    let mut again = BitBuf::new();
    assert_eq!(
        bits::extend(&mut again, |out| value.write(out, cx)),
        Ok(()),
        "encoding {value:?} in {cx:?}"
    );
    assert_eq!(
        CowBits::from(again),
        input.take(input.len() - rest.len()).into(),
        "encoding {value:?} in {cx:?}"
    );
    true
}

/// A URL prints as a text that parses to itself.
#[track_caller]
pub fn url_survives(url: &Url) {
    let text = url.to_string();
    assert_eq!(text.parse().as_ref(), Ok(url), "parsing {text:?}");
}

/// A profile prints as a text that parses to itself.
#[track_caller]
pub fn profile_survives(profile: &Profile) {
    assert_eq!(profile.to_string().parse().as_ref(), Ok(profile));
}

/// Checks that fields follow each other from bit 0 without gap or overlap, and print no control character.
fn fields_tile(len: usize) -> impl FnMut(Field<'_>) {
    let mut next = 0;
    move |field| {
        // The terminators are not fields, so a suffix is placed by the end of the datagram.
        if field.layer == crate::Layer::Datagram && field.name == "suffix" {
            assert!(
                field.bits.start >= next && field.bits.end == len,
                "{field:?} should end {len} bits"
            );
            next = field.bits.start;
        }
        assert!(
            field.bits.start == next && field.bits.end <= len,
            "{field:?} should start at bit {next} of {len}"
        );
        assert!(
            !field.value.to_string().contains(char::is_control),
            "{field:?} is not safe to print"
        );
        next = field.bits.end;
    }
}
