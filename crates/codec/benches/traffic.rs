//! `cargo bench -p uewire-codec [-- PROFILE FILE]`: the codec alone, in bytes a second, on packets
//! shaped like a real session or on a hex transcript of your own.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, Partial};
use uewire_codec::packet::{AckHistory, Feedback, Packet, PacketHeader, PacketInfo, Record};
use uewire_codec::{ChannelSeq, Context, Datagram, Ids, PacketSeq, Profile, Side};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Traffic = Vec<(Context, Vec<u8>)>;

/// The spread of bunches in a packet, and of bits in a bunch, in a recording of a 5.7 game.
const BUNCHES: [usize; 10] = [0, 1, 2, 3, 3, 4, 4, 5, 6, 9];
const BITS: [usize; 19] =
    [0, 131, 165, 3800, 195, 211, 232, 251, 593, 58, 131, 1257, 165, 195, 211, 232, 251, 251, 593];

/// The `index`th bunch. As in that recording, about one in 5 is reliable, one in 4 is a fragment,
/// and one in 14 opens its channel.
fn bunch(index: usize, profile: &Profile) -> Bunch<'static> {
    let mut payload = BitBuf::from_vec(vec![0xa5; 512]);
    payload.truncate(BITS[index % BITS.len()]);
    let mut bunch = Bunch::new(ChannelIndex(2 + index as u32 % 35), payload);
    bunch.open = index.is_multiple_of(14);
    bunch.reliable = index.is_multiple_of(5).then(|| ChannelSeq::wrapping(index as _, profile));
    bunch.partial = index.is_multiple_of(4).then(Partial::default);
    bunch.kind = (bunch.open || bunch.reliable.is_some()).then_some(ChannelKind::Actor);
    bunch
}

fn shaped() -> Result<Traffic> {
    let cx = Context::new("5.7".parse()?, Side::Server);
    let history = AckHistory::new(&[u32::MAX]).ok_or("no history")?;
    let mut bunches = (0..).map(|index| Record::Bunch(bunch(index, &cx.profile)));
    let mut traffic = Vec::new();
    for (count, seq) in BUNCHES.into_iter().cycle().zip(0..1000) {
        let seq = PacketSeq::wrapping(seq);
        let header = PacketHeader::new(seq, Some(Feedback::new(seq, history, PacketInfo::Absent)));
        let records: Vec<Record<'_>> = bunches.by_ref().take(count).collect();
        let mut bytes = Vec::new();
        Datagram::Packet(Packet::from_parts(Some(Ids::wrapping(0, 1)), header, records))
            .encode(&cx, &mut bytes)?;
        traffic.push((cx, bytes));
    }
    Ok(traffic)
}

fn transcript(profile: Profile, text: &str) -> Result<Traffic> {
    let mut traffic = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (sender, bytes) = match line.split_once(' ') {
            Some(("C", bytes)) => (Side::Client, bytes),
            Some(("S", bytes)) => (Side::Server, bytes),
            _ => return Err(format!("not C or S, a space and hex: {line:?}").into()),
        };
        traffic.push((Context::new(profile, sender), hex::decode(bytes)?));
    }
    Ok(traffic)
}

/// Prints the speed of the quickest pass in a second, which is the one least disturbed.
fn time(title: &str, traffic: &Traffic, mut pass: impl FnMut() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    let mut best = Duration::MAX;
    while began.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        pass()?;
        best = best.min(start.elapsed());
    }
    let bytes: usize = traffic.iter().map(|(_, bytes)| bytes.len()).sum();
    let rate = bytes as f64 / best.as_secs_f64() / 1e6;
    println!("{title}: {rate:.0} MB/s, {} ns a datagram", best.as_nanos() / traffic.len() as u128);
    Ok(())
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let traffic = match &args[..] {
        [profile, file] => transcript(profile.parse()?, &std::fs::read_to_string(file)?)?,
        _ => shaped()?,
    };
    let bytes: usize = traffic.iter().map(|(_, bytes)| bytes.len()).sum();
    let mean = bytes.checked_div(traffic.len()).ok_or("no datagrams")?;
    println!("{} datagrams of {mean} bytes on average", traffic.len());

    time("decode, and read each bunch's header", &traffic, || {
        for (cx, bytes) in &traffic {
            if let Datagram::Packet(packet) = Datagram::decode(black_box(bytes), cx)? {
                packet.bunches().for_each(|bunch| _ = black_box(&bunch));
            }
        }
        Ok(())
    })?;

    let mut values = Vec::new();
    for (cx, bytes) in &traffic {
        let mut datagram = Datagram::decode(bytes, cx)?;
        // Records that are still as they were read would be copied whole, and not encoded.
        if let Datagram::Packet(packet) = &mut datagram {
            packet.records.to_mut();
        }
        values.push((cx, datagram));
    }
    let mut out = Vec::new();
    time("encode from values", &traffic, || {
        for (cx, datagram) in &values {
            out.clear();
            datagram.encode(cx, black_box(&mut out))?;
        }
        Ok(())
    })
}
