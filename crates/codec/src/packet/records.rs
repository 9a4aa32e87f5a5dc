//! The bunches and inline acks that follow a packet's header.

use alloc::vec::Vec;
use core::fmt;

use nom::Input;

use super::InlineAck;
use crate::bits::{Cursor, Writer};
use crate::bunch::{Bunch, PlainHeader};
use crate::grammar::{Scope, Tracer};
use crate::primitive::flag;
use crate::{Context, DecodeError, EncodeError, Layer, Parsed, Profile};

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

    fn borrowed(&self) -> Record<'_> {
        match self {
            Self::Ack(ack) => Record::Ack(*ack),
            Self::Bunch(bunch) => Record::Bunch(bunch.borrowed()),
        }
    }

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
                write_bunch_header(bunch, out, cx).map(|()| out.copy(bunch.payload.cursor()))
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

/// The bits of a packet's records, which have been parsed once without error.
#[derive(Clone)]
struct Checked<'a> {
    bits: Cursor<'a>,
    cx: Context,
    counts: Counts,
    /// The headers of the first bunches, as far as those are plain and there was room to keep them.
    headers: &'a [Option<PlainHeader>],
}

/// The records of a packet: the checked bits of a datagram, read again on demand, or a list.
#[derive(Clone)]
pub struct Records<'a> {
    /// While this is there, `list` is empty.
    wire: Option<Checked<'a>>,
    list: Vec<Record<'a>>,
}

impl<'a> Records<'a> {
    /// Reads and checks all that stands between a packet's header and its terminators.
    pub fn decode(bits: Cursor<'a>, cx: &Context) -> Result<Self, DecodeError> {
        Self::parse_fast(bits, cx, &mut [])
            .map_or_else(|| Ok(Self::parse(Scope::new(cx, (), Layer::Packet), bits)?), Ok)
    }

    /// The records in wire order. This allocates nothing.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let Bunches { mut wire, mut list, .. } = self.bunches();
        core::iter::from_fn(move || match &mut wire {
            Some((bits, cx)) => next_record(bits, cx),
            None => list.next().map(Record::borrowed),
        })
    }

    /// As [`iter`](Self::iter), less the acks. It is written out so that each bunch is read straight
    /// into the caller's variable.
    #[inline]
    pub(super) fn bunches(&self) -> Bunches<'_> {
        Bunches {
            wire: self.wire.as_ref().map(|wire| (wire.bits, &wire.cx)),
            list: self.list.iter(),
            kept: self.wire.as_ref().map_or(&[], |wire| wire.headers),
            read: None,
        }
    }

    /// The records as a list that can be changed.
    pub fn to_mut(&mut self) -> &mut Vec<Record<'a>> {
        if let Some(Checked { mut bits, cx, .. }) = self.wire.take() {
            self.list.extend(core::iter::from_fn(|| next_record(&mut bits, &cx)));
        }
        &mut self.list
    }

    /// How many of the records are bunches.
    #[inline]
    pub fn bunch_count(&self) -> usize {
        self.wire
            .as_ref()
            .map_or_else(|| self.list.len() - self.ack_count(), |wire| wire.counts.bunches as usize)
    }

    /// How many of the records are acks.
    #[inline]
    pub(super) fn ack_count(&self) -> usize {
        let listed = || self.list.iter().filter(|record| matches!(record, Record::Ack(_))).count();
        self.wire.as_ref().map_or_else(listed, |wire| wire.counts.acks as usize)
    }

    /// The fast path of [`parse`](Self::parse), which it leaves to report any error. It keeps as
    /// many of the bunches' headers as fit `headers`.
    #[inline(always)]
    pub(super) fn parse_fast(
        bits: Cursor<'a>,
        cx: &Context,
        headers: &'a mut [Option<PlainHeader>],
    ) -> Option<Self> {
        let mut rest = bits;
        let mut counts = Counts::default();
        let mut spare = None;
        while !rest.is_empty() {
            let header = headers.get_mut(counts.bunches as usize).unwrap_or(&mut spare);
            match read_plain(rest, &cx.profile, header) {
                Some(bits) => {
                    rest = rest.take_from(bits);
                    counts.bunches += 1;
                }
                None => (rest, counts) = skip(rest, counts, cx)?,
            }
        }
        let headers = &headers[..headers.len().min(counts.bunches as usize)];
        Some(Self { wire: Some(Checked { bits, cx: *cx, counts, headers }), list: Vec::new() })
    }

    pub(super) fn parse(
        s: Scope<'_, impl Tracer>,
        bits: Cursor<'a>,
    ) -> Result<Self, nom::Err<DecodeError>> {
        let mut rest = bits;
        let mut counts = Counts::default();
        while !rest.is_empty() {
            rest = Record::parse(s, &mut counts, rest)?.0;
        }
        Ok(Self { wire: Some(Checked { bits, cx: *s.cx, counts, headers: &[] }), list: Vec::new() })
    }
}

/// Passes over a record that the fast path does not take, and counts it.
#[inline(never)]
fn skip<'a>(i: Cursor<'a>, mut counts: Counts, cx: &Context) -> Option<(Cursor<'a>, Counts)> {
    let (rest, _) = Record::parse(Scope::new(cx, (), Layer::Packet), &mut counts, i).ok()?;
    Some((rest, counts))
}

/// Reads the next record into `header` if it is a plain bunch, and gives its length in bits.
#[inline]
fn read_plain(
    input: Cursor<'_>,
    profile: &Profile,
    header: &mut Option<PlainHeader>,
) -> Option<usize> {
    *header = None;
    let i = match profile.packet().has_inline_acks() {
        true => input.uint(1).filter(|&(_, is_ack)| is_ack == 0)?.0,
        false => input,
    };
    let (rest, plain) = PlainHeader::parse(i, profile)?;
    *header = Some(plain);
    Some(rest.offset() - input.offset())
}

/// The bunches of a [`Packet`](super::Packet), in wire order.
#[derive(Clone, Debug)]
pub struct Bunches<'a> {
    wire: Option<(Cursor<'a>, &'a Context)>,
    list: core::slice::Iter<'a, Record<'a>>,
    /// The headers of the next bunches, where they were kept.
    kept: &'a [Option<PlainHeader>],
    /// The latest header that had to be read again.
    read: Option<PlainHeader>,
}

impl<'a> Iterator for Bunches<'a> {
    type Item = Bunch<'a>;

    #[inline]
    fn next(&mut self) -> Option<Bunch<'a>> {
        if self.is_empty() {
            return None;
        }
        match self.next_plain_if(|_| true) {
            Some((header, payload)) => Some(header.with_payload(payload)),
            None => self.next_general(),
        }
    }
}

impl<'a> Bunches<'a> {
    /// Whether no record is left, be it a bunch or an inline ack.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.wire.as_ref().map_or(self.list.len() == 0, |(bits, _)| bits.is_empty())
    }

    /// The next bunch's header and payload, if the fast path finds it plain and `accept` takes it.
    /// Otherwise that bunch is left for [`next`](Iterator::next).
    #[inline]
    pub fn next_plain_if(
        &mut self,
        accept: impl FnOnce(&PlainHeader) -> bool,
    ) -> Option<(&PlainHeader, Cursor<'a>)> {
        let (bits, cx) = self.wire.as_mut()?;
        let (header, later) = match self.kept.split_first() {
            Some((header, later)) => (header, later),
            None if bits.is_empty() => return None,
            None => {
                read_plain(*bits, &cx.profile, &mut self.read);
                (&self.read, self.kept)
            }
        };
        let header = header.as_ref().filter(|header| accept(header))?;
        let payload;
        (*bits, payload) = header.payload(*bits);
        self.kept = later;
        Some((header, payload))
    }

    fn next_general(&mut self) -> Option<Bunch<'a>> {
        self.kept.split_off_first();
        let bunch = |record| match record {
            Record::Bunch(bunch) => Some(bunch),
            Record::Ack(_) => None,
        };
        match &mut self.wire {
            Some((bits, cx)) => core::iter::from_fn(|| next_record(bits, cx)).find_map(bunch),
            None => self.list.find_map(|record| bunch(record.borrowed())),
        }
    }
}

fn next_record<'a>(bits: &mut Cursor<'a>, cx: &Context) -> Option<Record<'a>> {
    if bits.is_empty() {
        return None;
    }
    let record;
    let s = Scope::new(cx, (), Layer::Packet);
    (*bits, record) = Record::parse(s, &mut Counts::default(), *bits).ok()?;
    Some(record)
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
