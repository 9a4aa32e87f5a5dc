use uewire_codec::bits::{self, BitBuf, Cursor};
use uewire_codec::cookie::{Cookie, Secret};
use uewire_codec::handshake::Timestamp;
use uewire_codec::nom::{self, Input, Parser};
use uewire_codec::primitive::*;
use uewire_codec::{
    Build, ChannelSeq, ChecksumForm, Context, DecodeError, DecodeFault, EncodeFault, PacketSeq,
    Side,
};

use crate::{client, fields, hex_bits, unhex};

fn written<'a>(value: &impl Wire<'a>, cx: &Context) -> Result<BitBuf, EncodeFault> {
    let mut out = BitBuf::new();
    bits::extend(&mut out, |out| value.write(out, cx)).map(|()| out)
}

#[test]
fn bounded_width_depends_on_the_value() {
    for (bound, value, width) in [
        (10240, 2047, 14),
        (10240, 2048, 13),
        (10240, 8192, 14),
        (15, 7, 3),
        (15, 6, 4),
        (411, 154, 9),
        (411, 155, 8),
        (1024, 0, 10),
        (1, 0, 0),
    ] {
        let mut out = BitBuf::new();
        bits::extend(&mut out, |out| write_bounded(out, value, bound)).unwrap();
        assert_eq!(out, fields(&[(value, width)]), "{value} below {bound}");
    }
    let refused = bits::extend(&mut BitBuf::new(), |out| write_bounded(out, 15, 15));
    assert_eq!(refused, Err(EncodeFault::TooLarge { value: 15, limit: 14 }));
}

#[test]
fn packed_integers_are_groups_of_seven() {
    for (value, hex) in [
        (0, "00"),
        (102, "cc"),
        (127, "fe"),
        (128, "0102"),
        (255, "ff02"),
        (256, "0104"),
        (0xffff_ffff, "ffffffff1e"),
    ] {
        assert_eq!(written(&NetGuid(value), &client("4.21")).unwrap(), hex_bits(hex));
        assert_eq!(packed(32)(Cursor::new(&unhex(hex))).unwrap().1, value);
    }
}

#[test]
fn overlong_packed_integers_are_refused() {
    for hex in ["0100", "ffffffff20", "ffffffff1f02"] {
        let error = DecodeError::from(packed(32)(Cursor::new(&unhex(hex))).unwrap_err());
        assert_eq!(error.fault, DecodeFault::Overlong, "{hex}");
    }
}

#[test]
fn net_guids_widen_in_5_3() {
    assert!(written(&NetGuid(1 << 32), &client("5.2")).is_err());
    assert_eq!(written(&NetGuid(1 << 32), &client("5.3")).unwrap(), hex_bits("0101010120"));
}

#[test]
fn strings_are_bytes_only_when_ascii() {
    for (text, hex) in
        [("", "00000000"), ("Hi", "03000000 486900"), ("é😀", "fcffffff e900 3dd800de 0000")]
    {
        assert_eq!(written(&NetString::new(text), &client("4.21")).unwrap(), hex_bits(hex));
    }
}

#[test]
fn strings_hold_1024_units_until_4_22() {
    let (longest, longer) = (NetString::new(&"a".repeat(1023)), NetString::new(&"a".repeat(1024)));
    assert!(written(&longest, &client("4.21")).is_ok());
    assert!(written(&longer, &client("4.21")).is_err());
    let wire = written(&longer, &client("4.22")).unwrap().into_vec();
    assert!(NetStr::read(Cursor::new(&wire), &client("4.21")).is_err());
}

#[test]
fn wire_text_prints_escaped() {
    assert_eq!(
        NetString::new("a\x1b[2J\u{9b}\u{202e}").to_string(),
        r#""a\u{1b}[2J\u{9b}\u{202e}""#
    );
}

#[test]
fn name_indices_are_bounded_then_packed() {
    assert_eq!(
        written(&Name::Hardcoded(102), &client("4.21")).unwrap(),
        fields(&[(1, 1), (102, 9)])
    );
    assert_eq!(
        written(&Name::Hardcoded(102), &client("4.22")).unwrap(),
        fields(&[(1, 1), (0xcc, 8)])
    );
    let text = Name::Text { text: "A".into(), number: 3 };
    assert_eq!(
        written(&text, &client("4.22")).unwrap(),
        fields(&[(0, 1), (2, 32), (0x41, 16), (3, 32)])
    );
    assert_eq!(text.to_string(), "\"A\"_2");
}

#[test]
fn player_ids_have_every_form() {
    for (profile, hex, text) in [
        ("4.19", "00000000", ""),
        ("4.19", "06000000 03000000 416200", "Ab"),
        ("4.20", "03", ""),
        ("4.20", "19 02 12ab", "12ab"),
        ("5.0", "1d 02 0123", "123"),
        ("4.20", "08 03000000 416200", "Ab"),
        ("4.21", "f9 02000000 5800 01 7f", "7f"),
        ("5.0", "f1 04 02000000 beef", "beef"),
        ("4.27", "f1 01 04", "04"),
    ] {
        let (wire, cx) = (unhex(hex), client(profile));
        let (rest, id) = PlayerId::read(Cursor::new(&wire), &cx).unwrap();
        assert_eq!((rest.len(), id.text().as_str()), (0, text), "{hex}");
        assert_eq!(written(&id, &cx).unwrap(), hex_bits(hex));
    }
}

#[test]
fn a_new_player_id_takes_the_engines_form() {
    for (profile, text, hex) in [
        ("4.19", "Ab", "06000000 03000000 416200"),
        ("4.21", "", "03"),
        ("4.21", "12ab", "01 02 12ab"),
        ("4.21", "AB", "00 03000000 414200"),
    ] {
        let cx = client(profile);
        assert_eq!(written(&PlayerId::new(text, &cx.profile), &cx).unwrap(), hex_bits(hex));
    }
}

#[test]
fn the_cursor_works_with_noms_own_combinators() {
    let input = Cursor::new(&[0b0001_0111]);
    let ones = nom::bytes::complete::take_while::<_, _, DecodeError>(|bit| bit);
    let (rest, (ones, two)) = (ones, nom::bytes::complete::take(2_usize)).parse(input).unwrap();
    assert_eq!((ones.input_len(), two.uint(2).unwrap().1, rest.offset()), (3, 0b10, 5));
    assert_eq!(two.iter_indices().collect::<Vec<_>>(), [(0, false), (1, true)]);
    let short = nom::bytes::complete::take::<_, _, DecodeError>(4_usize).parse(rest).unwrap_err();
    assert_eq!(
        DecodeError::from(short).to_string(),
        "primitive, value at bit 5: does not match the grammar"
    );
}

#[test]
fn sequences_compare_across_the_wrap() {
    let seq = PacketSeq::wrapping;
    assert_eq!(
        [seq(0).since(seq(16383)), seq(8191).since(seq(0)), seq(8192).since(seq(0))],
        [1, 8191, -8192]
    );
    assert_eq!(seq(0).offset(-1), seq(16383));
    let profile = client("4.21").profile;
    assert_eq!(ChannelSeq::first(seq(2047), &profile).get(), 0);
    assert_eq!(ChannelSeq::wrapping(3, &profile).since(ChannelSeq::wrapping(1020, &profile)), 7);
}

#[test]
fn cookies_match_the_computed_check_values() {
    let secret = Secret::new(&std::array::from_fn(|index| index as u8));
    let address = "127.0.0.1:7777".parse().unwrap();
    assert_eq!(
        secret.cookie(Timestamp::F32(1.0), address).to_string(),
        "f8593a02162533ceb22c45e7383442c3f50ce1c0"
    );
    assert_eq!(
        secret.cookie(Timestamp::F64(1.0), address).to_string(),
        "64d02945f35ea9860e530ec6a48a702b78c56f87"
    );
    // From Python's hmac, over these texts.
    for (address, cookie) in [
        ("[::1]:0", "74d66c4b205537d4f42ccbe93760784f69a08c0a"),
        ("[::1%3]:0", "715fbd53f54cd64b8df76c1b994d7f55b198b0c6"),
    ] {
        assert_eq!(
            secret.cookie(Timestamp::F64(1.0), address.parse().unwrap()).to_string(),
            cookie
        );
    }
    assert_eq!(format!("{secret:?}"), "Secret(..)");
}

#[test]
fn cookie_spells_every_run_of_zeros_as_the_standard_library_does() {
    use hmac::{Hmac, KeyInit, Mac};
    for zeros in 0..=255 {
        let groups = [0x1, 0x2f, 0x3e0, 0x4d00, 0xf, 0x10, 0x100, 0xfffe];
        let groups: [u16; 8] = std::array::from_fn(|at| groups[at] * (zeros >> at & 1));
        let address = std::net::SocketAddr::from((groups, 7777));
        let text = format!("{address}\0");
        let input = [&1.0_f32.to_le_bytes(), &(text.len() as u32).to_le_bytes(), text.as_bytes()];
        let expected = Hmac::<sha1::Sha1>::new(&[7; 64].into()).chain_update(input.concat());
        let cookie = Secret::new(&[7; 64]).cookie(Timestamp::F32(1.0), address);
        assert!(expected.verify_slice(&cookie.0).is_ok(), "{address}");
    }
}

#[test]
fn first_sequences_come_from_the_cookie() {
    let mut cookie = Cookie::default();
    cookie.0[..4].copy_from_slice(&[0x01, 0xc2, 0x03, 0x44]);
    let first = |profile| {
        [Side::Server, Side::Client]
            .map(|side| cookie.first_seq(side, &client(profile).profile).get())
    };
    assert_eq!((first("4.21"), first("4.15")), ([0x0201, 0x0403], [0, 0]));
}

#[test]
fn checksums_match_the_published_ones() {
    use ChecksumForm::*;
    for (project, version, changelist, engine, form, expected) in [
        ("FortniteLinux", "1.0.0", 0, 14, ShortLabels, 326778485),
        ("EmptyUE5Project", "1.0.0", 19505902, 23, ShortLabels, 649595362),
        ("Loki", "1.0.0.0", 0, 34, LongLabels, 3716198887),
        ("LyraStarterGame", "1.0.0.0", 0, 43, LongLabels, 1679804720),
        ("Aura", "1.0.0.0", 55116800, 44, LongLabels, 3723558420),
        // From Python's zlib.
        ("Demo", "1.0B", 77, 2, Chained, 2606547641),
    ] {
        let mut build = Build::new(project, version, engine);
        build.changelist = changelist;
        assert_eq!(build.checksum(form).0, expected, "{project}");
    }
    let mut build = Build::new("Demo", "1", 43);
    build.custom_versions = &[("Mod", 2)];
    assert_eq!(build.checksum(LongLabels).0, 4068579853);
}
