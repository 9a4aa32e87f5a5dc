//! The reference model: what `spec/` says a client and a server must do.
//!
//! It shares the codec with `uewire-proto`, and no transition code. It counts in numbers that do not
//! wrap and keeps plain maps. It is told of every input, predicts every event and counter, and
//! checks every datagram that comes out.

mod channels;
mod cipher;
mod client;
mod connection;
mod cookies;
mod digest;
mod event;
mod handshake;
mod link;
mod login;
mod pacing;
pub(crate) mod player;
mod reorder;
mod replies;
mod sender;
mod server;
mod stream;
mod transmit;
mod travel;

use std::collections::BTreeSet;

use uewire_proto::Instant;

pub(crate) use cipher::Mask;
pub(crate) use client::ClientModel;
pub(crate) use connection::{ConnectionModel, Memory};
pub(crate) use cookies::one_spelling;
pub(crate) use digest::Digest;
pub(crate) use event::{Cause, Event, Expected};
pub(crate) use login::LoginModel;
pub(crate) use server::{Serial, ServerModel};
pub(crate) use travel::{Destination, travel_type};

use crate::tables::{ALL, Machine, Transition};

/// What all the models of a run share.
#[derive(Debug)]
pub(crate) struct Env {
    pub now: Instant,
    /// The rows that have been taken: a bit for each, in a word for each table.
    taken: [u64; ALL.len()],
    /// What has happened that no table has a row for.
    pub reached: BTreeSet<&'static str>,
}

impl Env {
    pub fn new(now: Instant) -> Self {
        Self { now, taken: [0; ALL.len()], reached: BTreeSet::new() }
    }

    /// Moves `state` on by its table, and gives the row; `None` if there is none for this input.
    pub fn step<S: Machine>(
        &mut self,
        state: &mut S,
        input: S::Input,
    ) -> Option<&'static Transition<S>> {
        let index =
            S::ROWS.iter().position(|row| row.input == input && row.from.contains(state))?;
        let table = ALL.iter().position(|&table| std::ptr::eq(table, S::table()))?;
        self.taken[table] |= 1 << index;
        let row = &S::ROWS[index];
        *state = row.to.unwrap_or(*state);
        Some(row)
    }

    /// The rows that have been taken, by the table's name and the row's index.
    pub fn rows(&self) -> BTreeSet<(&'static str, usize)> {
        let rows = ALL.iter().zip(self.taken).flat_map(|(table, word)| {
            let taken = (0..table.rows.len()).filter(move |row| word >> row & 1 == 1);
            taken.map(|row| (table.name, row))
        });
        rows.collect()
    }
}

/// The number nearest to `near` whose low `bits` are `wire`.
fn extend(wire: u16, near: i64, bits: u32) -> i64 {
    let half = 1 << (bits - 1);
    near + (i64::from(wire) - near + half).rem_euclid(2 * half) - half
}
