//! A client: the session of each of its travels.

use std::net::SocketAddr;
use std::rc::Rc;

use uewire_proto::ClientConfig;
use uewire_proto::codec::Datagram;
use uewire_proto::codec::handshake::Step;

use super::handshake::Session;
use super::login::LoginModel;
use super::travel::{Effect, TravelModel};
use super::{ConnectionModel, Env, Expected, Serial};
use crate::tables::rows::client_login;
use uewire_sim::report::{Checked, broken, require_eq};

#[derive(Debug)]
pub(crate) struct ClientModel {
    config: Rc<ClientConfig>,
    pub travel: TravelModel,
    pub session: Option<Session>,
    pub serial: Serial,
    pub expected: Expected,
    /// What the sessions that have drained have added to the spare buffers, and to the events.
    pub old_spare_bytes: usize,
    pub old_event_bytes: usize,
}

impl ClientModel {
    pub fn new(config: &ClientConfig) -> Self {
        Self {
            config: Rc::new(config.clone()),
            travel: TravelModel::new(config),
            session: None,
            serial: Serial(0),
            expected: Expected::default(),
            old_spare_bytes: 0,
            old_event_bytes: 0,
        }
    }

    pub fn connection(&self) -> Option<&ConnectionModel> {
        self.session.as_ref()?.connection.as_ref()
    }

    pub fn connection_mut(&mut self) -> Option<&mut ConnectionModel> {
        self.session.as_mut()?.connection.as_mut()
    }

    fn carry_out_travel(&mut self, env: &mut Env) {
        for effect in std::mem::take(&mut self.travel.effects) {
            match effect {
                Effect::Tell(rule, event) => self.expected.push(rule, event),
                Effect::Disconnect => self.session.iter_mut().for_each(|it| it.close(env)),
                Effect::Join => {
                    let join = client_login::Input::Join;
                    _ = self.connection_mut().map(|it| it.client_input(join, None, env));
                }
            }
        }
    }

    /// Does what follows from an input with no poll: the travel machine hears of the session, and
    /// once that has drained the next one begins (T9).
    pub fn follow_up(&mut self, env: &mut Env) {
        self.carry_out_travel(env);
        if let Some(LoginModel::Client(login)) = self.connection_mut().map(|it| &mut it.login)
            && let Some(map) = login.welcomed_to.take()
        {
            self.travel.welcome(&map, env);
        }
        if self.session.as_ref().is_some_and(Session::has_ended) {
            self.travel.session_ended(env);
        }
        self.carry_out_travel(env);
        if let Some(session) = &mut self.session {
            session.hand_over_events(&mut self.expected);
        }
        if let Some(session) = self.session.take_if(|session| session.is_drained()) {
            let memory = session.connection.map(|it| it.memory()).unwrap_or_default();
            self.old_spare_bytes += memory.spare_bytes;
            self.old_event_bytes += memory.event_bytes;
            self.serial.0 += 1;
        }
        if self.session.is_none()
            && let Some(server) = self.travel.begin_session()
        {
            let url = self.travel.target.clone();
            self.session = Some(Session::new(self.config.clone(), url, server, env.now));
        }
    }

    /// Takes the steps of the travel machine that wait for a poll (T1, T6).
    pub fn poll(&mut self, env: &mut Env) {
        self.travel.poll(env);
        self.follow_up(env);
    }

    /// Takes a datagram, and says whether the link accepts it.
    pub fn receive(&mut self, from: SocketAddr, bytes: &[u8], env: &mut Env) -> bool {
        let session = self.session.as_mut().filter(|session| session.server == from);
        let is_accepted = session.is_some_and(|it| it.receive(bytes, self.expected.len(), env));
        self.follow_up(env);
        is_accepted
    }

    /// Takes the application's key, and says whether it was asked for (K4, K11).
    pub fn encrypt(&mut self, env: &mut Env) -> bool {
        let Some(Session { connection: Some(connection), server, .. }) = &mut self.session else {
            return false;
        };
        let can_encrypt = self.config.common.profile.handler_bits() > 0;
        if !(can_encrypt && connection.client_input(client_login::Input::Encrypt, None, env)) {
            return false;
        }
        let server = *server;
        for datagram in std::mem::take(&mut connection.before_key) {
            self.receive(server, &datagram, env);
        }
        true
    }

    pub fn tick(&mut self, env: &mut Env) {
        self.session.iter_mut().for_each(|session| session.tick(self.expected.len(), env));
        self.follow_up(env);
    }

    /// Checks a datagram that the client has sent.
    pub fn check_sent(
        &mut self,
        to: SocketAddr,
        datagram: &Datagram<'_>,
        bytes: usize,
        env: &mut Env,
    ) -> Checked {
        // A new handshake shows that the old connection has sent its last.
        if let Datagram::Handshake(packet) = datagram
            && matches!(packet.step, Step::Initial(_))
            && !packet.restart
            && self.connection().is_some()
        {
            self.check_session_quiet(env)?;
        }
        let session =
            self.session.as_mut().ok_or_else(|| broken!("T9", "silence", "a datagram"))?;
        require_eq!("T10", "a datagram to", session.server, to);
        match (datagram, &mut session.connection) {
            (Datagram::Handshake(packet), _) => session.check_sent(packet, env.now),
            (_, Some(connection)) => connection.check_sent(datagram, bytes, env),
            (_, None) => Err(broken!("H1", "no data before the handshake is done", "a packet")),
        }
    }

    fn check_session_quiet(&mut self, env: &mut Env) -> Checked {
        self.session.as_mut().map_or(Ok(()), |session| session.check_quiet(env))?;
        self.follow_up(env);
        Ok(())
    }

    /// Checks that all that is due has gone out, now that the client has nothing more to send.
    pub fn check_quiet(&mut self, env: &mut Env) -> Checked {
        let serial = self.serial;
        self.check_session_quiet(env)?;
        // If that session has just drained, the first packet of the next is due.
        if self.serial != serial {
            self.check_session_quiet(env)?;
        }
        Ok(())
    }
}
