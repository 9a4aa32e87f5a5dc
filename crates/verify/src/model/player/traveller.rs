//! Where a player's client goes: its own requests, and its server's orders (P8).

use std::net::SocketAddr;

use uewire_proto::codec::url::{TravelType, Url};
use uewire_proto::player::{ClientPlayerEvent, TravelOrder};
use uewire_proto::travel::LoadKind;
use uewire_proto::{ClientConfig, ClientEvent, EndReason};
use uewire_sim::report::{Checked, require, require_eq};
use uewire_sim::scenario::TravelKind;

use super::Session;
use crate::model::travel::{Effect, TravelModel, destination};
use crate::model::{Env, Expected};

/// It follows the client's events. A request takes effect only once those have all been polled (T1).
#[derive(Debug)]
pub(crate) struct Traveller {
    pub travel: TravelModel,
    follows_orders: bool,
    /// The server of the handshake or the connection, until that has drained.
    pub server: Option<SocketAddr>,
    /// The URL of the server's map that the client is on, or is loading.
    here: Option<Url>,
    /// Whether an order to leave waits for the next poll.
    is_leaving: bool,
    expected: Expected,
}

impl Traveller {
    pub fn new(config: &ClientConfig, follows_orders: bool) -> Self {
        let travel = TravelModel::new(config);
        Self {
            travel,
            follows_orders,
            server: None,
            here: None,
            is_leaving: false,
            expected: Expected::default(),
        }
    }

    pub fn take(
        &mut self,
        event: &ClientPlayerEvent,
        session: &mut Session,
        env: &mut Env,
    ) -> Checked {
        self.follow_up();
        let event = match event {
            ClientPlayerEvent::Connection(event) => event,
            ClientPlayerEvent::Travel { order, .. } if self.follows_orders => {
                self.follow(order);
                return Ok(());
            }
            _ => return Ok(()),
        };
        match event {
            ClientEvent::Connected { address, .. } => {
                require_eq!("P8", "a connection to", self.server, Some(*address));
                session.url = Some(self.travel.target.clone());
            }
            ClientEvent::Welcome { welcome, .. } => self.travel.welcome(&welcome.map.text(), env),
            ClientEvent::Closed { reason: EndReason::Local, .. } => {
                // A request has taken effect, unless the application has closed the connection.
                if self.travel.is_wanted {
                    self.poll(env);
                }
                require!("T4", !self.travel.is_wanted, "the client to stay", "that it has left");
            }
            ClientEvent::Closed { .. } => self.travel.session_ended(env),
            ClientEvent::Drained { .. } => self.server = None,
            ClientEvent::LoadMap { .. }
            | ClientEvent::Resolve { .. }
            | ClientEvent::TravelFailed { .. } => {
                // Nothing else has called for it, so the machine has taken the steps that wait for a poll.
                if self.expected.is_empty() {
                    self.poll(env);
                }
                self.expected.cross_off(&event.into())?;
                if let ClientEvent::LoadMap {
                    url,
                    kind: LoadKind::Remote | LoadKind::Seamless,
                    ..
                } = event
                {
                    self.here = Some(Url::clone(url));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn follow(&mut self, order: &TravelOrder) {
        let how = match order.how {
            TravelType::Relative if order.seamless => TravelKind::Seamless,
            TravelType::Relative => TravelKind::Relative,
            TravelType::Partial => TravelKind::Partial,
            _ => TravelKind::Absolute,
        };
        let is_valid =
            self.here.as_ref().is_some_and(|it| destination(it, &order.url, how).is_ok());
        let leaves = is_valid && how != TravelKind::Seamless;
        if leaves || !self.is_leaving {
            self.travel.request(&order.url, how, self.here.as_ref());
        }
        self.is_leaving |= leaves;
    }

    /// Takes what the travel machine has to tell, and begins the next session if its turn has come.
    fn follow_up(&mut self) {
        self.server = self.server.or_else(|| self.travel.begin_session());
        for effect in self.travel.effects.drain(..) {
            match effect {
                Effect::Tell(rule, event) => self.expected.push(rule, event),
                Effect::Disconnect | Effect::Join => {}
            }
        }
    }

    fn poll(&mut self, env: &mut Env) {
        self.travel.poll(env);
        self.is_leaving = false;
        self.follow_up();
    }

    /// Checks that the travel machine has told all, now that the client has no more events.
    pub fn check_moment(&mut self, env: &mut Env) -> Checked {
        self.poll(env);
        self.expected.check_empty()
    }
}
