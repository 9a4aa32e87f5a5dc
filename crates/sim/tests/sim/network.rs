use crate::*;

#[test]
fn a_thousand_seeds_join_in_every_era_with_30_percent_loss() {
    for profile in eras() {
        for seed in 0..1000 {
            let mut net = Network::pair(profile, seed).unwrap();
            (net.conditions, net.log) = (Conditions::lossy(0.3), None);
            join(&mut net);
        }
    }
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let run = |seed| {
        let mut net = Network::pair(profile("5.7"), seed).unwrap();
        net.conditions = Conditions::lossy(0.2);
        (net.conditions.corruption, net.conditions.reordering, net.conditions.address_change) =
            (0.01, 0.1, 0.01);
        net.run_for(secs(30.0));
        net.log.unwrap()
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn each_fault_happens_about_as_often_as_asked() {
    /// Sends a numbered datagram each millisecond, and keeps what it gets.
    #[derive(Default)]
    struct Ticker(u16, Vec<(std::net::SocketAddr, Vec<u8>)>);

    impl Endpoint for Ticker {
        fn handle_datagram(&mut self, _: Instant, path: Path, bytes: &[u8]) {
            self.1.push((path.remote, bytes.to_vec()));
        }
        fn handle_timeout(&mut self, _: Instant) {}
        fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
            self.poll_timeout().filter(|&due| now >= due)?;
            *out = self.0.to_be_bytes().repeat(2);
            self.0 += 1;
            Some(Network::SERVER.into())
        }
        fn poll_timeout(&self) -> Option<Instant> {
            (self.0 < 2000).then(|| Duration::from_millis(self.0.into()).into())
        }
    }

    let arrivals = |change: fn(&mut Conditions)| {
        let mut net = Network::new(1);
        net.add_client(Network::CLIENT, Ticker::default());
        net.add_server(Network::SERVER, Ticker(2000, Vec::new()));
        net.conditions = Conditions::delayed(secs(0.005));
        change(&mut net.conditions);
        net.run_for(secs(3.0));
        net.servers.remove(0).1
    };
    let reordered = arrivals(|conditions| conditions.reordering = 0.1);
    let counts = [
        2000 - arrivals(|conditions| conditions.loss = 0.1).len(),
        arrivals(|conditions| conditions.duplication = 0.1).len() - 2000,
        arrivals(|conditions| conditions.corruption = 0.1)
            .iter()
            .filter(|(_, bytes)| bytes[..2] != bytes[2..])
            .count(),
        arrivals(|conditions| conditions.address_change = 0.1)
            .windows(2)
            .filter(|two| two[0].0 != two[1].0)
            .count(),
        reordered.windows(2).filter(|two| two[0].1 > two[1].1).count(),
    ];
    assert!(counts.iter().all(|count| (150..250).contains(count)), "{counts:?}");
}

#[test]
fn the_seeded_generator_is_splitmix64() {
    let (mut rng, mut bytes) = (InsecureRng::new(0), [0; 3]);
    assert_eq!(rng.next_u64(), 0xe220_a839_7b1d_cdaf);
    rng.fill(&mut bytes);
    assert_eq!(bytes, 0x6e78_9e6a_a1b9_65f4_u64.to_le_bytes()[..3]);
}

/// Holds every datagram for a second.
#[derive(Default)]
struct Detour(std::collections::VecDeque<Transit>);

impl Middlebox for Detour {
    fn forward(&mut self, transit: Transit, _: &mut Vec<Transit>) {
        self.0.push_back(transit);
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Vec<Transit>) {
        while self.poll_timeout().is_some_and(|due| due <= now) {
            out.extend(self.0.pop_front());
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.0.front().map(|transit| transit.time + secs(1.0))
    }
}

#[test]
fn a_middlebox_releases_datagrams_on_its_own_timer() {
    let mut net = Network::pair(profile("4.21"), 1).unwrap().with_middlebox(Detour::default());
    join(&mut net);
    // The handshake takes two round trips, and Hello, Login and Join one each.
    assert_eq!(net.now(), at(10.0));
}

/// A server for its players that is also the client of another server, all on one address.
struct Gateway {
    front: Host,
    back: Option<Bot>,
}

impl Endpoint for Gateway {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        match &mut self.back {
            Some(back) if path.remote == Network::SERVER => back.handle_datagram(now, path, bytes),
            _ => self.front.handle_datagram(now, path, bytes),
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.front.handle_timeout(now);
        self.back.iter_mut().for_each(|back| back.handle_timeout(now));
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.front.poll_transmit(now, out).or_else(|| self.back.as_mut()?.poll_transmit(now, out))
    }

    fn poll_timeout(&self) -> Option<Instant> {
        let back = self.back.as_ref().and_then(Bot::poll_timeout);
        self.front.poll_timeout().into_iter().chain(back).min()
    }
}

#[test]
fn a_gateway_added_as_a_server_reaches_another_server() {
    let profile = profile("5.3");
    let parts = pair(profile);
    let (host, mut player) = (&parts.servers[0], parts.clients[0].clone());
    let middle: std::net::SocketAddr = "127.0.0.2:7777".parse().unwrap();
    player.client.connect(middle);
    let mut net = Network::new(1);
    net.add_client(Network::CLIENT, player);
    net.add_server(Network::SERVER, Gateway { front: host.clone(), back: None });
    net.add_server(middle, Gateway { front: host.clone(), back: Some(parts.clients[0].clone()) });
    net.run_for(secs(1.0));
    assert!(net.clients[0].has_joined() && net.servers[1].back.as_ref().unwrap().has_joined());
    let behind = net.transits().iter().filter(|transit| transit.server == Network::SERVER);
    let story: Vec<_> = behind.flat_map(|transit| names(transit, profile)).collect();
    assert_eq!(story[..6], ["initial", "challenge", "response", "ack", "Hello", "Challenge"]);
}
