//! The adversary among our own machines, whose models tell it what they expect.

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Context, Datagram, Ids, Profile, Side};

use super::{EndId, World};
use crate::model::Mask;
use uewire_sim::report::Checked;
use uewire_sim::scenario::adversary::{Adversary, Loot, Numbers};
use uewire_sim::scenario::payloads::Payloads;
use uewire_sim::scenario::{ForgedHandshake, ForgedPacket};

impl World {
    /// Delivers a datagram from the victim's peer. One that the dialect cannot express is not sent.
    fn inject(
        &mut self,
        victim: Side,
        client: u8,
        datagram: &Datagram<'_>,
        is_encrypted: bool,
    ) -> Checked {
        let cx = Context::new(self.profile, victim.peer());
        let mut clear = Vec::new();
        if datagram.encode(&cx, &mut clear).is_err() {
            return Ok(());
        }
        let bytes = if is_encrypted { Mask::encrypt(&clear, &cx) } else { Some(clear) };
        let address = self.players[self.player(client)].address;
        bytes.map_or(Ok(()), |bytes| self.deliver(self.flight(cx.sender, address, bytes, None)))
    }
}

impl Adversary for World {
    type Victim = EndId;

    fn profile(&self) -> Profile {
        self.profile
    }

    fn payloads(&mut self) -> &mut Payloads {
        &mut self.payloads
    }

    fn victim(&mut self, side: Side, client: u8) -> Option<EndId> {
        self.end_of(side, client)
    }

    fn due_bunch(&mut self, victim: EndId, channel: ChannelIndex) -> Option<i64> {
        Some(self.connection(victim)?.channels.next_reliable(channel))
    }

    fn numbers(&mut self, victim: EndId) -> Option<Numbers> {
        self.connection(victim).map(|connection| Numbers {
            ids: connection.ids,
            last_in: connection.link.last_in,
            next_out: connection.link.next_out,
            last_resolved: connection.link.last_resolved,
        })
    }

    fn loot(&self, forged: &ForgedHandshake) -> Loot {
        let session = self.players[self.player(forged.client)].model.session.as_ref();
        let client_id = session.and_then(|session| session.ids).map_or(0, Ids::client);
        Loot {
            ticket: self.model.cookies.recent(forged.cookie_age.into()),
            cookie: self.cookies[0],
            earlier_cookie: (self.model.next_serial.0 >= 2).then_some(self.cookies[1]),
            ids: Ids::wrapping(self.model.session, client_id),
        }
    }

    fn send_packet(
        &mut self,
        victim: EndId,
        forged: &ForgedPacket,
        packet: Datagram<'_>,
    ) -> Checked {
        let has_key = self.connection(victim).is_some_and(|connection| connection.has_key);
        self.inject(forged.to.into(), forged.client, &packet, has_key && !forged.clear)
    }

    fn send_handshake(&mut self, forged: &ForgedHandshake, packet: Datagram<'_>) -> Checked {
        self.inject(forged.to.into(), forged.client, &packet, false)
    }
}
