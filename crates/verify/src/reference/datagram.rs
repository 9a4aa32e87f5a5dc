//! `spec/wire/datagram.md`, `handshake.md`, `packet.md` and `bunch.md`.

use super::primitive::Reader;
use super::{Bits, Fields, Profile, Read, Refusal, Sender, Value, require};

const MAX_BYTES: usize = 2048;

/// Reads one datagram. The payloads of its bunches stay raw.
pub fn datagram(profile: &Profile, sender: Sender, bytes: &[u8]) -> Result<Fields, Refusal> {
    require(bytes.len() <= MAX_BYTES, "the datagram is too long")?;
    let (prefix, suffix) = match sender {
        Sender::Client => ("client-prefix", "client-suffix"),
        Sender::Server => ("server-prefix", "server-suffix"),
    };
    let mut fields = Fields::new();
    let reader = &mut Reader { bits: Bits::from_slice(bytes), profile };
    fields.insert("prefix", reader.take(8 * profile.number(prefix))?.into());
    let inner = reader.bits.len().checked_sub(8 * profile.number(suffix)).ok_or("no suffix")?;
    let inner = reader.take(inner)?;
    fields.insert("suffix", reader.rest());
    reader.bits = inner;

    for bit in profile.magic()? {
        require(reader.flag()? == bit, "another magic header")?;
    }
    if matches!(profile.word("handshake"), "v3" | "v4") {
        fields.insert("session_id", reader.uint(2)?.into());
        fields.insert("client_id", reader.uint(3)?.into());
    }
    let is_handshake = reader.flag()?;
    if !is_handshake && profile.word("payload") == "opaque" {
        fields.insert("kind", Value::Word("opaque"));
        fields.insert("bits", reader.rest());
        return Ok(fields);
    }

    strip_terminator(reader)?;
    if is_handshake {
        fields.insert("kind", Value::Word("handshake"));
        match profile.word("handshake") {
            "h1" | "h2" | "h3" | "h4" => unversioned_handshake(reader, sender, &mut fields)?,
            _ => versioned_handshake(reader, &mut fields)?,
        }
        return Ok(fields);
    }
    let handler_flags = reader.uint(profile.number("handler-bits"))?;
    if handler_flags != 0 {
        fields.insert("kind", Value::Word("wrapped"));
        fields.insert("handler_flags", handler_flags.into());
        fields.insert("bits", reader.rest());
        return Ok(fields);
    }
    fields.insert("kind", Value::Word("packet"));
    fields.insert("terminator_gap", strip_terminator(reader)?.into());
    packet(reader, sender, &mut fields)?;
    Ok(fields)
}

/// Cuts off the last set bit and the zeros after it, and says how many zeros those were.
fn strip_terminator(reader: &mut Reader<'_>) -> Read<u64> {
    let zeros = reader.bits.iter().by_vals().rev().position(|bit| bit).ok_or("no terminator")?;
    require(zeros <= 7, "over seven zeros after a terminator")?;
    reader.bits = &reader.bits[..reader.bits.len() - zeros - 1];
    Ok(zeros as u64)
}

fn unversioned_handshake(reader: &mut Reader<'_>, sender: Sender, fields: &mut Fields) -> Read<()> {
    let format = reader.profile.word("handshake");
    let restart = matches!(format, "h3" | "h4") && reader.flag()?;
    fields.insert("restart", restart.into());
    if restart && reader.bits.is_empty() {
        fields.insert("step", Value::Word("restart_request"));
        return Ok(());
    }
    let timestamp = cookie_fields(reader, if format == "h4" { 64 } else { 32 }, fields)?;
    let step = match sender {
        _ if restart && !reader.bits.is_empty() => {
            fields.insert("original_cookie", reader.take(160)?.into());
            "restart_response"
        }
        Sender::Client if timestamp == 0.0 => "initial",
        Sender::Client => "response",
        Sender::Server if timestamp < 0.0 => "ack",
        Sender::Server => "challenge",
    };
    fields.insert("step", Value::Word(step));
    if reader.bits.is_empty() {
        return Ok(());
    }
    require(!restart, "a handshake packet of another size")?;
    let tail = reader.bits;
    if reader.profile.word("handshake-tail") == "string" {
        let length = i64::from(reader.uint(32)? as i32);
        let bits = length.unsigned_abs() * if length < 0 { 16 } else { 8 };
        require(length != 0 && bits == reader.bits.len() as u64, "a tail that is no string")?;
    }
    reader.bits = tail;
    fields.insert("padding", reader.rest());
    Ok(())
}

fn versioned_handshake(reader: &mut Reader<'_>, fields: &mut Fields) -> Read<()> {
    const STEPS: [&str; 7] = [
        "initial",
        "challenge",
        "response",
        "ack",
        "restart_request",
        "restart_response",
        "version_upgrade",
    ];
    fields.insert("restart", reader.flag()?.into());
    fields.insert("min_version", reader.uint(8)?.into());
    let version = reader.uint(8)?;
    require(version != 0, "handshake version 0")?;
    fields.insert("version", version.into());
    let step = reader.uint(8)? as usize;
    fields.insert("step", Value::Word(STEPS.get(step).ok_or("unknown handshake type")?));
    fields.insert("send_count", reader.uint(8)?.into());
    if version >= 2 {
        fields.insert("network_version", reader.uint(32)?.into());
        if reader.profile.word("handshake-header") == "long" {
            fields.insert("features", reader.uint(16)?.into());
        }
    }
    if matches!(step, 0..=3 | 5) {
        cookie_fields(reader, 64, fields)?;
    }
    if step == 5 {
        fields.insert("original_cookie", reader.take(160)?.into());
    }
    fields.insert("padding", reader.rest());
    Ok(())
}

/// Reads the secret id, a timestamp of `width` bits and the cookie, and gives the time in seconds.
fn cookie_fields(reader: &mut Reader<'_>, width: usize, fields: &mut Fields) -> Read<f64> {
    fields.insert("secret_id", reader.flag()?.into());
    let timestamp = reader.uint(width)?;
    fields.insert(if width == 32 { "timestamp32" } else { "timestamp64" }, timestamp.into());
    fields.insert("cookie", reader.take(160)?.into());
    Ok(if width == 32 {
        f32::from_bits(timestamp as u32).into()
    } else {
        f64::from_bits(timestamp)
    })
}

fn packet(reader: &mut Reader<'_>, sender: Sender, fields: &mut Fields) -> Read<()> {
    let format = reader.profile.word("packet");
    if format == "p1" {
        fields.insert("seq", reader.uint(14)?.into());
    } else {
        let words = reader.uint(4)? as usize + 1;
        require(words <= 8, "an ack history of over eight words")?;
        fields.insert("acked", reader.uint(14)?.into());
        fields.insert("seq", reader.uint(14)?.into());
        fields.insert("history", reader.take(32 * words)?.into());
    }
    fields.insert("header_bits", reader.take(reader.profile.number("header-bits"))?.into());
    if format == "p2" {
        frame_time(reader, sender, fields)?;
        fields.insert("kib_per_second", reader.uint(8)?.into());
    } else if format == "p3" && reader.flag()? {
        fields.insert("jitter_clock", reader.uint(10)?.into());
        frame_time(reader, sender, fields)?;
    }

    let mut records = Vec::new();
    while !reader.bits.is_empty() {
        let is_ack = format == "p1" && reader.flag()?;
        records.push(Value::Fields(if is_ack { ack(reader, sender)? } else { bunch(reader)? }));
    }
    fields.insert("records", Value::List(records));
    Ok(())
}

fn frame_time(reader: &mut Reader<'_>, sender: Sender, fields: &mut Fields) -> Read<()> {
    let is_set = reader.flag()?;
    fields.insert("has_frame_time", is_set.into());
    if is_set && sender == Sender::Server {
        fields.insert("frame_time", reader.uint(8)?.into());
    }
    Ok(())
}

fn ack(reader: &mut Reader<'_>, sender: Sender) -> Read<Fields> {
    let mut fields = Fields::new();
    fields.insert("acked", reader.uint(14)?.into());
    frame_time(reader, sender, &mut fields)?;
    fields.insert("kib_per_second", reader.packed(32)?.into());
    Ok(fields)
}

fn bunch(reader: &mut Reader<'_>) -> Read<Fields> {
    let profile = reader.profile;
    let mut fields = Fields::new();
    let mut flag = |reader: &mut Reader<'_>, name: &'static str, is_present: bool| -> Read<bool> {
        let is_set = is_present && reader.flag()?;
        fields.insert(name, is_set.into());
        Ok(is_set)
    };
    let mut values = Fields::new();

    let open_or_close = flag(reader, "open_or_close", true)?;
    let open = flag(reader, "open", open_or_close)?;
    if flag(reader, "close", open_or_close)? {
        let reason = match (profile.word("close"), profile.number("close-bits")) {
            ("dormant", 0) => reader.uint(1)?,
            (_, 0) => reader.bounded(15)?,
            (_, width) => reader.uint(width)?,
        };
        values.insert("close_reason", reason.into());
    }
    flag(reader, "paused", true)?;
    let reliable = flag(reader, "reliable", true)?;
    values.insert("channel", reader.channel()?.into());
    values.insert("bunch_bits", reader.uint(profile.number("bunch-bits"))?.into());
    flag(reader, "exports", true)?;
    flag(reader, "must_be_mapped", true)?;
    let partial = flag(reader, "partial", true)?;
    if reliable {
        values.insert("reliable_seq", reader.uint(profile.number("reliable-bits"))?.into());
    }
    flag(reader, "first", partial)?;
    flag(reader, "ends_custom_exports", partial && profile.number("partial-flags") == 3)?;
    flag(reader, "last", partial)?;
    if reliable || open {
        match profile.word("channel-kind") {
            "type" => values.insert("type", reader.uint(3)?.into()),
            _ => values.insert("name", reader.name()?),
        };
    }
    let length = reader.bounded(8 * profile.number("max-packet"))?;
    values.insert("payload", reader.take(length as usize)?.into());
    fields.append(&mut values);
    Ok(fields)
}
