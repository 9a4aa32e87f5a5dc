//! Who joins, from the datagrams alone.

use std::collections::HashMap;
use std::net::SocketAddr;

use uewire_proto::codec::message::Message;
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Profile, Side};
use uewire_proto::observer::{Observation, Observer};

/// For each client, an observer and the name in its Login.
#[derive(Default)]
pub struct Joins {
    pub profile: Profile,
    pub clients: HashMap<SocketAddr, (Observer, Option<String>)>,
}

impl Joins {
    /// Takes a datagram to or from `client`, and gives the player's name if it completes a Join.
    pub fn watch(&mut self, client: SocketAddr, sender: Side, bytes: &[u8]) -> Option<String> {
        let (observer, name) =
            self.clients.entry(client).or_insert_with(|| (Observer::new(self.profile), None));
        let (mut seen, mut joined) = (Vec::new(), None);
        observer.handle_datagram(sender, bytes, &mut seen).ok()?;
        for message in seen.iter().flat_map(Observation::messages) {
            match (sender, &message.body) {
                (Side::Client, Message::Login(login)) => {
                    let url = Url::from_options(&login.url.text()).unwrap_or_default();
                    *name = Some(url.option("Name").unwrap_or_default().to_owned());
                }
                (Side::Client, Message::Join) => joined = joined.or(name.take()),
                _ => {}
            }
        }
        joined
    }
}
