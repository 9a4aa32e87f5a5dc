//! Rows without their secrets.
//!
//! A row is rewritten before any view sees it, so no view can leak. Lengths are kept, and so the
//! result still decodes and encodes. Bits that are not understood might hold anything, and are overwritten.

use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::message::{ControlMessage, Message, MessageKind, Messages};
use uewire_codec::packet::{Packet, Record};
use uewire_codec::primitive::PlayerId;
use uewire_codec::secrets::Secrets;
use uewire_codec::{Context, Datagram, Framing, Side};
use uewire_proto::WholeBunch;
use uewire_proto::observer::Observation;

use super::{Options, Row};

/// What one conversation hides, and the secrets that it has sent so far.
#[derive(Debug)]
pub(crate) struct Redactor {
    secrets: Secrets,
    hides_in_rows: bool,
    hides_in_reports: bool,
}

impl Redactor {
    pub fn new(options: &Options) -> Self {
        Self {
            secrets: Secrets::default(),
            hides_in_rows: options.redact,
            hides_in_reports: options.redact || !options.show_secrets,
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        self.secrets.allocated_bytes()
    }

    /// Notes the secrets of a packet, which a later Failure may echo.
    pub fn learn(&mut self, packet: &Packet<'_>, observations: &[Observation], cx: &Context) {
        let mut observed = 0;
        for observation in observations {
            observed +=
                usize::from(matches!(observation, Observation::Bunch { place: Some(_), .. }));
            observation.messages().iter().for_each(|it| self.secrets.learn(it));
        }
        // A Login behind a bunch that the capture misses is never observed, but the server has it.
        if cx.sender == Side::Client && observed < packet.records.bunch_count() {
            let read =
                packet.bunches().filter(has_messages).map(|it| Messages::decode(&it.payload, cx));
            read.flatten()
                .flat_map(|messages| messages.list)
                .for_each(|it| self.secrets.learn(&it));
        }
    }

    /// The payload of a whole control bunch without its secrets.
    pub fn control_payload(&self, payload: &Bits, cx: &Context) -> BitBuf {
        rewritten(payload, cx, |message| self.secrets.hide_message(message))
    }

    fn datagram<'a>(&self, mut datagram: Datagram<'a>, cx: &Context) -> Datagram<'a> {
        let framing = datagram.framing_mut();
        *framing = Framing::new(&vec![0; framing.prefix().len()], &vec![0; framing.suffix().len()]);
        match &mut datagram {
            Datagram::Handshake(packet) => hide_handshake(packet, cx),
            Datagram::Packet(packet) => {
                packet.header.extra_bits = 0;
                for bunch in bunches_mut(packet) {
                    bunch.payload = match bunch.channel {
                        _ if has_messages(bunch) => self.control_payload(&bunch.payload, cx),
                        ChannelIndex::CONTROL => unknown_message(bunch.payload.len()),
                        _ => zeros(bunch.payload.len()),
                    }
                    .into();
                }
            }
            Datagram::Opaque(opaque) => {
                let flags = (cx.profile.handler_bits() as usize).min(opaque.bits.len());
                opaque.bits.to_mut()[flags..].fill(false);
            }
        }
        datagram
    }
}

impl Row<'_> {
    /// Whether the payloads of its blocks have been overwritten.
    pub(crate) fn is_redacted(&self) -> bool {
        self.redactor.hides_in_rows
    }

    /// Calls `view` with the row as the options ask for it: whole, or without any secret.
    pub(super) fn for_sink<T>(&self, view: impl FnOnce(&Row<'_>) -> T) -> T {
        let Row { redactor, cx, .. } = self;
        if !redactor.hides_in_rows {
            return view(self);
        }
        let datagram = self.datagram.clone().map(|datagram| redactor.datagram(datagram, cx));
        let mut captured = self.captured.clone();
        captured.bytes.fill(0);
        // Encrypting other text under the same IV would give the original away.
        captured.encryption = None;
        let mut bytes = vec![0; self.proxy_header_len];
        if datagram.as_ref().is_ok_and(|datagram| datagram.encode(cx, &mut bytes).is_ok()) {
            captured.bytes = bytes;
        }
        let mut observations = self.observations.to_vec();
        for observation in &mut observations {
            match observation {
                Observation::Bunch { bunch, messages: Some(messages), .. } => {
                    bunch.payload = redactor.control_payload(&bunch.payload, cx);
                    // An error names only a field and a bit, and stays.
                    if messages.is_ok() {
                        *messages = Messages::decode(&bunch.payload, cx);
                    }
                }
                Observation::Bunch { bunch, .. } => bunch.payload = actor_payload(bunch, cx),
                _ => {}
            }
        }
        view(&Row { captured: &captured, datagram, observations: &observations, ..*self })
    }

    /// Calls `view` with the row as reports and comments are to quote it. Only the control messages
    /// that read are rewritten, so all other evidence stays.
    pub(crate) fn for_report<T>(&self, view: impl FnOnce(&Row<'_>) -> T) -> T {
        let Row { redactor, cx, .. } = self;
        let mut packet = match &self.datagram {
            Ok(Datagram::Packet(packet))
                if redactor.hides_in_reports
                    && (self.messages().next().is_some()
                        || packet.bunches().any(|it| has_messages(&it))) =>
            {
                packet.clone()
            }
            _ => return view(self),
        };
        let hide = |message: &mut ControlMessage| {
            redactor.secrets.hide_message(message);
            // An id of zeros would pass for a real one.
            if let Message::Login(uewire_codec::message::Login { player_id, .. })
            | Message::BeaconJoin { player_id, .. } = &mut message.body
            {
                *player_id = PlayerId::new(&"*".repeat(player_id.text().len()), &cx.profile);
            }
        };
        for bunch in bunches_mut(&mut packet).filter(|bunch| has_messages(bunch)) {
            if Messages::decode(&bunch.payload, cx).is_ok() {
                bunch.payload = rewritten(&bunch.payload, cx, hide).into();
            }
        }
        let mut observations = self.observations.to_vec();
        for observation in &mut observations {
            if let Observation::Bunch { messages: Some(Ok(messages)), .. } = observation {
                messages.list.iter_mut().for_each(hide);
            }
        }
        view(&Row { datagram: Ok(Datagram::Packet(packet)), observations: &observations, ..*self })
    }
}

fn has_messages(bunch: &Bunch<'_>) -> bool {
    bunch.channel == ChannelIndex::CONTROL && bunch.partial.is_none()
}

pub(crate) fn bunches_mut<'p, 'a>(
    packet: &'p mut Packet<'a>,
) -> impl Iterator<Item = &'p mut Bunch<'a>> {
    packet.records.to_mut().iter_mut().filter_map(|record| match record {
        Record::Bunch(bunch) => Some(bunch),
        _ => None,
    })
}

fn zeros(len: usize) -> BitBuf {
    BitBuf::repeat(false, len)
}

/// Ones read as a message of no known kind, where zeros would read as Hello.
fn unknown_message(len: usize) -> BitBuf {
    BitBuf::repeat(true, len)
}

/// Bits that stay unread after a message: a Challenge whose text is too long for any dialect.
fn no_message(len: usize) -> BitBuf {
    bits::from_bytes(vec![MessageKind::Challenge.id(); len.div_ceil(8)], len)
}

/// A control payload with `hide` applied to each message, and all else overwritten.
fn rewritten(payload: &Bits, cx: &Context, hide: impl Fn(&mut ControlMessage)) -> BitBuf {
    let rewrite = |mut messages: Messages| {
        let mut bits = BitBuf::new();
        for message in &mut messages.list {
            hide(message);
            bits::append(&mut bits, (&message.encode(cx).ok()?).into());
        }
        bits::append(&mut bits, (&no_message(messages.unread.len())).into());
        Some(bits)
    };
    let hidden = Messages::decode(payload, cx).ok().and_then(rewrite);
    hidden.unwrap_or_else(|| unknown_message(payload.len()))
}

fn hide_handshake(packet: &mut Handshake<'_>, cx: &Context) {
    // The first four bytes of a cookie are the first sequence numbers, which every packet shows anyway.
    let hide = |cookie: &mut Cookie| {
        if cookie.0 != [0; 20] {
            cookie.0[4..].fill(0xff);
        }
    };
    // What a game appends to an unversioned packet starts with its length, or it does not decode.
    let has_length = packet.header.is_none() && !cx.profile.has_any_handshake_tail();
    let padding = packet.padding.to_mut().get_mut(32 * usize::from(has_length)..);
    padding.into_iter().for_each(|padding| padding.fill(true));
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

/// The opening and the heads of the blocks stay. Properties and parameters can hold a player's id, and
/// an order to travel a ticket.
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
