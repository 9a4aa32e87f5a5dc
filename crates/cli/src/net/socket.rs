//! A UDP socket that reads in batches, and knows the local address of each datagram.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;

use mio::net::UdpSocket;
use quinn_udp::{BATCH_SIZE, RecvMeta, Transmit, UdpSocketState};
use uewire_proto::Path;

/// The system may merge one sender's datagrams into a slot, up to the largest UDP payload.
const SLOT_BYTES: usize = 1 << 16;

/// Room for one batch, which any number of sockets can share.
pub struct Inbox {
    bytes: Vec<u8>,
    meta: [RecvMeta; BATCH_SIZE],
}

impl Inbox {
    pub fn new() -> Self {
        Self { bytes: vec![0; BATCH_SIZE * SLOT_BYTES], meta: [RecvMeta::default(); BATCH_SIZE] }
    }
}

pub struct Socket {
    pub io: UdpSocket,
    pub state: UdpSocketState,
    pub local: SocketAddr,
}

impl Socket {
    pub fn new(io: UdpSocket) -> io::Result<Self> {
        Ok(Self { state: UdpSocketState::new((&io).into())?, local: io.local_addr()?, io })
    }

    /// Gives `handle` the datagrams of one system call, and says whether more may be waiting.
    pub fn receive(
        &self,
        inbox: &mut Inbox,
        mut handle: impl FnMut(Path, &[u8]),
    ) -> io::Result<bool> {
        let mut slots = inbox.bytes.chunks_mut(SLOT_BYTES);
        let mut slots: [IoSliceMut<'_>; BATCH_SIZE] =
            std::array::from_fn(|_| IoSliceMut::new(slots.next().unwrap_or_default()));
        let received =
            self.io.try_io(|| self.state.recv((&self.io).into(), &mut slots, &mut inbox.meta));
        let count = match received {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            received => received?,
        };
        for (slot, meta) in slots.iter().zip(&inbox.meta).take(count) {
            let local = SocketAddr::new(meta.dst_ip.unwrap_or(self.local.ip()), self.local.port());
            let path = Path { remote: meta.addr, local: Some(local) };
            match meta.len {
                0 => handle(path, &[]),
                len => slot[..len].chunks(meta.stride).for_each(|bytes| handle(path, bytes)),
            }
        }
        // On Linux a short batch has emptied the queue, which saves the call that would find it empty.
        Ok(count == BATCH_SIZE || !cfg!(target_os = "linux"))
    }

    /// Sends from the path's local address. On a wildcard socket the system would otherwise choose
    /// one, and a client ignores a reply from an address that it did not ask.
    pub fn send(&self, path: Path, bytes: &[u8]) -> io::Result<()> {
        let source = path.local.filter(|local| local.ip() != self.local.ip());
        let transmit = Transmit {
            destination: path.remote,
            ecn: None,
            contents: bytes,
            segment_size: None,
            src_ip: source.map(|local| local.ip()),
        };
        self.state.try_send((&self.io).into(), &transmit)
    }
}

/// Whether a receive error only reports that an earlier datagram was not delivered. Windows raises
/// these on any socket, and more datagrams may wait behind one.
pub fn is_delivery_report(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        ConnectionReset | ConnectionRefused | HostUnreachable | NetworkUnreachable
    )
}
