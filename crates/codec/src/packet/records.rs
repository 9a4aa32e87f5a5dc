use alloc::vec::Vec;
use core::fmt;

use super::InlineAck;
use crate::bits::{Cursor, Writer};
use crate::bunch::Bunch;
use crate::grammar::{Scope, Tracer};
use crate::primitive::flag;
use crate::{Context, DecodeError, EncodeError, Layer, Parsed};

/// One item after a packet's header.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Record<'a> {
    /// An ack of one packet; up to 4.21.
    Ack(InlineAck),
    /// A bunch.
    Bunch(Bunch<'a>),
}

/// How many of each kind of record have been read.
#[derive(Clone, Copy, Default)]
struct Counts {
    acks: u32,
    bunches: u32,
}

impl<'a> Record<'a> {
    /// This record, borrowing nothing.
    pub fn into_owned(self) -> Record<'static> {
        match self {
            Self::Ack(ack) => Record::Ack(ack),
            Self::Bunch(bunch) => Record::Bunch(bunch.into_owned()),
        }
    }

    #[inline(always)]
    fn parse(
        s: Scope<'_, impl Tracer>,
        counts: &mut Counts,
        input: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        let (i, is_ack) =
            if s.cx.profile.packet().has_inline_acks() { flag(input)? } else { (input, false) };
        let (layer, count) = if is_ack {
            (Layer::Ack, &mut counts.acks)
        } else {
            (Layer::Bunch, &mut counts.bunches)
        };
        *count += 1;
        let s = s.enter(layer, *count);
        if i.offset() > input.offset() {
            s.report("is ack", input.offset()..i.offset(), &is_ack);
        }
        if is_ack {
            InlineAck::parse(s, i).map(|(i, ack)| (i, Self::Ack(ack)))
        } else {
            Bunch::parse(s, i).map(|(i, bunch)| (i, Self::Bunch(bunch)))
        }
    }

    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        match self {
            Self::Ack(ack) => ack.write(out, cx),
            Self::Bunch(bunch) => {
                write_bunch_header(bunch, out, cx).map(|()| out.bits(&bunch.payload))
            }
        }
    }
}

#[inline]
pub(super) fn write_bunch_header(
    bunch: &Bunch<'_>,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    if cx.profile.packet().has_inline_acks() {
        out.flag(false);
    }
    bunch.write_header(bunch.payload.len(), out, cx)
}

/// The records of a packet: the checked bits of a datagram, read again on demand, or a list.
#[derive(Clone)]
pub struct Records<'a> {
    /// Bits that are known to parse. While there are any, `list` is empty.
    wire: Option<(Cursor<'a>, Context, Counts)>,
    list: Vec<Record<'a>>,
}

impl<'a> Records<'a> {
    /// Reads and checks all that stands between a packet's header and its terminators.
    pub fn decode(bits: Cursor<'a>, cx: &Context) -> Result<Self, DecodeError> {
        Ok(Self::parse(Scope::new(cx, (), Layer::Packet), bits)?)
    }

    /// The records in wire order. This allocates nothing.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let mut wire = self.wire.as_ref().map(|(bits, cx, _)| walk(*bits, cx));
        let mut list = self.list.iter();
        core::iter::from_fn(move || match &mut wire {
            Some(wire) => wire.next(),
            None => list.next().map(|record| match record {
                Record::Ack(ack) => Record::Ack(*ack),
                Record::Bunch(bunch) => Record::Bunch(bunch.borrowed()),
            }),
        })
    }

    /// The records as a list that can be changed.
    pub fn to_mut(&mut self) -> &mut Vec<Record<'a>> {
        if let Some((bits, cx, _)) = self.wire.take() {
            self.list.extend(walk(bits, &cx));
        }
        &mut self.list
    }

    /// How many of the records are bunches.
    #[inline]
    pub fn bunch_count(&self) -> usize {
        self.wire
            .as_ref()
            .map_or_else(|| self.list.len() - self.ack_count(), |wire| wire.2.bunches as usize)
    }

    /// How many of the records are acks.
    #[inline]
    pub fn ack_count(&self) -> usize {
        let listed = || self.list.iter().filter(|record| matches!(record, Record::Ack(_))).count();
        self.wire.as_ref().map_or_else(listed, |wire| wire.2.acks as usize)
    }

    #[inline]
    pub(super) fn parse(
        s: Scope<'_, impl Tracer>,
        bits: Cursor<'a>,
    ) -> Result<Self, nom::Err<DecodeError>> {
        let (mut rest, mut counts) = (bits, Counts::default());
        while !rest.is_empty() {
            rest = Record::parse(s, &mut counts, rest)?.0;
        }
        Ok(Self { wire: Some((bits, *s.cx, counts)), list: Vec::new() })
    }
}

#[inline]
fn walk<'a>(mut bits: Cursor<'a>, cx: &Context) -> impl Iterator<Item = Record<'a>> {
    core::iter::from_fn(move || {
        if bits.is_empty() {
            return None;
        }
        let record;
        (bits, record) =
            Record::parse(Scope::new(cx, (), Layer::Packet), &mut Counts::default(), bits).ok()?;
        Some(record)
    })
}

impl<'a> FromIterator<Record<'a>> for Records<'a> {
    fn from_iter<I: IntoIterator<Item = Record<'a>>>(records: I) -> Self {
        Self { wire: None, list: records.into_iter().collect() }
    }
}

impl PartialEq for Records<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Records<'_> {}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
