//! What each step does, for whatever endpoints a scenario is played on.

use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Datagram, NetworkVersion, Profile, Side};
use uewire_proto::{CallError, InsecureRng, WholeBunch};

use super::forge::{Forger, LinkNumbers, Overheard, forge_handshake};
use super::game::GameStep;
use super::payloads::Payloads;
use super::setup::Start;
use super::steps::{Call, Handle, Lossy, Pause, Place, Sending, Step, TravelKind};
use crate::report::Checked;
use crate::wire::{Flight, Wire};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// No login needs more exchanges of datagrams than this.
const LOGIN_EXCHANGES: usize = 12;

/// Endpoints, the wire between them, and their judges. A client is named by its index.
///
/// By default the steps do nothing that only an application of ours can carry out.
pub trait Testbed {
    /// What it remembers of each datagram on its way.
    type Origin: Clone;
    /// One end of one connection.
    type End: Copy;

    /// The datagrams on their way.
    fn wire(&mut self) -> &mut Wire<Self::Origin>;
    /// How many clients there are.
    fn clients(&self) -> usize;
    /// Gives a client another address.
    fn move_client(&mut self, client: usize, to: Place);
    /// Takes what the endpoints have to tell and to send. A delivery, a jump and a run end so too.
    fn settle(&mut self) -> Checked;
    /// Has a datagram arrive.
    fn deliver(&mut self, flight: Flight<Self::Origin>) -> Checked;
    /// Moves the clock at once.
    fn jump(&mut self, duration: Duration) -> Checked;
    /// Lets time pass on a faultless network.
    fn run(&mut self, duration: Duration) -> Checked;

    /// This side's end of a client's connection, if there has been one.
    fn end(&self, side: Side, client: usize) -> Option<Self::End>;
    /// The reliable number that an end expects on a channel, if packets can be forged for it.
    fn due_bunch(&self, end: Self::End, channel: ChannelIndex) -> Option<i64>;
    /// Where the link of that end stands.
    fn link_numbers(&self, end: Self::End) -> Option<LinkNumbers>;
    /// What handshakes have shown, with the ticket that is this many challenges old.
    fn overheard(&self, client: usize, cookie_age: usize) -> Overheard;
    /// Delivers a forged datagram, under the key of `encrypt_for` if that end has one.
    fn inject(
        &mut self,
        to: Side,
        client: usize,
        datagram: Datagram<'_>,
        encrypt_for: Option<Self::End>,
    ) -> Checked;

    /// Has an application send a bunch, and gives what its endpoint answered.
    fn send(
        &mut self,
        end: Self::End,
        handle: Handle,
        bunch: &WholeBunch,
        is_tracked: bool,
    ) -> Checked<Result<(), CallError>>;
    /// Has an application make a call.
    fn call(&mut self, by: Side, client: usize, handle: Handle, call: Call) -> Checked;
    /// Has an application make a call of the player layer.
    fn game(&mut self, _client: usize, _step: &GameStep) -> Checked {
        Ok(())
    }
    /// Has a client's application ask for a travel.
    fn travel(&mut self, client: usize, url: &str, how: TravelKind);
    /// Has it hold the load, or the completion.
    fn hold(&mut self, _client: usize, _load: bool, _completion: bool) {}
    /// Says whether the server takes new clients.
    fn set_accepting(&mut self, _is_accepting: bool) {}
    /// Says whether the applications answer at once.
    fn set_answering(&mut self, _is_answering: bool) {}
    /// Has the applications stop polling.
    fn pause(&mut self, _pause: Pause) {}
    /// Begins a map change, or finishes the one under way.
    fn change_map(&mut self, _is_seamless: bool) -> Checked {
        Ok(())
    }

    /// Delivers all that is on its way, this many times.
    fn flush(&mut self, exchanges: usize) -> Checked {
        for _ in 0..exchanges {
            self.wire().take_all().try_for_each(|flight| self.deliver(flight))?;
        }
        Ok(())
    }

    /// Takes the logins, which have been asked for, as far as they are before the first step.
    fn start(&mut self, start: Start) -> Checked {
        self.settle()?;
        self.flush(match start {
            Start::Asking => 0,
            Start::After(exchanges) => exchanges.into(),
            Start::Joined => LOGIN_EXCHANGES,
        })
    }
}

impl Lossy {
    fn play(self, bed: &mut impl Testbed) -> Checked {
        let mut rng = InsecureRng::new(self.seed.into());
        let mut happens = |percent: u8| rng.next_u64() % 100 < percent.into();
        for _ in 0..self.rounds {
            for flight in bed.wire().take_all() {
                if happens(self.late) {
                    bed.wire().put_back(flight);
                } else if !happens(self.lost) {
                    bed.deliver(flight)?;
                }
            }
            bed.jump(Duration::from_millis(self.milliseconds.into()))?;
        }
        Ok(())
    }
}

/// Plays the steps of one run.
#[derive(Debug)]
pub struct Interpreter {
    profile: Profile,
    payloads: Payloads,
}

impl Interpreter {
    /// An interpreter for a server of this dialect and build.
    pub fn new(profile: Profile, build: NetworkVersion) -> Self {
        Self { profile, payloads: Payloads::new(profile, build) }
    }

    /// Plays one step.
    pub fn play(&mut self, step: &Step, bed: &mut impl Testbed) -> Checked {
        let clients = bed.clients();
        let index = |client: u8| usize::from(client) % clients;
        match *step {
            Step::Deliver { datagram } => {
                return bed.wire().take(datagram).map_or(Ok(()), |flight| bed.deliver(flight));
            }
            Step::Duplicate { earlier_datagram } => {
                let copy = bed.wire().duplicate(earlier_datagram);
                return copy.map_or(Ok(()), |flight| bed.deliver(flight));
            }
            Step::Flush { more_rounds } => return bed.flush(usize::from(more_rounds) + 1),
            Step::Wait { milliseconds } => {
                return bed.jump(Duration::from_millis(milliseconds.into()).min(LONGEST_WAIT));
            }
            Step::Run { seconds } => return bed.run(Duration::from_secs(seconds.into())),
            Step::Lossy(lossy) => return lossy.play(bed),
            Step::ForgePacket(ref forged) => {
                let client = index(forged.client);
                return Forger::send(forged, client, self.profile, &mut self.payloads, bed);
            }
            Step::ForgeHandshake(ref forged) => {
                let client = index(forged.client);
                let overheard = bed.overheard(client, forged.cookie_age.into());
                let packet = Datagram::Handshake(forge_handshake(forged, overheard, self.profile));
                return (0..=forged.more)
                    .try_for_each(|_| bed.inject(forged.to.into(), client, packet.clone(), None));
            }
            Step::Drop { datagram } => _ = bed.wire().take(datagram),
            Step::Swap { datagram } => bed.wire().swap(datagram),
            Step::Corrupt { datagram, bit } => bed.wire().corrupt(datagram, bit),
            Step::Move { client, to } => bed.move_client(index(client), to),
            Step::Send(ref sending) => self.send(sending, index(sending.client), bed)?,
            Step::Call { by, client, call, handle } => bed.call(by, index(client), handle, call)?,
            Step::Game(ref game) => bed.game(index(game.client), game)?,
            Step::Travel { client, ref url, how } => bed.travel(index(client), url, how),
            Step::Hold { client, load, completion } => bed.hold(index(client), load, completion),
            Step::SetAccepting { accepting } => bed.set_accepting(accepting),
            Step::SetAnswering { answering } => bed.set_answering(answering),
            Step::MapChange { seamless } => bed.change_map(seamless)?,
            Step::Pause(pause) => bed.pause(pause),
        }
        bed.settle()
    }

    fn send(&mut self, sending: &Sending, client: usize, bed: &mut impl Testbed) -> Checked {
        let Sending { from, handle, tracked, repeat, persist, .. } = *sending;
        let Some(end) = bed.end(from.into(), client) else { return Ok(()) };
        for channel in repeat.channels(sending.bunch.channel) {
            for nth in 0..=repeat.more {
                let bunch = self.payloads.whole_bunch(sending, channel, nth);
                let mut answer = bed.send(end, handle, &bunch, tracked)?;
                if answer == Err(CallError::Full) && persist {
                    bed.settle()?;
                    bed.flush(2)?;
                    answer = bed.send(end, handle, &bunch, tracked)?;
                }
                // The next like it would be refused too.
                if answer.is_err() {
                    break;
                }
            }
        }
        Ok(())
    }
}
