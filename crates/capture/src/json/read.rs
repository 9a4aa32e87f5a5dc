//! From rows back to datagrams.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::time::Duration;

use serde_json::Value;
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::message::Messages;
use uewire_codec::packet::{Feedback, InlineAck, Packet, PacketHeader, Record};
use uewire_codec::{ChannelSeq, Context, Datagram, Framing, Ids, Profile, Side};
use uewire_proto::transform::Key;

use super::bunch::{BunchKeys, checksum};
use super::objects::{Objects, restore_integers};
use super::row::{Kind, Line};
use super::{Refusal, actors, message, required, unhex};
use crate::decoder::Ciphers;
use crate::inert::turns_text;
use crate::source::text_lines;
use crate::{ConversationId, SourceError};

/// How many edited bunches are remembered for their resends. Past that, an edit is refused.
const MAX_EDITS: usize = 65_536;

/// Why a row was not encoded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The line with this number is not a row, or holds an edit that cannot take effect.
    #[error("line {0}: {1}")]
    Line(u64, String),
    /// The file could not be read.
    #[error(transparent)]
    Source(#[from] SourceError),
}

/// The datagrams of a JSON Lines file, each with its sender.
pub struct Datagrams<'a> {
    objects: Objects<Box<dyn BufRead + 'a>>,
    profile: Option<Profile>,
    ciphers: Option<Ciphers>,
    /// The new payload of each edited bunch, by what identifies its resends.
    edits: HashMap<(Side, ChannelSeq, u32), BitBuf>,
    conversation: Option<ConversationId>,
    time: Option<Duration>,
}

impl<'a> Datagrams<'a> {
    /// Starts reading. `profile` is for rows that name no `engine`; without it they are 4.21.
    pub fn new(input: impl Read + 'a, profile: Option<Profile>) -> Result<Self, JsonError> {
        Ok(Self {
            objects: Objects::new(text_lines(input)?),
            profile,
            ciphers: None,
            edits: HashMap::new(),
            conversation: None,
            time: None,
        })
    }

    /// Encrypts the rows that have `encryption` with this key. Without one, they are refused.
    pub fn with_key(self, key: &Key) -> Self {
        Self { ciphers: Some(Ciphers::new(key)), ..self }
    }

    /// The `conversation` of the row that was given last.
    pub fn conversation(&self) -> Option<ConversationId> {
        self.conversation
    }

    /// The `time` of the row that was given last.
    pub fn time(&self) -> Option<Duration> {
        self.time
    }

    fn encode(&mut self, mut line: Line) -> Result<(Side, Vec<u8>), Refusal> {
        self.conversation = line.conversation.as_ref().and_then(Value::as_u64).map(ConversationId);
        let seconds = line.time.as_ref().and_then(Value::as_f64);
        self.time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let cx = Context::new(
            line.engine.or(self.profile).unwrap_or_default(),
            required(line.from, "from")?,
        );
        if let Some(error) = &line.input_error {
            let what =
                "the rows stop short of their input; delete `input_error` to encode them anyway";
            return Err(format!("{what} ({error})").into());
        }
        refuse_idle_edits(&line)?;
        let ids = match line.session_id.zip(line.client_id) {
            Some((4.., _) | (_, 8..)) => {
                return Err("`session_id` is 0 to 3, and `client_id` 0 to 7".into());
            }
            ids => ids.map(|(session, client)| Ids::wrapping(session, client)),
        };
        let prefix = unhex(line.prefix.as_deref().unwrap_or(""), None, "prefix")?.into_vec();
        let suffix = unhex(line.suffix.as_deref().unwrap_or(""), None, "suffix")?.into_vec();
        let framing = Framing::new(&prefix, &suffix);
        let mut bytes = Vec::new();
        let mut has_grown = false;
        match required(line.kind, "kind")? {
            Kind::Opaque | Kind::Undecoded => {
                bytes = unhex(required(line.hex.as_deref(), "hex")?, None, "hex")?.into_vec()
            }
            Kind::Handshake => {
                let mut handshake = line.to_handshake(ids, &cx.profile)?;
                handshake.framing = framing;
                handshake.encode(&cx, &mut bytes)?
            }
            Kind::Packet => {
                let bunches = self.bunches(&mut line, &cx)?;
                has_grown = bunches
                    .iter()
                    .zip(line.bunches.iter().flatten())
                    .any(|(bunch, keys)| keys.bits < Some(bunch.payload.len()));
                let mut packet = packet(&line, ids, bunches)?;
                packet.framing = framing;
                Datagram::Packet(packet).encode(&cx, &mut bytes)?;
                if let Some(encryption) = &line.encryption {
                    bytes = encryption.seal(&bytes, self.ciphers.as_ref(), &cx)?;
                }
            }
        }
        if has_grown && bytes.len() > cx.profile.max_packet() {
            return Err(format!(
                "the edit makes {} bytes, over the profile's max-packet of {}",
                bytes.len(),
                cx.profile.max_packet()
            )
            .into());
        }
        let proxy_header = unhex(line.proxy_header.as_deref().unwrap_or(""), None, "proxy_header")?;
        Ok((cx.sender, [proxy_header.into_vec(), bytes].concat()))
    }

    fn bunches(&mut self, line: &mut Line, cx: &Context) -> Result<Vec<Bunch<'static>>, Refusal> {
        let keys = line.bunches.as_deref().unwrap_or_default();
        let mut lists = vec![Messages::default(); keys.len()];
        let mut joined = Vec::new();
        // A message that names no bunch goes with the one before it.
        let mut latest = keys.iter().position(|keys| keys.payload.is_none());
        for fields in line.messages.take().unwrap_or_default() {
            let (message, place) = message::from_keys(fields, &cx.profile)?;
            latest = place.unwrap_or(latest);
            match latest {
                None => joined.push(message),
                Some(place) if keys.get(place).is_some_and(|keys| keys.payload.is_none()) => {
                    lists[place].list.push(message)
                }
                Some(place) => return Err(format!(
                    "a message names bunch {place}, which is missing or has a `payload` of its own"
                )
                .into()),
            }
        }
        if message::checksum(&joined, cx) != line.joined_crc {
            return Err("a message that came in pieces or out of order was edited, which cannot take effect; edit the `payload` of its bunches".into());
        }
        keys.iter().zip(lists).map(|(keys, messages)| self.bunch(keys, messages, cx)).collect()
    }

    fn bunch(
        &mut self,
        keys: &BunchKeys,
        mut messages: Messages,
        cx: &Context,
    ) -> Result<Bunch<'static>, Refusal> {
        let payload = match &keys.payload {
            Some(hex) => unhex(hex, keys.bits, "payload")?,
            None => {
                messages.unread = keys.unread()?;
                messages.encode(cx)?
            }
        };
        let crc = checksum(&payload);
        if keys.crc == Some(crc) && keys.bits.is_some_and(|bits| bits != payload.len()) {
            return Err(
                "`bits` of a bunch of control messages follows from the messages; edit those"
                    .into(),
            );
        }
        let mut bunch = keys.to_bunch(payload, &cx.profile)?;
        let Some(seq) = bunch.reliable.filter(|_| bunch.channel == ChannelIndex::CONTROL) else {
            return Ok(bunch);
        };
        match (keys.crc, self.edits.get(&(cx.sender, seq, crc))) {
            (None, Some(edited)) => bunch.payload = edited.clone().into(),
            (None, None) => {}
            (Some(original), _) if original == crc => _ = self.edits.remove(&(cx.sender, seq, crc)),
            (Some(_), _) if self.edits.len() >= MAX_EDITS => {
                return Err(format!("more than {MAX_EDITS} messages are edited").into());
            }
            (Some(original), _) => {
                _ = self.edits.insert((cx.sender, seq, original), bunch.payload.to_mut().clone())
            }
        }
        Ok(bunch)
    }
}

/// Refuses the edits that would change no byte.
fn refuse_idle_edits(line: &Line) -> Result<(), Refusal> {
    if let Some(key) = line.stray_key(required(line.kind, "kind")?) {
        return Err(format!("`{key}` has no effect in a row of this `kind`").into());
    }
    if let Some((key, other)) = line.orphan_key() {
        return Err(format!("`{key}` has no effect without `{other}`").into());
    }
    match line.actors.as_ref().zip(line.actors_crc) {
        Some((actors, crc)) if actors::checksum(actors) != crc => {
            Err("`actors` was edited, which cannot take effect; edit the `payload` of the bunches"
                .into())
        }
        _ => Ok(()),
    }
}

fn packet(
    line: &Line,
    ids: Option<Ids>,
    bunches: Vec<Bunch<'static>>,
) -> Result<Packet<'static>, Refusal> {
    let feedback = match line.acked {
        Some(acked) => Some(Feedback::new(
            acked,
            line.history.unwrap_or_default(),
            required(line.info, "info")?,
        )),
        None => None,
    };
    let mut header = PacketHeader::new(required(line.seq, "seq")?, feedback);
    header.extra_bits = u128::from_str_radix(line.header_bits.as_deref().unwrap_or("0"), 16)
        .or(Err("`header_bits` is not a hex number"))?;

    let acks = line.acks.iter().flatten().map(|keys| {
        let mut ack = InlineAck::new(keys.seq);
        ack.frame_time = keys.frame_time;
        ack.incoming_kibps = keys.incoming_kibps;
        (keys.after, Record::Ack(ack))
    });
    // The sort is stable, so each ack stays ahead of the bunch whose place it names.
    let mut records: Vec<_> =
        acks.chain(bunches.into_iter().map(Record::Bunch).enumerate()).collect();
    records.sort_by_key(|record| record.0);
    let mut packet = Packet::from_parts(ids, header, records.into_iter().map(|record| record.1));
    packet.terminator_gap = line.terminator_gap.unwrap_or(0);
    Ok(packet)
}

impl Iterator for Datagrams<'_> {
    type Item = Result<(Side, Vec<u8>), JsonError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (number, text) = match self.objects.next_object() {
            Ok(object) => object?,
            Err(error) => return Some(Err(error)),
        };
        let line = serde_json::from_slice(&text).and_then(|mut value| {
            restore_integers(&mut value);
            serde_json::from_value(value)
        });
        let encoded = line.map_err(Refusal::from).and_then(|line| self.encode(line));
        // An error may quote the file, which must not reach a terminal as it stands.
        let inert = |error: Refusal| {
            error
                .to_string()
                .replace(" at line 1 column ", " at column ")
                .chars()
                .take(400)
                .map(|c| if c.is_control() || turns_text(c) { '\u{fffd}' } else { c })
                .collect()
        };
        Some(encoded.map_err(|error| JsonError::Line(number, inert(error))))
    }
}

impl std::fmt::Debug for Datagrams<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Datagrams").field("profile", &self.profile).finish_non_exhaustive()
    }
}
