//! What the commands that open sockets share: the clock, randomness, sockets, signals, recording.

use std::fs::File;
use std::io::{self, BufWriter};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token};
use uewire_capture::Recorder;
use uewire_codec::Side;
use uewire_codec::url::Url;
use uewire_proto::Instant;

/// One more than the codec reads, so that a longer datagram is refused and not cut to fit.
pub const DATAGRAM_BUFFER: usize = 2049;
/// The longest sleep, and so the longest that an interrupt goes unnoticed.
const NAP: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C and SIGTERM only set a flag; a second one exits.
pub fn catch_interrupts() -> anyhow::Result<()> {
    let handler = || {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    };
    ctrlc::set_handler(handler).context("cannot catch interrupts")
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// The operating system's cryptographic randomness.
pub fn random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the operating system has no randomness");
}

/// The server that a URL names. Of a name's addresses, IPv4 comes first, as `serve` listens there.
pub fn resolve(url: &Url) -> anyhow::Result<SocketAddr> {
    let addresses = (url.host(), url.port())
        .to_socket_addrs()
        .with_context(|| format!("no address for {:?}", url.host()))?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .with_context(|| format!("no address for {:?}", url.host()))
}

/// A socket for talking to `server`, on loopback alone if that is where the server is.
pub fn client_socket(server: SocketAddr) -> io::Result<UdpSocket> {
    let ip: IpAddr = match (server.is_ipv4(), server.ip().is_loopback()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) => Ipv6Addr::LOCALHOST.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    UdpSocket::bind((ip, 0).into())
}

/// The next datagram that waits. An error that reports an earlier datagram undelivered is passed over.
pub fn receive<'a>(socket: &UdpSocket, buffer: &'a mut [u8]) -> Option<(&'a [u8], SocketAddr)> {
    loop {
        match socket.recv_from(buffer) {
            Ok((len, from)) => return Some((&buffer[..len], from)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::ConnectionReset
                        | io::ErrorKind::ConnectionRefused
                        | io::ErrorKind::Interrupted
                ) => {}
            Err(_) => return None,
        }
    }
}

/// The clock, and the wait for sockets.
pub struct Reactor {
    poll: Poll,
    events: Events,
    start: std::time::Instant,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            start: std::time::Instant::now(),
        })
    }

    pub fn now(&self) -> Instant {
        self.start.elapsed().into()
    }

    pub fn watch(&self, socket: &mut UdpSocket, index: usize) -> io::Result<()> {
        self.poll.registry().register(socket, Token(index), Interest::READABLE)
    }

    /// Sleeps until `due` at the latest, and gives the indices of the sockets that have datagrams.
    pub fn wait(&mut self, due: Option<Instant>) -> io::Result<Vec<usize>> {
        let timeout = due.map_or(NAP, |due| NAP.min(due - self.now()));
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(self.events.iter().map(|event| event.token().0).collect()),
        }
    }
}

/// The file of `--record`, if there is one.
pub struct Recording(Option<Recorder<BufWriter<File>>>);

impl Recording {
    pub fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self(None)) };
        let file =
            BufWriter::new(File::create(path).with_context(|| format!("cannot create {path:?}"))?);
        let is_pcapng =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pcapng"));
        Ok(Self(Some(if is_pcapng { Recorder::pcapng(file)? } else { Recorder::transcript(file) })))
    }

    pub fn add(
        &mut self,
        sender: Side,
        client: SocketAddr,
        server: SocketAddr,
        bytes: &[u8],
    ) -> io::Result<()> {
        self.add_at(
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            sender,
            client,
            server,
            bytes,
        )
    }

    pub fn add_at(
        &mut self,
        time: Duration,
        sender: Side,
        client: SocketAddr,
        server: SocketAddr,
        bytes: &[u8],
    ) -> io::Result<()> {
        self.0
            .as_mut()
            .map_or(Ok(()), |recorder| recorder.record(time, sender, client, server, bytes))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), Recorder::flush)
    }
}
