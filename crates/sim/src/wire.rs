//! The datagrams on their way, for the virtual network and for scenarios alike.
//!
//! A [`Network`](crate::Network) takes them off by their time of arrival. A scenario's steps pick
//! them by their place, to deliver, lose, swap, corrupt or duplicate.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use uewire_proto::Instant;
use uewire_proto::codec::Side;

pub(crate) const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7777);
/// How many datagrams a scenario can duplicate.
const HISTORY: usize = 256;
/// Past this many datagrams on the wire of a scenario, the oldest is lost.
const MOST_FOR_STEPS: usize = 20_000;

/// A datagram on its way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transit {
    /// When it was sent.
    pub time: Instant,
    /// Which end sent it.
    pub sender: Side,
    /// The client's address.
    pub client: SocketAddr,
    /// The server's address.
    pub server: SocketAddr,
    /// The payload.
    pub bytes: Vec<u8>,
    /// In the log: whether the network dropped it, or the middlebox did not pass it on at once.
    pub lost: bool,
}

impl Transit {
    /// A datagram between the client at this address and [`Network::SERVER`](crate::Network::SERVER).
    pub fn new(time: Instant, sender: Side, client: SocketAddr, bytes: Vec<u8>) -> Self {
        Self { time, sender, client, server: SERVER, bytes, lost: false }
    }
}

/// A datagram on its way, with what its sender's side knows of it.
#[derive(Clone, Debug)]
pub struct Flight<Origin> {
    pub transit: Transit,
    /// `None` if it has been tampered with.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug)]
pub struct Wire<Origin> {
    /// By arrival, then by the order of sending.
    flights: VecDeque<(Instant, Flight<Origin>)>,
    /// The first datagrams that were sent, if steps may ask for them.
    history: Option<Vec<Flight<Origin>>>,
}

impl<Origin: Clone> Wire<Origin> {
    pub(crate) fn new() -> Self {
        Self { flights: VecDeque::new(), history: None }
    }

    /// A wire for the steps of a scenario, which may leave datagrams on it for ever.
    pub fn for_steps() -> Self {
        Self { flights: VecDeque::new(), history: Some(Vec::new()) }
    }

    pub fn launch(&mut self, arrival: Instant, flight: Flight<Origin>) {
        if let Some(history) = &mut self.history {
            if history.len() < HISTORY {
                history.push(flight.clone());
            }
            if self.flights.len() == MOST_FOR_STEPS {
                self.flights.pop_front();
            }
        }
        let place = self.flights.partition_point(|&(other, _)| other <= arrival);
        self.flights.insert(place, (arrival, flight));
    }

    /// Returns a datagram that was taken off. It is then the last on its way.
    pub(crate) fn put_back(&mut self, flight: Flight<Origin>) {
        let arrival = self.flights.back().map_or(flight.transit.time, |&(last, _)| last);
        self.flights.push_back((arrival, flight));
    }

    pub(crate) fn len(&self) -> usize {
        self.flights.len()
    }

    pub fn next_arrival(&self) -> Option<Instant> {
        self.flights.front().map(|&(arrival, _)| arrival)
    }

    /// Takes off the next datagram, if it has arrived by `now`.
    pub fn take_arrived(&mut self, now: Instant) -> Option<Flight<Origin>> {
        self.next_arrival().filter(|&arrival| arrival <= now)?;
        self.take(0)
    }

    /// The place that a step's number picks.
    fn place(&self, pick: u8) -> usize {
        usize::from(pick) % self.flights.len().max(1)
    }

    pub fn take(&mut self, pick: u8) -> Option<Flight<Origin>> {
        self.flights.remove(self.place(pick)).map(|(_, flight)| flight)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Flight<Origin>> + use<Origin> {
        std::mem::take(&mut self.flights).into_iter().map(|(_, flight)| flight)
    }

    /// Has a datagram and the next one change places, and so their times of arrival too.
    pub fn swap(&mut self, pick: u8) {
        let place = self.place(pick);
        if let [(_, first), (_, second), ..] = &mut self.flights.make_contiguous()[place..] {
            std::mem::swap(first, second);
        }
    }

    pub fn corrupt(&mut self, pick: u8, bit: u16) {
        let place = self.place(pick);
        let Some((_, Flight { transit, origin })) = self.flights.get_mut(place) else { return };
        flip(&mut transit.bytes, bit.into());
        *origin = None;
    }

    /// A copy of a datagram that was sent at any time. Numbers below 128 pick from the start, where
    /// the handshake is, and the others from the end.
    pub fn duplicate(&self, pick: u8) -> Option<Flight<Origin>> {
        let history = self.history.as_ref()?;
        let pick = usize::from(pick);
        let len = history.len().max(1);
        let place = if pick < 128 { pick % 12 % len } else { len - 1 - pick % len };
        history.get(place).cloned()
    }
}

/// Flips one bit, whose number wraps at the end of the bytes.
pub(crate) fn flip(bytes: &mut [u8], bit: usize) {
    if let Some(bit) = bit.checked_rem(bytes.len() * 8) {
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}
