//! Control messages: what the two ends say on channel 0.

mod body;
mod extra;
mod field;
mod list;
mod login;

use alloc::vec::Vec;

pub use body::Message;
pub use extra::Extra;
pub use list::Messages;
pub use login::{Hello, Login, Upgrade, Welcome};

pub use crate::message_kind::MessageKind;

use crate::bits::{self, BitBuf, Cursor, Writer};
use crate::grammar::{Scope, Tracer};
use crate::profile::ExtraType;
use crate::{Context, EncodeError, EncodeFault, Layer, Parsed, Profile};

/// A control message with the fields that the game has added to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ControlMessage {
    /// The stock message.
    pub body: Message,
    /// One value for each `extra=` that the profile has for this message.
    pub extra: Vec<Extra>,
}

impl ControlMessage {
    /// `body`, with zeros and empty strings for the extra fields of this dialect.
    pub fn new(body: Message, profile: &Profile) -> Self {
        Self {
            extra: extra_types(&body, profile).map(|ty| Extra::blank(ty, profile)).collect(),
            body,
        }
    }

    /// The payload of a bunch that holds just this message.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        let mut payload = BitBuf::new();
        bits::extend(&mut payload, |out| self.write(out, cx)).map(|()| payload)
    }

    fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let (mut i, body) = Message::parse(s, i)?;
        let mut extra = Vec::new();
        for ty in extra_types(&body, &s.cx.profile) {
            let (rest, value) = Extra::parse(s, ty, i)?;
            extra.push(value);
            i = rest;
        }
        Ok((i, Self { body, extra }))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        self.body.write(out, cx)?;
        let mut values = self.extra.iter();
        for ty in extra_types(&self.body, &cx.profile) {
            let written = values
                .next()
                .ok_or(EncodeFault::Missing)
                .and_then(|value| value.write(ty, out, cx));
            Layer::Message.put("extra", written)?;
        }
        Layer::Message.optional("extra", false, values.next()).map(drop)
    }
}

fn extra_types<'p>(
    body: &Message,
    profile: &'p Profile,
) -> impl Iterator<Item = ExtraType> + use<'p> {
    body.kind().into_iter().flat_map(|kind| profile.extras(kind))
}

/// A message with no extra fields.
impl From<Message> for ControlMessage {
    fn from(body: Message) -> Self {
        Self { body, extra: Vec::new() }
    }
}
