//! Telling what an engine could have sent from what merely decodes.

use uewire_codec::bits::{self, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::message::{MessageKind, Messages};
use uewire_codec::primitive::Name;
use uewire_codec::{Datagram, DecodeError, Side};

/// The seconds that a server's clock may show.
pub(crate) const UPTIMES: std::ops::Range<f64> = 1e-6..1e10;

/// Whether a datagram has a run of zeros as long as the blank ticket of an initial packet.
pub(crate) fn may_be_initial(bytes: &[u8]) -> bool {
    bytes.split(|&byte| byte != 0).any(|zeros| zeros.len() >= 23)
}

/// Whether an engine could have sent this bunch.
pub(crate) fn is_plausible_bunch(bunch: &Bunch<'_>) -> bool {
    let is_control = bunch.channel == ChannelIndex::CONTROL;
    let kind_fits = match &bunch.kind {
        Some(ChannelKind::Control) => is_control,
        _ if is_control => false,
        Some(ChannelKind::Type(0 | 5..) | ChannelKind::Name(Name::Hardcoded(0 | 411..))) => false,
        Some(ChannelKind::Name(Name::Text { text, .. })) => {
            !text.is_empty() && text.last_unit() == Some(0)
        }
        _ => true,
    };
    let says_something = !bunch.payload.is_empty()
        || bunch.open
        || bunch.close.is_some()
        || bunch.paused
        || bunch.reliable.is_some();
    kind_fits && says_something && !bunch.idle_control && bunch.channel.0 < 65_536
}

/// Whether a datagram decoded, and to something that an engine could have sent.
pub(crate) fn is_plausible(decoded: &Result<Datagram<'_>, DecodeError>) -> bool {
    match decoded {
        Ok(Datagram::Packet(packet)) => packet.bunches().all(|bunch| is_plausible_bunch(&bunch)),
        other => other.is_ok(),
    }
}

/// The kind that a control bunch's first byte names, whether or not the rest reads.
pub(crate) fn first_kind(payload: &Bits) -> Option<MessageKind> {
    MessageKind::from_id(*bits::to_bytes(payload.get(..8)?).first()?)
}

/// Whether a control bunch read to its end as messages that `sender` sends.
pub(crate) fn reads_well(messages: &Result<Messages, DecodeError>, sender: Side) -> bool {
    // Zeros that follow a message read as a Hello.
    let belongs = |index: usize, kind: MessageKind| {
        kind.sender() != Some(sender.peer()) && (index == 0 || kind != MessageKind::Hello)
    };
    messages.as_ref().is_ok_and(|messages| {
        let mut kinds = messages.list.iter().map(|message| message.body.kind()).enumerate();
        messages.unread.is_empty()
            && kinds.all(|(index, kind)| kind.is_some_and(|kind| belongs(index, kind)))
    })
}
