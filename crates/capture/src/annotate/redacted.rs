//! A capture written anew from its redacted rows, so that no byte of the file is copied.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::time::Duration;

use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::{ChannelSeq, Datagram, Side};
use uewire_proto::observer::Observation;

use super::{Verdicts, comment, route};
use crate::decoder::bunches_mut;
use crate::pcapng::PcapngWriter;
use crate::record::write_datagram;
use crate::{ConversationId, Row};

/// How many fragments of all conversations wait for the rest of their bunch.
const MAX_WAITING: usize = 4096;
/// Past this many, fragments are overwritten whole.
const MAX_REWRITTEN: usize = 65_536;

type FragmentId = (ConversationId, Side, ChannelSeq);

fn id_of(bunch: &Bunch<'_>, row: &Row<'_>) -> Option<FragmentId> {
    let is_fragment = bunch.channel == ChannelIndex::CONTROL && bunch.partial.is_some();
    Some((row.conversation.id, row.cx.sender, bunch.reliable.filter(|_| is_fragment)?))
}

/// The redacted fragments of control bunches. A row cannot have them, since what is harmless in a
/// fragment is known only when the last has come. Without them, a long Login would be lost.
#[derive(Default)]
pub(super) struct Fragments {
    waiting: VecDeque<(FragmentId, BitBuf)>,
    rewritten: HashMap<FragmentId, BitBuf>,
}

impl Fragments {
    /// Takes a row that is not redacted.
    pub fn add(&mut self, row: &Row<'_>) {
        let Ok(Datagram::Packet(packet)) = &row.datagram else { return };
        for bunch in packet.bunches() {
            self.waiting.truncate(MAX_WAITING);
            if let Some(id) = id_of(&bunch, row) {
                self.waiting.push_front((id, bits::copy(&bunch.payload)));
            }
        }
        for observation in row.observations {
            if let Observation::Bunch { bunch, place: None, messages: Some(_), .. } = observation {
                let own = |(id, _): &&(FragmentId, BitBuf)| {
                    (id.0, id.1) == (row.conversation.id, row.cx.sender)
                };
                let mut candidates = self.waiting.iter().filter(own);
                let pieces = candidates.find_map(|(first, _)| self.pieces(*first, &bunch.payload));
                let hidden = row.redactor.control_payload(&bunch.payload, &row.cx);
                let mut rest = &hidden[..];
                for (id, len) in pieces.unwrap_or_default() {
                    let Some((piece, after)) = rest.get(..len).zip(rest.get(len..)) else { break };
                    if self.rewritten.len() < MAX_REWRITTEN {
                        self.rewritten.insert(id, bits::copy(piece));
                    }
                    rest = after;
                }
            }
        }
    }

    /// The fragments from `id` on with their lengths, if they make up `whole`.
    fn pieces(&self, mut id: FragmentId, mut whole: &Bits) -> Option<Vec<(FragmentId, usize)>> {
        let mut pieces = Vec::new();
        while !whole.is_empty() {
            let (_, piece) = self.waiting.iter().find(|it| it.0 == id && !it.1.is_empty())?;
            whole = whole.strip_prefix(piece)?;
            pieces.push((id, piece.len()));
            id.2 = id.2.offset(1);
        }
        Some(pieces)
    }
}

/// Writes redacted rows as raw IP frames.
pub(super) struct Rewriter<W> {
    pub writer: PcapngWriter<W>,
    pub fragments: Fragments,
    pub verdicts: Verdicts,
    /// The time of the capture's first frame, since 1970.
    pub start: Duration,
    /// The latest frame. It waits, since it takes the verdicts of the frames that are left out after it.
    pub held: Option<Held>,
}

pub(super) struct Held {
    time: Duration,
    route: (std::net::SocketAddr, std::net::SocketAddr),
    bytes: Vec<u8>,
    comments: Vec<String>,
}

impl<W: Write> Rewriter<W> {
    pub fn write_row(&mut self, row: &Row<'_>) -> io::Result<()> {
        let Some(bytes) = self.bytes_of(row) else { return Ok(()) };
        self.write_held(row.captured.frame)?;
        let time = self.start.saturating_add(row.captured.time.unwrap_or_default());
        self.held = Some(Held { time, route: route(row), bytes, comments: vec![comment(row)] });
        Ok(())
    }

    /// Writes the frame that waits, with the verdicts on the frames before `next`.
    pub fn write_held(&mut self, next: u64) -> io::Result<()> {
        let Some(Held { time, route, bytes, mut comments }) = self.held.take() else {
            return Ok(());
        };
        comments.extend(self.verdicts.take_before(next));
        write_datagram(&mut self.writer, time, route, &bytes, &comments)
    }

    /// `None` for a datagram that is not read.
    fn bytes_of(&self, row: &Row<'_>) -> Option<Vec<u8>> {
        let mut datagram = row.datagram.clone().ok()?;
        match &mut datagram {
            Datagram::Handshake(_) => {}
            Datagram::Packet(packet) => {
                for bunch in bunches_mut(packet) {
                    let hidden = id_of(bunch, row).and_then(|id| self.fragments.rewritten.get(&id));
                    if let Some(hidden) = hidden.filter(|it| it.len() == bunch.payload.len()) {
                        bunch.payload = hidden.clone().into();
                    }
                }
            }
            Datagram::Opaque(_) => return None,
        }
        let mut bytes = Vec::new();
        datagram.encode(&row.cx, &mut bytes).ok().map(|()| bytes)
    }
}
