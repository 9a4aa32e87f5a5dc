//! The messages of one bunch, and which of them to believe.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::fmt;

use nom::Input;

use super::{ControlMessage, MessageKind};
use crate::bits::{self, BitBuf, Bits, CowBits, Cursor};
use crate::error::ensure;
use crate::grammar::Scope;
use crate::primitive::{NetStr, Wire};
use crate::{Context, DecodeError, EncodeError, EncodeFault, Field, Layer};

/// The payload of a whole bunch on the control channel.
///
/// Messages have no length, so a field that a game has added looks like the start of the next
/// message. To invent none, only the first message is believed of a payload that does not read to
/// its end; the rest is kept in [`unread`](Self::unread).
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Messages {
    /// The messages, in order.
    pub list: Vec<ControlMessage>,
    /// Bits after the last message that are not messages of this dialect.
    #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bits"))]
    pub unread: BitBuf,
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unread = CowBits::from(&self.unread);
        f.debug_struct("Messages").field("list", &self.list).field("unread", &unread).finish()
    }
}

impl Messages {
    /// Reads a payload. It is an error only if not even the first message can be read.
    pub fn decode(payload: &Bits, cx: &Context) -> Result<Self, DecodeError> {
        let bytes = bits::to_bytes(payload);
        let mut input = Cursor::new(&bytes).take(payload.len());
        // Each message is kept with the bits after it, which stay unread if it is the last one believed.
        let mut read: Vec<(ControlMessage, Cursor<'_>)> = Vec::new();
        while !input.is_empty() {
            let s = Scope::new(cx, (), Layer::Message).enter(Layer::Message, read.len() as u32 + 1);
            match ControlMessage::parse(s, input) {
                Ok((rest, message)) => {
                    read.push((message, rest));
                    input = rest;
                }
                Err(error) if read.is_empty() => return Err(error.into()),
                Err(_) => break,
            }
        }
        read.truncate(if input.is_empty() { believable(&read, cx) } else { 1 });
        let unread = read.last().map_or_else(BitBuf::new, |(_, rest)| bits::copy(rest.as_bits()));
        Ok(Self { list: read.into_iter().map(|(message, _)| message).collect(), unread })
    }

    /// As [`decode`](Self::decode), and tells `visit` of each field, up to the error if there is one.
    pub fn dissect(
        payload: &Bits,
        cx: &Context,
        visit: impl FnMut(Field<'_>),
    ) -> Result<Self, DecodeError> {
        let decoded = Self::decode(payload, cx);
        let bytes = bits::to_bytes(payload);
        let visit = RefCell::new(visit);
        let mut input = Cursor::new(&bytes).take(payload.len());
        for item in 1..=decoded.as_ref().map_or(1, |messages| messages.list.len()) {
            let s = Scope::new(cx, &visit, Layer::Message).enter(Layer::Message, item as u32);
            input = ControlMessage::parse(s, input)?.0;
        }
        decoded
    }

    /// The payload. It fails as [`Ambiguous`](EncodeFault::Ambiguous) if the bits would read back as
    /// other messages.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        let payload = self.concatenate(cx)?;
        // Which messages a reader believes depends on all the bits, so only the reader can tell.
        let reads_back = Self::decode(&payload, cx).as_ref() == Ok(self);
        Layer::Message.put("payload", ensure(reads_back, EncodeFault::Ambiguous))?;
        Ok(payload)
    }

    /// The bits of each message and then the unread ones, whatever they would read back as.
    pub(crate) fn concatenate(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        let mut payload = BitBuf::new();
        bits::extend(&mut payload, |out| {
            self.list.iter().try_for_each(|message| message.write(out, cx))
        })?;
        bits::append(&mut payload, (&self.unread).into());
        Ok(payload)
    }
}

impl FromIterator<ControlMessage> for Messages {
    fn from_iter<I: IntoIterator<Item = ControlMessage>>(messages: I) -> Self {
        Self { list: messages.into_iter().collect(), unread: BitBuf::new() }
    }
}

/// How many messages to believe of a payload that was read to its end.
fn believable(read: &[(ControlMessage, Cursor<'_>)], cx: &Context) -> usize {
    let [.., (_, before_last), (last, _)] = read else { return read.len() };
    if !last.body.takes_the_rest() {
        // A string of twelve letters has the id and the size of an Abort.
        let is_abort = last.body.kind() == Some(MessageKind::Abort) && last.extra.is_empty();
        return read.len() - usize::from(is_abort && starts_with_text(*before_last, cx));
    }
    // A message that takes whatever is left proves nothing about those before it. They must make
    // sense, and must not be better explained as a string that the game has added.
    let out_of_place =
        |kind: MessageKind| kind == MessageKind::Hello || kind.sender() == Some(cx.sender.peer());
    if read[1..].iter().filter_map(|(message, _)| message.body.kind()).any(out_of_place) {
        return 1;
    }
    read.iter()
        .position(|&(_, rest)| starts_with_text(rest, cx))
        .map_or(read.len(), |index| index + 1)
}

/// Whether `input` starts with a well-formed string with no control character.
fn starts_with_text(input: Cursor<'_>, cx: &Context) -> bool {
    NetStr::read(input, cx).is_ok_and(|(_, string)| {
        !string.is_empty()
            && string.last_unit() == Some(0)
            && string.text().chars().all(|c| !c.is_control())
    })
}
