//! The cases. Each file lists its own.

mod channel;
mod client_handshake;
mod client_login;
mod encryption;
mod endings;
mod link;
mod listener;
mod malformed;
mod restart;
mod server_login;

use uewire_proto::codec::Side;

use super::case::Case;
pub(super) use malformed::STILL_SERVING;
pub(super) use server_login::TWO_PLAYERS;

const LISTS: [&[Case]; 10] = [
    listener::CASES,
    client_handshake::CASES,
    restart::CASES,
    server_login::CASES,
    client_login::CASES,
    link::CASES,
    channel::CASES,
    encryption::CASES,
    endings::CASES,
    malformed::CASES,
];

impl Case {
    /// The cases for servers or for clients. The first is a clean handshake, and the last for
    /// servers asks only whether the server still answers.
    pub fn all(subject: Side) -> impl Iterator<Item = &'static Self> + Clone {
        LISTS.into_iter().flatten().filter(move |case| case.subjects.contains(&subject))
    }
}
