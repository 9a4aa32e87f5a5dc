//! `spec/wire/messages.md`.

use std::ops::RangeInclusive;

use bitvec::prelude::{BitSlice, Lsb0};

use super::primitive::Reader;
use super::{Fields, Profile, Read, Refusal, Sender, Value};

/// A message's id, name, senders, field types, and the network versions that have it. Where the
/// dialect decides the fields, `field_types` gives them.
type Row = (u64, &'static str, &'static [Sender], &'static str, RangeInclusive<usize>);

const CLIENT: &[Sender] = &[Sender::Client];
const SERVER: &[Sender] = &[Sender::Server];
const BOTH: &[Sender] = &[Sender::Client, Sender::Server];
const ALWAYS: RangeInclusive<usize> = 0..=255;

const TABLE: &[Row] = &[
    (0, "Hello", CLIENT, "u8 u32", ALWAYS),
    (1, "Welcome", SERVER, "string string string", ALWAYS),
    (2, "Upgrade", SERVER, "u32", ALWAYS),
    (3, "Challenge", SERVER, "string", ALWAYS),
    (4, "Netspeed", CLIENT, "i32", ALWAYS),
    (5, "Login", CLIENT, "string string player-id string", ALWAYS),
    (6, "Failure", BOTH, "string", ALWAYS),
    (9, "Join", CLIENT, "", ALWAYS),
    (10, "JoinSplit", CLIENT, "string player-id", ALWAYS),
    (12, "Skip", CLIENT, "guid", ALWAYS),
    (13, "Abort", CLIENT, "guid", ALWAYS),
    (15, "PCSwap", CLIENT, "i32", ALWAYS),
    (16, "ActorChannelFailure", CLIENT, "i32", ALWAYS),
    (17, "DebugText", BOTH, "string", ALWAYS),
    (18, "NetGUIDAssign", SERVER, "object string", ALWAYS),
    (19, "SecurityViolation", SERVER, "string", ALWAYS),
    (20, "GameSpecific", BOTH, "u8 string", ALWAYS),
    (21, "EncryptionAck", SERVER, "", ALWAYS),
    (22, "DestructionInfo", SERVER, "rest", 16..=255),
    (23, "CloseReason", BOTH, "string", 23..=255),
    (24, "NetPing", BOTH, "u8 string", 30..=255),
    (25, "BeaconWelcome", SERVER, "", ALWAYS),
    (26, "BeaconJoin", CLIENT, "string player-id", ALWAYS),
    (27, "BeaconAssignGUID", SERVER, "object", 0..=38),
    (27, "BeaconAssignGUID", SERVER, "set-bit-object", 39..=255),
    (28, "BeaconNetGUIDAck", CLIENT, "string", ALWAYS),
    (29, "IrisProtocolMismatch", CLIENT, "u64", 34..=255),
    (30, "IrisNetRefHandleError", BOTH, "u32 u64", 34..=42),
    (30, "IrisNetRefHandleError", BOTH, "u32 u64 u64-array", 43..=255),
    (31, "JoinNoPawn", CLIENT, "", 40..=255),
    (32, "JoinNoPawnSplit", CLIENT, "string player-id", 40..=255),
    (33, "IrisNetRefHandleErrorWithArray", BOTH, "u32 u64 u64-array", 40..=42),
    (34, "CloseChildConnection", BOTH, "i32", 43..=255),
];

/// One message, and what decides whether it is believed.
struct Candidate<'a> {
    /// The reader as it stood before the id.
    start: Reader<'a>,
    row: Option<&'static Row>,
    fields: Fields,
}

/// Reads the payload of a whole control bunch into `messages`, and the bits left `unread`.
///
/// A message has its `id` and `type`, and then either `fields` and `extras`, or `raw` bits.
pub fn messages(
    profile: &Profile,
    sender: Sender,
    bits: &BitSlice<u8, Lsb0>,
) -> Result<Fields, Refusal> {
    let mut reader = Reader { bits, profile };
    let mut read = Vec::new();
    let mut unread = Reader { bits: BitSlice::empty(), profile };
    while !reader.bits.is_empty() {
        let start = reader;
        match message(&mut reader) {
            Ok(candidate) => read.push(candidate),
            Err(refusal) if read.is_empty() => return Err(refusal),
            Err(_) => {
                unread = read.get(1).map_or(start, |second| second.start);
                read.truncate(1);
                break;
            }
        }
    }
    if let Some(doubted) = first_doubted(&read, sender) {
        unread = read[doubted].start;
        read.truncate(doubted);
    }
    let list = read.into_iter().map(|candidate| Value::Fields(candidate.fields)).collect();
    Ok(Fields::from([("messages", Value::List(list)), ("unread", unread.rest())]))
}

/// Finds the first message that may be a field which the game added to the one before it.
fn first_doubted(read: &[Candidate<'_>], sender: Sender) -> Option<usize> {
    let [_, later @ ..] = read else { return None };
    let last = later.last()?;
    if last.fields.contains_key("raw") {
        let is_unexpected = |row: &Row| row.1 == "Hello" || !row.2.contains(&sender);
        if later.iter().any(|candidate| candidate.row.is_some_and(is_unexpected)) {
            return Some(1);
        }
        return later.iter().position(|candidate| is_text(candidate.start)).map(|at| at + 1);
    }
    let is_abort = last.row.is_some_and(|row| row.1 == "Abort");
    let has_extras = last.start.profile.extras("Abort").next().is_some();
    (is_abort && !has_extras && is_text(last.start)).then_some(later.len())
}

/// Whether a text begins here.
fn is_text(mut reader: Reader<'_>) -> bool {
    let Ok(Value::Narrow(units) | Value::Wide(units)) = reader.string() else { return false };
    let [text @ .., 0] = &units[..] else { return false };
    !text.is_empty() && !text.iter().any(|unit| matches!(unit, 0..=0x1f | 0x7f..=0x9f))
}

fn message<'a>(reader: &mut Reader<'a>) -> Read<Candidate<'a>> {
    let start = *reader;
    let profile = reader.profile;
    let id = reader.uint(8)?;
    let mut fields = Fields::from([("id", id.into())]);
    let version = profile.number("net-version");
    let row = TABLE.iter().find(|row| row.0 == id && row.4.contains(&version));
    let row = row.filter(|row| row.1 != "EncryptionAck" || profile.word("hello") != "plain");
    let is_flag_clear = reader.bits.first().is_none_or(|bit| !*bit);
    let row = row.filter(|row| !(row.3.starts_with("set-bit") && is_flag_clear));
    fields.insert("type", Value::Word(row.map_or("Raw", |row| row.1)));
    let Some(&(_, name, _, stock_types, _)) = row.filter(|row| row.3 != "rest") else {
        fields.insert("raw", reader.rest());
        return Ok(Candidate { start, row, fields });
    };

    let is_unlimited = name == "Login" && profile.word("login") == "url-string";
    let max_string = profile.number("max-string");
    let limit = if is_unlimited { usize::MAX } else { max_string };
    let is_big_endian = name == "Hello" && { *reader }.uint(8)? == 0;
    let types = field_types(profile, name).unwrap_or(stock_types).split_whitespace();
    let own = types.map(|kind| field(reader, kind, limit, is_big_endian)).collect::<Read<_>>()?;
    let extras = profile.extras(name).map(|kind| field(reader, kind, max_string, false));
    fields.insert("extras", Value::List(extras.collect::<Read<_>>()?));
    fields.insert("fields", Value::List(own));
    Ok(Candidate { start, row, fields })
}

fn field_types(profile: &Profile, name: &str) -> Option<&'static str> {
    match (name, profile.word("hello"), profile.word("login")) {
        ("Hello", "token", _) => Some("u8 u32 string"),
        ("Hello", "features", _) => Some("u8 u32 string u16"),
        ("Upgrade", "features", _) => Some("u32 u16"),
        ("Login", _, "no-platform") => Some("string string player-id"),
        ("Login", _, "url-bytes") => Some("string bytes player-id string"),
        _ => None,
    }
}

fn field(reader: &mut Reader<'_>, kind: &str, limit: usize, is_big_endian: bool) -> Read<Value> {
    Ok(match kind {
        "flag" => reader.flag()?.into(),
        "u8" => reader.uint(8)?.into(),
        "u16" => reader.ordered(16, is_big_endian)?.into(),
        "u32" => reader.ordered(32, is_big_endian)?.into(),
        "u64" => reader.ordered(64, is_big_endian)?.into(),
        "i32" => Value::Number((reader.ordered(32, is_big_endian)? as i32).into()),
        "string" => reader.ordered_string(limit, is_big_endian)?,
        "bytes" => match reader.string_within(usize::MAX)? {
            Value::Wide(_) => return Err("a negative count"),
            bytes => bytes,
        },
        "guid" => reader.guid()?,
        "player-id" => reader.player_id(limit)?,
        "object" => reader.object_id()?.into(),
        "set-bit-object" => {
            reader.flag()?;
            reader.object_id()?.into()
        }
        "u64-array" => {
            let count = reader.count()?;
            reader.list(count, |reader| Ok(reader.uint(64)?.into()))?
        }
        _ => return Err("unknown field type"),
    })
}
