//! The loop, with endpoints that only queue and count, on loopback.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use uewire_net::{Direction, Driver, Reactor, Socket, Tap, now};
use uewire_proto::{Endpoint, Instant, Path};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Mailbox {
    received: Vec<(Path, Vec<u8>)>,
    outgoing: VecDeque<(Path, Vec<u8>)>,
    timeout: Option<Instant>,
    /// How many times it has been given a datagram or the time, or asked for a datagram.
    calls: usize,
}

impl Mailbox {
    fn send(&mut self, path: impl Into<Path>, bytes: &[u8]) {
        self.outgoing.push_back((path.into(), bytes.to_vec()));
    }
}

impl Endpoint for Mailbox {
    fn handle_datagram(&mut self, _: Instant, path: Path, bytes: &[u8]) {
        self.calls += 1;
        self.received.push((path, bytes.to_vec()));
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.calls += 1;
        self.timeout.take_if(|due| *due <= now);
    }

    fn poll_transmit(&mut self, _: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.calls += 1;
        let path;
        (path, *out) = self.outgoing.pop_front()?;
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.timeout
    }
}

fn peer_at(address: &str) -> Option<(UdpSocket, SocketAddr)> {
    let socket = UdpSocket::bind(address).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.local_addr().ok().map(|address| (socket, address))
}

fn peer() -> (UdpSocket, SocketAddr) {
    peer_at("127.0.0.1:0").unwrap()
}

fn next(peer: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut bytes = [0; 2048];
    let (len, from) = peer.recv_from(&mut bytes).unwrap();
    (bytes[..len].to_vec(), from)
}

fn bind() -> (Socket, SocketAddr) {
    let socket = Socket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr();
    (socket, address)
}

fn wait_until<T: Tap>(
    driver: &mut Driver<Mailbox, T>,
    is_done: impl Fn(&Driver<Mailbox, T>) -> bool,
) {
    let deadline = now() + PATIENCE;
    while !is_done(driver) {
        driver.wait(Some(deadline)).unwrap();
        assert!(now() < deadline, "nothing woke the loop");
    }
}

#[test]
fn a_datagram_for_one_endpoint_touches_no_other() {
    let mut reactor = Reactor::new().unwrap();
    let all = [(); 100].map(|()| {
        let (socket, address) = bind();
        let idle = Mailbox { timeout: Some(now() + 100 * PATIENCE), ..Mailbox::default() };
        (reactor.insert(idle, [socket]).unwrap(), address)
    });
    reactor.flush();
    let before = all.map(|(id, _)| reactor[id].calls);
    peer().0.send_to(b"one", all[37].1).unwrap();
    reactor.wait(None).unwrap();
    assert_eq!([reactor.next_ready(), reactor.next_ready()], [Some(all[37].0), None]);
    assert_eq!(Vec::from_iter((0..100).filter(|&n| reactor[all[n].0].calls != before[n])), [37]);
}

#[test]
fn timeouts_and_alarms_come_in_order_once_and_never_early() {
    let mut reactor = Reactor::new().unwrap();
    let [timed, alarmed, moved, removed] =
        [(); 4].map(|()| reactor.insert(Mailbox::default(), []).unwrap());
    let start = now();
    let at = |millis: u64| start + Duration::from_millis(millis);
    [moved, removed].iter().for_each(|&id| reactor[id].timeout = Some(at(1)));
    reactor.flush();
    reactor[timed].timeout = Some(at(40));
    reactor.set_alarm(alarmed, Some(at(20)));
    reactor[moved].timeout = Some(at(60));
    reactor.remove(removed).unwrap();

    for (id, due) in [(alarmed, at(20)), (timed, at(40)), (moved, at(60))] {
        let woken = loop {
            match reactor.next_ready() {
                Some(woken) => break woken,
                None => reactor.wait(None).unwrap(),
            }
        };
        assert!(woken == id && now() >= due);
    }
    reactor.wait(Some(now() + Duration::from_millis(10))).unwrap();
    assert_eq!(reactor.next_ready(), None);
}

#[test]
fn a_burst_is_read_whole_over_several_turns_by_every_kind_of_socket() {
    let (peer, peer_address) = peer();
    let plain = Socket::plain(UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap();
    for socket in [bind().0, Socket::client(peer_address).unwrap(), plain] {
        let burst = Vec::from_iter((0..100).map(|n| vec![n; usize::from(n)]));
        burst.iter().for_each(|bytes| _ = peer.send_to(bytes, socket.local_addr()).unwrap());
        let mut driver = Driver::new(Mailbox::default(), [socket]).unwrap();
        driver.wait(None).unwrap();
        assert!(driver.received.len() < burst.len());
        wait_until(&mut driver, |driver| driver.received.len() == burst.len());
        assert!(driver.received.iter().map(|(_, bytes)| bytes).eq(&burst));
    }
}

#[test]
fn with_several_sockets_a_datagram_leaves_by_the_one_that_its_path_names() {
    let (peer, remote) = peer();
    let (sockets, addresses): (Vec<Socket>, Vec<SocketAddr>) = (0..3).map(|_| bind()).unzip();
    let mut driver = Driver::new(Mailbox::default(), sockets).unwrap();
    for &local in addresses.iter().rev() {
        let path = Path { remote, local: Some(local) };
        driver.send(path, b"out");
        driver.flush();
        assert_eq!(next(&peer), (b"out".to_vec(), local));
        peer.send_to(b"in", local).unwrap();
        wait_until(&mut driver, |driver| !driver.received.is_empty());
        assert_eq!(std::mem::take(&mut driver.received), [(path, b"in".to_vec())]);
    }
}

#[test]
fn a_client_gets_one_socket_for_each_family_that_it_talks_to() {
    let peers = Vec::from_iter(["127.0.0.1:0", "[::1]:0"].into_iter().filter_map(peer_at));
    let mut driver = Driver::new(Mailbox::default(), []).unwrap();
    let mut round = || {
        Vec::from_iter(peers.iter().map(|(peer, address)| {
            driver.send(*address, b"out");
            driver.flush();
            let (_, from) = next(peer);
            peer.send_to(b"in", from).unwrap();
            wait_until(&mut driver, |driver| !driver.received.is_empty());
            assert_eq!(driver.received.pop().unwrap().0.local, Some(from));
            from
        }))
    };
    assert_eq!(round(), round());
}

#[test]
fn what_is_queued_is_sent_on_removal_and_on_drop_and_a_socket_can_be_used_again() {
    let (peer, remote) = peer();
    let mut reactor = Reactor::new().unwrap();
    let id = reactor.insert(Mailbox::default(), []).unwrap();
    reactor[id].send(remote, b"removed");
    let (mailbox, sockets) = reactor.remove(id).unwrap();
    let (bytes, from) = next(&peer);
    assert!(bytes == b"removed" && reactor.is_empty() && reactor.get_mut(id).is_none());

    let id = reactor.insert(mailbox, sockets).unwrap();
    reactor[id].send(remote, b"dropped");
    drop(reactor);
    assert_eq!(next(&peer), (b"dropped".to_vec(), from));
}

#[test]
fn a_tap_sees_both_directions_with_their_addresses() {
    struct Log(Vec<(Direction, SocketAddr, SocketAddr, Vec<u8>)>);
    impl Tap for Log {
        fn datagram(
            &mut self,
            way: Direction,
            local: SocketAddr,
            remote: SocketAddr,
            bytes: &[u8],
        ) {
            self.0.push((way, local, remote, bytes.to_vec()));
        }
    }

    let (peer, remote) = peer();
    let mut driver = Driver::with_tap(Mailbox::default(), [], Log(Vec::new())).unwrap();
    driver.send(remote, b"out");
    driver.flush();
    let (_, local) = next(&peer);
    peer.send_to(b"in", local).unwrap();
    wait_until(&mut driver, |driver| !driver.received.is_empty());
    let sent = (Direction::Sent, local, remote, b"out".to_vec());
    assert_eq!(driver.tap().0, [sent, (Direction::Received, local, remote, b"in".to_vec())]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_port_is_unreachable_until_it_is_heard_and_the_error_hides_no_datagram() {
    let (peer, remote) = peer();
    // While a socket is connected to itself, its port is closed to everyone else.
    peer.connect(remote).unwrap();
    let socket = Socket::client(remote).unwrap();
    let local = socket.local_addr();
    let mut driver = Driver::new(Mailbox::default(), [socket]).unwrap();
    driver.send(remote, b"refused");
    wait_until(&mut driver, |driver| driver.status().unreachable.is_some());
    assert_eq!(driver.status().unreachable.unwrap().to_string(), "unreachable: the port is closed");

    driver.send(remote, b"refused");
    driver.flush();
    peer.send_to(b"behind the error", local).unwrap();
    wait_until(&mut driver, |driver| !driver.received.is_empty());
    assert_eq!((driver.status().unreachable, driver.status().unsent), (None, 0));
}
