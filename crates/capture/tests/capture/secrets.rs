//! No hiding view shows what is not on the harmless list.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use uewire_codec::bits::{self, BitBuf};
use uewire_codec::bunch::{Bunch, ChannelIndex, Partial};
use uewire_codec::message::{ControlMessage, Extra, Hello, Login, Message, Welcome};
use uewire_codec::packet::{Packet, Record};
use uewire_codec::primitive::{NetString, PlayerId};
use uewire_codec::{Context, Datagram, Framing, NetworkVersion};

use crate::*;

/// Whether `marker` stands in `bytes` as Latin-1 or UTF-16, plain or in hex, at any bit offset.
pub fn holds(bytes: &[u8], marker: &str) -> bool {
    let wide: Vec<u8> = marker.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let in_bits = |bytes: &[u8]| {
        (0..8).any(|shift| {
            let pairs = bytes.windows(2).map(|two| u16::from_le_bytes([two[0], two[1]]));
            let shifted: Vec<u8> = pairs.map(|pair| (pair >> shift) as u8).collect();
            [marker.as_bytes(), &wide]
                .iter()
                .any(|it| shifted.windows(it.len()).any(|at| at == *it))
        })
    };
    let runs =
        bytes.split(|byte| !byte.is_ascii_hexdigit()).filter(|run| run.len() >= marker.len());
    let mut unhexed = runs.filter_map(|run| hex::decode(run).ok());
    in_bits(&[bytes, &[0]].concat()) || unhexed.any(|run| in_bits(&[&run[..], &[0]].concat()))
}

/// A real handshake, followed by packets that hold whatever a test likes.
struct Script {
    profile: Profile,
    log: Vec<Transit>,
    /// Each side's next packet, whose one bunch is its next on the control channel.
    next: [(Transit, Packet<'static>, Bunch<'static>); 2],
    fragment_bits: usize,
    resends: bool,
}

impl Script {
    fn new(profile: Profile, fragment_bits: usize, resends: bool) -> Self {
        let mut log = login(&profile.to_string());
        let next = [Side::Client, Side::Server].map(|side| {
            let packets = log.iter().filter(|it| it.sender == side).find_map(|transit| {
                let decoded = Datagram::decode(&transit.bytes, &Context::new(profile, side));
                let Datagram::Packet(packet) = decoded.unwrap().into_owned() else { return None };
                let bunch = packet.bunches().next()?.into_owned();
                Some((transit.clone(), packet, bunch))
            });
            packets.unwrap()
        });
        log.truncate(4);
        Self { profile, log, next, fragment_bits, resends }
    }

    fn send_bunch(&mut self, side: Side, bunch: &Bunch<'static>) {
        let (transit, packet, _) = &mut self.next[side as usize];
        for _ in 0..=u8::from(self.resends) {
            *packet.records.to_mut() = vec![Record::Bunch(bunch.clone())];
            transit.time = self.log.last().unwrap().time + secs(0.02);
            transit.bytes.clear();
            let cx = Context::new(self.profile, side);
            Datagram::Packet(packet.clone()).encode(&cx, &mut transit.bytes).unwrap();
            self.log.push(transit.clone());
            packet.header.seq = packet.header.seq.offset(1);
        }
    }

    fn send_bits(&mut self, side: Side, payload: &BitBuf) {
        let count = payload.len().div_ceil(self.fragment_bits);
        for (index, piece) in payload.chunks(self.fragment_bits).enumerate() {
            let next = &mut self.next[side as usize].2;
            let mut bunch = next.clone();
            next.open = false;
            next.reliable = next.reliable.map(|seq| seq.offset(1));
            bunch.payload = bits::copy(piece).into();
            bunch.partial = (count > 1).then(|| Partial::new(index == 0, index + 1 == count));
            self.send_bunch(side, &bunch);
        }
    }

    fn send(&mut self, side: Side, message: ControlMessage) {
        self.send_bits(side, &message.encode(&Context::new(self.profile, side)).unwrap());
    }
}

/// The forms in which a URL can carry a secret, which stands for `@`.
const URLS: [&str; 12] = [
    "?Name=Ann?Password=@",
    "?Name=Ann&Password=@",
    "?Name=Ann?Team=1;@",
    "?Name=Ann?Game=Duel=@",
    "?Name=Ann?@==",
    "?Name=Ann?@=1",
    "?Name=Ann?@",
    "?Name=Ann#@",
    "#@?Name=Ann",
    "?Name=Ann?Anything=a b @",
    "/Game/Map&key=@?Name=Ann",
    "unreal://10.0.0.1:7777/Game/Map?Name=Ann?Ticket=@",
];
const PLACES: usize = URLS.len() + 14;

/// A refused login with `secret` in one place, which the Failure echoes if the client has sent it.
fn refused_login(mut script: Script, place: usize, secret: &str) -> Vec<Transit> {
    let profile = script.profile;
    let field = place.wrapping_sub(URLS.len());
    let or = |at: usize, usual: &str| NetString::new(if field == at { secret } else { usual });
    let plain = |body: Message| ControlMessage::new(body, &profile);
    let bytes = BitBuf::from_vec(NetString::new(secret).units());
    if field == 0 {
        script.next[0].1.framing = Framing::new(&[], &[secret.as_bytes(), &[0; 16]].concat()[..16]);
    }

    let mut hello = Hello::new(NetworkVersion(0), &profile);
    hello.encryption_token = Some(or(1, ""));
    script.send(Side::Client, plain(Message::Hello(hello)));
    script.send(Side::Server, plain(Message::Challenge { challenge: or(2, "1A2B3C4D") }));
    let url = URLS.get(place).unwrap_or(&"?Name=Ann").replace('@', secret);
    let mut login = Login::new(&url, &profile);
    login.response = or(3, "0");
    login.platform = Some(or(4, "NULL"));
    login.player_id = PlayerId::new(&or(5, "").text(), &profile);
    let extra = vec![Extra::String(or(6, "")), Extra::U8(7)];
    let mut payload = ControlMessage { body: Message::Login(login), extra }
        .encode(&Context::new(profile, Side::Client))
        .unwrap();
    if field == 7 {
        payload.extend_from_bitslice(&bytes);
    }
    script.send_bits(Side::Client, &payload);

    match field {
        8 => script.send(Side::Client, plain(Message::DebugText { text: secret.into() })),
        9 => script.send(Side::Client, plain(Message::Raw { id: 200, body: bytes })),
        10 => {
            let welcome = Welcome::new(&format!("/Game/Map?Key={secret}"), "/Game/Mode");
            script.send(Side::Server, plain(Message::Welcome(welcome)));
        }
        11 => {
            let mut welcome = Welcome::new("/Game/Map", "/Game/Mode");
            welcome.redirect_url = format!("https://cdn/{secret}/a.pak").as_str().into();
            script.send(Side::Server, plain(Message::Welcome(welcome)));
        }
        // An RPC, such as an order to travel, and a datagram that does not decode.
        12 => script.send_bunch(Side::Server, &Bunch::new(ChannelIndex(2), bytes)),
        13 => {
            let mut transit = script.log.last().unwrap().clone();
            transit.bytes = [&bytes.into_vec()[..], &[0; 17]].concat();
            script.log.push(transit);
        }
        _ => {}
    }
    // The name of an option is no value, and a reason may use it as a word.
    let is_from_login =
        URLS.get(place).is_some_and(|url| !url.ends_with("@=1")) || matches!(field, 1 | 3..=6);
    let echo = if is_from_login { secret } else { "" };
    let reason = format!("Not on the list: '{echo}' in {url}").as_str().into();
    script.send(Side::Server, plain(Message::Failure { reason }));
    script.log
}

fn annotated(file: &[u8], options: Options) -> Vec<u8> {
    let mut verdicts = Verdicts::default();
    verdicts.add(read_with(file, options).report());
    let mut out = Vec::new();
    annotate(|| Ok(file), options, verdicts, &mut out).unwrap();
    out
}

/// The comments of an annotated capture, each of which starts with our name and is padded with zeros.
fn comments(file: &[u8]) -> String {
    let text = String::from_utf8_lossy(file);
    text.split("uewire ").skip(1).filter_map(|rest| rest.split('\0').next()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 8, max_shrink_iters: 4, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_marker_that_is_not_on_the_harmless_list_is_in_no_hiding_view(
        era in prop::sample::select(&ERAS[..]),
        marker in "[g-zG-Z]{8,14}",
        is_utf16: bool,
        fragment_bits in prop_oneof![Just(8000_usize), Just(320)],
        resends: bool,
    ) {
        let profile = format!("{era},client-suffix=16,extra=Login:string,extra=Login:u8");
        let profile: Profile = profile.parse().unwrap();
        let secret = format!("{marker}{}", if is_utf16 { "Ж" } else { "" });
        let mut options = Options::default();
        options.profile = Some(profile);
        let (mut redacting, mut showing) = (options, options);
        redacting.redact = true;
        showing.show_secrets = true;
        for place in 0..PLACES {
            let script = Script::new(profile, fragment_bits, resends);
            let file = pcapng(&refused_login(script, place, &secret));
            let whole = read_with(&file, options);
            let is_split = fragment_bits < 8000;
            prop_assert!(is_split || holds(whole.json.as_bytes(), &marker), "{place} is not planted");
            if place < URLS.len() {
                prop_assert!(read_with(&file, showing).report().text.contains(&marker));
            }

            let redacted = read_with(&file, redacting);
            let copy = annotated(&file, redacting);
            for (view, bytes) in [
                ("a report", format!("{:?}", whole.reports).into_bytes()),
                ("the comments", comments(&annotated(&file, options)).into_bytes()),
                ("redacted rows", format!("{}{:?}", redacted.json, redacted.reports).into_bytes()),
                ("those rows, encoded", encode(&redacted.json).unwrap().into_bytes()),
                ("the rows of a redacted capture", read_with(&copy, showing).json.into_bytes()),
                ("a redacted capture", copy.clone()),
            ] {
                prop_assert!(!holds(&bytes, &marker), "place {place} is in {view}");
            }
            for read in [whole, redacted, read_with(&copy, showing)] {
                let report = read.report();
                let reason = report.ending.as_ref().and_then(|it| it.reason.as_deref());
                prop_assert!(reason.is_some_and(|it| it.starts_with("Not on the list: ")), "{place}: {report:?}");
                let name = report.player.as_ref().and_then(|it| it.name.as_deref());
                prop_assert!(name.is_some_and(|name| name.starts_with("Ann")), "{place}: {report:?}");
            }
        }
    }
}

#[test]
fn a_failure_does_not_echo_a_login_that_waits_behind_a_gap() {
    let profile = "5.3,client-suffix=16,extra=Login:string,extra=Login:u8".parse().unwrap();
    let mut log = refused_login(Script::new(profile, 8000, false), 0, "hunter2");
    log.remove(4);
    let text = read_as(pcapng(&log), profile).report().text.clone();
    assert_eq!(text, "refused: \"Not on the list: '*******' in ?Name=Ann?Password=*******\"");
}

#[test]
fn a_redacted_capture_keeps_its_times_and_no_other_frame() {
    let log = login("5.3");
    let mut other = log[0].clone();
    other.server.set_port(53);
    other.bytes = b"a private lookup".to_vec();
    let mut options = Options::default();
    options.redact = true;
    let copy = annotated(&pcapng(log.iter().chain([&other])), options);
    assert!(!holds(&copy, "private"));
    let (before, after) = (read(pcapng(&log)), read(&copy));
    assert_eq!((after.column("time"), after.story()), (before.column("time"), LOGIN.into()));
    assert!(comments(&copy).contains("verdict on conversation 1 (joined)"));
}

#[test]
fn a_text_that_is_cut_says_so() {
    let profile: Profile = "5.3".parse().unwrap();
    let mut script = Script::new(profile, 8000, false);
    let login = Login::new(&format!("?Name={}", "n".repeat(206)), &profile);
    script.send(Side::Client, Message::Login(login).into());
    let chart = read_as(pcapng(&script.log), profile).report().chart.clone();
    assert_eq!(
        chart[4].what,
        format!("Login \"?Name={}\"… (cut from 212 characters)", "n".repeat(114))
    );
}
