//! The wire monitor beside the model: a second judge, which sees only datagrams.

use std::net::SocketAddr;

use uewire_proto::WholeBunch;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::message::{ControlMessage, Message, Messages};
use uewire_proto::codec::{Context, Profile, Side};
use uewire_sim::Transit;
use uewire_sim::monitor::{Coverage, Finding, Monitor};
use uewire_sim::report::{Checked, broken};

/// The rules about which control message may follow which.
const LOGIN_RULES: [&str; 4] = ["S2", "K1", "K2", "K8"];

/// The monitor of one endpoint.
pub(super) struct EndMonitor {
    monitor: Monitor,
    cx: Context,
    /// Whether the application has itself sent what only the login should.
    is_out_of_turn: bool,
}

impl EndMonitor {
    pub fn new(profile: Profile, side: Side) -> Self {
        let monitor = Monitor::new(profile, side, Coverage::Complete);
        Self { monitor, cx: Context::new(profile, side), is_out_of_turn: false }
    }

    /// Notes what the application sends on the control channel, which the machines do not vet.
    pub fn note_sent(&mut self, bunch: &WholeBunch) {
        if bunch.channel == ChannelIndex::CONTROL {
            let messages = Messages::decode(&bunch.payload, &self.cx).unwrap_or_default();
            let is_harmless = matches!(
                messages.list[..],
                [ControlMessage { body: Message::GameSpecific { .. }, .. }]
            );
            self.is_out_of_turn |= !is_harmless;
        }
    }

    /// Shows a datagram that the endpoint sends or receives, with `client` as the client's address.
    pub fn show(&mut self, transit: &Transit, client: SocketAddr) -> Checked {
        self.monitor.handle_datagram(transit.time, transit.sender, client, &transit.bytes);
        let counts = |it: &&Finding| !(self.is_out_of_turn && LOGIN_RULES.contains(&it.rule.id));
        let Some(Finding { rule, expected, got, .. }) = self.monitor.findings().iter().find(counts)
        else {
            return Ok(());
        };
        let side = self.cx.sender;
        Err(broken!(rule.id, "{expected}", "{got}, as the {side}'s wire monitor sees it"))
    }
}
