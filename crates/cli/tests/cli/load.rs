//! `connect` as a load test, and when things go wrong around it.

use std::process::Child;

use crate::sockets::Serving;
use crate::*;

fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// Starts `connect`, and returns once the server has logged that all its clients joined.
fn holding(server: &mut Serving, clients: usize, flags: &[&str]) -> Child {
    let connect = ["connect", &server.address, "--clients", &clients.to_string()];
    let child = command(&[&connect[..], flags].concat()).spawn().unwrap();
    (0..clients).for_each(|_| assert!(server.line().ends_with("joined")));
    // The log can be ahead of the socket. An answer shows that the acks of the Joins have left too.
    assert_eq!(run(&["ping", &server.address, "--engine", "4.21"]).code, 0);
    child
}

/// The command, in a shell that first sets these limits.
fn limited(limits: &str, args: &[&str]) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{limits}; exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_uewire")]);
    shell.args(args).stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

#[test]
fn each_client_has_its_own_name_and_id() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("load.pcapng").to_str().unwrap().to_owned();
    let server = Serving::start("127.0.0.1:0", &[]);
    let players = |options: &str, flags: &[&str]| {
        let url = format!("{}{options}", server.address);
        let connect = ["connect", &url, "--clients", "2", "--record", &file];
        assert_eq!(run(&[&connect[..], flags].concat()).code, 0);
        let reports = run(&["explain", &file, "--json", "--show-secrets"]).rows();
        let text = |report: &Value, key| report["player"][key].as_str().unwrap().to_owned();
        Vec::from_iter(
            reports.iter().map(|report| text(report, "name") + " " + &text(report, "id")),
        )
    };
    assert_eq!(players("", &[]), ["Player1 Player1", "Player2 Player2"]);
    assert_eq!(players("?Name=Ann{n}", &["--player-id", "id-{n}"]), ["Ann1 id-1", "Ann2 id-2"]);
    assert_eq!(players("?Name=Ann", &["--name", "{n}b"]), ["1b Player1", "2b Player2"]);
    assert_eq!(run(&["connect", &server.address, "--name", "a?b"]).code, 2);
}

#[test]
fn stages_and_round_trips_are_timed_and_held_to_thresholds() {
    let server = Serving::start("127.0.0.1:0", &[]);
    let load = |flags: &[&str]| {
        let connect = ["connect", &server.address, "--clients", "3", "--hold", "1s", "--json"];
        run(&[&connect[..], flags].concat())
    };
    let ran = load(&["--max-latency", "1m", "--max-rtt", "1m", "--min-rate", "0.01"]);
    let result = &ran.rows()[0];
    assert!(ran.code == 0 && result["round_trip_ms"]["max"].as_f64().unwrap() > 0.0, "{ran:?}");
    for stage in ["handshake", "hello", "login", "join"] {
        let longest = result["stages_ms"][stage]["max"].as_f64().unwrap();
        assert!(
            longest > 0.0 && longest < result["latency_ms"]["max"].as_f64().unwrap(),
            "{ran:?}"
        );
    }

    let ran = load(&["--max-latency", "0ms", "--max-rtt", "0ms", "--min-rate", "1e9"]);
    let exceeded = ran.rows()[0]["exceeded"].as_array().unwrap().clone();
    let flags = exceeded.iter().map(|text| text.as_str().unwrap().split_once(':').unwrap().0);
    assert!(ran.code == 1 && flags.eq(["--max-latency", "--max-rtt", "--min-rate"]), "{ran:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_is_killed_during_the_hold_fails_the_run() {
    let mut server = Serving::start("127.0.0.1:0", &[]);
    let client = holding(&mut server, 1, &["--hold", "1m"]);
    server.signal("KILL");
    let ran = finish(client);
    assert!(ran.code == 1 && ran.err.contains("dropped after joining: unreachable"), "{ran:?}");
}

#[test]
fn a_close_that_is_never_acked_is_a_failure() {
    let mut server = Serving::start("127.0.0.1:0", &[]);
    let client = holding(&mut server, 2, &["--hold", "2s", "--json"]);
    server.signal("STOP");
    let ran = finish(client);
    let result = &ran.rows()[0];
    assert!(ran.code == 1 && result["joined"] == 2 && result["unclosed"] == 2, "{ran:?}");
}

#[test]
fn probes_that_are_never_answered_fail_the_run_and_count_in_the_round_trips() {
    for (clients, limit) in [(1, &[][..]), (3, &["--max-rtt", "100ms", "--max-failures", "3"])] {
        let mut server = Serving::start("127.0.0.1:0", &[]);
        let client = holding(&mut server, clients, &[&["--hold", "4s", "--json"], limit].concat());
        server.signal("STOP");
        let ran = finish(client);
        let result = &ran.rows()[0];
        assert!(ran.code == 1 && result["unanswered"] == clients, "{ran:?}");
        assert!(result["round_trip_ms"]["max"].as_f64().unwrap() >= 1999.0, "{ran:?}");
        let flag = limit.first().unwrap_or(&"--max-failures");
        assert!(result["exceeded"][0].as_str().unwrap().starts_with(flag), "{ran:?}");
    }
}

#[test]
fn dropped_clients_are_failures_up_to_the_allowance() {
    for (allowance, code) in [("0", 1), ("74%", 1), ("4", 0), ("100%", 0)] {
        let mut server = Serving::start("127.0.0.1:0", &[]);
        let client = holding(&mut server, 4, &["--hold", "1m", "--max-failures", allowance]);
        server.stop();
        let ran = finish(client);
        assert!(
            ran.code == code && ran.out.contains("4 dropped after joining: refused"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_server_past_its_memory_budget_closes_connections() {
    let server = Serving::start("127.0.0.1:0", &["--max-memory", "1"]);
    let ran =
        run(&["connect", &server.address, "--clients", "600", "--hold", "2s", "--timeout", "5s"]);
    assert!(ran.code == 1 && server.stop().contains("over its memory budget"), "{ran:?}");
}

#[test]
fn clients_that_get_no_socket_are_tallied_and_the_others_close() {
    let server = Serving::start("127.0.0.1:0", &[]);
    let connect = ["connect", &server.address, "--clients", "30", "--json"];
    let ran = finish(limited("ulimit -n 16", &connect).spawn().unwrap());
    let result = &ran.rows()[0];
    let joined = result["joined"].as_u64().unwrap();
    let cause = "cannot open a socket: Too many open files (os error 24)";
    assert!(ran.code == 1 && joined > 0 && result["failures"][cause] == 30 - joined, "{ran:?}");
    assert_eq!(server.stop().matches("left: closed by the peer").count() as u64, joined);
}

#[test]
fn a_recording_that_cannot_grow_ends_the_run_in_good_order() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("full.pcapng").to_str().unwrap().to_owned();
    // With its signal ignored, a limit on file size fails a write as a full disk does.
    let full = "trap '' XFSZ; ulimit -f 16";

    let server = Serving::start("127.0.0.1:0", &[]);
    let connect = ["connect", &server.address, "--clients", "2", "--hold", "1m", "--record", &file];
    let ran = finish(limited(full, &connect).spawn().unwrap());
    assert!(ran.code == 2 && ran.out.starts_with("2 of 2 joined"), "{ran:?}");
    assert!(ran.err.contains(&format!("cannot write {file:?}: File too large")), "{ran:?}");
    assert_eq!(server.stop().matches("left: closed by the peer").count(), 2);

    let server =
        Serving::spawn(limited(full, &["serve", "--listen", "127.0.0.1:0", "--record", &file]));
    let ran = run(&["connect", &server.address, "--clients", "2", "--hold", "1m"]);
    assert!(ran.code == 1 && ran.out.contains("The server is shutting down."), "{ran:?}");
}

#[test]
fn a_killed_client_leaves_a_usable_recording() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("killed.pcapng").to_str().unwrap().to_owned();
    let mut server = Serving::start("127.0.0.1:0", &[]);
    let mut client = holding(&mut server, 1, &["--hold", "1m", "--record", &file]);
    client.kill().unwrap();
    client.wait().unwrap();
    // Each turn is flushed before the next, so all that came before Join is there.
    let ran = run(&["decode", &file, "--verify"]);
    assert!(ran.code == 0 && ran.out.contains("Login"), "{ran:?}");
}
