//! The steps of a clean login from either side, which the cases are made of.

use std::time::Duration;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket, Timestamp};
use uewire_proto::codec::message::{Hello, Login, Message, MessageKind, Welcome};
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Datagram, Ids, PacketSeq, Side};

use super::peer::Peer;
use super::tester::{Obstacle, Outcome, Tester, fail, prepared, require};

/// How often a client repeats a handshake packet.
const RESEND: Duration = Duration::from_secs(1);
/// How long, and how often, we ask a server for cookies when a case wants a certain kind.
const SEARCH_TIME: Duration = Duration::from_millis(1500);
const SEARCH_PAUSE: Duration = Duration::from_millis(5);
pub(super) const NETSPEED: Message = Message::Netspeed { rate: 10_000 };

/// The cookie of a connection whose server and client start at these packet numbers.
pub(super) fn cookie_for(server: u16, client: u16) -> Cookie {
    let mut cookie = Cookie(*b"....uewire-check-20b");
    cookie.0[..2].copy_from_slice(&server.to_le_bytes());
    cookie.0[2..4].copy_from_slice(&client.to_le_bytes());
    cookie
}

/// How many packet numbers are left from this one on, before 0 comes.
pub(super) fn until_wrap(seq: PacketSeq) -> i32 {
    (1 << PacketSeq::BITS) - i32::from(seq.get())
}

pub(super) fn is_challenge(packet: &Handshake<'_>) -> bool {
    matches!(packet.step, Step::Challenge(_))
}

pub(super) fn is_ack(packet: &Handshake<'_>) -> bool {
    matches!(packet.step, Step::Ack(_))
}

pub(super) fn is_initial(packet: &Handshake<'_>) -> bool {
    matches!(packet.step, Step::Initial(_))
}

pub(super) fn is_response(packet: &Handshake<'_>) -> bool {
    matches!(packet.step, Step::Response(_))
}

fn asks_for_key(message: &Message) -> bool {
    let Message::Hello(hello) = message else { return false };
    hello.encryption_token.as_ref().is_some_and(|token| !token.text().is_empty())
}

/// The messages of a login.
impl Tester {
    pub fn hello(&self) -> Hello {
        let mut hello = Hello::new(self.suite.network_version, self.profile());
        hello.features = hello.features.map(|_| self.suite.features);
        if self.suite.cipher.is_some() {
            let url: Url = self.suite.login_url.parse().unwrap_or_default();
            hello.encryption_token = Some(url.option("EncryptionToken").unwrap_or("uewire").into());
        }
        hello
    }

    pub fn login(&self) -> Message {
        self.login_with("")
    }

    /// A Login with one more option, in front of any portal.
    pub fn login_with(&self, option: &str) -> Message {
        // No two cases that run side by side share a port, so each is its own player.
        let io = self.io.borrow();
        let url = self.suite.login_url_of(io.ports[io.ports_used.saturating_sub(1)].port());
        let (head, portal) = url.split_at(url.find('#').unwrap_or(url.len()));
        let mut login = Login::new(&format!("{head}{option}{portal}"), self.profile());
        login.player_id = self.suite.player_id.clone();
        Message::Login(login)
    }

    pub fn welcome(&self) -> Message {
        Message::Welcome(Welcome::new(&self.suite.map, "/Script/Engine.GameModeBase"))
    }

    /// The message that the subject waits for after Hello: Login or Challenge.
    pub fn prompt(&self) -> Message {
        match self.subject {
            Side::Server => self.login(),
            Side::Client => Message::Challenge { challenge: "0123ABCD".into() },
        }
    }

    /// A message that is no step of the login, and that the engine takes at any step.
    pub fn other_message(&self) -> Message {
        match self.subject {
            Side::Server => Message::GameSpecific { subtype: 0, text: "uewire check".into() },
            Side::Client => Message::DebugText { text: "uewire check".into() },
        }
    }

    /// What the subject answers to the prompt.
    pub fn reply(&self) -> MessageKind {
        match self.subject {
            Side::Server => MessageKind::Welcome,
            Side::Client => MessageKind::Login,
        }
    }

    /// The ticket with which we challenge a client.
    pub fn ticket(&self, cookie: Cookie) -> Ticket {
        Ticket { secret_id: false, timestamp: Timestamp::new(12.5, self.profile()), cookie }
    }
}

/// Peers at each stage. A subject that does not get there has the case skipped.
impl Tester {
    /// After the handshake.
    pub async fn connected(&self) -> Outcome<Peer> {
        let mut peer = self.peer()?;
        prepared(peer.connect().await)?;
        Ok(peer)
    }

    /// After the subject's first message: a server's Challenge, or a client's Hello.
    pub async fn after_hello(&self) -> Outcome<Peer> {
        let mut peer = self.connected().await?;
        prepared(peer.exchange_hello().await)?;
        Ok(peer)
    }

    /// As [`after_hello`](Self::after_hello), with a first packet number of `side` that is close to the
    /// wrap if such a cookie can be had.
    pub async fn after_hello_near_wrap(&self, side: Side, within: i32) -> Outcome<Peer> {
        let mut peer = self.peer()?;
        let connected = match (self.subject, side) {
            (Side::Client, Side::Server) => peer.admit(cookie_for(16_378, 2200)).await,
            (Side::Client, Side::Client) => peer.admit(cookie_for(1100, 16_378)).await,
            (Side::Server, _) => {
                let is_near =
                    |cookie: Cookie| until_wrap(cookie.first_seq(side, self.profile())) <= within;
                let ticket = prepared(peer.search_ticket(is_near).await)?;
                peer.respond(ticket).await
            }
        };
        prepared(connected)?;
        prepared(peer.exchange_hello().await)?;
        Ok(peer)
    }

    /// After the subject's second message: a server's Welcome, or a client's Login.
    pub async fn logged_in(&self) -> Outcome<Peer> {
        let mut peer = self.after_hello().await?;
        prepared(peer.log_in().await)?;
        Ok(peer)
    }

    /// Fails unless the login goes on after a message that is no step of it.
    pub async fn log_in_after_other_message(&self) -> Outcome {
        let mut peer = self.after_hello().await?;
        peer.send_message(self.other_message())?;
        peer.log_in().await
    }

    /// After Join.
    pub async fn joined(&self) -> Outcome<Peer> {
        let mut peer = self.logged_in().await?;
        prepared(peer.join().await)?;
        Ok(peer)
    }
}

/// The handshake.
impl Peer {
    /// Sends a handshake packet as a client does, again each second, until an answer is `wanted`.
    pub async fn ask(
        &mut self,
        request: Handshake<'static>,
        expected: &str,
        wanted: fn(&Handshake<'_>) -> bool,
    ) -> Outcome<Handshake<'static>> {
        self.idle(Duration::ZERO).await;
        self.forget_handshakes();
        let deadline = self.tester.now() + self.tester.patience();
        while self.tester.now() < deadline {
            self.send_handshake(request.clone())?;
            let limit =
                (RESEND + self.tester.delays().round_trip).min(deadline - self.tester.now());
            self.wait(limit, |peer| peer.handshakes.iter().any(wanted)).await;
            if let Some(place) = self.handshakes.iter().position(wanted) {
                return Ok(self.handshakes.remove(place));
            }
        }
        self.missed(expected)
    }

    pub fn initial(&self) -> Handshake<'static> {
        self.handshake(Step::Initial(Ticket::blank(self.tester.profile())))
    }

    /// Asks a server for a cookie.
    pub async fn get_ticket(&mut self) -> Outcome<Ticket> {
        self.get_ticket_with(self.initial()).await
    }

    pub async fn get_ticket_with(&mut self, initial: Handshake<'static>) -> Outcome<Ticket> {
        let challenge = self.ask(initial, "a challenge", is_challenge).await?;
        let ids = self.ids.zip(challenge.ids);
        self.ids = ids.map(|(ours, theirs)| Ids::wrapping(theirs.session(), ours.client()));
        self.version = challenge.header.map(|header| header.version);
        challenge.step.ticket().copied().map_or(fail("a cookie", "none"), Ok)
    }

    /// Asks for cookies until one is `wanted`, and gives the first one if none is.
    pub async fn search_ticket(&mut self, wanted: impl Fn(Cookie) -> bool) -> Outcome<Ticket> {
        let first = self.get_ticket().await?;
        // In the era with no ack, nothing follows from the cookie.
        let is_futile = !self.tester.profile().handshake().has_ack();
        let find = |peer: &Self| {
            let challenges = peer.handshakes.iter().filter(|packet| is_challenge(packet));
            let tickets = challenges.filter_map(|packet| packet.step.ticket().copied());
            tickets.chain([first]).find(|ticket| is_futile || wanted(ticket.cookie))
        };
        // No request waits for the answer to the last, which a slow path would make too few.
        let deadline = self.tester.now() + SEARCH_TIME;
        while find(self).is_none() && self.tester.now() < deadline {
            self.send_handshake(self.initial())?;
            self.idle(SEARCH_PAUSE).await;
        }
        self.wait(self.tester.delays().round_trip, |peer| find(peer).is_some()).await;
        Ok(find(self).unwrap_or(first))
    }

    /// Shows a server its cookie, and begins the connection.
    pub async fn respond(&mut self, ticket: Ticket) -> Outcome {
        let response = self.handshake(Step::Response(ticket));
        if !self.tester.profile().handshake().has_ack() {
            self.begin(ticket.cookie);
            self.response = Some(self.encode(Datagram::Handshake(response.clone()))?);
            return self.send_handshake(response);
        }
        let ack = self.ask(response, "an ack of a valid cookie", is_ack).await?;
        self.begin(ack.step.ticket().unwrap_or(&ticket).cookie);
        Ok(())
    }

    /// Waits for a client's next handshake packet that is `wanted`.
    pub async fn await_handshake(
        &mut self,
        limit: Duration,
        expected: &str,
        wanted: impl Fn(&Handshake<'_>) -> bool,
    ) -> Outcome<Handshake<'static>> {
        self.forget_handshakes();
        self.wait(limit, |peer| peer.handshakes.iter().any(&wanted)).await;
        let Some(packet) = self.handshakes.drain(..).find(|packet| wanted(packet)) else {
            return self.missed(expected);
        };
        self.send_count = packet.header.map_or(0, |header| header.send_count);
        Ok(packet)
    }

    /// Waits for a client to start, and takes over its id and its version.
    pub async fn await_initial(&mut self) -> Outcome<Handshake<'static>> {
        let limit = self.tester.loading_time();
        let initial = self.await_handshake(limit, "an initial packet", is_initial).await?;
        self.ids = initial.ids.map(|ids| Ids::wrapping(0, ids.client()));
        self.version = self.version.min(initial.header.map(|header| header.version));
        Ok(initial)
    }

    /// Challenges a client, and waits for the response that echoes the ticket.
    pub async fn challenge(&mut self, ticket: Ticket) -> Outcome<Handshake<'static>> {
        self.send_step(Step::Challenge(ticket))?;
        // In the era with no ack, the client's data follows its response at once.
        if !self.tester.profile().handshake().has_ack() {
            self.begin(ticket.cookie);
        }
        let echoes = |packet: &Handshake<'_>| packet.step == Step::Response(ticket);
        let expected = "a response that echoes the challenge";
        self.await_handshake(self.tester.patience(), expected, echoes).await
    }

    /// Acks a client's response, and begins the connection.
    pub fn accept(&mut self, cookie: Cookie) -> Outcome {
        if !self.tester.profile().handshake().has_ack() {
            return Ok(());
        }
        self.begin(cookie);
        self.send_step(Step::Ack(Ticket::accepted(cookie, self.tester.profile())))
    }

    /// The whole handshake with a client, whose numbers then follow from `cookie`.
    pub async fn admit(&mut self, cookie: Cookie) -> Outcome {
        self.await_initial().await?;
        let challenged_at = self.tester.now();
        self.challenge(self.tester.ticket(cookie)).await?;
        self.tester.measure(|delays| &mut delays.round_trip, self.tester.now() - challenged_at);
        self.accept(cookie)
    }

    /// The whole handshake, from whichever side.
    pub async fn connect(&mut self) -> Outcome {
        if self.tester.subject == Side::Client {
            return self.admit(cookie_for(1100, 2200)).await;
        }
        let asked_at = self.tester.now();
        let ticket = self.get_ticket().await?;
        let challenged_at = self.tester.now();
        self.respond(ticket).await?;
        // A lost datagram seldom lengthens both steps.
        let steps = [challenged_at - asked_at, self.tester.now() - challenged_at];
        let has_ack = self.tester.profile().handshake().has_ack();
        let round_trip = if has_ack { steps[0].min(steps[1]) } else { steps[0] };
        self.tester.measure(|delays| &mut delays.round_trip, round_trip);
        Ok(())
    }
}

/// The login, from whichever side.
impl Peer {
    /// Waits for an answer that the game decides, and measures how long that takes.
    async fn await_answer(&mut self, is_join: bool, has_come: impl Fn(&Self) -> bool) -> bool {
        let t = self.tester.clone();
        let limit = if is_join || t.suite.is_measuring { t.loading_time() } else { t.patience() };
        let asked_at = t.now();
        self.wait(limit, |peer| has_come(peer) || peer.link.has_ended() || peer.is_unreadable)
            .await;
        match has_come(self) {
            true if is_join => t.measure(|delays| &mut delays.join, t.now() - asked_at),
            true => t.measure(|delays| &mut delays.answer, t.now() - asked_at),
            false => {}
        }
        has_come(self)
    }

    /// Waits for a message. An endpoint that turns our build or our player away is not at fault.
    pub async fn expect_message(&mut self, kind: MessageKind) -> Outcome {
        if self.await_answer(kind == MessageKind::Join, |peer| peer.has(kind)).await {
            return Ok(());
        }
        self.skip_if_refused()?;
        if kind != MessageKind::Join {
            return self.missed(kind.name());
        }
        let map = &self.tester.suite.map;
        self.missed(&format!("Join after a Welcome to {map} (if the client lacks it, use --map)"))
    }

    /// Skips the case if the subject has turned us away, as the protocol allows it to.
    pub fn skip_if_refused(&self) -> Outcome {
        let ours = self.tester.hello();
        let is_server = self.tester.subject == Side::Server;
        let reason = self.link.messages.iter().find_map(|message| match message {
            Message::Failure { .. } if is_server => {
                Some(format!("the game refused the player: {}", self.summarizer.message(message)))
            }
            Message::Upgrade(theirs)
                if is_server
                    && (theirs.network_version, theirs.features)
                        != (ours.network_version, ours.features) =>
            {
                self.tester.io.borrow_mut().other_build = Some(*theirs);
                let features = theirs.features.map(|bits| format!(" and the features {bits}"));
                let (version, features) = (theirs.network_version, features.unwrap_or_default());
                Some(format!("the server has the network version {version}{features}"))
            }
            _ => (asks_for_key(message) && self.tester.suite.cipher.is_none())
                .then(|| "the client asks for encryption, and there is no key".into()),
        });
        reason.map_or(Ok(()), |reason| Obstacle::Blocked.unless(false, reason))
    }

    /// Gets the subject's first message, and agrees on encryption if there is a key.
    pub async fn exchange_hello(&mut self) -> Outcome {
        let is_opaque = self.tester.profile().is_opaque();
        Obstacle::Blocked.unless(!is_opaque, "the dialect's packets are opaque")?;
        if self.tester.subject == Side::Server {
            self.send_message(Message::Hello(self.tester.hello()))?;
            return self.expect_message(MessageKind::Challenge).await;
        }
        self.expect_message(MessageKind::Hello).await?;
        if self.tester.suite.cipher.is_some() && self.link.messages.iter().any(asks_for_key) {
            self.send_message(Message::EncryptionAck)?;
            prepared(self.expect_acks("an ack of EncryptionAck").await)?;
            self.is_encrypting = true;
        }
        Ok(())
    }

    /// Sends the prompt, and waits for the reply.
    pub async fn log_in(&mut self) -> Outcome {
        self.send_message(self.tester.prompt())?;
        self.expect_reply().await
    }

    pub async fn expect_reply(&mut self) -> Outcome {
        self.expect_message(self.tester.reply()).await
    }

    /// Fails if the subject answers the prompt. One that answers no prompt has the case skipped.
    pub async fn forbid_reply(&mut self, reason: &str) -> Outcome {
        let reply = self.tester.reply();
        self.forbid(&format!("no {reply} {reason}"), |peer| peer.has(reply)).await?;
        let obstacle = self.tester.suite.login_obstacle.as_ref();
        obstacle.map_or(Ok(()), |reason| Obstacle::Blocked.unless(false, reason))
    }

    /// Goes from the reply to Join, and fails if that reply came more than once.
    pub async fn join(&mut self) -> Outcome {
        if self.tester.subject == Side::Server {
            self.send_message(NETSPEED)?;
            self.send_message(Message::Join)?;
            self.expect_admission().await?;
        } else {
            self.send_message(self.tester.welcome())?;
            self.expect_message(MessageKind::Join).await?;
        }
        let reply = self.tester.reply();
        let count = self.link.count(reply);
        require(count == 1, format_args!("one {reply}"), count)
    }

    /// Fails unless a server acks our Join and goes on, or says why not.
    pub async fn expect_admission(&mut self) -> Outcome {
        let is_acked = self.await_answer(false, Self::is_all_acked).await;
        self.skip_if_refused()?;
        if is_acked && !self.link.has_ended() { Ok(()) } else { self.missed("an ack of Join") }
    }

    /// Fails unless a player is still there when the game has had its say, or is told why not.
    pub async fn expect_to_stay(&mut self) -> Outcome {
        self.idle(self.tester.quiet()).await;
        let outcome = self.expect_alive().await;
        self.skip_if_refused().and(outcome)
    }

    /// Fails unless all that we sent reliably is acked, on a connection that goes on.
    pub async fn expect_acks(&mut self, expected: &str) -> Outcome {
        self.expect(expected, |peer| peer.is_all_acked() || peer.link.has_ended()).await?;
        require(!self.link.has_ended(), expected, self.news())
    }

    /// Fails unless the subject ends the connection: by saying so, or by falling silent.
    pub async fn expect_end(&mut self, expected: &str) -> Outcome {
        let start = self.tester.now();
        let silence = self.tester.quiet() * 2;
        loop {
            if self.wait(silence / 4, |peer| peer.link.has_ended()).await
                || self.tester.now() - self.heard_at.max(start) >= silence
            {
                return Ok(());
            }
            if self.heard_at - start >= self.tester.patience() {
                return fail(expected, "a connection that goes on");
            }
            self.send_probe()?;
        }
    }

    /// Sends a packet that changes nothing but must be acked, and gives its number.
    pub fn send_probe(&mut self) -> Outcome<PacketSeq> {
        self.send_once(&[self.link.old_bunch()])
    }

    /// Fails unless the connection goes on, which the subject shows by an ack.
    pub async fn expect_alive(&mut self) -> Outcome {
        self.send(&[self.link.old_bunch()])?;
        self.expect_acks("a connection that goes on").await
    }

    /// Waits until the subject has taken all our packets so far, or given up on them. Gives the
    /// newest that it is known to have taken.
    pub async fn synchronize(&mut self) -> Outcome<PacketSeq> {
        let deadline = self.tester.now() + self.tester.patience();
        let mut probes = Vec::new();
        while self.tester.now() < deadline {
            probes.push(self.send_probe()?);
            let acked = |peer: &Self| probes.iter().copied().rfind(|&seq| peer.link.is_acked(seq));
            self.wait(self.retransmit_time(), |peer| acked(peer).is_some()).await;
            if let Some(seq) = acked(self) {
                return Ok(seq);
            }
        }
        prepared(self.missed("an ack"))
    }

    /// Uses up a packet number, as if that packet were lost.
    pub fn skip_packet(&mut self) -> PacketSeq {
        let seq = self.link.next_packet;
        self.link.next_packet = seq.offset(1);
        seq
    }
}
