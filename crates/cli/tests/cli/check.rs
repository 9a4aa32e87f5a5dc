//! `check` against our own processes and threads, on loopback; and the monitor on real captures.

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use uewire_capture::{Reader, Route};
use uewire_codec::Side;
use uewire_net::{Driver, Socket};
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
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap().to_string();
        // The port stays ours after a panic, so that the check reaches nobody else.
        std::mem::forget(socket.try_clone().unwrap());
        let stop = Arc::new(AtomicBool::new(false));
        let is_stopped = stop.clone();
        std::thread::spawn(move || {
            let settings = Settings { profile: "4.21".parse().unwrap(), fault };
            let server = PlainServer::new(settings, &[7; 64]);
            let mut driver = Driver::new(server, [Socket::plain(socket).unwrap()]).unwrap();
            while !is_stopped.load(Ordering::Relaxed) {
                driver.wait(Some(uewire_net::now() + Duration::from_millis(50))).unwrap();
            }
        });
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
fn a_run_whose_musts_cannot_be_tried_exits_with_3_unless_they_are_left_out() {
    let server = Plain::start(None);
    let folder = tempfile::tempdir().unwrap();
    let junit = folder.path().join("out.xml").display().to_string();
    // This release has no room for so long a string, so no Login goes out.
    let url = format!("{}?Ticket={}", server.address, "x".repeat(70_000));
    let ran = run(&["check", &url, "--case", "login,cookie_altered", "--json", "--junit", &junit]);
    assert!(ran.code == 3 && ran.err.contains("inconclusive: the must login"), "{ran:?}");
    assert_eq!(ran.rows().len(), 2);
    assert!(fs::read_to_string(junit).unwrap().contains(r#"errors="1""#));
    assert_eq!(run(&["check", &url, "--case", "cookie_altered"]).code, 0);
}

#[test]
fn a_key_file_is_read_as_people_save_it_and_no_message_shows_the_key() {
    let key = "00112233445566778899aabbccddeeff".repeat(2);
    let server = Serving::start("127.0.0.1:0", &["--engine", "5.7", "--key", &key]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key.txt").display().to_string();
    let check = |more: &[&str]| {
        let args = ["check", &server.address, "--engine", "5.7", "--case", "X6", "--patience", "1"];
        let ran = run(&[&args, more].concat());
        assert!(!format!("{ran:?}").to_lowercase().contains("8899aabb"), "{ran:?}");
        ran
    };
    let text = format!("\u{feff}\r\n{}\r\n\r\n", key.to_uppercase());
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let files: [Vec<u8>; 3] =
        [text.clone().into(), utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes)];
    for file in files {
        fs::write(&path, file).unwrap();
        let ran = check(&["--key-file", &path]);
        assert!(ran.code == 0 && ran.out.contains("1 passed"), "{ran:?}");
    }
    fs::write(&path, utf16(&key, u16::to_le_bytes)).unwrap();
    assert!(check(&["--key-file", &path]).err.contains("UTF-16 without a byte-order mark"));
    fs::write(&path, &key[1..]).unwrap();
    for (args, code, complaint) in [
        (&["--key-file", &path][..], 2, "this has 63"),
        (&["--key", &format!("{key}z")], 2, "other characters"),
        (&["--key-file", &key], 2, "looks like a key"),
        (&["--key", &key[..32], &key[32..]], 2, "looks like a key"),
        (&["--key", &key, "--cipher", &key], 2, "gcm-bytes"),
        (&["--cipher", "ecb"], 2, "--key"),
        (&["--key", &key.replace('0', "1")], 3, "the key or the cipher is wrong"),
    ] {
        let ran = check(args);
        assert!(ran.code == code && ran.err.contains(complaint), "{ran:?}");
    }
}

#[test]
fn the_prefix_and_the_suffix_stand_around_every_datagram() {
    let listener = UdpSocket::bind("127.0.0.1:0").unwrap();
    listener.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let args = ["check", &address, "--patience", "0.1", "--prefix", "aabb", "--suffix", "cc"];
    let ran = run(&args);
    assert!(ran.code == 2 && ran.err.contains("--engine needs client-prefix=2"), "{ran:?}");
    run(&[&args[..], &["--engine", "5.3,client-prefix=2,client-suffix=1"]].concat());
    let mut datagram = [0; 2048];
    let len = listener.recv(&mut datagram).unwrap();
    assert_eq!((&datagram[..2], datagram[len - 1]), (&[0xaa, 0xbb][..], 0xcc));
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
