//! What an observer owes whoever reads it (`spec/observer.md`), checked on a real stream of bunches.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arbitrary::Unstructured;
use uewire_proto::WholeBunch;
use uewire_proto::codec::bits::{BitBuf, Bits};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind, Partial};
use uewire_proto::codec::packet::{Packet, Record};
use uewire_proto::codec::{ChannelSeq, Context, Datagram, Profile, Side, generate};
use uewire_proto::observer::{Observation, Observer};

use crate::heap::Metered;
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::{Conditions, Network, Transit};

const FIRST_CHANNEL: u32 = 3;
/// What an observer may hold for waiting bunches: 4 MiB for each direction, and the bunch that goes
/// over. Beside that it has its spare buffers, and 320 bytes for each channel.
const MOST_WAITING_BYTES: usize = 10 << 20;
const MOST_SPARE_BYTES: usize = 5 << 20;

/// The server streams reliable bunches over a lossy network, and five observers tap it.
pub(crate) fn check(data: &[u8]) -> Checked {
    let choices = uewire_sim::scenario::filled_up(data, 160);
    let (head, faults) = choices.split_at(48);
    let profile = generate::clear_profile(&mut Unstructured::new(&head[32..]));
    let stream = Stream::run(profile, &head[..32])?;
    stream.check_whole_tap()?;
    stream.check_lossy_tap(faults)?;
    stream.check_damaged_tap(faults)?;
    stream.check_hostile_sender(&faults[..8])
}

/// An observer whose heap is checked after each datagram.
struct Tap {
    observer: Metered<Observer>,
    /// What it has shown, in a list that never grows inside a call.
    news: Vec<Observation>,
    seen: Vec<Observation>,
}

impl Tap {
    fn new(profile: Profile) -> Self {
        let observer = Metered::new(Observer::new(profile));
        Self { observer, news: Vec::new(), seen: Vec::new() }
    }

    fn take(&mut self, call: impl FnOnce(&mut Observer, &mut Vec<Observation>)) -> Checked {
        self.observer.with(|observer| call(observer, &mut self.news));
        self.seen.extend(self.news.iter().cloned());
        self.observer.with(|_| self.news = Vec::new());
        let counted = self.observer.buffered_bytes();
        let heap = self.observer.bytes();
        require!(
            "heap",
            heap <= counted,
            "the {counted} bytes of buffered_bytes at most",
            "{heap}"
        );
        let most = MOST_WAITING_BYTES + MOST_SPARE_BYTES + 320 * 1024;
        require!("heap", counted <= most, "an observer to hold {most} bytes at most", "{counted}");
        Ok(())
    }

    fn watch<'a>(
        mut self,
        transits: impl IntoIterator<Item = &'a Transit>,
    ) -> Checked<Vec<Observation>> {
        for transit in transits {
            self.take(|observer, out| {
                _ = observer.handle_datagram(transit.sender, &transit.bytes, out)
            })?;
        }
        self.take(|observer, out| observer.finish(Side::Server, out))?;
        Ok(self.seen)
    }
}

struct Stream {
    profile: Profile,
    /// The bunches of each channel. Each payload starts with its place in that list.
    sent: BTreeMap<ChannelIndex, Vec<WholeBunch>>,
    /// Every datagram, as it left its sender.
    log: Vec<Transit>,
}

impl Stream {
    fn run(profile: Profile, choices: &[u8]) -> Checked<Self> {
        let network = Network::pair(profile, choices[0].into());
        let mut network = network.map_err(|error| broken!("setup", "two endpoints", "{error}"))?;
        network.run_until(Duration::from_secs(1), |network| network.clients[0].has_joined());
        let player = network.servers[0].players().first().copied();
        let id = player.ok_or_else(|| broken!("K7", "a login in {profile}", "none"))?;

        network.conditions = Conditions::lossy(f64::from(choices[1] % 4) / 8.0);
        let channels = [1, 1, 2, 3][usize::from(choices[1] / 4 % 4)];
        let mut sent = BTreeMap::<_, Vec<_>>::new();
        for &choice in choices[3..].iter().take(usize::from(choices[2] % 24) + 2) {
            // The channels share their lowest eight bits.
            let channel = ChannelIndex(FIRST_CHANNEL + 256 * (u32::from(choice) % channels));
            let earlier = sent.entry(channel).or_default();
            let bytes = [1, 1, 20, 20, 1100][usize::from(choice % 5)];
            let payload = BitBuf::from_vec(vec![earlier.len() as u8; bytes]);
            let mut bunch = WholeBunch::opening(channel, ChannelKind::Actor, payload);
            bunch.open = earlier.is_empty();
            let result = network.servers[0].server.send(id, &bunch);
            require_eq!("R6", "the send to give", Ok(()), result);
            earlier.push(bunch);
            network.run_for(Duration::from_millis((choice / 8 * 2).into()));
        }

        let is_acked = |network: &mut Network| {
            network.servers[0].server.info(id).is_some_and(|info| info.send_bytes == 0)
        };
        if !network.run_until(Duration::from_secs(5), is_acked) {
            network.conditions = Conditions::default();
        }
        let is_acked = network.run_until(Duration::from_secs(5), is_acked);
        require!("R4", is_acked, "all to be acked once the network has healed", "unacked bunches");
        Ok(Self { profile, sent, log: network.log.unwrap_or_default() })
    }

    /// The place among a channel's bunches of the one with this payload.
    fn place(&self, channel: ChannelIndex, payload: &Bits) -> Option<usize> {
        let bytes = uewire_proto::codec::bits::to_bytes(payload);
        let place = usize::from(*bytes.first()?);
        (self.sent.get(&channel)?.get(place)?.payload.as_raw_slice() == bytes).then_some(place)
    }

    /// The place of each bunch that was shown on a channel.
    fn shown(&self, seen: &[Observation], channel: ChannelIndex) -> Checked<Vec<usize>> {
        let mut places = Vec::new();
        for observation in seen {
            if let Observation::Bunch { bunch, .. } = observation
                && bunch.channel == channel
            {
                let place = self.place(channel, &bunch.payload);
                places.push(
                    place.ok_or_else(|| broken!("O2", "a bunch that was sent", "{bunch:?}"))?,
                );
            }
        }
        Ok(places)
    }

    /// A tap that sees every datagram, or each twice, shows every bunch once and in order.
    fn check_whole_tap(&self) -> Checked {
        for copies in [1, 2] {
            let transits = self.log.iter().flat_map(|transit| std::iter::repeat_n(transit, copies));
            let seen = Tap::new(self.profile).watch(transits)?;
            for (&channel, sent) in &self.sent {
                let all = Vec::from_iter(0..sent.len());
                require_eq!(
                    "O2",
                    "on channel {channel} the bunches",
                    all,
                    self.shown(&seen, channel)?
                );
                require_eq!("O3", "missed bunches:", 0, missed(&seen, channel));
            }
            require_eq!("O2", "the fault", None, first_fault(&seen));
            let connections = seen.iter().filter(|seen| **seen == Observation::Connected).count();
            require_eq!("O5", "connections:", 1, connections);
        }
        Ok(())
    }

    /// A tap that starts late and misses datagrams shows each unsplit bunch that it does see.
    fn check_lossy_tap(&self, faults: &[u8]) -> Checked {
        let start = usize::from(faults[0].saturating_sub(127)) % self.log.len();
        let tapped = self.log.iter().zip(faults.iter().cycle()).skip(start);
        let tapped: Vec<_> = tapped.filter(|(_, fault)| *fault % 8 != 1).map(|it| it.0).collect();
        let seen = Tap::new(self.profile).watch(tapped.iter().copied())?;
        require_eq!("O1", "the fault", None, first_fault(&seen));
        for &channel in self.sent.keys() {
            let shown = self.shown(&seen, channel)?;
            let places = BTreeSet::from_iter(shown.iter().copied());
            require!("O2", places.len() == shown.len(), "each bunch once", "{shown:?}");
            for place in self.seen_whole(&tapped, channel) {
                require!(
                    "O4",
                    places.contains(&place),
                    "bunch {place} of channel {channel}",
                    "{shown:?}"
                );
            }
            // Only the cookie tells how many came before the first that is seen (O1).
            let holes = places.last().map_or(0, |last| last + 1 - places.len());
            let reported = missed(&seen, channel);
            let is_reported = holes <= reported || !seen.contains(&Observation::Connected);
            require!("O3", is_reported, "{holes} bunches reported missing", "{reported}");
        }
        Ok(())
    }

    /// The places of the bunches that stand whole in these datagrams, and not too late (O4).
    fn seen_whole(&self, transits: &[&Transit], channel: ChannelIndex) -> Vec<usize> {
        let mut newest = None;
        let mut places = Vec::new();
        for packet in transits.iter().filter_map(|transit| self.packet(transit)) {
            for bunch in packet.bunches().filter(|bunch| bunch.channel == channel) {
                let Some(seq) = bunch.reliable else { continue };
                let age = newest.get_or_insert(seq).since(seq);
                if age < 0 {
                    newest = Some(seq);
                }
                if bunch.partial.is_none() && age <= 32 {
                    places.extend(self.place(channel, &bunch.payload));
                }
            }
        }
        places
    }

    fn packet<'a>(&self, transit: &'a Transit) -> Option<Packet<'a>> {
        match Datagram::decode(&transit.bytes, &Context::new(self.profile, transit.sender)) {
            Ok(Datagram::Packet(packet)) => Some(packet),
            _ => None,
        }
    }

    /// Damage may show anything, within the limits on memory.
    fn check_damaged_tap(&self, faults: &[u8]) -> Checked {
        let mut damaged = self.log.clone();
        for (transit, fault) in damaged.iter_mut().zip(faults.chunks_exact(2).cycle()) {
            let bit = usize::from(fault[1]) % (transit.bytes.len() * 8);
            transit.bytes[bit / 8] ^= u8::from(fault[0] % 4 == 1) << (bit % 8);
        }
        Tap::new(self.profile).watch(&damaged).map(drop)
    }

    /// So may a sender that goes on to pile bunches up behind gaps, or in fragments, on channel after channel.
    fn check_hostile_sender(&self, choices: &[u8]) -> Checked {
        let of_server = self.log.iter().rev().filter(|transit| transit.sender == Side::Server);
        let Some(last) = of_server.filter_map(|transit| self.packet(transit)).next() else {
            return Ok(());
        };
        let channels = [1, 2, 3, 12][usize::from(choices[0] % 4)];
        let per_channel = [1, 3, 8, 40][usize::from(choices[1] % 4)];
        let bytes = [0, 0, 1, 100][usize::from(choices[2] % 4)];
        // Each channel starts with an opening. After it come the numbers from 2, and then perhaps 1.
        let numbers =
            [0].into_iter().chain(2..2 + per_channel).chain((choices[3] < 192).then_some(1));

        let mut watcher = Tap::new(self.profile);
        let cx = Context::new(self.profile, Side::Server);
        let mut header = last.header;
        for (channel, number) in
            (0..channels).flat_map(|it| numbers.clone().map(move |number| (it, number)))
        {
            let mut bunch =
                Bunch::new(ChannelIndex(FIRST_CHANNEL + channel), BitBuf::from_vec(vec![7; bytes]));
            bunch.reliable = Some(ChannelSeq::wrapping(number, &self.profile));
            bunch.kind = Some(ChannelKind::Actor);
            bunch.open = number == 0;
            bunch.partial = (choices[4] % 4 == 1).then(|| Partial::new(number == 0, false));
            header.seq = header.seq.offset(1);
            let mut datagram = Vec::new();
            let packet =
                Datagram::Packet(Packet::from_parts(last.ids, header, [Record::Bunch(bunch)]));
            packet
                .encode(&cx, &mut datagram)
                .map_err(|error| broken!("setup", "a packet", "{error}"))?;
            watcher
                .take(|observer, out| _ = observer.handle_datagram(Side::Server, &datagram, out))?;
        }
        watcher.watch([]).map(drop)
    }
}

fn missed(seen: &[Observation], channel: ChannelIndex) -> usize {
    let count = |observation: &Observation| match observation {
        Observation::Gap(index, _, count) if *index == channel => usize::from(*count),
        _ => 0,
    };
    seen.iter().map(count).sum()
}

fn first_fault(seen: &[Observation]) -> Option<&Observation> {
    seen.iter().find(|seen| matches!(seen, Observation::Fault(..)))
}
