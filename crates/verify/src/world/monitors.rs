//! The wire monitor beside the model: a second judge, which sees only datagrams.

use uewire_proto::codec::message::MessageKind;
use uewire_proto::codec::{Profile, Side};

use uewire_sim::monitor::{Coverage, Finding, Monitor};
use uewire_sim::report::{Checked, broken};
use uewire_sim::scenario::Content;
use uewire_sim::{Network, Transit};

/// The rules about which control message may follow which.
const LOGIN_RULES: [&str; 4] = ["S2", "K1", "K2", "K8"];

pub(super) struct Monitors {
    server: Monitor,
    /// One for each client, since clients move and may share an address.
    clients: Vec<Monitor>,
    /// The sides whose application has itself sent what only the login should.
    out_of_turn: Vec<Side>,
}

impl Monitors {
    pub fn new(profile: Profile, clients: usize) -> Self {
        let monitor = |side: Side| Monitor::new(profile, side, Coverage::Complete);
        Self {
            server: monitor(Side::Server),
            clients: vec![monitor(Side::Client); clients],
            out_of_turn: Vec::new(),
        }
    }

    /// Notes what an application sends on the control channel, which the machines do not vet.
    pub fn note_control_bunch(&mut self, sender: Side, content: &Content) {
        let is_tame = matches!(content, Content::Message(message)
            if message.kind.0 == MessageKind::GameSpecific && message.then.is_none());
        if !is_tame && !self.out_of_turn.contains(&sender) {
            self.out_of_turn.push(sender);
        }
    }

    /// Shows a datagram that the server sends or receives, at the time of `transit`.
    pub fn show_server(&mut self, transit: &Transit) -> Checked {
        self.server.handle_datagram(transit.time, transit.sender, transit.client, &transit.bytes);
        self.check(Side::Server, self.server.findings())
    }

    /// Shows a datagram that a client sends or receives.
    pub fn show_client(&mut self, index: usize, transit: &Transit) -> Checked {
        let monitor = &mut self.clients[index];
        monitor.handle_datagram(transit.time, transit.sender, Network::CLIENT, &transit.bytes);
        self.check(Side::Client, self.clients[index].findings())
    }

    fn check(&self, side: Side, findings: &[Finding]) -> Checked {
        let is_excused = |finding: &Finding| {
            self.out_of_turn.contains(&side) && LOGIN_RULES.contains(&finding.rule.id)
        };
        match findings.iter().find(|finding| !is_excused(finding)) {
            Some(Finding { rule, expected, got, .. }) => {
                Err(broken!(rule.id, "{expected}", "{got}, as the {side}'s wire monitor sees it"))
            }
            None => Ok(()),
        }
    }
}
