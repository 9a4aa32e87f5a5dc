//! One connection of a game, as the applications at both ends have seen it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use uewire_proto::codec::bunch::{ChannelIndex, CloseReason};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::url::Url;
use uewire_proto::player::{ActorId, TravelOrder};
use uewire_proto::{ConnectionId, EndReason, SendId};
use uewire_sim::report::{Checked, require};

use super::ServerIndex;
use super::rpcs::Rpcs;
use super::view::{Values, View};

/// What a server has asked its application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Hello,
    Login,
    Join,
    Beacon,
}

/// A stock RPC that the client must tell its application of.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Travel(TravelOrder),
    ReturnToMenu(String),
    Kicked(String),
}

#[derive(Debug, Default)]
pub(crate) struct Session {
    pub server: ServerIndex,
    /// The server's name for it, once there is one.
    pub id: Option<ConnectionId>,
    /// The URL that the client has set out with.
    pub url: Option<Url>,
    /// The player's name in the Login.
    pub(super) name: String,
    pub question: Option<Question>,
    pub has_joined: bool,
    /// Whether the server's application has ended it, and whether each end has told of an ending.
    pub is_ending: bool,
    pub has_ended: bool,
    pub has_ended_on_client: bool,

    pub controller: Option<NetGuid>,
    pub player_state: Option<NetGuid>,
    pub(super) is_on_roster: bool,
    /// The actors that the client is to have open.
    pub sight: BTreeSet<NetGuid>,
    /// Each actor that has left its sight, with the reasons that the client may be given.
    pub closes: BTreeMap<NetGuid, Vec<CloseReason>>,
    /// The actors whose channel the client has closed.
    pub abandoned: BTreeSet<NetGuid>,
    /// Those of them whose close was unreliable, and the channels of such closes that have arrived.
    pub closed_unreliably: BTreeMap<NetGuid, ChannelIndex>,
    pub(super) spent_channels: BTreeSet<ChannelIndex>,
    /// The id that the client has been given for its beacon, and whether ClientOnConnected has come.
    pub(super) beacon: Option<NetGuid>,
    pub(super) is_beacon_greeted: bool,
    /// Every handle that the server has given out.
    pub handles: BTreeMap<NetGuid, ActorId>,
    pub exports: Vec<(NetGuid, String)>,

    /// The pawn that the server gave last, and whether it is still in sight.
    pub(super) last_pawn: Option<NetGuid>,
    holds_pawn: bool,
    pub(super) is_pawn_acknowledged: bool,
    /// The pawns that the client has been offered, from the last one that it took.
    pub(super) offers: VecDeque<NetGuid>,
    pub(super) taken: BTreeSet<NetGuid>,

    /// What the client has yet to be told, in order.
    pub notices: VecDeque<Notice>,
    /// The maps of the seamless travels whose end the server has yet to hear of.
    pub(super) loaded: VecDeque<String>,
    /// How many of the first of those the latest LoadedWorld may have stood for.
    pub(super) maybe_told: usize,
    pub rpcs: Rpcs,
    /// The receipts that each application awaits.
    pub server_receipts: BTreeSet<SendId>,
    pub client_receipts: BTreeSet<SendId>,
    pub view: View,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.id.is_some() && !self.has_ended
    }

    /// Whether both ends take the player to be in the game.
    pub fn is_playing(&self) -> bool {
        self.has_joined && !self.has_ended && !self.has_ended_on_client
    }

    pub fn has_controller(&self) -> bool {
        self.controller.is_some_and(|controller| self.sight.contains(&controller))
    }

    /// The pawn that the player owns (P5).
    pub fn pawn(&self) -> Option<NetGuid> {
        self.last_pawn.filter(|_| self.holds_pawn)
    }

    pub(super) fn shown(&mut self, object: NetGuid, values: &Values) {
        if self.sight.insert(object) {
            self.view.allow_actor(object, values);
        }
    }

    pub(super) fn closed(&mut self, object: NetGuid, reason: CloseReason) {
        if self.sight.remove(&object) {
            self.closes.entry(object).or_default().push(reason);
            self.holds_pawn &= self.last_pawn != Some(object);
            self.rpcs.excuse(object);
        }
    }

    /// Notes a new pawn, and gives the one that the player held.
    pub(super) fn offer(&mut self, pawn: NetGuid) -> Option<NetGuid> {
        self.pawn().filter(|&old| old != pawn).into_iter().for_each(|old| self.rpcs.excuse(old));
        self.offers.push_back(pawn);
        self.holds_pawn = true;
        self.is_pawn_acknowledged = false;
        self.last_pawn.replace(pawn)
    }

    /// Notes that the client has finished a seamless load. It can say so only through its controller (P9).
    pub fn loaded_seamlessly(&mut self, map: &str) {
        self.loaded.extend(self.view.controller.map(|_| map.into()));
    }

    /// Checks that something explains an ending. Both ends are honest, so neither breaks a rule.
    pub(super) fn check_ending(
        &self,
        reason: &EndReason,
        has_peer_ended: bool,
        may_time_out: bool,
    ) -> Checked {
        let is_explained = match reason {
            EndReason::Peer(_) => has_peer_ended,
            EndReason::Timeout { .. } => has_peer_ended || may_time_out,
            EndReason::Violation(_) | EndReason::Unsendable(_) | EndReason::OverBudget => false,
            EndReason::Replaced | EndReason::Evicted => !self.has_joined,
            _ => true,
        };
        require!("E1", is_explained, "the connection to go on", "{reason}");
        Ok(())
    }
}
