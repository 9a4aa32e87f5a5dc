//! How long an observer waits and how much it keeps, on packets made for the purpose.

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::bunch::Partial;
use uewire_proto::codec::packet::{InlineAck, PacketHeader};
use uewire_proto::codec::{ChannelSeq, PacketSeq};
use uewire_proto::observer::{Observation, Observer};

use crate::*;

/// An observer of 4.21, whose acks are records, that has seen no handshake.
struct Tap(Observer);

impl Tap {
    fn new() -> Self {
        Self(Observer::new(Profile::default()))
    }

    fn packet(&mut self, sender: Side, seq: u16, records: Vec<Record<'_>>) -> Vec<String> {
        let header = PacketHeader::new(PacketSeq::wrapping(seq), None);
        let mut seen = Vec::new();
        self.0.handle(
            sender,
            &Datagram::Packet(Packet::from_parts(None, header, records)),
            &mut seen,
        );
        let word = |observation| match observation {
            Observation::Bunch { bunch, .. } => format!("{}B", bunch.payload.len() / 8),
            Observation::Gap(_, first, count) => format!("gap {first}+{count}"),
            Observation::Fault(_, error) => format!("{error:?}"),
            other => format!("{other:?}"),
        };
        seen.into_iter().map(word).collect()
    }

    fn sees(&mut self, seq: u16, bunches: impl IntoIterator<Item = Bunch<'static>>) -> String {
        self.packet(Side::Server, seq, bunches.into_iter().map(Record::Bunch).collect()).join(", ")
    }

    fn sees_ack_of(&mut self, seq: u16) {
        self.packet(Side::Client, 0, vec![Record::Ack(InlineAck::new(PacketSeq::wrapping(seq)))]);
    }

    /// The first of the empty packets from `seq` on that brings something to light, and what.
    fn waits_from(&mut self, seq: u16) -> (u16, String) {
        (seq..2000).map(|seq| (seq, self.sees(seq, []))).find(|seen| !seen.1.is_empty()).unwrap()
    }
}

fn unreliable(len: usize) -> Bunch<'static> {
    Bunch::new(ACTOR, BitBuf::from_vec(vec![0; len]))
}

fn reliable(seq: u16, len: usize) -> Bunch<'static> {
    let mut bunch = unreliable(len);
    (bunch.reliable, bunch.open) = (Some(ChannelSeq::wrapping(seq, &Profile::default())), seq == 0);
    bunch.kind = Some(ChannelKind::Actor);
    bunch
}

// Rules: O2
#[test]
fn a_late_packet_is_shown_and_a_copy_is_not() {
    let mut tap = Tap::new();
    let shown = [10, 13, 13, 11, 11, 10, 12, 14, 12, 11, 13, 15]
        .into_iter()
        .filter(|&seq| !tap.sees(seq, [unreliable(1)]).is_empty());
    assert_eq!(shown.collect::<Vec<_>>(), [10, 13, 11, 12, 14, 15]);

    // Far behind, the numbers have jumped.
    let mut tap = Tap::new();
    (0..300).for_each(|seq| _ = tap.sees(seq, []));
    let shown = [44, 43, 43, 44].map(|seq| tap.sees(seq, [unreliable(1)]));
    assert_eq!(shown, ["", "1B", "", "1B"]);
}

// Rules: O3
#[test]
fn a_gap_is_awaited_for_256_packets_and_a_resend_for_64() {
    let stuck = || {
        let mut tap = Tap::new();
        assert_eq!(tap.sees(0, [reliable(0, 1)]), "1B");
        tap.sees_ack_of(0);
        assert_eq!(tap.sees(2, [reliable(3, 2)]), "");
        tap
    };
    assert_eq!(stuck().waits_from(3), (259, "gap 1+2, 2B".into()));

    let mut tap = stuck();
    tap.sees_ack_of(1);
    assert_eq!((tap.waits_from(3).0, tap.0.lost(Side::Server)), (3, 0));

    let mut tap = stuck();
    tap.sees_ack_of(2);
    assert_eq!(tap.waits_from(3).0, 67);
    assert_eq!([Side::Server, Side::Client].map(|side| tap.0.lost(side)), [1, 0]);
}

// Rules: O3
#[test]
fn a_gap_is_passed_when_memory_runs_short() {
    let mut tap = Tap::new();
    tap.sees(0, [reliable(0, 1)]);
    let empty = tap.0.buffered_bytes();
    assert!((100..1000).contains(&empty));
    for seq in 2..6 {
        assert_eq!(tap.sees(seq, [reliable(seq, 1_000_000)]), "");
    }
    assert_eq!(tap.0.buffered_bytes() - empty, 4 * (1_000_000 + 192));
    assert!(tap.sees(6, [reliable(6, 1_000_000)]).starts_with("gap 1+1, 1000000B"));
    assert_eq!(tap.0.buffered_bytes(), empty);
}

// Rules: O3
#[test]
fn an_unfinished_bunch_past_four_mebibytes_is_a_fault_and_no_gap() {
    let first_piece = |channel, len| {
        let mut piece = reliable(0, len);
        (piece.channel, piece.partial) = (ChannelIndex(channel), Some(Partial::new(true, false)));
        piece
    };
    let mut tap = Tap::new();
    assert_eq!(tap.sees(0, (1..4).map(|channel| first_piece(channel, 1 << 20))), "");
    assert_eq!(tap.sees(1, [first_piece(5, 1 << 20)]), format!("{:?}", ChannelError::BufferFull));
    assert_eq!(tap.sees(2, [first_piece(65_535, 0), first_piece(65_536, 0)]), "IndexTooLarge");
}

// Rules: O4
#[test]
fn only_the_last_32_skipped_bunches_are_shown_late() {
    let mut tap = Tap::new();
    tap.sees(0, [reliable(0, 1), reliable(41, 1)]);
    assert_eq!(tap.waits_from(1).1, "gap 1+40, 1B");
    let late = [8, 9, 9, 40].map(|seq| tap.sees(300, [reliable(seq, 3)]));
    assert_eq!(late, ["Resent(0)", "3B", "Resent(0)", "3B"]);
}

// Rules: O1
#[test]
fn a_stray_tail_is_a_fault_only_after_a_whole_reliable_bunch() {
    let tail = |seq| {
        let mut piece = reliable(seq, 1);
        piece.partial = Some(Partial::new(false, false));
        piece
    };
    let mut tap = Tap::new();
    let seen = [tail(5), reliable(6, 1), tail(7), tail(8)]
        .into_iter()
        .zip(0..)
        .map(|(bunch, seq)| tap.sees(seq, [bunch]));
    assert_eq!(seen.collect::<Vec<_>>(), ["", "1B", "NoFirstPiece", ""]);
}

// Rules: O3
#[test]
fn acks_are_followed_across_a_silence_of_under_1024_packets() {
    let lost_after = |newest| {
        let mut tap = Tap::new();
        tap.sees(0, []);
        tap.sees_ack_of(0);
        tap.sees(newest, []);
        tap.sees_ack_of(newest);
        tap.0.lost(Side::Server)
    };
    assert_eq!([1023, 1024].map(lost_after), [1022, 0]);
}

// Rules: O6
#[test]
fn unreliable_fragments_are_not_joined_across_a_wrap_of_the_packet_numbers() {
    let fragment = |first: bool| {
        let mut bunch = unreliable(1);
        bunch.partial = Some(Partial::new(first, !first));
        bunch
    };
    for stride in [1, 100, 5000] {
        for last in [7, 8] {
            let mut tap = Tap::new();
            tap.sees(7, [fragment(true)]);
            (9..16_384).step_by(stride).for_each(|seq| _ = tap.sees(seq, []));
            assert_eq!(tap.sees(last, [fragment(false)]), "", "one packet in {stride}");
        }
    }

    // No bunch is lost, wherever its fragments fall.
    let mut tap = Tap::new();
    for seq in (0..5000).step_by(2) {
        tap.sees(seq, [fragment(true)]);
        assert_eq!(tap.sees(seq + 1, [fragment(false)]), "2B");
    }
}
