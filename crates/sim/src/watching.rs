//! What an observer owes whoever reads it (`spec/observer.md`), checked on a real stream of bunches.

use std::time::Duration;

use arbitrary::Unstructured;
use uewire_proto::WholeBunch;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind};
use uewire_proto::codec::{Context, Datagram, Profile, Side, generate};
use uewire_proto::observer::{Observation, Observer};

use crate::{Conditions, Network, Transit};

const CHANNEL: ChannelIndex = ChannelIndex(3);
/// The most that an observer keeps: 4 MiB for each direction, and the bunch that goes over.
const MOST_BYTES: usize = 10 << 20;

/// The server streams reliable bunches over a lossy network, and four observers tap it.
pub(crate) fn check(data: &[u8]) {
    let choices = crate::fuzz::filled_up(data, 160);
    let (head, faults) = choices.split_at(48);
    let profile = generate::clear_profile(&mut Unstructured::new(&head[32..]));
    let Some((sent, log)) = stream(profile, &head[..32]) else { return };

    let whole = watch(profile, log.iter());
    assert_eq!(shown(&whole, &sent), Vec::from_iter(0..sent.len()), "O2, in {profile}");
    assert_eq!((missed(&whole), faults_in(&whole)), (0, 0), "O2, in {profile}");
    assert_eq!(whole.iter().filter(|seen| **seen == Observation::Connected).count(), 1, "O5");
    let doubled = watch(profile, log.iter().flat_map(|transit| [transit, transit]));
    assert_eq!(shown(&doubled, &sent), shown(&whole, &sent), "O2, in {profile}");

    // A tap that starts late and misses datagrams shows each unsplit bunch that it does see.
    let start = usize::from(faults[0].saturating_sub(127)) % log.len();
    let is_tapped = faults.iter().cycle().map(|&byte| byte % 8 != 1);
    let tapped: Vec<&Transit> = log
        .iter()
        .zip(is_tapped)
        .skip(start)
        .filter_map(|(transit, is)| is.then_some(transit))
        .collect();
    let partly = watch(profile, tapped.iter().copied());
    let mut places = shown(&partly, &sent);
    places.sort_unstable();
    assert!(places.is_sorted_by(|a, b| a < b), "O2: {places:?} were shown, in {profile}");
    for place in owed(&tapped, profile, &sent) {
        assert!(
            places.contains(&place),
            "O3, O4: bunch {place} was seen and not shown, in {profile}"
        );
    }
    // Only the cookie tells how many came before the first that is seen (O1).
    let holes = places.last().map_or(0, |last| last + 1 - places.len());
    assert!(
        holes <= missed(&partly) || !partly.contains(&Observation::Connected),
        "O3: {holes} are missing unreported, in {profile}"
    );
    assert_eq!(faults_in(&partly), 0, "O1, in {profile}");

    // Damage may show anything, within the limits.
    let damaged = log.iter().zip(faults.chunks_exact(2).cycle()).map(|(transit, fault)| {
        let mut transit = transit.clone();
        let bit = usize::from(fault[1]) % (transit.bytes.len() * 8);
        transit.bytes[bit / 8] ^= u8::from(fault[0] % 4 == 1) << (bit % 8);
        transit
    });
    watch(profile, Vec::from_iter(damaged).iter());
}

/// The bunches that were sent, and every datagram as it left its sender; `None` if the link failed.
fn stream(profile: Profile, choices: &[u8]) -> Option<(Vec<WholeBunch>, Vec<Transit>)> {
    let mut network = Network::pair(profile, choices[0].into()).ok()?;
    network.run_until(Duration::from_secs(1), |network| network.clients[0].has_joined());
    let id = *network.servers[0].players().first()?;
    network.conditions = Conditions::lossy(f64::from(choices[1] % 4) / 8.0);
    let mut sent = Vec::new();
    for (number, &choice) in (0_u8..).zip(&choices[2..]).take(usize::from(choices[2] % 24) + 2) {
        let payload = BitBuf::from_vec(vec![number; [1, 1, 20, 20, 1100][usize::from(choice % 5)]]);
        let mut bunch = WholeBunch::opening(CHANNEL, ChannelKind::Actor, payload);
        bunch.open = number == 0;
        sent.extend(network.servers[0].server.send(id, &bunch).ok().map(|()| bunch));
        network.run_for(Duration::from_millis((choice / 8 * 2).into()));
    }
    let is_acked = |network: &mut Network| {
        network.servers[0].server.info(id).is_some_and(|info| info.send_bytes == 0)
    };
    network.run_until(Duration::from_secs(20), is_acked).then_some((sent, network.log?))
}

fn watch<'a>(profile: Profile, transits: impl Iterator<Item = &'a Transit>) -> Vec<Observation> {
    let (mut observer, mut seen) = (Observer::new(profile), Vec::new());
    for transit in transits {
        _ = observer.handle_datagram(transit.sender, &transit.bytes, &mut seen);
        assert!(observer.buffered_bytes() <= MOST_BYTES);
    }
    observer.finish(Side::Server, &mut seen);
    seen
}

/// The place in `sent` of each bunch that was shown.
fn shown(seen: &[Observation], sent: &[WholeBunch]) -> Vec<usize> {
    let place = |bunch: &WholeBunch| {
        let place = sent
            .iter()
            .position(|sent| sent.payload.as_raw_slice() == bunch.payload.as_raw_slice());
        place.unwrap_or_else(|| panic!("O2: {bunch:?} was shown and never sent"))
    };
    let bunches = seen.iter().filter_map(|seen| match seen {
        Observation::Bunch { bunch, .. } if bunch.channel == CHANNEL => Some(bunch),
        _ => None,
    });
    bunches.map(place).collect()
}

/// The places in `sent` of the bunches that stand whole in these datagrams, and not too late (O4).
fn owed(transits: &[&Transit], profile: Profile, sent: &[WholeBunch]) -> Vec<usize> {
    let (mut newest, mut places) = (None, Vec::new());
    for transit in transits {
        let cx = Context::new(profile, transit.sender);
        let Ok(Datagram::Packet(packet)) = Datagram::decode(&transit.bytes, &cx) else { continue };
        for bunch in packet.bunches().filter(|bunch| bunch.channel == CHANNEL) {
            let Some(seq) = bunch.reliable else { continue };
            let age = newest.get_or_insert(seq).since(seq);
            if age < 0 {
                newest = Some(seq);
            }
            if bunch.partial.is_none() && age <= 32 {
                places.extend(sent.iter().position(|sent| bunch.payload == (&sent.payload).into()));
            }
        }
    }
    places
}

fn missed(seen: &[Observation]) -> usize {
    seen.iter()
        .map(|seen| if let Observation::Gap(_, _, count) = seen { usize::from(*count) } else { 0 })
        .sum()
}

fn faults_in(seen: &[Observation]) -> usize {
    seen.iter().filter(|seen| matches!(seen, Observation::Fault(..))).count()
}
