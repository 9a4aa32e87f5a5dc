use std::io::{BufRead, BufReader, Read};

use crate::*;

#[test]
fn the_demo_joins_and_repeats_itself_for_a_seed() {
    let demo = |seed| run(&["demo", "--loss", "0.3", "--seed", seed, "--engine", "5.7"]);
    let ran = demo("3");
    assert!(
        ran.code == 0
            && ran.out.contains("  lost\n")
            && ran.out.lines().last().unwrap().starts_with("joined after")
    );
    let screen: Vec<&str> = ran.out.lines().rev().take(40).collect();
    for step in ["├──────▶│   Hello", "│◀──────┤   Welcome", "Join"]
    {
        assert!(screen.iter().any(|line| line.contains(step)), "{screen:#?}");
    }
    assert!(ran.out == demo("3").out && ran.out != demo("4").out);
    assert_eq!(run(&["demo", "--loss", "1"]).code, 1);
}

#[test]
fn the_tree_gives_each_field_its_bits() {
    let ran = run(&["decode", "--hex", &format!("01{}04", "00".repeat(23))]);
    assert!(
        ran.out.contains("#1  client → server  handshake initial  25 bytes")
            && ran.out.contains("     2-33  timestamp           0.0\n"),
        "{ran:?}"
    );
}

#[test]
fn a_recording_is_explained_in_either_format() {
    for name in ["login.hex", "login.pcapng"] {
        let file = recorded(name, &["--engine", "5.1"]);
        assert!(piped(&["explain", "-"], &file).out.contains("dialect 5.1\n"));
        assert_eq!(piped(&["explain", "-", "--json"], &file).rows()[0]["verdict"], "joined");
    }
}

#[test]
fn exit_codes_follow_the_contract() {
    let (text, pcap) =
        (String::from_utf8(recorded("a.hex", &[])).unwrap(), recorded("a.pcapng", &[]));
    let bad = piped(&["decode", "-", "--json"], format!("C 00\n{text}"));
    assert_eq!(
        (bad.code, bad.rows().len(), bad.err.as_str()),
        (
            1,
            text.lines().count() + 1,
            "uewire: datagram 1: datagram, terminator at bit 1: no terminator bit\n"
        )
    );
    for (args, input, code, said) in [
        (&["explain", "-"][..], format!("C 00\n{text}").as_bytes(), 0, ""),
        (&["decode", "-"], &pcap[..pcap.len() - 5], 1, "cut short after frame"),
        (&["decode", "-"], b"C 47414d45\nS 47414d45", 1, "No dialect fits. Tried: every release"),
        (&["decode", "-"], b"", 1, "no Unreal traffic"),
        (&["decode", "-", "--port", "1"], &pcap, 1, "on port 1"),
        (&["explain", "-", "--conversation", "2"], &pcap, 1, "the file has 1"),
        (&["decode", "-"], b"C 0g", 2, "line 1"),
        (&["decode", "no such file"], b"", 2, "cannot open"),
        (&["decode", "-", "--engine", "6.0"], b"", 2, "not a release"),
        (&["encode", "-"], b"\n{", 2, "line 2"),
        (&["connect", "?Name=Ann"], b"", 2, "names no host"),
        (&["replay", "-"], b"uewire-scenario 1\n{}\n{\"flush\":9}", 0, ""),
        (&["replay", "-"], b"uewire-scenario 4\n{}", 2, "line 1"),
        (&["replay", "-"], b"uewire-scenario 1\n{}\n\n{\"jump\":9}", 2, "line 4"),
        (&["completions", "bash"], b"", 0, ""),
    ] {
        let ran = piped(args, input);
        assert!(ran.code == code && ran.err.contains(said), "{args:?}: {ran:?}");
    }
}

#[test]
fn text_from_the_wire_never_reaches_the_terminal() {
    let json = piped(&["decode", "-", "--json"], recorded("a.hex", &[]))
        .out
        .replace("Player", r"\u001b[2J\u009b\u0007\r\u202e\u007f");
    let text = piped(&["encode", "-"], json).out;
    for args in [
        &["decode", "-"][..],
        &["decode", "-", "--json"],
        &["explain", "-"],
        &["explain", "-", "--json"],
    ] {
        // Forced colour turns off the stripping of styles, which must not be what protects.
        let mut child = command(args).env("CLICOLOR_FORCE", "1").spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        let out = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(
            out.contains("[2J")
                && !out.contains("\x1b[2J")
                && !out.contains(['\u{9b}', '\x07', '\r', '\u{202e}', '\x7f']),
            "{args:?}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let text = recorded("a.hex", &[]).repeat(200);
    for args in [&["decode", "-"][..], &["decode", "-", "--json"]] {
        let mut child = command(args).spawn().unwrap();
        drop(child.stdout.take());
        _ = child.stdin.take().unwrap().write_all(&text);
        let mut err = String::new();
        child.stderr.take().unwrap().read_to_string(&mut err).unwrap();
        assert_eq!((child.wait().unwrap().code(), err.as_str()), (Some(0), ""));
    }
}

#[test]
fn k11_each_command_answers_while_its_pipe_stays_open() {
    let text = recorded("a.hex", &[]);
    let json = piped(&["decode", "-", "--json"], &text).out.into_bytes();
    for (args, input, awaited) in [
        (&["decode", "-", "--json"][..], &text, "\"Join\""),
        (&["decode", "-", "--brief", "--engine", "4.21"], &text, "Join"),
        (&["explain", "-", "--json"], &recorded("a.pcapng", &[]), "\"verdict\":\"joined\""),
        (&["encode", "-"], &json, std::str::from_utf8(&text).unwrap().lines().last().unwrap()),
    ] {
        let mut child = command(args).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input).unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let awaited = awaited.to_string();
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .filter(|line| line.contains(&awaited))
                .for_each(|_| _ = sender.send(()));
        });
        // The limit only keeps a failure from hanging.
        let answer = receiver.recv_timeout(std::time::Duration::from_secs(60));
        drop(stdin);
        assert!(child.wait().unwrap().success() && answer.is_ok(), "{args:?}");
    }
}

#[cfg(unix)]
#[test]
fn k11_an_interrupt_ends_the_input_and_loses_nothing() {
    let mut child = command(&["explain", "-", "--table"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(&recorded("a.hex", &[])).unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    assert!(
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    let mut rest = String::new();
    stdout.read_to_string(&mut rest).unwrap();
    assert!(
        child.wait().unwrap().success() && rest.ends_with("1  in all\n    1  joined\n"),
        "{rest}"
    );
}

#[test]
fn short_views_have_a_line_for_each_datagram_or_conversation() {
    let text = recorded("a.hex", &[]);
    let brief = piped(&["decode", "-", "--brief"], &text).out;
    assert_eq!(brief.lines().count(), text.iter().filter(|&&byte| byte == b'\n').count());
    let filtered = piped(&["decode", "-", "--brief", "--message", "login,NMT_Welcome"], &text).out;
    assert_eq!(filtered.lines().collect::<Vec<_>>(), brief.lines().collect::<Vec<_>>()[6..8]);
    assert!(
        filtered.contains("C→S") && filtered.contains(": Login \"/Engine/Maps/Entry?Name=Player\"")
    );

    let json = piped(&["decode", "-", "--json"], recorded("a.pcapng", &[])).out;
    let renumbered = |number: u32, rows: usize| {
        let rows = json.lines().take(rows).map(|row| {
            row.replace("\"conversation\":1", &format!("\"conversation\":{number}")) + "\n"
        });
        rows.collect::<String>()
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("three.pcapng");
    let path = path.to_str().unwrap();
    assert_eq!(
        piped(&["encode", "-", "-o", path], json.clone() + &renumbered(2, 99) + &renumbered(3, 6))
            .code,
        0
    );
    let table = run(&["explain", path, "--table"]).out;
    assert!(
        table.lines().count() == 8 && table.ends_with("    2  joined\n    1  unfinished\n"),
        "{table}"
    );

    assert_eq!(run(&["annotate", path, "-o", path]).code, 2);
    let noted = folder.path().join("noted.pcapng");
    assert_eq!(run(&["annotate", path, "-o", noted.to_str().unwrap()]).code, 0);
    assert_eq!(run(&["explain", noted.to_str().unwrap(), "--table"]).out, table);
}

#[test]
#[cfg(target_os = "linux")]
fn the_tree_is_written_in_large_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("logins.hex");
    std::fs::write(&path, recorded("login.hex", &[]).repeat(50)).unwrap();
    // A shell's counters include those of the children that it has waited for.
    let script = r#""$0" decode --engine 4.21 "$1"; cat /proc/$$/io >&2"#;
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_uewire")]).arg(path).output().unwrap();
    let counters = String::from_utf8(output.stderr).unwrap();
    let writes = counters.lines().find_map(|line| line.strip_prefix("syscw: ")).unwrap();
    let bytes_per_write = output.stdout.len() / writes.parse::<usize>().unwrap();
    assert!(bytes_per_write > 8192, "{bytes_per_write} bytes a write");
}
