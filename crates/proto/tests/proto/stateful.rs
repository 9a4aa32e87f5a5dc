//! The two halves of a channel, used alone, against a reference that only counts.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest_state_machine::{ReferenceStateMachine, StateMachineTest, prop_state_machine};
use uewire_proto::channel::{Arrival, ChannelReceiver, ChannelSender, Pool};
use uewire_proto::codec::strategy::seeded;
use uewire_proto::codec::{ChannelSeq, PacketSeq};

use crate::*;

const WINDOW: usize = 5;

/// Pieces go by their count from the first.
#[derive(Clone, Debug, Default)]
struct Reference {
    first: u16,
    pushed: usize,
    arrived: BTreeSet<usize>,
    acked: BTreeSet<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Push,
    Arrive(usize),
    Ack(usize),
}

fn first_missing(set: &BTreeSet<usize>) -> usize {
    (0..).find(|count| !set.contains(count)).unwrap()
}

impl Reference {
    fn in_flight(&self) -> Vec<usize> {
        let oldest = first_missing(&self.acked);
        (oldest..self.pushed.min(oldest + WINDOW))
            .filter(|count| !self.acked.contains(count))
            .collect()
    }

    fn seq(&self, count: usize) -> ChannelSeq {
        ChannelSeq::wrapping(self.first + count as u16, &Profile::default())
    }
}

impl ReferenceStateMachine for Reference {
    type State = Self;
    type Transition = Move;

    fn init_state() -> BoxedStrategy<Self> {
        prop_oneof![0..1024_u16, 1015..1024_u16]
            .prop_map(|first| Self { first, ..Self::default() })
            .boxed()
    }

    fn transitions(state: &Self) -> BoxedStrategy<Move> {
        let moves =
            state.in_flight().into_iter().flat_map(|count| [Move::Arrive(count), Move::Ack(count)]);
        let moves = moves.chain([Move::Push; 3]).filter(|next| Self::preconditions(state, next));
        prop::sample::select(Vec::from_iter(moves)).boxed()
    }

    fn preconditions(state: &Self, next: &Move) -> bool {
        match next {
            Move::Push => true,
            Move::Arrive(count) => state.in_flight().contains(count),
            Move::Ack(count) => state.arrived.contains(count),
        }
    }

    fn apply(mut state: Self, next: &Move) -> Self {
        match *next {
            Move::Push => state.pushed += 1,
            Move::Arrive(count) => _ = state.arrived.insert(count),
            Move::Ack(count) => _ = state.acked.insert(count),
        }
        state
    }
}

struct Halves {
    sender: ChannelSender<Bunch<'static>>,
    receiver: ChannelReceiver,
    delivered: Vec<BitBuf>,
}

impl StateMachineTest for Halves {
    type SystemUnderTest = Self;
    type Reference = Reference;

    fn init_test(state: &Reference) -> Self {
        let (sender, receiver) =
            (ChannelSender::new(state.seq(0), WINDOW as u16), ChannelReceiver::new(state.seq(0)));
        Self { sender, receiver, delivered: Vec::new() }
    }

    fn apply(mut halves: Self, state: &Reference, next: Move) -> Self {
        let Self { sender, receiver, delivered } = &mut halves;
        let (mut limits, pool) = (Limits::new(&Profile::default()), &mut Pool::default());
        limits.reliable_buffer = WINDOW as u16;
        match next {
            Move::Push => {
                let mut fragment = Bunch::new(ACTOR, payload(2, state.pushed - 1));
                fragment.reliable = Some(sender.next_seq());
                sender.push(fragment, None);
            }
            Move::Ack(count) => sender.handle_ack(state.seq(count)),
            Move::Arrive(count) => {
                let piece = sender.unacked(state.seq(count)).unwrap();
                if let Arrival::Whole(whole) =
                    receiver.handle_bunch(piece, PacketSeq::default(), &limits, pool).unwrap()
                {
                    delivered.push(whole.payload);
                }
                while let Some(whole) = receiver.poll_released(&limits, pool) {
                    delivered.push(whole.unwrap().payload);
                }
            }
        }
        while sender.poll_delivered().is_some() {}
        while sender.poll_admitted().is_some() {}
        halves
    }

    fn check_invariants(halves: &Self, state: &Reference) {
        let in_order = first_missing(&state.arrived);
        assert_eq!(halves.delivered, Vec::from_iter((0..in_order).map(|count| payload(2, count))));
        assert_eq!(
            (halves.receiver.next_seq(), halves.receiver.held()),
            (state.seq(in_order), state.arrived.len() - in_order)
        );
        assert!(
            halves
                .sender
                .in_flight()
                .eq(state.in_flight().into_iter().map(|count| state.seq(count)))
        );
        assert_eq!(halves.sender.len(), state.pushed - first_missing(&state.acked));
    }
}

prop_state_machine! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_halves_of_a_channel_deliver_once_and_in_order(sequential 1..80 => Halves);
}
