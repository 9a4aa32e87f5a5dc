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
        let mut child = command(&[&["serve", "--listen", listen], args].concat()).spawn().unwrap();
        let mut serving = Self {
            lines: BufReader::new(child.stdout.take().unwrap()),
            child,
            address: String::new(),
        };
        serving.address = serving.line().strip_prefix("listening on ").unwrap().into();
        serving
    }

    fn line(&mut self) -> String {
        (&mut self.lines).lines().next().unwrap().unwrap()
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
fn connect_reports_the_controller_that_serve_is_told_to_give() {
    let server = Serving::start("127.0.0.1:0", &["--controller", "/Game/PC.PC_C"]);
    let ran = run(&["connect", &server.address]);
    assert!(ran.out.ends_with("\ncontroller \"/Game/PC.Default__PC_C\"\n"), "{ran:?}");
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
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", server.child.id())])
            .status()
            .unwrap()
            .success()
    );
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
