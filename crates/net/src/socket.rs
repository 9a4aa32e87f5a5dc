//! A UDP socket that reads in batches, and knows the local address of each datagram.

use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use quinn_udp::{BATCH_SIZE, RecvMeta, Transmit, UdpSocketState};
use uewire_proto::Path;

use crate::status::{Status, Unreachable};

/// The system may merge one sender's datagrams into a slot, up to the largest UDP payload.
const SLOT_BYTES: usize = 1 << 16;
/// The size of the buffer that [`Socket::receive`] needs.
pub(crate) const INBOX_BYTES: usize = BATCH_SIZE * SLOT_BYTES;
/// How many datagrams are read in one turn, so that a flood starves neither timers nor other sockets.
const DATAGRAMS_PER_TURN: usize = 32;
/// Room for a burst of some thousand logins. The system may grant less.
const SERVER_BUFFER_BYTES: usize = 8 << 20;

/// A UDP socket for a [`Driver`](crate::Driver) or a [`Reactor`](crate::Reactor).
#[derive(Debug)]
pub struct Socket {
    pub(crate) io: mio::net::UdpSocket,
    /// `None` for a plain socket.
    state: Option<UdpSocketState>,
    local: SocketAddr,
    is_client: bool,
}

impl Socket {
    /// A server's socket. On a wildcard address, each reply leaves from the address that was asked.
    pub fn bind(address: impl std::net::ToSocketAddrs) -> io::Result<Self> {
        let mut socket = Self::plain(UdpSocket::bind(address)?)?;
        let state = socket.state.insert(UdpSocketState::new((&socket.io).into())?);
        _ = state.set_recv_buffer_size((&socket.io).into(), SERVER_BUFFER_BYTES);
        Ok(socket)
    }

    /// A client's socket, on a free port of [`local_ip_for`](Self::local_ip_for) the server.
    pub fn client(server: SocketAddr) -> io::Result<Self> {
        let ip = Self::local_ip_for(server);
        let mut socket = Self::plain(UdpSocket::bind((ip, 0))?)?;
        socket.is_client = true;
        socket.state = Some(UdpSocketState::new((&socket.io).into())?);
        #[cfg(unix)]
        if let Some(state) = &socket.state {
            state.enable_transport_errors((&socket.io).into())?;
        }
        // Connecting a spare socket sends nothing, and shows which address the system will choose.
        if ip.is_unspecified()
            && let Ok(route) = UdpSocket::bind((ip, 0))
                .and_then(|spare| spare.connect(server).and(spare.local_addr()))
        {
            socket.local.set_ip(route.ip());
        }
        Ok(socket)
    }

    /// Takes a socket with the options that it has. Unlike the others, it lets IP fragment what it sends.
    pub fn plain(socket: UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        Ok(Self { io: mio::net::UdpSocket::from_std(socket), state: None, local, is_client: false })
    }

    /// The address to bind for talking to `server`: loopback if it is there, and else the wildcard.
    pub fn local_ip_for(server: SocketAddr) -> IpAddr {
        match (server.is_ipv4(), server.ip().is_loopback()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        }
    }

    /// The socket's own address.
    pub fn local_addr(&self) -> SocketAddr {
        self.local
    }

    /// Whether this is the socket for a datagram on `path`.
    pub(crate) fn serves(&self, path: Path) -> bool {
        let takes_any_ip = self.is_client || self.local.ip().is_unspecified();
        match path.local {
            Some(local) => {
                local == self.local || (takes_any_ip && local.port() == self.local.port())
            }
            None if self.is_client => {
                Self::local_ip_for(self.local) == Self::local_ip_for(path.remote)
            }
            None => true,
        }
    }

    /// Gives `handle` one turn's datagrams, and says whether more may be waiting.
    pub(crate) fn receive(
        &self,
        inbox: &mut [u8],
        status: &mut Status,
        mut handle: impl FnMut(SocketAddr, SocketAddr, &[u8]),
    ) -> bool {
        let mut count = 0;
        while count < DATAGRAMS_PER_TURN {
            let batch = self.receive_batch(inbox, |local, remote, bytes| {
                status.heard_from(remote);
                handle(local, remote, bytes);
            });
            match batch {
                // On Linux a short batch has emptied the queue, which saves the call that would find it so.
                Ok(len)
                    if len < BATCH_SIZE && self.state.is_some() && cfg!(target_os = "linux") =>
                {
                    return false;
                }
                Ok(len) => count += len,
                Err(error) if self.take_report(&error, status) => count += 1,
                Err(_) => return false,
            }
        }
        true
    }

    /// Makes one system call, and says how many slots it has filled.
    fn receive_batch(
        &self,
        inbox: &mut [u8],
        mut handle: impl FnMut(SocketAddr, SocketAddr, &[u8]),
    ) -> io::Result<usize> {
        let Some(state) = &self.state else {
            let (len, remote) = self.io.recv_from(inbox)?;
            handle(self.local, remote, &inbox[..len]);
            return Ok(1);
        };
        let mut metas = [RecvMeta::default(); BATCH_SIZE];
        let mut slots = inbox.chunks_mut(SLOT_BYTES);
        let mut slots: [IoSliceMut<'_>; BATCH_SIZE] =
            std::array::from_fn(|_| IoSliceMut::new(slots.next().unwrap_or_default()));
        let count = self.io.try_io(|| state.recv((&self.io).into(), &mut slots, &mut metas))?;
        for (slot, meta) in slots.iter().zip(&metas).take(count) {
            let local = SocketAddr::new(meta.dst_ip.unwrap_or(self.local.ip()), self.local.port());
            match meta.len {
                0 => handle(local, meta.addr, &[]),
                len => slot[..len].chunks(meta.stride).for_each(|it| handle(local, meta.addr, it)),
            }
        }
        Ok(count)
    }

    pub(crate) fn send(&self, path: Path, bytes: &[u8], status: &mut Status) {
        let mut sent = self.send_once(path, bytes);
        // The error may be about an earlier datagram, in which case this one was not even tried.
        if self.is_client && sent.as_ref().is_err_and(|error| self.take_report(error, status)) {
            sent = self.send_once(path, bytes);
        }
        sent.unwrap_or_else(|error| status.send_failed(error));
    }

    fn send_once(&self, path: Path, bytes: &[u8]) -> io::Result<()> {
        let Some(state) = &self.state else {
            return self.io.send_to(bytes, path.remote).map(drop);
        };
        // On a wildcard socket the system would choose the source, and a client ignores a reply
        // from an address that it did not ask.
        let source = path.local.filter(|local| !self.is_client && local.ip() != self.local.ip());
        let transmit = Transmit {
            destination: path.remote,
            ecn: None,
            contents: bytes,
            segment_size: None,
            src_ip: source.map(|local| local.ip()),
        };
        state.try_send((&self.io).into(), &transmit)
    }

    /// Notes an error that only reports an earlier datagram as undelivered, and says whether it is
    /// one. Windows raises these on any socket, and more datagrams may wait behind one.
    fn take_report(&self, error: &io::Error, status: &mut Status) -> bool {
        use ErrorKind::*;
        // Linux also queues each report, and charges it to the receive buffer until it is read.
        #[cfg(unix)]
        if let Some(state) = self.state.as_ref().filter(|_| error.kind() != WouldBlock) {
            while let Ok(Some(_)) = state.recv_transport_error((&self.io).into()) {}
        }
        let kind = error.kind();
        let is_report = matches!(
            kind,
            ConnectionReset | ConnectionRefused | HostUnreachable | NetworkUnreachable
        );
        if is_report && self.is_client {
            status.unreachable = Some(Unreachable::Reported(kind));
        }
        is_report
    }
}
