//! What the command says about itself, and its colours.

use crate::*;

const COMMANDS: [&str; 9] =
    ["demo", "decode", "encode", "explain", "serve", "connect", "ping", "replay", "completions"];

#[test]
fn the_version_is_the_crates() {
    assert_eq!(run(&["--version"]).out, format!("uewire {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_command_has_help_with_an_example() {
    for name in COMMANDS {
        let help = run(&[name, "--help"]).out;
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("uewire {name}")), "{help}");
    }
}

#[test]
fn help_shows_the_placeholder_for_a_number_as_it_is_typed() {
    for args in [&["connect", "-h"][..], &["connect", "--help"], &["help", "connect"]] {
        let help = run(args).out;
        let counts = ["; {n} stands", "which {n} stands", "Player{n} for many"];
        assert_eq!(counts.map(|text| help.matches(text).count()), [1, 1, 2], "{help}");
    }
    for shell in ["zsh", "fish", "powershell"] {
        let script = run(&["completions", shell]).out;
        assert!(script.contains("{n}") && !script.contains('\x1b'), "{shell}");
    }
}

#[test]
fn completions_know_every_command() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = run(&["completions", shell]).out;
        assert!(COMMANDS.iter().all(|name| script.contains(name)), "{shell}");
    }
}

#[test]
fn no_color_switches_colours_off() {
    let has_colour = |no_color| {
        let mut demo = command(&["demo"]);
        demo.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color);
        demo.output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!([has_colour(""), has_colour("1")], [true, false]);
}

#[test]
fn verbose_logs_drops_transitions_and_endings_to_stderr_alone() {
    let server = sockets::Serving::start("127.0.0.1:0", &["--network-version", "5"]);
    let ran = run(&["connect", "-v", &server.address]);
    for line in [
        "handshake Asking -> Responding",
        "login AwaitChallenge -> Ended",
        "close Open -> Flushing",
        "connection ended: versions differ",
    ] {
        assert!(ran.err.contains(&format!("{}: {line}", server.address)), "{ran:?}");
    }

    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (_, client) = socket.recv_from(&mut [0; 2048]).unwrap();
        socket.send_to(&[], client).unwrap();
    });
    let ran = run(&["-v", "connect", &address, "--timeout", "0.5"]);
    assert!(ran.err.contains(&format!("{address}: dropped a datagram (Malformed)")), "{ran:?}");

    let quiet = run(&["demo"]);
    assert!(!quiet.err.contains("->") && run(&["demo", "-v"]).out == quiet.out);
}

#[test]
fn the_release_after_the_last_known_one_is_refused_with_the_nearest_dialect() {
    for engine in ["5.8", "5.8.1,max-packet=512"] {
        let ran = run(&["demo", "--engine", engine]);
        let advice =
            "packet header of 5.8 is unknown, and the nearest dialect is 5.7,net-version=44";
        assert!(ran.code == 2 && ran.err.contains(advice), "{ran:?}");
    }
    assert_eq!(run(&["demo", "--engine", "5.7,net-version=44"]).code, 0);
}

#[test]
#[ignore = "it needs a Git checkout"]
fn a_checkout_with_the_defaults_of_windows_has_the_same_bytes() {
    let root = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    for file in ["fuzz/run", "spec/login.md"] {
        let mut git = Command::new("git");
        git.args(["-c", "core.autocrlf=true", "cat-file", "--filters", &format!("HEAD:{file}")]);
        let bytes = git.current_dir(root).output().unwrap().stdout;
        assert!(bytes.contains(&b'\n') && !bytes.contains(&b'\r'), "{file}");
    }
}
