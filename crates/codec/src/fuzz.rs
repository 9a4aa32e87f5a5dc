//! What the codec's fuzz targets run: both [laws] on one input.
//!
//! Each check first draws a context from its input. It then takes the rest three ways: as wire
//! bytes, as the choices of a [generator](generate), and as that value with a bit flipped.
//! The value is also offered to other dialects, and with one field changed at random: the writer
//! must refuse it, or it must read back.
//! It panics when a law is broken.
//!
//! The laws show only that the codec agrees with itself. So each check has a hidden `_with` form,
//! which hands all the bits that it reads or writes to a judge: `uewire-sim`'s reference codec.

mod blocks;

mod fast_paths;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Debug;
use core::net::{IpAddr, SocketAddr};

use arbitrary::Unstructured;
use nom::Input;

pub use self::blocks::{blocks, blocks_with};
use crate::actor::{ActorStart, Exports};
use crate::bits::{self, BitBuf, Bits, Cursor, Writer};
use crate::bunch::{ChannelIndex, ChannelKind};
use crate::cookie::{Cookie, Secret};
use crate::generate::perturb;
use crate::handshake::Timestamp;
use crate::message::Messages;
use crate::primitive::{self, Guid, Name, NetGuid, NetStr, PlayerId, Wire};
use crate::profile::Release;
use crate::url::{TravelType, Url};
use crate::{Build, Context, Datagram, EncodeFault, Profile, generate, laws};

/// A second opinion on bits of one sort, which need not be valid.
type Judge<'a, T> = &'a dyn Fn(&T, &Context);

fn split(data: &[u8]) -> (Context, &[u8], Unstructured<'_>) {
    let mut u = Unstructured::new(data);
    let cx = generate::context(&mut u);
    let rest = u.take_rest();
    (cx, rest, Unstructured::new(rest))
}

fn flip(bits: &mut Bits, u: &mut Unstructured<'_>) {
    if let Ok(index) = u.choose_index(bits.len()) {
        let old = bits[index];
        bits.set(index, !old);
    }
}

/// Choices from the end of the input, which the generators seldom reach.
fn from_the_end(wire: &[u8]) -> Vec<u8> {
    wire.iter().rev().take(32).copied().collect()
}

/// Four contexts close to `cx`.
fn neighbours(cx: &Context, wire: &[u8]) -> [Context; 4] {
    let choices = from_the_end(wire);
    let mut u = Unstructured::new(&choices);
    [(); 4].map(|()| generate::neighbour(&mut u, cx))
}

/// The cursor and the writer against bitvec; integers, strings, names and ids.
pub fn primitives(data: &[u8]) {
    primitives_with(data, &|_, _| {});
}

#[doc(hidden)]
pub fn primitives_with(data: &[u8], judge: Judge<'_, Bits>) {
    let (cx, wire, mut u) = split(data);
    laws::profile_survives(&cx.profile);
    fast_paths::cursor_and_writer_agree_with_bitvec(wire, &mut Unstructured::new(wire));
    fast_paths::copies_agree_with_bitvec(wire, &mut Unstructured::new(wire));

    let offset = u.int_in_range(0..=7).unwrap_or(0);
    let input = Cursor::new(wire).take_from(offset as usize + 8);
    judge(input.as_bits(), &cx);
    laws::primitive_bits_survive::<NetStr<'_>>(input, &cx);
    laws::primitive_bits_survive::<Name<'_>>(input, &cx);
    laws::primitive_bits_survive::<PlayerId>(input, &cx);
    laws::primitive_bits_survive::<NetGuid>(input, &cx);
    laws::primitive_bits_survive::<Guid>(input, &cx);
    laws::primitive_bits_survive::<ChannelIndex>(input, &cx);
    laws::primitive_bits_survive::<ChannelKind<'_>>(input, &cx);

    bounded_follows_its_definition(&mut u);
    judged_primitive(&generate::string(&mut u, &cx), offset, &mut Vec::new(), &cx, judge);
    judged_primitive(&generate::name(&mut u, &cx), offset, &mut Vec::new(), &cx, judge);
    judged_primitive(&generate::player_id(&mut u, &cx), offset, &mut Vec::new(), &cx, judge);
    judged_primitive(&generate::net_guid(&mut u, &cx), offset, &mut Vec::new(), &cx, judge);
    let id = perturb::player_id(&mut Unstructured::new(&from_the_end(wire)), &cx);
    if id.write(&mut Writer::new(&mut Vec::new()), &cx).is_ok() {
        judged_primitive(&id, offset, &mut Vec::new(), &cx, judge);
    }
    let text = generate::text(&mut u);
    assert_eq!(NetStr::new(&text).text(), text);
    assert_eq!(PlayerId::new(&text, &cx.profile).text(), text);
}

fn judged_primitive<'a, T: Wire<'a> + PartialEq + Debug>(
    value: &T,
    offset: u32,
    buffer: &'a mut Vec<u8>,
    cx: &Context,
    judge: Judge<'_, Bits>,
) {
    laws::primitive_survives(value, offset, buffer, cx);
    let mut written = BitBuf::new();
    assert_eq!(bits::extend(&mut written, |out| value.write(out, cx)), Ok(()));
    judge(&written, cx);
}

/// "The bit of weight w is present only while the value so far plus w is below the bound."
fn bounded_follows_its_definition(u: &mut Unstructured<'_>) {
    let bound = (u.arbitrary::<u32>().unwrap_or(0) >> u.int_in_range(0..=31).unwrap_or(0)).max(1);
    let value = u64::from(u.int_in_range(0..=bound - 1).unwrap_or(0));
    let weights = (0..32).map(|place| 1_u64 << place);
    let present = weights.take_while(|weight| (value & (weight - 1)) + weight < bound.into());
    let expected: BitBuf = present.map(|weight| value & weight != 0).collect();
    let mut written = BitBuf::new();
    assert_eq!(
        bits::extend(&mut written, |out| primitive::write_bounded(out, value, bound)),
        Ok(())
    );
    assert_eq!(written, expected, "{value} below {bound}");
    let read = primitive::bounded(bound)(Cursor::new(written.as_raw_slice()).take(written.len()));
    assert_eq!(read.map(|(rest, value)| (rest.len(), u64::from(value))), Ok((0, value)));
}

fn datagram_and_its_neighbours(
    datagram: &Datagram<'static>,
    cx: &Context,
    wire: &[u8],
    u: &mut Unstructured<'_>,
    judge: Judge<'_, [u8]>,
) {
    let judge = |bytes: &[u8], cx: &Context| {
        fast_paths::parsers_agree(bytes, cx);
        judge(bytes, cx);
    };
    laws::datagram_bytes_survive(wire, cx);
    judge(wire, cx);
    for other in neighbours(cx, wire) {
        if datagram.encode(&other, &mut Vec::new()).is_ok() {
            judge(&laws::datagram_survives(datagram, &other), &other);
        }
    }
    let mut changed = datagram.clone();
    perturb::datagram(&mut Unstructured::new(&from_the_end(wire)), &mut changed, cx);
    if changed.encode(cx, &mut Vec::new()).is_ok() {
        judge(&laws::datagram_survives(&changed, cx), cx);
    }
    let mut bytes = laws::datagram_survives(datagram, cx);
    assert!(laws::datagram_bytes_survive(&bytes, cx));
    judge(&bytes, cx);
    flip(Bits::from_slice_mut(&mut bytes), u);
    laws::datagram_bytes_survive(&bytes, cx);
    judge(&bytes, cx);
}

/// Handshake packets, and the cookies in them.
pub fn handshake(data: &[u8]) {
    handshake_with(data, &|_, _| {});
}

#[doc(hidden)]
pub fn handshake_with(data: &[u8], judge: Judge<'_, [u8]>) {
    let (cx, wire, mut u) = split(data);
    let handshake = generate::handshake(&mut u, &cx);
    if let Some(ticket) = handshake.step.ticket() {
        cookie_binds_its_inputs(ticket.timestamp, &cx.profile, &mut u);
    }
    datagram_and_its_neighbours(&Datagram::Handshake(handshake), &cx, wire, &mut u, judge);
}

fn cookie_binds_its_inputs(timestamp: Timestamp, profile: &Profile, u: &mut Unstructured<'_>) {
    let mut address = || {
        let mut ip = u.arbitrary().unwrap_or(IpAddr::from([127, 0, 0, 1]));
        // Random groups seldom have leading zeros or form a run of zeros, which both print shorter.
        if let IpAddr::V6(v6) = ip {
            ip = v6.segments().map(|group| group.unbounded_shr(u32::from(group % 8) * 4)).into();
        }
        SocketAddr::new(ip.to_canonical(), u.arbitrary().unwrap_or(0))
    };
    let here = address();
    let there = address();
    fast_paths::cookie_agrees_with_fmt(timestamp, here);
    let secret = Secret::new(&[7; 64]);
    let cookie = secret.cookie(timestamp, here);
    assert!(secret.verify(&cookie, timestamp, here));
    assert_eq!(secret.verify(&cookie, timestamp, there), here == there, "{here} and {there}");
    let other_time = Timestamp::from_bits(timestamp.to_bits() ^ 1, profile);
    assert!(other_time.is_some_and(|time| !secret.verify(&cookie, time, here)));
    let Cookie(mut forged) = cookie;
    flip(Bits::from_slice_mut(&mut forged), u);
    assert!(!secret.verify(&Cookie(forged), timestamp, here));
}

/// Data packets with their bunches, clear or wrapped.
pub fn packet(data: &[u8]) {
    packet_with(data, &|_, _| {});
}

#[doc(hidden)]
pub fn packet_with(data: &[u8], judge: Judge<'_, [u8]>) {
    let (cx, wire, mut u) = split(data);
    datagram_and_its_neighbours(&generate::datagram(&mut u, &cx), &cx, wire, &mut u, judge);
}

/// Control messages.
pub fn message(data: &[u8]) {
    message_with(data, &|_, _| {});
}

#[doc(hidden)]
pub fn message_with(data: &[u8], judge: Judge<'_, Bits>) {
    let (cx, wire, mut u) = split(data);
    judge(Bits::from_slice(wire), &cx);
    laws::message_bits_survive(Bits::from_slice(wire), &cx);
    let messages = generate::any_messages(&mut u, &cx);
    if let Err(error) = messages.encode(&cx) {
        assert_eq!(error.fault, EncodeFault::Ambiguous, "encoding {messages:?} in {cx:?}");
        let read = messages.concatenate(&cx).map(|payload| Messages::decode(&payload, &cx));
        assert_ne!(read, Ok(Ok(messages.clone())), "refused, but not ambiguous in {cx:?}");
    }
    let messages = generate::unambiguous(messages, &cx);
    assert!(
        !format!("{messages:?}").contains(char::is_control),
        "text from the wire must stay text"
    );
    for other in neighbours(&cx, wire).iter().filter(|other| messages.encode(other).is_ok()) {
        judge(&laws::messages_survive(&messages, other), other);
    }
    let mut payload = laws::messages_survive(&messages, &cx);
    assert!(laws::message_bits_survive(&payload, &cx));
    judge(&payload, &cx);
    flip(&mut payload, &mut u);
    judge(&payload, &cx);
    laws::message_bits_survive(&payload, &cx);
}

/// Exports, and the start of an actor's bunch.
pub fn actor(data: &[u8]) {
    actor_with(data, &|_, _| {});
}

#[doc(hidden)]
pub fn actor_with(data: &[u8], judge: Judge<'_, Bits>) {
    let (cx, wire, mut u) = split(data);
    judge(Bits::from_slice(wire), &cx);
    laws::actor_bits_survive(Bits::from_slice(wire), &cx);
    let exports = generate::exports(&mut u, &cx);
    let start = generate::actor_start(&mut u, &cx);
    let refused_or_read_back = |exports: &Exports, start: &ActorStart, cx: &Context| {
        if exports.encode(cx).is_ok() {
            judge(&laws::exports_survive(exports, cx), cx);
        }
        if start.encode(cx).is_ok() {
            judge(&laws::actor_start_survives(start, cx), cx);
        }
    };
    for other in neighbours(&cx, wire) {
        refused_or_read_back(&exports, &start, &other);
    }

    let choices = from_the_end(wire);
    let choices = &mut Unstructured::new(&choices);
    let mut changed_start = start.clone();
    perturb::actor_start(choices, &mut changed_start, &cx);
    let mut changed_exports = exports.clone();
    if let Some(object) = changed_exports.objects.iter_mut().flatten().next() {
        perturb::object(choices, object, &cx);
    }
    refused_or_read_back(&changed_exports, &changed_start, &cx);

    for mut bits in [laws::exports_survive(&exports, &cx), laws::actor_start_survives(&start, &cx)]
    {
        judge(&bits, &cx);
        flip(&mut bits, &mut u);
        judge(&bits, &cx);
        laws::actor_bits_survive(&bits, &cx);
    }
}

/// URLs, and the other text that the codec takes: profiles, and a project's name.
pub fn url(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let base = generate::url(&mut Unstructured::new(data));
    laws::url_survives(&base);
    let resolved = [TravelType::Absolute, TravelType::Partial, TravelType::Relative]
        .map(|how| base.resolve(&text, how));
    resolved.iter().chain([&Url::from_options(&text)]).flatten().for_each(laws::url_survives);
    [text.parse(), Profile::default().with(&text)]
        .iter()
        .flatten()
        .for_each(laws::profile_survives);
    checksum_ignores_only_case(&text);
}

fn checksum_ignores_only_case(project: &str) {
    let build = Build { custom_versions: &[("A", 1)], ..Build::new(project, "1.0", 2) };
    let upper = project.to_ascii_uppercase();
    let mut forms = Vec::from_iter(Release::all().map(|release| release.defaults().checksum));
    forms.dedup();
    for form in forms {
        assert_eq!(Build { project: &upper, ..build }.checksum(form), build.checksum(form));
        // A CRC notices any one changed bit.
        assert_ne!(Build { game_version: 1, ..build }.checksum(form), build.checksum(form));
    }
}
