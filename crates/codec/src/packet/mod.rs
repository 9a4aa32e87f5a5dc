//! Data packets: a header, then bunches and, up to 4.21, acks.

mod fast_path;
mod header;
mod records;
mod writer;

pub(crate) use header::JITTER_BITS;
pub use header::{AckHistory, Feedback, FrameTime, InlineAck, PacketHeader, PacketInfo};
pub use records::{Bunches, Record, Records};
pub use writer::PacketWriter;
pub(crate) use writer::TERMINATOR_BITS;

use alloc::vec;

use crate::bits::{Cursor, Writer};
use crate::bunch::Bunch;
use crate::error::at_most;
use crate::grammar::{Scope, Tracer};
use crate::profile::PacketFormat;
use crate::{Context, DecodeError, EncodeError, Framing, Ids, Layer, PacketSeq};

/// A data packet. One with no records is a keep-alive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Packet<'a> {
    /// The session id and client id, if the dialect has them.
    pub ids: Option<Ids>,
    /// The sequence number and, from 4.22, the acks.
    pub header: PacketHeader,
    /// The bunches and inline acks, in wire order.
    pub records: Records<'a>,
    /// How many zeros, seven at most, stand between the two terminators. Stock engines write none.
    pub terminator_gap: u8,
    /// The profile's prefix and suffix.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Framing::is_empty"))]
    pub framing: Framing<'a>,
}

impl<'a> Packet<'a> {
    /// The packet `seq` with these bunches, and with the header that the context's dialect has.
    ///
    /// It acks nothing, and its ids and any framing are zero. For a live connection, go on with
    /// [`with_acks`](Self::with_acks) and [`with_ids`](Self::with_ids).
    pub fn new(seq: PacketSeq, bunches: impl IntoIterator<Item = Bunch<'a>>, cx: &Context) -> Self {
        let profile = &cx.profile;
        let info = match profile.packet() {
            PacketFormat::P1 => None,
            PacketFormat::P2 => {
                Some(PacketInfo::Rate { frame_time: FrameTime::Absent, incoming_kibps: 0 })
            }
            PacketFormat::P3 => Some(PacketInfo::Absent),
        };
        let feedback =
            info.map(|info| Feedback::new(PacketSeq::default(), AckHistory::default(), info));
        let ids = profile.handshake().has_ids().then(Ids::default);
        let records = bunches.into_iter().map(Record::Bunch);
        let prefix = vec![0; profile.prefix_len(cx.sender)];
        let suffix = vec![0; profile.suffix_len(cx.sender)];
        Self {
            framing: Framing::new(&prefix, &suffix),
            ..Self::from_parts(ids, PacketHeader::new(seq, feedback), records)
        }
    }

    /// This packet with the connection's ids, if its dialect has ids.
    #[must_use]
    pub fn with_ids(self, ids: Ids) -> Self {
        Self { ids: self.ids.and(Some(ids)), ..self }
    }

    /// This packet, acking those up to `newest` that `history` marks as delivered, and no others.
    /// From 4.22 the acks go in the header. Before, each is a record, and the oldest comes first.
    #[must_use]
    pub fn with_acks(mut self, newest: PacketSeq, history: AckHistory) -> Self {
        if let Some(feedback) = &mut self.header.feedback {
            feedback.acked = newest;
            feedback.history = history;
            return self;
        }
        let ages = (0..32 * history.words().len()).rev().filter(|&age| history.delivered(age));
        let acks = ages.map(|age| Record::Ack(InlineAck::new(newest.offset(-(age as i32)))));
        let records = self.records.to_mut();
        records.retain(|record| matches!(record, Record::Bunch(_)));
        records.splice(..0, acks);
        self
    }

    /// A packet of exactly these parts, for a tester or a relay. The writer refuses parts that do
    /// not agree with the dialect.
    pub fn from_parts(
        ids: Option<Ids>,
        header: PacketHeader,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Self {
        Self {
            ids,
            header,
            records: records.into_iter().collect(),
            terminator_gap: 0,
            framing: Framing::default(),
        }
    }

    /// The bunches, in wire order.
    #[inline]
    pub fn bunches(&self) -> Bunches<'_> {
        self.records.bunches()
    }

    /// The inline acks, in wire order.
    #[inline]
    pub fn inline_acks(&self) -> impl Iterator<Item = InlineAck> {
        let acks = self.records.iter().filter_map(|record| match record {
            Record::Ack(ack) => Some(ack),
            Record::Bunch(_) => None,
        });
        acks.take(self.records.ack_count())
    }

    /// This packet, borrowing nothing.
    pub fn into_owned(self) -> Packet<'static> {
        let records = self.records.iter().map(Record::into_owned).collect();
        Packet {
            ids: self.ids,
            header: self.header,
            records,
            terminator_gap: self.terminator_gap,
            framing: self.framing.into_owned(),
        }
    }

    #[inline(never)]
    pub(crate) fn parse(
        s: Scope<'_, impl Tracer>,
        ids: Option<Ids>,
        terminator_gap: u8,
        body: Cursor<'a>,
    ) -> Result<Self, nom::Err<DecodeError>> {
        let (i, header) = PacketHeader::parse(s, body)?;
        Ok(Self {
            ids,
            header,
            records: Records::parse(s, i)?,
            terminator_gap,
            framing: Framing::default(),
        })
    }

    pub(crate) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        Layer::Packet.put("terminator gap", at_most(self.terminator_gap.into(), 7))?;
        writer::begin(self.ids, &self.header, out, cx)?;
        self.records.iter().try_for_each(|record| record.write(out, cx))?;
        writer::terminate(self.terminator_gap, out);
        Ok(())
    }
}
