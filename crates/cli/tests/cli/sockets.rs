//! Our own processes, on loopback.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, UdpSocket};
use std::process::{Child, ChildStdout};

use crate::*;

pub struct Serving {
    child: Child,
    lines: BufReader<ChildStdout>,
    pub address: String,
}

impl Serving {
    pub fn start(listen: &str, args: &[&str]) -> Self {
        Self::spawn(command(&[&["serve", "--listen", listen], args].concat()))
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut serving = Self {
            lines: BufReader::new(child.stdout.take().unwrap()),
            child,
            address: String::new(),
        };
        serving.address = serving.line().strip_prefix("listening on ").unwrap().into();
        serving
    }

    pub fn line(&mut self) -> String {
        (&mut self.lines).lines().next().unwrap().unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Kills the server, and gives what it wrote to stderr.
    pub fn stderr(mut self) -> String {
        self.child.kill().unwrap();
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }

    /// Interrupts the server, and gives the rest of its log.
    #[cfg(unix)]
    pub fn stop(mut self) -> String {
        self.signal("TERM");
        let log = std::io::read_to_string(&mut self.lines).unwrap();
        assert!(self.child.wait().unwrap().success());
        log
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn a_client_joins_and_a_ping_is_answered_over_each_family() {
    let families =
        ["127.0.0.1:0", "[::1]:0"].into_iter().filter(|address| UdpSocket::bind(address).is_ok());
    for (listen, engine) in
        families.flat_map(|listen| ["4.15", "4.21", "5.7"].map(|engine| (listen, engine)))
    {
        let mut server = Serving::start(listen, &["--engine", engine, "--map", "Arena"]);
        assert!(
            run(&["ping", &server.address, "--engine", engine]).out.starts_with("challenge from")
        );
        let ran =
            run(&["connect", &format!("{}?Name=Ann\x1b", server.address), "--engine", engine]);
        assert!(ran.code == 0 && ran.out.contains("map \"Arena\""), "{ran:?}");
        assert!(
            server.line().ends_with(r#""Ann\u{1b}" joined"#)
                && server.line().ends_with("left: closed by the peer")
        );
    }
}

#[test]
fn connect_lists_the_players_that_it_sees_and_the_demo_its_own() {
    for engine in ["4.22", "5.7"] {
        let server = Serving::start("127.0.0.1:0", &["--engine", engine]);
        let ran = run(&["connect", &format!("{}?Name=Zoë", server.address), "--engine", engine]);
        assert!(ran.out.ends_with("\nplayer \"Zoë\"\n"), "{ran:?}");
        let bots = format!("{}?Name=Bot{{n}}", server.address);
        let crowd =
            ["connect", &bots, "--engine", engine, "--clients", "2", "--hold", "1", "--json"];
        assert_eq!(run(&crowd).rows()[0]["players"], serde_json::json!(["Bot1", "Bot2"]));
        assert!(run(&["demo", "--engine", engine]).out.contains("\nplayer \"Player\"\n"));
    }
}

#[test]
fn connect_reports_the_controller_that_serve_is_told_to_give() {
    let server = Serving::start("127.0.0.1:0", &["--controller", "/Game/PC.PC_C"]);
    let ran = run(&["connect", &server.address]);
    assert!(ran.out.contains("\ncontroller \"/Game/PC.Default__PC_C\"\n"), "{ran:?}");
    let ran = run(&["connect", &server.address, "--clients", "3", "--hold", "0.5", "--json"]);
    assert_eq!(ran.rows()[0]["controllers"], 3, "{ran:?}");
    let ran = run(&["serve", "--listen", "127.0.0.1:0", "--controller", "PlayerController"]);
    assert!(ran.code == 2 && ran.err.contains("it must start with /"), "{ran:?}");
}

#[test]
fn a_thousand_clients_all_join() {
    let server = Serving::start("127.0.0.1:0", &[]);
    let ran = run(&[
        "connect",
        &server.address.replace("127.0.0.1", "localhost"),
        "--clients",
        "1000",
        "--json",
    ]);
    assert_eq!((ran.code, &ran.rows()[0]["joined"]), (0, &1000.into()), "{ran:?}");
}

#[test]
fn failures_exit_1_and_say_why() {
    let server = Serving::start("127.0.0.1:0", &["--network-version", "2"]);
    let ran = run(&[
        "connect",
        &server.address,
        "--network-version",
        "1",
        "--clients",
        "3",
        "--rate",
        "100",
    ]);
    assert!(
        ran.code == 1
            && ran.out.contains(
                "3 failed: versions differ: the client has network version 1, the server 2"
            ),
        "{ran:?}"
    );

    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    for verb in ["connect", "ping"] {
        let ran = run(&[verb, &silent.local_addr().unwrap().to_string(), "--timeout", "0.2"]);
        assert!(
            ran.code == 1
                && ran.err.contains("timed out waiting for an answer to the initial packet"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_busy_port_gives_way_to_the_next_unless_it_is_strict() {
    let busy = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap();
    assert!(
        Serving::start(&address.to_string(), &[]).address.parse::<SocketAddr>().unwrap().port()
            > address.port()
    );
    assert_eq!(run(&["serve", "--listen", &address.to_string(), "--strict-port"]).code, 2);
}

#[test]
#[cfg(unix)]
fn an_interrupted_server_tells_its_clients_and_leaves_a_recording() {
    let folder = tempfile::tempdir().unwrap();
    let [theirs, ours] = ["serve.pcapng", "connect.hex"]
        .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let mut server = Serving::start("127.0.0.1:0", &["--record", &theirs]);
    let client =
        command(&["connect", &server.address, "--hold", "30", "--record", &ours]).spawn().unwrap();
    assert!(server.line().ends_with("joined"));
    server.signal("INT");
    assert!(
        String::from_utf8(client.wait_with_output().unwrap().stderr)
            .unwrap()
            .contains("The server is shutting down.")
    );
    assert!(server.child.wait().unwrap().success());
    assert!(
        [theirs, ours]
            .iter()
            .all(|file| run(&["decode", file, "--verify"]).out.contains("Failure"))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_wildcard_server_replies_from_the_address_that_was_asked() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("serve.pcapng").to_str().unwrap().to_owned();
    for listen in ["0.0.0.0:0", "[::]:0"].into_iter().filter(|any| UdpSocket::bind(any).is_ok()) {
        let server = Serving::start(listen, &["--record", &file]);
        let asked = format!("127.0.0.2:{}", server.address.parse::<SocketAddr>().unwrap().port());
        assert_eq!(run(&["connect", &asked, "--timeout", "10s"]).code, 0, "{listen}");
        server.stop();
        let reports = run(&["explain", &file, "--json"]).rows();
        assert!(reports.len() == 1 && reports[0]["verdict"] == "joined", "{reports:?}");
        assert!(reports[0]["server"].as_str().unwrap().contains("127.0.0.2"), "{reports:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_server_under_nohup_outlives_a_hangup() {
    let mut nohup = Command::new("nohup");
    nohup.args([env!("CARGO_BIN_EXE_uewire"), "serve", "--listen", "127.0.0.1:0"]);
    nohup.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let server = Serving::spawn(nohup);
    server.signal("HUP");
    assert_eq!(run(&["connect", &server.address, "--timeout", "10s"]).code, 0);
}

#[test]
#[cfg(unix)]
fn a_server_says_when_it_is_full_and_counts_its_drops() {
    let mut server = Serving::start("127.0.0.1:0", &["--max-pending", "1"]);
    // An initial packet of 4.21, whose challenge is its own response. Neither socket goes further.
    let initial = hex::decode(format!("01{}04", "00".repeat(23))).unwrap();
    let sockets = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    for socket in &sockets {
        let mut challenge = [0; 25];
        socket.connect(&server.address).unwrap();
        [&[][..], &initial].iter().for_each(|bytes| _ = socket.send(bytes).unwrap());
        socket.recv(&mut challenge).unwrap();
        socket.send(&challenge).unwrap();
    }
    assert_eq!(
        server.line(),
        "full: 1 logins are pending (--max-pending); 1 handshakes turned away so far"
    );
    let log = server.stop();
    for counter in ["dropped 3 datagrams\n", " 2  Malformed: ", " 1  TooManyPendingLogins: "] {
        assert!(log.contains(counter), "{log}");
    }
}

#[test]
fn ping_finds_each_handshake_and_connect_a_dialect_that_logs_in() {
    for (engine, family) in [
        ("4.15", "4.14 to 4.21"),
        ("4.18", "4.14 to 4.21"),
        ("4.23", "4.22 to 4.24"),
        ("4.26", "4.25 to 5.0"),
        ("5.1,handshake=v2", "5.1,handshake=v2"),
        ("5.1", "5.1"),
        ("5.3", "5.2 to 5.7"),
    ] {
        let server =
            Serving::start("127.0.0.1:0", &["--engine", engine, "--network-version", "77"]);
        let ran = run(&["ping", &server.address]);
        assert!(ran.code == 0 && ran.out.ends_with(&format!(", dialect {family}\n")), "{ran:?}");
        // The search passes many dialects on its way to the oldest, and each can take seconds.
        let search = if engine == "4.15" { "4.15" } else { "auto" };
        let flags = ["--engine", search, "--network-version", "auto", "--json"];
        let ran = run(&[&["connect", &server.address], &flags[..]].concat());
        assert!(ran.code == 0 && ran.rows()[0]["network_version"] == 77, "{engine}: {ran:?}");
        assert_eq!(ran.rows()[0]["controllers"], 1, "{engine}: {ran:?}");
    }
}

#[test]
fn ping_repeats_and_prints_json() {
    let server = Serving::start("127.0.0.1:0", &["--engine", "5.3", "--network-version", "9"]);
    let ping = ["ping", &server.address, "--count", "3", "--interval", "10ms"];
    assert!(run(&ping).out.lines().nth(3).unwrap().starts_with("3 of 3 answered: min "));
    let rows = run(&[&ping[..], &["--json"]].concat()).rows();
    assert_eq!(rows.len(), 3);
    for (row, seq) in rows.iter().zip(1..) {
        assert!(row["seq"] == seq && row["round_trip_ms"].as_f64().unwrap() > 0.0, "{row}");
        assert!(row["engine"] == "5.7" && row["also_fits"][3] == "5.3", "{row}");
        assert!(row["network_version"] == 9 && row["error"].is_null(), "{row}");
    }
}

#[test]
fn an_echo_is_reported_as_reachable_in_every_handshake() {
    // The second echo loses each client's first datagram, and adds text to the others.
    for (lost, greeting) in [(0, ""), (1, "you said: ")] {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            let (mut bytes, mut counts) = ([0; 2048], std::collections::HashMap::new());
            loop {
                let Ok((len, from)) = socket.recv_from(&mut bytes) else { continue };
                if *counts.entry(from).and_modify(|count| *count += 1).or_insert(0) >= lost {
                    _ = socket.send_to(&[greeting.as_bytes(), &bytes[..len]].concat(), from);
                }
            }
        });
        let engines = ["4.15", "4.21", "4.23", "4.26", "5.1,handshake=v2", "5.1", "5.7"];
        let named = engines
            .iter()
            .skip(lost * 6)
            .flat_map(|engine| ["ping", "connect"].map(|verb| vec![verb, "--engine", engine]));
        for verb in named.chain([vec!["ping"], vec!["connect", "--engine", "auto"]]) {
            let ran = run(&[&verb[..], &[&address]].concat());
            assert!(
                ran.code == 1 && ran.err.contains("the port is reachable, and echoes"),
                "{ran:?}"
            );
            assert!(!ran.err.contains("silent") && !ran.err.contains("dialect"), "{ran:?}");
        }
    }
}

#[test]
fn the_default_map_is_one_that_every_build_has() {
    let server = Serving::start("127.0.0.1:0", &[]);
    assert_eq!(run(&["connect", &server.address, "--json"]).rows()[0]["map"], "/Engine/Maps/Entry");
}

#[test]
#[cfg(unix)]
fn a_live_recording_replaces_nothing_until_it_has_a_datagram() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["old.pcapng", "old.hex"] {
        let path = folder.path().join(name);
        let record = ["--record", path.to_str().unwrap()];
        let is_whole = || std::fs::read(&path).unwrap() == b"yesterday's";
        std::fs::write(&path, "yesterday's").unwrap();
        Serving::start("127.0.0.1:0", &record).stop();
        assert!(is_whole());
        let server = Serving::start("127.0.0.1:0", &record);
        let bad_usage = [&["connect", &server.address, "--name", "a?b"], &record[..]].concat();
        assert!(run(&bad_usage).code == 2 && is_whole());
        assert_eq!(run(&["connect", &server.address]).code, 0);
        assert!(run(&["decode", record[1], "--verify"]).out.contains("Welcome"));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

/// A socket that is connected to itself keeps its port from other tests, and closed to everyone.
#[cfg(target_os = "linux")]
pub fn closed_port() -> (UdpSocket, String) {
    let closed = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = closed.local_addr().unwrap().to_string();
    closed.connect(&address).unwrap();
    (closed, address)
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_port_is_unreachable_and_not_silent() {
    let (_closed, address) = closed_port();
    for verb in [&["ping"][..], &["connect"], &["connect", "--engine", "auto"]] {
        let ran = run(&[verb, &[&address, "--timeout", "200ms"]].concat());
        assert!(
            ran.code == 1 && ran.err.ends_with(": unreachable: the port is closed\n"),
            "{ran:?}"
        );
    }
}

#[test]
fn runtime_features_must_agree_and_can_be_adopted() {
    let server = Serving::start("127.0.0.1:0", &["--engine", "5.7", "--features", "iris"]);
    let connect =
        |flags: &[&str]| run(&[&["connect", &server.address, "--engine", "5.7"], flags].concat());
    let ran = connect(&[]);
    assert!(ran.code == 1 && ran.err.contains("features are 0x0000 and 0x0001"), "{ran:?}");
    assert_eq!(connect(&["--features", "iris"]).code, 0);
    let ran = connect(&["--network-version", "auto"]);
    assert!(ran.code == 0 && ran.err.contains("--features 0x0001"), "{ran:?}");
    let ran = run(&["connect", &server.address, "--features", "iris"]);
    assert!(ran.code == 2 && ran.err.contains("the dialect 4.21 has none"), "{ran:?}");
}

#[test]
fn connect_sends_the_token_that_it_is_given() {
    let engine = "5.3,client-suffix=3,server-prefix=7";
    let server = Serving::start("127.0.0.1:0", &["--engine", engine]);
    assert_eq!(run(&["ping", &server.address, "--engine", engine]).code, 0);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.hex");
    let connect = |token| {
        run(&[
            "connect",
            &server.address,
            "--engine",
            engine,
            "--suffix",
            token,
            "--record",
            path.to_str().unwrap(),
        ])
    };
    assert_eq!(connect("c0ffee").code, 0);
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(
        text.starts_with('C')
            && text.lines().all(|line| line.starts_with('S') || line.ends_with("c0ffee"))
    );
    assert!(connect("c0ff").err.contains("must have the lengths"));
}

#[test]
fn a_login_in_a_neighbouring_release_suggests_the_search() {
    let server = Serving::start("127.0.0.1:0", &["--engine", "5.7"]);
    let ran = run(&["connect", &server.address, "--engine", "5.2"]);
    assert!(
        ran.code == 1 && ran.err.contains("than 5.2 looks the same; try --engine auto"),
        "{ran:?}"
    );
}
