//! Hiding what must not be pasted into a bug report.
//!
//! A row is rewritten before any view sees it, so no view can leak. Lengths are kept, and so the
//! result still decodes and encodes. Bits that are not understood might hold anything, and become zeros.

use uewire_codec::bits::{BitBuf, Bits};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Step;
use uewire_codec::message::{Extra, Message, Messages};
use uewire_codec::packet::Record;
use uewire_codec::primitive::{NetString, PlayerId};
use uewire_codec::{Context, Datagram, Framing};
use uewire_proto::WholeBunch;
use uewire_proto::observer::Observation;

use super::Row;

/// The options of a URL whose values are shown.
const PUBLIC_OPTIONS: [&str; 5] = ["Name", "SplitscreenCount", "SpectatorOnly", "Game", "Team"];
/// An option without a value that is longer than this may be a token.
const LONGEST_SWITCH: usize = 16;

/// Calls `view` with the row as it is without its secrets.
pub(super) fn with_redacted<T>(row: &Row<'_>, view: impl FnOnce(&Row<'_>) -> T) -> T {
    let mut captured = row.captured.clone();
    captured.bytes.fill(0);
    let datagram = row.datagram.clone().map(|datagram| redacted_datagram(datagram, &row.cx));
    let mut bytes = vec![0; row.proxy_header_len];
    if datagram.as_ref().is_ok_and(|datagram| datagram.encode(&row.cx, &mut bytes).is_ok()) {
        captured.bytes = bytes;
    }
    let mut observations = row.observations.to_vec();
    for observation in &mut observations {
        match observation {
            Observation::Bunch { bunch, messages: Some(messages), .. } => {
                bunch.payload = control_payload(&bunch.payload, &row.cx);
                // An error names only a field and a bit, and zeros would read as a false Hello.
                if let Ok(messages) = messages {
                    redact_messages(messages);
                }
            }
            Observation::Bunch { bunch, .. } => bunch.payload = actor_payload(bunch, &row.cx),
            _ => {}
        }
    }
    view(&Row { captured: &captured, datagram, observations: &observations, ..*row })
}

fn zeros(len: usize) -> BitBuf {
    BitBuf::repeat(false, len)
}

fn redacted_datagram<'a>(mut datagram: Datagram<'a>, cx: &Context) -> Datagram<'a> {
    let framing = datagram.framing_mut();
    *framing = Framing::new(&vec![0; framing.prefix().len()], &vec![0; framing.suffix().len()]);
    // The first four bytes of a cookie are the first sequence numbers, which every packet shows anyway.
    let hide = |cookie: &mut Cookie| {
        if cookie.0 != [0; 20] {
            cookie.0[4..].fill(0xff);
        }
    };
    match &mut datagram {
        Datagram::Handshake(packet) => {
            // What a game appends to an unversioned packet starts with its length, or it does not decode.
            let has_length = packet.header.is_none() && !cx.profile.has_any_handshake_tail();
            let padding = packet.padding.to_mut();
            padding
                .get_mut(32 * usize::from(has_length)..)
                .into_iter()
                .for_each(|it| it.fill(true));
            match &mut packet.step {
                Step::Initial(ticket)
                | Step::Challenge(ticket)
                | Step::Response(ticket)
                | Step::Ack(ticket) => {
                    hide(&mut ticket.cookie);
                }
                Step::RestartResponse { ticket, original } => {
                    [&mut ticket.cookie, original].into_iter().for_each(hide)
                }
                _ => {}
            }
        }
        Datagram::Packet(packet) => {
            for record in packet.records.to_mut() {
                let Record::Bunch(bunch) = record else { continue };
                let has_messages =
                    bunch.channel == ChannelIndex::CONTROL && bunch.partial.is_none();
                let hidden = if has_messages {
                    control_payload(&bunch.payload, cx)
                } else {
                    zeros(bunch.payload.len())
                };
                bunch.payload = hidden.into();
            }
        }
        Datagram::Opaque(opaque) => {
            let flags = (cx.profile.handler_bits() as usize).min(opaque.bits.len());
            opaque.bits.to_mut()[flags..].fill(false);
        }
    }
    datagram
}

fn control_payload(payload: &Bits, cx: &Context) -> BitBuf {
    let redacted = Messages::decode(payload, cx).ok().and_then(|mut messages| {
        redact_messages(&mut messages);
        messages.encode(cx).ok()
    });
    // Ones read as a message of no known kind, where zeros would read as Hello.
    redacted.unwrap_or_else(|| BitBuf::repeat(true, payload.len()))
}

/// The opening and the heads of the blocks stay. Properties and parameters can hold a player's id.
fn actor_payload(bunch: &WholeBunch, cx: &Context) -> BitBuf {
    let redacted = bunch.frame(cx).ok().and_then(|mut content| {
        content
            .blocks
            .iter_mut()
            .for_each(|block| block.payload = zeros(block.payload.len()).into());
        content.encode(cx).ok()
    });
    redacted.unwrap_or_else(|| zeros(bunch.payload.len()))
}

fn redact_messages(messages: &mut Messages) {
    messages.unread.fill(true);
    for message in &mut messages.list {
        match &mut message.body {
            Message::Hello(hello) => hello.encryption_token.iter_mut().for_each(hide_text),
            Message::Login(login) => {
                hide_text(&mut login.response);
                hide_options(&mut login.url);
                hide_id(&mut login.player_id);
            }
            Message::Welcome(welcome) => {
                [&mut welcome.map, &mut welcome.redirect_url].into_iter().for_each(hide_options)
            }
            Message::JoinSplit { url, player_id } | Message::JoinNoPawnSplit { url, player_id } => {
                hide_options(url);
                hide_id(player_id);
            }
            Message::BeaconJoin { player_id, .. } => hide_id(player_id),
            Message::DebugText { text }
            | Message::GameSpecific { text, .. }
            | Message::NetPing { text, .. } => hide_text(text),
            Message::Raw { body, .. } => body.fill(false),
            _ => {}
        }
        for extra in &mut message.extra {
            match extra {
                Extra::String(text) => hide_text(text),
                Extra::PlayerId(id) => hide_id(id),
                Extra::Guid(guid) => *guid = Default::default(),
                Extra::U64(number) => *number = 0,
                Extra::U32(number) => *number = 0,
                Extra::I32(number) => *number = 0,
                _ => {}
            }
        }
    }
}

fn replace_text(string: &mut NetString, text: &str) {
    let Some(last) = string.last_unit() else { return };
    // Some servers leave out the closing NUL, and then the last unit is part of the secret.
    let last = if last == 0 { 0 } else { b'*'.into() };
    *string = NetString::encode(text, string.encoding(), last).unwrap_or_default();
}

fn stars(text: &str) -> String {
    "*".repeat(text.encode_utf16().count())
}

fn hide_text(string: &mut NetString) {
    replace_text(string, &stars(&string.text()));
}

fn hide_options(url: &mut NetString) {
    let text = url.text();
    let hidden = |(index, part): (usize, &str)| match part.split_once('=') {
        Some((key, _)) if PUBLIC_OPTIONS.iter().any(|it| it.eq_ignore_ascii_case(key)) => {
            part.into()
        }
        Some((key, value)) if key.len() <= 2 * LONGEST_SWITCH => format!("{key}={}", stars(value)),
        None if index == 0 || part.len() <= LONGEST_SWITCH => part.into(),
        _ => stars(part),
    };
    replace_text(url, &text.split('?').enumerate().map(hidden).collect::<Vec<String>>().join("?"));
}

fn hide_id(id: &mut PlayerId) {
    match id {
        PlayerId::Sized { text: Some(text), .. } | PlayerId::Text { text, .. } => hide_text(text),
        PlayerId::Packed { bytes, .. } | PlayerId::Account { bytes, .. } => bytes.fill(0),
        _ => {}
    }
}
