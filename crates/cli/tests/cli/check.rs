//! `check` against our own processes and threads, on loopback; and the monitor on real captures.

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use uewire_capture::{Reader, Route};
use uewire_codec::Side;
use uewire_sim::Endpoint;
use uewire_sim::monitor::{Coverage, Monitor};

use crate::endpoints::{Fault, PlainServer, Settings};
use crate::sockets::Serving;
use crate::*;

/// The plain server of 4.21 on a thread, until it is dropped or panics.
struct Plain {
    address: String,
    stop: Arc<AtomicBool>,
}

impl Plain {
    fn start(fault: Option<Fault>) -> Self {
        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        socket.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let stop = Arc::new(AtomicBool::new(false));
        let is_stopped = stop.clone();
        let serve = move |socket: Arc<UdpSocket>| {
            let settings = Settings { profile: "4.21".parse().unwrap(), fault };
            let mut server = PlainServer::new(settings, &[7; 64]);
            let start = Instant::now();
            let (mut incoming, mut outgoing) = ([0; 2048], Vec::new());
            while !is_stopped.load(Ordering::Relaxed) {
                if let Ok((len, from)) = socket.recv_from(&mut incoming) {
                    server.handle_datagram(start.elapsed().into(), from.into(), &incoming[..len]);
                }
                while let Some(path) = server.poll_transmit(start.elapsed().into(), &mut outgoing) {
                    socket.send_to(&outgoing, path.remote).unwrap();
                }
            }
        };
        // The port stays ours after a panic, so that the check reaches nobody else.
        std::mem::forget(socket.clone());
        std::thread::spawn(move || serve(socket));
        Self { address, stop }
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

fn with_result(ran: &Ran, result: &str) -> Vec<String> {
    let rows = ran.rows().into_iter().filter(|row| row["result"] == result);
    rows.map(|row| format!("{} {}", row["case"].as_str().unwrap(), row["rule"].as_str().unwrap()))
        .collect()
}

#[test]
fn serve_passes_the_quick_cases_and_its_network_version_is_learnt() {
    let server = Serving::start("127.0.0.1:0", &["--engine", "5.7", "--network-version", "77"]);
    let check =
        |more: &[&str]| run(&[&["check", &server.address, "--engine", "5.7"], more].concat());
    let ran = check(&["--quick", "--strict", "--json"]);
    assert!(ran.code == 0 && ran.err.contains("network version 77"), "{ran:?}");
    assert!(with_result(&ran, "pass").len() >= 90, "{ran:?}");
    let ran = check(&["--quick", "--network-version", "78"]);
    assert!(ran.code == 2 && ran.err.contains("is 77, not 78"), "{ran:?}");
}

#[test]
fn connect_passes_the_quick_cases() {
    let uewire = env!("CARGO_BIN_EXE_uewire");
    let client = ["--client", "--", uewire, "connect", "{host}:{port}", "--engine", "4.26"];
    let ran =
        run(&[&["check", "--engine", "4.26", "--quick", "--strict", "--json"], &client[..]]
            .concat());
    assert!(ran.code == 0 && with_result(&ran, "pass").len() >= 55, "{ran:?}");
}

#[test]
fn a_failure_has_its_rule_a_chart_a_command_a_recording_and_junit() {
    let server = Plain::start(Some(Fault::CookieIgnoresPort));
    let folder = tempfile::tempdir().unwrap();
    let [junit, record] =
        ["out.xml", "out.pcapng"].map(|name| folder.path().join(name).display().to_string());
    let url = format!("{}?Name=it's<?Password=hunter", server.address);
    let ran =
        run(&["check", &url, "--case", "cookie_from_*", "--junit", &junit, "--record", &record]);
    assert_eq!(ran.code, 1, "{ran:?}");
    for part in [
        "H4 (must): A response counts",
        "B ├──────▶│  response",
        "B │◀──────┤  ack",
        "1 failed a must",
    ] {
        assert!(ran.out.contains(part), "{part}: {}", ran.out);
    }
    assert!(
        ran.out.contains(
            "?Name=it'\\''s<?Password=******' --engine 4.21 --case cookie_from_another_port"
        ),
        "{}",
        ran.out
    );
    let xml = fs::read_to_string(junit).unwrap();
    assert!(xml.contains(r#"tests="3" failures="1""#) && xml.contains("s&lt;?"), "{xml}");
    let rows = run(&["decode", &record, "--json", "--engine", "4.21"]).rows();
    assert_eq!(rows.iter().filter(|row| row["kind"] == "handshake").count(), 4);
}

#[test]
fn a_should_fails_the_run_only_if_strict() {
    let server = Plain::start(None);
    let args = ["check", &server.address, "--case", "cookie_with_other_secret_id", "--json"];
    let ran = run(&args);
    assert_eq!(
        (ran.code, with_result(&ran, "fail")),
        (0, vec!["cookie_with_other_secret_id H3".into()])
    );
    let row = &ran.rows()[0];
    assert!(
        row["level"] == "should" && row["got"] == "handshake ack" && row["expected"].is_string(),
        "{row}"
    );
    assert_eq!(run(&[&args[..], &["--strict"]].concat()).code, 1);
}

#[test]
fn a_crash_is_blamed_on_the_case_that_caused_it_and_the_rest_are_skipped() {
    let server = Plain::start(Some(Fault::PanicsOnEmptyDatagram));
    let ran = run(&["check", &server.address, "--case", "e11", "--json", "--patience", "1"]);
    assert_eq!(
        (ran.code, with_result(&ran, "fail")),
        (1, vec!["garbage_from_stranger E11".into()])
    );
    assert_eq!(with_result(&ran, "skip").len(), ran.rows().len() - 1);
}

#[test]
fn no_handshake_and_bad_usage_exit_with_2() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let uewire = env!("CARGO_BIN_EXE_uewire");
    for (args, complaint) in [
        (&[&address, "--patience", "0.2"][..], "not even a clean handshake works"),
        (&[&address, "--patience", "0.2"], &format!("`uewire ping {address}`")),
        (&[&address, "--case", "nothing"], "--list shows them"),
        (&["--client"], "needs a command"),
        (
            &["--patience", "0.4", "--client", "--", uewire, "no-such-command"],
            "the client ended with",
        ),
        (&["--patience", "0.4", "--client", "--", uewire, "no-such-command"], "run it by hand"),
    ] {
        let ran = run(&[&["check"], args].concat());
        assert!(ran.code == 2 && ran.err.contains(complaint), "{ran:?}");
    }
}

#[test]
fn the_list_has_a_line_for_each_case() {
    let count = |args: &[&str]| run(&[&["check", "--list", "--json"], args].concat()).rows().len();
    assert!(
        count(&["--quick"]) >= 50 && count(&[]) > count(&["--quick"]) && count(&["--client"]) >= 25
    );
    assert!(run(&["check", "--list", "--case", "S6"]).out.starts_with("S6   must    second_join "));
}

#[test]
#[ignore = "reads ../shared"]
fn the_monitor_finds_no_broken_rule_in_what_engines_sent() {
    let both = [Side::Server, Side::Client];
    // The first and last of these have datagrams left out.
    for (name, dialect, sides, is_whole) in [
        ("real/4.21-handshake.hex", "4.21", &both[..], false),
        ("real/4.22-spellbreak.pcap", "4.22,handler-bits=1", &both, true),
        ("real/5.x-encrypted.pcapng", "5.2,magic=1110,payload=opaque", &both, true),
        ("real/5.7-lyra.hex", "5.7", &[Side::Server], true),
        ("extra/4.26-handshake.hex", "4.26,magic=1110,handler-bits=2", &both, false),
    ] {
        let path = format!("{}/../../../shared/captures/{name}", env!("CARGO_MANIFEST_DIR"));
        let reader = Reader::new(fs::File::open(path).unwrap()).unwrap();
        let captured: Vec<_> = reader.map(Result::unwrap).collect();
        let coverages =
            [Coverage::Partial].into_iter().chain(is_whole.then_some(Coverage::Complete));
        for (coverage, &side) in
            coverages.flat_map(|coverage| sides.iter().map(move |side| (coverage, side)))
        {
            let mut monitor = Monitor::new(dialect.parse().unwrap(), side, coverage);
            // In each of these files, a client speaks first.
            let mut clients: Vec<(SocketAddr, SocketAddr)> = Vec::new();
            for datagram in &captured {
                let (sender, client) = match datagram.route {
                    Route::From(sender) => (sender, uewire_sim::Network::CLIENT),
                    Route::Between(from, to) if clients.contains(&(to, from)) => (Side::Server, to),
                    Route::Between(from, to) => {
                        clients.push((from, to));
                        (Side::Client, from)
                    }
                    Route::Unknown => panic!("{name} names its senders"),
                };
                monitor.handle_datagram(
                    datagram.time.unwrap_or_default().into(),
                    sender,
                    client,
                    &datagram.bytes,
                );
            }
            assert_eq!(monitor.findings(), [], "{name}, {side}, {coverage:?}");
        }
    }
}
