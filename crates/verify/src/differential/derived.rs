//! What the codec works out rather than reads, against the spec's own answer.

use arbitrary::Unstructured;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Ticket;
use uewire_codec::primitive::{NetStr, PlayerId};
use uewire_codec::profile::Release;
use uewire_codec::{Build, ChannelSeq, PacketSeq, Profile, Side, generate};

use super::choices::any;
use super::compare::dialect;
use super::fields;
use crate::reference::{self, Value, derived};

/// Each feature of a profile is what the spec's tables say for its text.
pub fn features(profile: &Profile, dialect: &reference::Profile) {
    let numbers = [
        ("net-version", profile.net_version()),
        ("net-guid-bits", profile.net_guid_bits()),
        ("partial-flags", 2 + u32::from(profile.has_custom_exports())),
        ("max-string", profile.max_string()),
        ("max-packet", profile.max_packet() as u32),
        ("reliable-bits", profile.reliable_bits()),
        ("handler-bits", profile.handler_bits()),
        ("header-bits", profile.header_bits()),
        ("bunch-bits", profile.bunch_bits()),
    ];
    for (name, ours) in numbers {
        assert_eq!(
            ours as usize,
            dialect.number(name),
            "{name} of {profile} differs from the spec"
        );
    }
    let handshake = profile.handshake();
    let choices: [(&str, &[&str], bool); 17] = [
        ("handshake", &["h1"], !handshake.has_ack()),
        ("handshake", &["h1", "h2"], !handshake.has_restart()),
        ("handshake", &["h1", "h2", "h3"], !handshake.has_double_timestamp()),
        ("handshake", &["v3", "v4"], handshake.has_ids()),
        ("handshake-header", &["long"], profile.has_long_handshake_header()),
        ("packet", &["p1"], profile.packet().has_inline_acks()),
        ("packet", &["p2"], profile.packet() == uewire_codec::profile::PacketFormat::P2),
        ("channel-index", &["packed"], profile.has_packed_channel_index()),
        ("channel-kind", &["name"], profile.has_channel_names()),
        ("close", &["reason"], profile.has_close_reason()),
        ("hello", &["plain"], !profile.has_encryption_token()),
        ("hello", &["features"], profile.has_runtime_features()),
        ("login", &["no-platform"], !profile.has_login_platform()),
        ("login", &["url-bytes"], profile.has_login_url_bytes()),
        ("player-id", &["sized"], !profile.has_player_id_flags()),
        ("player-id", &["accounts"], profile.has_account_ids()),
        ("payload", &["opaque"], profile.is_opaque()),
    ];
    for (name, words, ours) in choices {
        let expected = words.contains(&dialect.word(name));
        assert_eq!(ours, expected, "{name} of {profile} differs from the spec");
    }
    let version = dialect.word("handshake").strip_prefix('v').and_then(|it| it.parse().ok());
    assert_eq!(handshake.version(), version, "the handshake of {profile} differs from the spec");
}

/// Comparing and advancing the numbers of packets and of reliable bunches.
pub fn sequences(data: &[u8]) {
    let u = &mut Unstructured::new(data);
    let cx = generate::context(u);
    let width = dialect(&cx).number("reliable-bits");
    let base: u16 = any(u);
    // Just under and just over half the circle is where "newer" turns into "older".
    for step in [any::<i16>(u).into(), 8191, 8192, (1 << (width - 1)) - 1, 1 << (width - 1), -1] {
        let moved = i32::from(base) + step;

        let from = PacketSeq::wrapping(base);
        let to = from.offset(step);
        assert_eq!(i32::from(to.get()), moved.rem_euclid(1 << 14), "packet {base} and {step} more");
        let expected = derived::distance(to.get(), base, 14);
        assert_eq!(to.since(from), expected, "packet {to} since {from}");

        let from = ChannelSeq::wrapping(base, &cx.profile);
        let to = from.offset(step);
        assert_eq!(
            i32::from(to.get()),
            moved.rem_euclid(1 << width),
            "bunch {base} and {step} more"
        );
        let expected = derived::distance(to.get(), base, width);
        assert_eq!(to.since(from), expected, "bunch {to} since {from}, in {width} bits");
    }
}

/// The first sequence numbers that follow from a cookie, and the fixed fields of two steps.
pub fn cookie(data: &[u8]) {
    let u = &mut Unstructured::new(data);
    let cx = generate::context(u);
    let dialect = dialect(&cx);
    let cookie = Cookie(any(u));
    let firsts = derived::first_packets(&dialect, &cookie.0);
    for (side, expected) in [Side::Server, Side::Client].into_iter().zip(firsts) {
        let packet = cookie.first_seq(side, &cx.profile);
        assert_eq!(packet.get(), expected, "the {side}'s first packet for {cookie} in {cx:?}");
        let bunch = u32::from(ChannelSeq::first(packet, &cx.profile).get());
        assert_eq!(bunch, derived::first_reliable(&dialect, expected), "after packet {packet}");
    }
    let fields = |ticket: Ticket| (ticket.secret_id, ticket.timestamp.seconds(), ticket.cookie);
    assert_eq!(fields(Ticket::blank(&cx.profile)), (false, 0.0, Cookie([0; 20])));
    assert_eq!(fields(Ticket::accepted(cookie, &cx.profile)), (true, -1.0, cookie));
}

/// A build's checksum, in the form that its release uses.
pub fn network_version(data: &[u8]) {
    let u = &mut Unstructured::new(data);
    let major = 4 + u8::from(any::<bool>(u));
    let minor = if major == 4 { 14 + any::<u8>(u) % 14 } else { any::<u8>(u) % 8 };
    let release = Release::new(major, minor).expect("the spec lists this release");
    let [project, version] =
        [(); 2].map(|()| generate::text(u).replace(|c: char| !c.is_ascii(), ""));
    let mut build = Build::new(&project, &version, any(u));
    build.changelist = any(u);
    build.game_version = any(u);
    let numbers = [build.changelist, build.engine_version, build.game_version];
    let expected = derived::network_version((major, minor), &project, &version, numbers);
    assert_eq!(build.checksum(release.defaults().checksum).0, expected, "{build:?} in {release}");
}

/// A string's text is its units less the last, and bytes are Latin-1.
pub fn string_text(string: &NetStr<'_>) {
    let (Value::Narrow(mut units) | Value::Wide(mut units)) = fields::string(string) else {
        return;
    };
    assert_eq!(string.last_unit(), units.pop());
    assert_eq!(string.text(), String::from_utf16_lossy(&units));
}

/// A packed id's text is two hex digits for each byte, less a filling zero.
pub fn player_id_text(id: &PlayerId) {
    if let PlayerId::Packed { odd, bytes, .. } = id {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(id.text(), digits.get(usize::from(*odd)..).unwrap_or(""));
    }
}
