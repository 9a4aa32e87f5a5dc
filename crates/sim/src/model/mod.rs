//! The reference model: what `spec/` says a client and a server must do.
//!
//! It shares the codec with `uewire-proto`, and no transition code. It counts in numbers that do not
//! wrap, keeps plain maps, and is told of every datagram that goes in or comes out.

mod client;
mod connection;
mod kept;
mod login;
mod output;
mod server;
mod stream;

use std::collections::BTreeSet;

use uewire_proto::{ClientEvent, EndReason, ServerEvent};

pub(crate) use client::ClientModel;
pub(crate) use connection::{ConnectionModel, Mask};
pub(crate) use kept::Kept;
pub(crate) use server::{ServerModel, one_spelling};

use crate::tables::{ALL, Row, Table};

/// A rule that was broken, in words.
pub(crate) type Broken = String;

/// Fails with the text unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)*) => {
        if !$condition {
            return Err(format!($($text)*));
        }
    };
}
pub(crate) use require;

/// The rows that have been taken: a bit for each, in a word for each table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Taken([u64; ALL.len()]);

impl Taken {
    /// By the table's name and the row's index.
    pub fn rows(&self) -> BTreeSet<(&'static str, usize)> {
        let rows = ALL.iter().zip(self.0).flat_map(|(table, word)| {
            (0..table.rows.len())
                .filter(move |row| word >> row & 1 == 1)
                .map(|row| (table.name, row))
        });
        rows.collect()
    }

    /// Moves `state` on by the table, and gives the row; `None` if there is none.
    pub fn step(
        &mut self,
        table: &Table,
        state: &mut &'static str,
        input: &str,
    ) -> Option<&'static Row> {
        let (index, row) = table.find(state, input)?;
        self.0[ALL.iter().position(|&other| std::ptr::eq(other, table))?] |= 1 << index;
        *state = if row.to == "=" { state } else { row.to };
        Some(row)
    }
}

/// An event, as far as the model predicts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Named(&'static str),
    Closed(&'static str),
    Load(&'static str),
    Netspeed(i32),
    Message(u8),
    Bunch(Kept),
}

impl Seen {
    fn closed(reason: &EndReason) -> Self {
        Self::Closed(match reason {
            _ if reason.to_string().contains(char::is_control) => "a text with a control character",
            EndReason::Local => "Local",
            EndReason::Peer(_) => "Peer",
            EndReason::Refused(_) => "Refused",
            EndReason::VersionMismatch { .. } | EndReason::HandshakeVersion { .. } => "Versions",
            EndReason::Timeout { .. } => "Timeout",
            EndReason::Violation(_) => "Violation",
            EndReason::Replaced => "Replaced",
            EndReason::MapChanged => "MapChanged",
            _ => "something else",
        })
    }

    pub fn of_server(event: ServerEvent) -> Self {
        Self::Named(match event {
            ServerEvent::Closed(reason) => return Self::closed(&reason),
            ServerEvent::Netspeed(rate) => return Self::Netspeed(rate),
            ServerEvent::Message(message) => return Self::Message(message.body.id()),
            ServerEvent::Bunch(bunch) => return Self::Bunch(Kept::new(bunch)),
            ServerEvent::Connected(_) => "Connected",
            ServerEvent::Hello(..) => "Hello",
            ServerEvent::Login(_) => "Login",
            ServerEvent::JoinRequest { .. } => "JoinRequest",
            ServerEvent::Joined => "Joined",
            ServerEvent::MustTravel(_) => "MustTravel",
            ServerEvent::Moved(_) => "Moved",
            ServerEvent::UnreadBits(_) => "UnreadBits",
            _ => "something else",
        })
    }

    pub fn of_client(event: ClientEvent) -> Self {
        use uewire_proto::travel::LoadKind;
        Self::Named(match event {
            ClientEvent::Closed(reason) => return Self::closed(&reason),
            ClientEvent::Message(message) => return Self::Message(message.body.id()),
            ClientEvent::Bunch(bunch) => return Self::Bunch(Kept::new(bunch)),
            ClientEvent::LoadMap(_, _, LoadKind::Local) => return Self::Load("Local"),
            ClientEvent::LoadMap(_, _, LoadKind::Listen) => return Self::Load("Listen"),
            ClientEvent::LoadMap(_, _, LoadKind::Remote) => return Self::Load("Remote"),
            ClientEvent::LoadMap(_, _, LoadKind::Seamless) => return Self::Load("Seamless"),
            ClientEvent::LoadMap(..) => return Self::Load("Fallback"),
            ClientEvent::Resolve(..) => "Resolve",
            ClientEvent::Connected(_) => "Connected",
            ClientEvent::NeedKey(_) => "NeedKey",
            ClientEvent::Challenge(..) => "Challenge",
            ClientEvent::Welcome(..) => "Welcome",
            ClientEvent::Joined => "Joined",
            ClientEvent::TravelFailed(_) => "TravelFailed",
            ClientEvent::Restarted => "Restarted",
            ClientEvent::UnreadBits(_) => "UnreadBits",
            _ => "something else",
        })
    }

    pub fn into_bunch(self) -> Option<Kept> {
        if let Self::Bunch(bunch) = self { Some(bunch) } else { None }
    }

    /// Crosses this event off the ones expected. Data must come in its order; the rest in any.
    pub fn cross_off(&self, expected: &mut Vec<Self>) -> Result<(), Broken> {
        let is_data = |seen: &Self| matches!(seen, Self::Bunch(_) | Self::Message(_));
        let place = expected
            .iter()
            .position(|other| if is_data(self) { is_data(other) } else { other == self });
        let place = place.filter(|&place| expected[place] == *self);
        expected.remove(place.ok_or_else(|| {
            format!("the event {self:?} came, and the model expects {expected:?}")
        })?);
        Ok(())
    }
}

/// The number nearest to `near` whose low `bits` are `wire`.
fn unwrap(wire: u16, near: i64, bits: u32) -> i64 {
    let half = 1 << (bits - 1);
    near + (i64::from(wire) - near + half).rem_euclid(2 * half) - half
}
