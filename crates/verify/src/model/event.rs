//! Events as the model predicts them, and the queue of those that must come.

use std::collections::VecDeque;
use std::net::SocketAddr;

use uewire_proto::codec::ChannelSeq;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::message::{ControlMessage, Extra, Login, Message};
use uewire_proto::codec::primitive::{NetGuid, PlayerId};
use uewire_proto::codec::url::Url;
use uewire_proto::travel::{LoadKind, TravelFailure};
use uewire_proto::{ClientEvent, EndReason, MustTravel, SendId, ServerEvent, Stage, Violation};

use super::Digest;
use uewire_sim::report::{Checked, broken, require};

/// An event of a client or a server, without the ids that only the endpoint can choose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Connected(SocketAddr),
    Moved(SocketAddr),
    Restarted,
    Hello(Box<ControlMessage>),
    NeedKey,
    Challenge(Box<ControlMessage>, Box<Login>),
    Login(Box<Url>, Box<ControlMessage>),
    Welcome(Box<ControlMessage>),
    Netspeed(i32),
    JoinRequest {
        no_pawn: bool,
    },
    BeaconRequest(String, Box<PlayerId>),
    BeaconAccepted(NetGuid),
    Joined,
    MustTravel(MustTravel),
    Message(Box<ControlMessage>),
    UnreadBits(String),
    Bunch(Digest),
    Receipt {
        id: SendId,
        is_delivered: bool,
    },
    Writable,
    Expired(u32),
    Closed(Ending),
    Drained {
        complete: bool,
    },
    Resolve(String, u16),
    LoadMap(String, LoadKind),
    TravelFailed(Cause),
    /// One that the model does not know, as text.
    Other(String),
}

/// Why a connection ends. Where `spec/` leaves a choice, any of them matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Is(EndReason),
    /// A refusal whose text has this word.
    RefusalThatSays(&'static str),
    /// A violation that names what did not decode.
    Malformed,
    Unsendable,
    /// It must name one of the missing bunches, if there are any.
    Timeout {
        stage: Stage,
        silent: bool,
        missing: Vec<(ChannelIndex, ChannelSeq)>,
    },
}

impl<T: Into<EndReason>> From<T> for Ending {
    fn from(reason: T) -> Self {
        Self::Is(reason.into())
    }
}

impl Ending {
    fn allows(&self, actual: &EndReason) -> bool {
        match (self, actual) {
            (Self::Is(expected), actual) => expected == actual,
            (Self::RefusalThatSays(word), EndReason::Refused(text)) => text.contains(word),
            (Self::Malformed, EndReason::Violation(Violation::Malformed(_))) => true,
            (Self::Unsendable, EndReason::Unsendable(_)) => true,
            (
                Self::Timeout { stage, silent, missing },
                EndReason::Timeout {
                    stage: named_stage, silent: is_silent, missing: named, ..
                },
            ) => {
                (stage, silent) == (named_stage, is_silent)
                    && named.map_or(missing.is_empty(), |named| missing.contains(&named))
            }
            _ => false,
        }
    }
}

/// Why a travel fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    InvalidUrl,
    ForeignProtocol(String),
    Unresolved(String),
    Connection,
    Load(String),
}

fn message(body: Message, extra: &[Extra]) -> Box<ControlMessage> {
    Box::new(ControlMessage { body, extra: extra.to_vec() })
}

impl From<&ServerEvent> for Event {
    fn from(event: &ServerEvent) -> Self {
        use ServerEvent as E;
        match event {
            E::Connected { address, .. } => Self::Connected(*address),
            E::Moved { address, .. } => Self::Moved(*address),
            E::Hello { hello, extra, .. } => {
                Self::Hello(message(Message::Hello(*hello.clone()), extra))
            }
            E::Login(request) => Self::Login(
                Box::new(request.url.clone()),
                message(Message::Login(request.login.clone()), &request.extra),
            ),
            E::Netspeed { rate, .. } => Self::Netspeed(*rate),
            E::JoinRequest { no_pawn, .. } => Self::JoinRequest { no_pawn: *no_pawn },
            E::JoinSplit { url, player_id, no_pawn, extra, .. } => {
                let (url, player_id) = (*url.clone(), *player_id.clone());
                let body = if *no_pawn {
                    Message::JoinNoPawnSplit { url, player_id }
                } else {
                    Message::JoinSplit { url, player_id }
                };
                Self::Message(message(body, extra))
            }
            E::BeaconRequest { beacon_type, player_id, .. } => {
                Self::BeaconRequest(beacon_type.clone(), player_id.clone())
            }
            E::ControllerSwap { child, extra, .. } => {
                Self::Message(message(Message::PCSwap { child: *child }, extra))
            }
            E::Joined => Self::Joined,
            E::Writable => Self::Writable,
            E::Expired { bunches, .. } => Self::Expired(*bunches),
            E::MustTravel { reason: why, .. } => Self::MustTravel(why.clone()),
            E::Message { message, .. } => Self::Message(message.clone()),
            E::UnreadBits { bits, .. } => Self::unread_bits(bits),
            E::Bunch(bunch) => Self::Bunch(Digest::of(bunch)),
            E::Delivered { id, .. } => Self::Receipt { id: *id, is_delivered: true },
            E::Lost { id, .. } => Self::Receipt { id: *id, is_delivered: false },
            E::Closed { reason, .. } => Self::Closed(Ending::Is(reason.clone())),
            E::Drained { complete, .. } => Self::Drained { complete: *complete },
            other => Self::Other(format!("{other:?}")),
        }
    }
}

impl From<&ClientEvent> for Event {
    fn from(event: &ClientEvent) -> Self {
        use ClientEvent as E;
        match event {
            E::Connected { address, .. } => Self::Connected(*address),
            E::Restarted => Self::Restarted,
            E::BeaconAccepted { actor, .. } => Self::BeaconAccepted(*actor),
            E::NeedKey { .. } => Self::NeedKey,
            E::Challenge { challenge, login, .. } => {
                Self::Challenge(challenge.clone(), login.clone())
            }
            E::Welcome { welcome, extra, .. } => {
                Self::Welcome(message(Message::Welcome(*welcome.clone()), extra))
            }
            E::Joined => Self::Joined,
            E::Writable => Self::Writable,
            E::Expired { bunches, .. } => Self::Expired(*bunches),
            E::Message { message, .. } => Self::Message(message.clone()),
            E::UnreadBits { bits, .. } => Self::unread_bits(bits),
            E::Bunch(bunch) => Self::Bunch(Digest::of(bunch)),
            E::Delivered { id, .. } => Self::Receipt { id: *id, is_delivered: true },
            E::Lost { id, .. } => Self::Receipt { id: *id, is_delivered: false },
            E::Closed { reason, .. } => Self::Closed(Ending::Is(reason.clone())),
            E::Drained { complete, .. } => Self::Drained { complete: *complete },
            E::Resolve { host, port, .. } => Self::Resolve(host.clone(), *port),
            E::LoadMap { url, kind, .. } => Self::LoadMap(url.to_string(), *kind),
            E::TravelFailed { failure, .. } => Self::TravelFailed(match failure {
                TravelFailure::InvalidUrl(_) => Cause::InvalidUrl,
                TravelFailure::ForeignProtocol(name) => Cause::ForeignProtocol(name.clone()),
                TravelFailure::Unresolved(host) => Cause::Unresolved(host.clone()),
                TravelFailure::Connection(_) => Cause::Connection,
                TravelFailure::Load(reason) => Cause::Load(reason.clone()),
                other => return Self::Other(format!("{other:?}")),
            }),
            other => Self::Other(format!("{other:?}")),
        }
    }
}

/// The events of one lane come in their order. Those of different lanes may pass each other.
#[derive(PartialEq, Eq)]
enum Lane {
    Connection,
    Travel,
    Receipt(SendId),
}

impl Event {
    /// The bits are kept as digits, since a buffer prints with its address, which differs in each run.
    pub fn unread_bits(bits: &BitBuf) -> Self {
        Self::UnreadBits(bits.iter().map(|bit| if *bit { '1' } else { '0' }).collect())
    }

    /// Whether it is advice to a sender. The model bounds when that may come, and does not predict it.
    pub fn is_advice(&self) -> bool {
        matches!(self, Self::Writable | Self::Expired(_))
    }

    fn lane(&self) -> Lane {
        match self {
            Self::Resolve(..) | Self::LoadMap(..) | Self::TravelFailed(_) => Lane::Travel,
            Self::Receipt { id, .. } => Lane::Receipt(*id),
            _ => Lane::Connection,
        }
    }

    fn allows(&self, actual: &Self) -> bool {
        match (self, actual) {
            (Self::Closed(ending), Self::Closed(Ending::Is(reason))) => ending.allows(reason),
            _ => self == actual,
        }
    }

    /// The rule that is broken if this event comes when the model expects none.
    fn rule_if_unexpected(&self) -> &'static str {
        match self {
            Self::Bunch(_) | Self::Message(_) => "R2",
            Self::Receipt { .. } => "R15",
            Self::Closed(Ending::Is(EndReason::Timeout { .. })) => "E10",
            Self::Connected(_) => "H4",
            Self::Moved(_) => "H29",
            Self::Restarted => "H24",
            Self::Closed(_) | Self::Drained { .. } | Self::Other(_) => "E1",
            Self::Resolve(..) | Self::LoadMap(..) | Self::TravelFailed(_) => "T1",
            Self::MustTravel(_) => "S8",
            _ => "S2",
        }
    }
}

/// The events that an endpoint holds and has not yet given out, each with the rule that asks for it.
#[derive(Debug, Default)]
pub(crate) struct Expected(VecDeque<(&'static str, Event)>);

impl Expected {
    pub fn push(&mut self, rule: &'static str, event: Event) {
        self.0.push_back((rule, event));
    }

    pub fn append(&mut self, later: &mut Self) {
        self.0.append(&mut later.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks an event that the endpoint has given out, and crosses it off.
    pub fn cross_off(&mut self, actual: &Event) -> Checked {
        let lane = actual.lane();
        let Some(place) = self.0.iter().position(|(_, event)| event.lane() == lane) else {
            return Err(broken!(actual.rule_if_unexpected(), "no such event", "{actual:?}"));
        };
        let (rule, expected) = &self.0[place];
        let rule = match (expected, actual) {
            (Event::Closed(Ending::Timeout { .. }), Event::Closed(_)) => "E12",
            _ => *rule,
        };
        require!(rule, expected.allows(actual), "{expected:?}", "{actual:?}");
        match actual {
            Event::Drained { .. } => {
                let mut passed = self.0.range(..place).map(|(_, event)| event.lane());
                let is_last = !passed.any(|lane| matches!(lane, Lane::Receipt(_)));
                require!("E1", is_last, "every receipt before Drained", "Drained before a receipt");
            }
            Event::Closed(Ending::Is(reason)) => {
                let text = reason.to_string();
                let is_plain = !text.contains(char::is_control);
                require!("E1", is_plain, "a reason that prints as plain text", "{text:?}");
            }
            _ => {}
        }
        self.0.remove(place);
        Ok(())
    }

    /// Checks that nothing is left, now that the endpoint has no more events.
    pub fn check_empty(&self) -> Checked {
        self.0.front().map_or(Ok(()), |(rule, event)| Err(broken!(*rule, "{event:?}", "no event")))
    }
}
