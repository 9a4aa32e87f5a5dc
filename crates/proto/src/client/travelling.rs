//! Ties the travel machine to a client: it hears the connection's events, and starts and ends attempts.

use alloc::vec::Vec;

use super::{Attempt, Client, Destination};
use crate::error::EndReason;
use crate::event::ClientEvent;
use crate::handshake::HandshakeClient;
use crate::login::ClientLogin;
use crate::travel::{Travel, TravelAction, TravelFailure};

impl Client {
    /// Takes every step of a travel that is due.
    #[inline]
    pub(super) fn poll_travel(&mut self) {
        while self.travel.is_due() {
            self.drive_travel(Travel::poll);
        }
    }

    /// Gives the travel machine an input, and does what it asks for.
    pub(super) fn drive_travel<T>(
        &mut self,
        input: impl FnOnce(&mut Travel, &mut Vec<TravelAction>) -> T,
    ) -> T {
        let mut actions = Vec::new();
        let result = input(&mut self.travel, &mut actions);
        for action in actions {
            self.perform(action);
            self.dispatch_events();
        }
        result
    }

    fn perform(&mut self, action: TravelAction) {
        match action {
            TravelAction::Disconnect => self.disconnect(),
            TravelAction::Connect(id, url) => {
                let address = url.socket_addr();
                if address.is_none() {
                    self.events.push_back(ClientEvent::Resolve {
                        id,
                        host: url.host().into(),
                        port: url.port(),
                    });
                }
                self.next = Some(Destination { id, url, address });
            }
            // A beacon has no world, so it has none to fall back to.
            TravelAction::Load(..) if self.shared.config.beacon_type.is_some() => {}
            TravelAction::Load(id, url, kind) => {
                self.events.push_back(ClientEvent::LoadMap { id, url, kind });
            }
            // This fails only if the connection has just ended, which the machine is about to hear.
            TravelAction::Join => {
                _ = self.call(|connection, shared| connection.drive(shared, ClientLogin::join));
            }
            TravelAction::Failed(failure) => {
                self.events.push_back(ClientEvent::TravelFailed { failure });
            }
        }
    }

    fn disconnect(&mut self) {
        self.next = None;
        let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.is_wanted) else {
            return;
        };
        attempt.is_wanted = false;
        let server = attempt.path.remote;
        match &mut attempt.connection {
            Some(connection) => connection.close(EndReason::Local, &mut self.shared),
            None => self.end_handshake(server, EndReason::Local),
        }
    }

    /// Passes the connection's events on to the application and the travel machine, and starts the
    /// next attempt if its turn has come. It follows every input.
    #[inline]
    pub(super) fn dispatch_events(&mut self) {
        let is_bunch = |event: &ClientEvent| matches!(event, ClientEvent::Bunch(_));
        if !self.shared.events.is_empty() {
            // Bunches mean nothing to the travel machine, so they need not be moved one by one.
            if self.events.is_empty() && self.shared.events.iter().all(is_bunch) {
                core::mem::swap(&mut self.events, &mut self.shared.events);
            } else {
                self.dispatch_each_event();
            }
        }
        if self.attempt.is_none() {
            self.start_next_attempt();
        }
        self.is_ready = self.attempt.is_some();
    }

    fn dispatch_each_event(&mut self) {
        while let Some(event) = self.shared.events.pop_front() {
            let wanted = self.attempt.as_mut().filter(|attempt| attempt.is_wanted);
            // Each event is queued before the travel machine hears of it, and so before its effects.
            match (&event, wanted) {
                (ClientEvent::Welcome { welcome, .. }, Some(_)) => {
                    let map = welcome.map.text();
                    self.events.push_back(event);
                    self.drive_travel(|travel, out| travel.handle_welcome(&map, out));
                }
                (ClientEvent::Closed { reason }, Some(attempt)) => {
                    let failure = TravelFailure::Connection(reason.clone());
                    attempt.is_wanted = false;
                    self.events.push_back(event);
                    self.drive_travel(|travel, out| travel.handle_failure(failure, out));
                }
                (ClientEvent::Drained { .. }, _) => {
                    self.events.push_back(event);
                    self.attempt = None;
                }
                _ => self.events.push_back(event),
            }
        }
    }

    fn start_next_attempt(&mut self) {
        if let Some(Destination { id, url, address: Some(address) }) =
            self.next.take_if(|next| next.address.is_some())
        {
            self.client_id = self.client_id.wrapping_add(1);
            let config = &self.shared.config.common;
            self.attempt = Some(Attempt {
                id,
                url,
                path: address.into(),
                handshake: HandshakeClient::new(config, self.client_id, &mut self.rng),
                connection: None,
                before_key: Vec::new(),
                is_wanted: true,
            });
        }
    }
}
