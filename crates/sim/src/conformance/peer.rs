//! The peer that a script plays on one port.
//!
//! While a script waits, its peer behaves: it acks, retransmits and sends keep-alives. So a case
//! spells out only its one misdeed, and a datagram that the network loses fails no case.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{Bunch, CloseReason, Partial};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, VersionHeader};
use uewire_proto::codec::message::{ControlMessage, Message, MessageKind};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Datagram, Ids, PacketSeq, Side};

use super::chart::Summarizer;
use super::link::Link;
use super::tester::{Obstacle, Outcome, Stop, Tester, require};

const KEEP_ALIVE: Duration = Duration::from_millis(200);
const RETRANSMIT: Duration = Duration::from_millis(500);
/// Within the engine's range, and of a length that no version mistakes for another packet.
const PADDING: [u8; 14] = *b"uewire check  ";
/// The largest header of a packet with one bunch, with its inline acks, and what a cipher adds.
const HEADER_BYTES: usize = 160;

/// Reliable bunches of ours, and the packets that have carried them.
#[derive(Debug)]
struct Unacked {
    bunches: Vec<Bunch<'static>>,
    packets: Vec<PacketSeq>,
    due: Instant,
}

#[derive(Debug)]
pub(super) struct Peer {
    pub tester: Tester,
    port: usize,
    pub ids: Option<Ids>,
    /// The version and the send count for our handshake packets.
    pub version: Option<u8>,
    pub send_count: u8,
    pub cookie: Cookie,
    pub link: Link,
    /// Whether the handshake is over, so that data packets are taken.
    pub is_connected: bool,
    /// While set, nothing is sent but what the script sends.
    pub is_mute: bool,
    /// The next so many packets with the control bunch that is due are treated as lost.
    pub lose: u32,
    /// What has come from the subject.
    pub handshakes: Vec<Handshake<'static>>,
    pub packets: Vec<Packet<'static>>,
    /// In words, the bunches that it has sent in clear.
    pub cleartext: Vec<String>,
    /// Whether it has sent a packet that is encrypted or compressed, and that we cannot read.
    pub is_unreadable: bool,
    /// Whether our data packets are encrypted.
    pub is_encrypting: bool,
    /// In the era with no ack, our response, which is repeated until data comes.
    pub response: Option<Vec<u8>>,
    /// When its latest data packet came.
    pub heard_at: Instant,
    /// What has come since the script last sent something, in words.
    news: Vec<String>,
    pub summarizer: Summarizer,
    unacked: Vec<Unacked>,
    /// When our latest data packet left. There are no keep-alives before the first.
    sent_at: Option<Instant>,
    owes_ack: bool,
}

impl Tester {
    /// A peer on a port that no other has used.
    pub fn peer(&self) -> Outcome<Peer> {
        let port = self.io.borrow().ports_used;
        Obstacle::Setup
            .unless(port < self.io.borrow().ports.len(), "the case has run out of ports")?;
        self.io.borrow_mut().ports_used += 1;
        Ok(self.peer_at(port))
    }

    /// A peer with the port number of `other`, at another IP address.
    pub fn twin_of(&self, other: &Peer) -> Outcome<Peer> {
        let address = other.address();
        let is_twin = |twin: &SocketAddr| twin.port() == address.port() && *twin != address;
        let port = self.io.borrow().ports.iter().position(is_twin);
        Obstacle::Setup.unless(port.is_some(), "there is no second IP address to send from")?;
        Ok(self.peer_at(port.unwrap_or_default()))
    }

    fn peer_at(&self, port: usize) -> Peer {
        let format = self.profile().handshake();
        Peer {
            tester: self.clone(),
            port,
            ids: format.has_ids().then(|| Ids::wrapping(0, 1)),
            version: format.version(),
            send_count: 1,
            cookie: Cookie::default(),
            link: Link::new(Cookie::default(), self.incoming()),
            is_connected: false,
            is_mute: false,
            lose: 0,
            cleartext: Vec::new(),
            is_unreadable: false,
            is_encrypting: false,
            response: None,
            handshakes: Vec::new(),
            packets: Vec::new(),
            heard_at: self.now(),
            news: Vec::new(),
            summarizer: Summarizer::new(&self.suite),
            unacked: Vec::new(),
            sent_at: None,
            owes_ack: false,
        }
    }
}

/// Sending.
impl Peer {
    /// Our own address.
    pub fn address(&self) -> SocketAddr {
        self.tester.io.borrow().ports[self.port]
    }

    /// This peer with the ids and the handshake version that `other` has agreed on.
    pub fn like(mut self, other: &Self) -> Self {
        self.ids = other.ids;
        self.version = other.version;
        self
    }

    /// Begins a connection whose numbers follow from `cookie`.
    pub fn begin(&mut self, cookie: Cookie) {
        self.cookie = cookie;
        self.link = Link::new(cookie, self.tester.incoming());
        self.is_connected = true;
    }

    /// Goes on from the port of `other`, as after a NAT has rebound, and leaves it ours.
    pub fn swap_ports(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.port, &mut other.port);
    }

    /// The datagram under the suite's cipher, if it is a data packet.
    pub fn encrypted(&self, clear: &[u8]) -> Option<Vec<u8>> {
        let cipher = self.tester.suite.cipher.as_ref()?;
        // The key may be a real game's, so no IV may recur, even in another run.
        let random = RandomState::new();
        let mut iv = std::array::from_fn(|index| random.hash_one(index) as u8);
        iv[0] |= 1;
        let iv = cipher.cipher().is_authenticated().then_some(iv);
        cipher.seal(clear, iv, &self.tester.outgoing()).ok()
    }

    fn transmit(&self, bytes: &[u8]) {
        let encrypted = self.is_encrypting.then(|| self.encrypted(bytes)).flatten();
        self.tester.send(self.port, encrypted.as_deref().unwrap_or(bytes));
    }

    /// Sends bytes that need not decode.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.news.clear();
        self.transmit(bytes);
    }

    pub fn encode(&self, datagram: Datagram<'_>) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        datagram.encode(&self.tester.outgoing(), &mut bytes)?;
        Ok(bytes)
    }

    /// A handshake packet with the ids, the header and the padding of the dialect.
    pub fn handshake(&self, step: Step) -> Handshake<'static> {
        let suite = &self.tester.suite;
        let mut packet = Handshake::new(step);
        packet.ids = self.ids;
        if let Some(version) = self.version {
            // An engine refuses a minimum below its own, which is 3 wherever there are ids.
            let (checksum, features) = (suite.network_version, suite.features);
            let mut header =
                VersionHeader::new(version.min(3), version, checksum, features, &suite.profile);
            header.send_count = self.send_count;
            packet.header = Some(header);
            packet.padding = BitBuf::from_slice(&PADDING).into();
        }
        packet
    }

    pub fn send_handshake(&mut self, mut packet: Handshake<'_>) -> Outcome {
        packet.header.iter_mut().for_each(|header| header.send_count = self.send_count);
        // A client counts its packets, and a server echoes the count.
        self.send_count =
            self.send_count.wrapping_add((self.tester.subject == Side::Server).into());
        self.encode(Datagram::Handshake(packet)).map(|bytes| self.send_bytes(&bytes))
    }

    pub fn send_step(&mut self, step: Step) -> Outcome {
        self.send_handshake(self.handshake(step))
    }

    /// The next packet, for the script to change or to send as it is.
    pub fn packet(&mut self, bunches: &[Bunch<'static>]) -> Packet<'static> {
        self.sent_at = Some(self.tester.now());
        self.owes_ack = false;
        self.link.packet(self.ids, bunches)
    }

    /// Sends a packet once, and gives its number.
    pub fn send_packet(&mut self, packet: Packet<'static>) -> Outcome<PacketSeq> {
        let seq = packet.header.seq;
        self.encode(Datagram::Packet(packet)).map(|bytes| self.send_bytes(&bytes))?;
        Ok(seq)
    }

    /// Sends bunches in one packet, once, and gives its number.
    pub fn send_once(&mut self, bunches: &[Bunch<'static>]) -> Outcome<PacketSeq> {
        let packet = self.packet(bunches);
        self.send_packet(packet)
    }

    /// Sends bunches in one packet, and again until they are acked.
    pub fn send(&mut self, bunches: &[Bunch<'static>]) -> Outcome {
        let packets = vec![self.send_once(bunches)?];
        let due = self.tester.now() + self.retransmit_time();
        self.unacked.push(Unacked { bunches: bunches.to_vec(), packets, due });
        Ok(())
    }

    /// How long we wait for an ack before we send again.
    pub fn retransmit_time(&self) -> Duration {
        RETRANSMIT + self.tester.delays().round_trip
    }

    pub fn payload(&self, message: Message) -> Outcome<BitBuf> {
        let cx = self.tester.outgoing();
        Ok(ControlMessage::new(message, &cx.profile).encode(&cx)?)
    }

    /// The next control bunch, with this message.
    pub fn bunch(&mut self, message: Message) -> Outcome<Bunch<'static>> {
        self.payload(message).map(|payload| self.link.control_bunch(payload))
    }

    /// The next control bunches, which hold `payload` in fragments of `bits` each.
    pub fn fragments(&mut self, payload: &BitBuf, bits: usize) -> Vec<Bunch<'static>> {
        let count = payload.len().div_ceil(bits);
        let fragment = |(index, chunk): (usize, _)| {
            let mut bunch = self.link.control_bunch(uewire_proto::codec::bits::copy(chunk));
            bunch.partial = (count > 1).then_some(Partial::new(index == 0, index + 1 == count));
            bunch
        };
        payload.chunks(bits).enumerate().map(fragment).collect()
    }

    /// The most payload that is sure to fit in a packet, in bits.
    pub fn room(&self) -> usize {
        let profile = self.tester.profile();
        let side = self.tester.subject.peer();
        let framing = profile.prefix_len(side) + profile.suffix_len(side);
        profile.max_packet().saturating_sub(HEADER_BYTES + framing).max(32) * 8
    }

    /// Sends a message reliably, in fragments if it is long.
    pub fn send_message(&mut self, message: Message) -> Outcome {
        let payload = self.payload(message)?;
        self.fragments(&payload, self.room()).into_iter().try_for_each(|bunch| self.send(&[bunch]))
    }

    /// The next control bunch, which closes the connection.
    pub fn closing_bunch(&mut self) -> Bunch<'static> {
        self.link
            .control_bunch(BitBuf::new())
            .closing(CloseReason::DESTROYED, self.tester.profile())
    }

    /// Whether all that was sent reliably has been acked.
    pub fn is_all_acked(&self) -> bool {
        self.unacked.is_empty()
    }

    fn transmit_packet(&mut self, bunches: &[Bunch<'static>]) -> PacketSeq {
        let packet = self.packet(bunches);
        let seq = packet.header.seq;
        // These bunches have been encoded before.
        if let Ok(bytes) = self.encode(Datagram::Packet(packet)) {
            self.transmit(&bytes);
        }
        seq
    }

    /// Sends retransmissions, acks and keep-alives, and says when the next is due.
    fn send_what_is_due(&mut self) -> Option<Instant> {
        let now = self.tester.now();
        let link = &self.link;
        self.unacked.retain(|unacked| !unacked.packets.iter().any(|&seq| link.is_acked(seq)));
        if self.is_mute || !self.is_connected {
            return None;
        }
        let mut all_unacked = std::mem::take(&mut self.unacked);
        for unacked in all_unacked.iter_mut().filter(|unacked| now >= unacked.due) {
            if let Some(response) = self.response.as_ref().filter(|_| self.packets.is_empty()) {
                self.transmit(response);
            }
            unacked.packets.push(self.transmit_packet(&unacked.bunches));
            unacked.due = now + self.retransmit_time();
        }
        self.unacked = all_unacked;
        if self.owes_ack || self.sent_at.is_some_and(|sent_at| now >= sent_at + KEEP_ALIVE) {
            self.transmit_packet(&[]);
        }
        let retransmissions = self.unacked.iter().map(|unacked| unacked.due);
        retransmissions.chain(self.sent_at.map(|sent_at| sent_at + KEEP_ALIVE)).min()
    }
}

/// Receiving and waiting.
impl Peer {
    fn take_datagrams(&mut self) {
        let cx = self.tester.incoming();
        while let Some((place, transit)) = self.tester.receive(self.port) {
            let decrypted = self.tester.suite.decrypt(&transit);
            // With a wrong key, ECB now and then gives bytes that mean nothing.
            let decrypted = decrypted.filter(|clear| Datagram::decode(clear, &cx).is_ok());
            let datagram = Datagram::decode(decrypted.as_ref().unwrap_or(&transit.bytes), &cx);
            let words = self.summarizer.gist(&datagram, &cx);
            if decrypted.is_none() {
                self.cleartext.extend(words.iter().cloned());
            }
            if let Ok(Datagram::Packet(packet)) = &datagram
                && self.lose > 0
                && self.link.is_awaited(packet)
            {
                // Its acks still count, so that the case tests nothing but the retransmission.
                self.link.take_acks(packet);
                self.lose -= 1;
                self.news.clear();
                self.tester.io.borrow_mut().exchange[place].lost = true;
                continue;
            }
            for word in words {
                if self.news.len() < 6 && !self.news.contains(&word) {
                    self.news.push(word);
                }
            }
            match datagram {
                Ok(Datagram::Handshake(packet)) => self.handshakes.push(packet.into_owned()),
                Ok(Datagram::Packet(packet)) => {
                    self.heard_at = transit.time;
                    if self.is_connected {
                        self.link.take(&packet);
                        self.owes_ack |= packet.records.bunch_count() > 0;
                    }
                    self.packets.push(packet.into_owned());
                }
                Ok(Datagram::Opaque(_)) => self.is_unreadable = true,
                Err(_) => {}
            }
        }
        self.is_encrypting |= self.has(MessageKind::EncryptionAck);
        self.tester.io.borrow_mut().is_refused |= self.has(MessageKind::Failure);
    }

    /// Whether the subject has sent a message of this kind.
    pub fn has(&self, kind: MessageKind) -> bool {
        self.link.count(kind) > 0
    }

    /// Behaves until `done` says so, for at most `limit`, and returns whether it did.
    pub async fn wait(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.tester.now() + limit;
        loop {
            self.take_datagrams();
            let due = self.send_what_is_due();
            if done(self) || self.tester.now() >= end {
                return done(self);
            }
            self.tester.sleep(self.port, due.map_or(end, |due| due.min(end))).await;
        }
    }

    /// Behaves for this long.
    pub async fn idle(&mut self, duration: Duration) {
        self.wait(duration, |_| false).await;
    }

    /// Behaves until the subject has had time to act on what was sent.
    pub async fn pause(&mut self) {
        self.idle(self.tester.quiet() / 2).await;
    }

    /// Forgets the handshake packets so far, and that they came.
    pub fn forget_handshakes(&mut self) {
        self.handshakes.clear();
        self.news.clear();
    }

    /// What has come since the script last sent something.
    pub fn news(&self) -> String {
        if self.news.is_empty() { "silence".into() } else { self.news.join(", ") }
    }

    /// Fails unless `done` comes true in the time that an answer may take.
    pub async fn expect(&mut self, expected: &str, done: impl Fn(&Self) -> bool) -> Outcome {
        if self.wait(self.tester.patience(), done).await { Ok(()) } else { self.missed(expected) }
    }

    /// Fails because something did not come, unless it may have come in a form that we cannot read.
    pub fn missed<T>(&self, expected: &str) -> Outcome<T> {
        let reason = match self.tester.suite.cipher {
            Some(_) => "the key or the cipher is wrong: the endpoint's packets do not decrypt",
            None => "the endpoint encrypts or compresses its packets, and there is no key",
        };
        Obstacle::Blocked.unless(!self.is_unreadable, reason)?;
        Err(Stop::Fail { expected: expected.into(), got: self.news(), is_absence: true })
    }

    /// Fails if `happened` comes true in the time that passes for no answer. That time starts anew
    /// when our bunches are acked, since their first packet may have been lost.
    pub async fn forbid(&mut self, expected: &str, happened: impl Fn(&Self) -> bool) -> Outcome {
        let quiet = self.tester.quiet();
        let is_taken = self.wait(quiet, |peer| peer.is_all_acked() || happened(peer)).await;
        let has_happened = is_taken && self.wait(quiet, happened).await;
        require(!has_happened, expected, self.news())
    }
}

/// However a case ends, it leaves no connection behind on the subject.
impl Drop for Peer {
    fn drop(&mut self) {
        if self.is_connected {
            // Nobody is left to retransmit the close, so it goes out twice.
            let close = [self.closing_bunch()];
            self.transmit_packet(&close);
            self.transmit_packet(&close);
        }
    }
}
