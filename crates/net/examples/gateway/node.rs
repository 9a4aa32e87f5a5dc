//! The two kinds of endpoint that share the gateway's reactor.

use uewire_proto::{Client, ConnectionId, Endpoint, Instant, Path, Server};

pub enum Node {
    /// What players talk to.
    Front(Box<Server>),
    /// What stands in for one player at a shard.
    Back(Box<Client>, ConnectionId),
}

impl Node {
    fn endpoint(&mut self) -> &mut dyn Endpoint {
        match self {
            Self::Front(server) => &mut **server,
            Self::Back(client, _) => &mut **client,
        }
    }
}

impl Endpoint for Node {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.endpoint().handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.endpoint().handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.endpoint().poll_transmit(now, out)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        match self {
            Self::Front(server) => server.poll_timeout(),
            Self::Back(client, _) => client.poll_timeout(),
        }
    }
}
