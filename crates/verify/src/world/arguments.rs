//! The values that the applications of either end pass in their calls.

use std::num::NonZeroU32;
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::message::{ControlMessage, Message};
use uewire_proto::codec::{Context, Profile, Side};
use uewire_proto::{Pacing, Timers, WholeBunch};
use uewire_sim::scenario::Call;

/// Nothing falls due at once with these, since the waits that go on running are made longer.
pub(super) fn other_timers(mut timers: Timers) -> Timers {
    timers.keep_alive = Duration::from_millis(2300);
    timers.silence += Duration::from_secs(4);
    timers.stage = Duration::from_secs(7);
    timers.join = Duration::from_secs(11);
    timers
}

/// The pacing that a call asks for.
pub(super) fn pacing_of(call: Call) -> Pacing {
    let rate = match call {
        Call::PaceSlowly => 2500,
        Call::PaceQuickly => 400_000,
        _ => 0,
    };
    NonZeroU32::new(rate).map_or(Pacing::Off, Pacing::Rate)
}

/// A message that passes at any stage, and the bunch that it must go in.
pub(super) fn game_message(profile: Profile, sender: Side) -> (ControlMessage, WholeBunch) {
    let body = Message::GameSpecific { subtype: 1, text: "hi".into() };
    let message = ControlMessage::new(body, &profile);
    let payload = message.encode(&Context::new(profile, sender)).unwrap_or_default();
    (message, WholeBunch::reliable(ChannelIndex::CONTROL, payload))
}
