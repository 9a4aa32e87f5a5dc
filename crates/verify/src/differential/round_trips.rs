//! Both laws on one input, with the reference codec judging all the bits that are read or written.
//!
//! Each check first draws a context from its input. It then takes the rest three ways: as wire
//! bytes, as the choices of a generator, and as that value with a bit flipped. The value is also
//! offered to other dialects, and with one field changed at random: the writer must refuse it, or
//! it must read back.

use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};

use arbitrary::Unstructured;
use uewire_codec::bits::{self, BitBuf, Bits, Cursor, Writer};
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::cookie::{Cookie, Secret};
use uewire_codec::handshake::Timestamp;
use uewire_codec::message::Messages;
use uewire_codec::nom::Input;
use uewire_codec::primitive::{self, Guid, Name, NetGuid, NetStr, PlayerId, Wire};
use uewire_codec::profile::Release;
use uewire_codec::url::{TravelType, Url};
use uewire_codec::{Build, ChecksumForm, Context, Datagram, EncodeFault, Profile, generate, laws};

use super::choices::{flip, from_the_end, neighbours, split};
use super::compare::{same_actor, same_datagram, same_messages, same_primitives};
use super::{fast_paths, perturb};

/// The cursor and the writer against bitvec; integers, strings, names and ids.
pub fn primitives(data: &[u8]) {
    let (cx, wire, mut u) = split(data);
    laws::profile_survives(&cx.profile);
    fast_paths::cursor_and_writer_agree_with_bitvec(wire, &mut Unstructured::new(wire));
    fast_paths::copies_agree_with_bitvec(wire, &mut Unstructured::new(wire));

    let offset = u.int_in_range(0..=7).unwrap_or(0);
    let input = Cursor::new(wire).take_from(offset as usize + 8);
    same_primitives(input.as_bits(), &cx);
    laws::primitive_bits_survive::<NetStr<'_>>(input, &cx);
    laws::primitive_bits_survive::<Name<'_>>(input, &cx);
    laws::primitive_bits_survive::<PlayerId>(input, &cx);
    laws::primitive_bits_survive::<NetGuid>(input, &cx);
    laws::primitive_bits_survive::<Guid>(input, &cx);
    laws::primitive_bits_survive::<ChannelIndex>(input, &cx);
    laws::primitive_bits_survive::<ChannelKind<'_>>(input, &cx);

    bounded_follows_its_definition(&mut u);
    judged_primitive(&generate::string(&mut u, &cx), offset, &mut Vec::new(), &cx);
    judged_primitive(&generate::name(&mut u, &cx), offset, &mut Vec::new(), &cx);
    judged_primitive(&generate::player_id(&mut u, &cx), offset, &mut Vec::new(), &cx);
    judged_primitive(&generate::net_guid(&mut u, &cx), offset, &mut Vec::new(), &cx);
    let id = perturb::player_id(&mut Unstructured::new(&from_the_end(wire)), &cx);
    if id.write(&mut Writer::new(&mut Vec::new()), &cx).is_ok() {
        judged_primitive(&id, offset, &mut Vec::new(), &cx);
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
) {
    laws::primitive_survives(value, offset, buffer, cx);
    let mut written = BitBuf::new();
    assert_eq!(bits::extend(&mut written, |out| value.write(out, cx)), Ok(()));
    same_primitives(&written, cx);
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
) {
    let judge = |bytes: &[u8], cx: &Context| {
        same_datagram(bytes, cx);
        // This also compares the parsers' fast paths with a dissection, which takes none.
        laws::datagram_bytes_survive(bytes, cx)
    };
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
    assert!(judge(&bytes, cx));
    flip(Bits::from_slice_mut(&mut bytes), u);
    judge(&bytes, cx);
}

/// Handshake packets, and the cookies in them.
pub fn handshake(data: &[u8]) {
    let (cx, wire, mut u) = split(data);
    let handshake = generate::handshake(&mut u, &cx);
    if let Some(ticket) = handshake.step.ticket() {
        cookie_binds_its_inputs(ticket.timestamp, &cx.profile, &mut u);
    }
    datagram_and_its_neighbours(&Datagram::Handshake(handshake), &cx, wire, &mut u);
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
    let (cx, wire, mut u) = split(data);
    datagram_and_its_neighbours(&generate::datagram(&mut u, &cx), &cx, wire, &mut u);
}

/// Control messages.
pub fn message(data: &[u8]) {
    let (cx, wire, mut u) = split(data);
    same_messages(Bits::from_slice(wire), &cx);
    laws::message_bits_survive(Bits::from_slice(wire), &cx);
    let mut messages = generate::any_messages(&mut u, &cx);
    if let Err(error) = messages.encode(&cx) {
        assert_eq!(error.fault, EncodeFault::Ambiguous, "encoding {messages:?} in {cx:?}");
        // A raw message with a known id has no bits at all, so there is nothing to read back.
        let parts: Result<Vec<_>, _> = messages.list.iter().map(|it| it.encode(&cx)).collect();
        let read = parts.ok().and_then(|parts| {
            let payload: BitBuf =
                parts.into_iter().flatten().chain(messages.unread.clone()).collect();
            Messages::decode(&payload, &cx).ok()
        });
        assert_ne!(read.as_ref(), Some(&messages), "refused, but not ambiguous in {cx:?}");
        messages = read.unwrap_or_default();
    }
    assert!(
        !format!("{messages:?}").contains(char::is_control),
        "text from the wire must stay text"
    );
    for other in neighbours(&cx, wire).iter().filter(|other| messages.encode(other).is_ok()) {
        same_messages(&laws::messages_survive(&messages, other), other);
    }
    let mut payload = laws::messages_survive(&messages, &cx);
    assert!(laws::message_bits_survive(&payload, &cx));
    same_messages(&payload, &cx);
    flip(&mut payload, &mut u);
    same_messages(&payload, &cx);
    laws::message_bits_survive(&payload, &cx);
}

/// Exports, and the start of an actor's bunch.
pub fn actor(data: &[u8]) {
    let (cx, wire, mut u) = split(data);
    same_actor(Bits::from_slice(wire), &cx);
    laws::export_bits_survive(Bits::from_slice(wire), &cx);
    let exports = generate::exports(&mut u, &cx);
    let mut changed = exports.clone();
    if let Some(object) = changed.objects.iter_mut().flatten().next() {
        perturb::object(&mut Unstructured::new(&from_the_end(wire)), object, &cx);
    }
    let offers = neighbours(&cx, wire).map(|other| (&exports, other));
    for (exports, cx) in offers.into_iter().chain([(&changed, cx)]) {
        if exports.encode(&cx).is_ok() {
            same_actor(&laws::exports_survive(exports, &cx), &cx);
        }
    }

    let bunch = laws::actor_bunch_survives(&generate::actor_bunch(&mut u, &cx), &cx);
    for mut bits in [laws::exports_survive(&exports, &cx), bunch] {
        same_actor(&bits, &cx);
        flip(&mut bits, &mut u);
        same_actor(&bits, &cx);
        laws::export_bits_survive(&bits, &cx);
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
    let checksum = |project: &str, game_version: u32, form: ChecksumForm| {
        let mut build = Build::new(project, "1.0", 2);
        build.custom_versions = &[("A", 1)];
        build.game_version = game_version;
        build.checksum(form)
    };
    let upper = project.to_ascii_uppercase();
    let mut forms = Vec::from_iter(Release::all().map(|release| release.defaults().checksum));
    forms.dedup();
    for form in forms {
        assert_eq!(checksum(&upper, 0, form), checksum(project, 0, form));
        // A CRC notices any one changed bit.
        assert_ne!(checksum(project, 1, form), checksum(project, 0, form));
    }
}
