//! No command replaces a file before it has succeeded.

use std::fs;
use std::net::UdpSocket;
use std::path::PathBuf;

use crate::sockets::Serving;
use crate::*;

const OLD: &[u8] = b"the only copy\n";

/// A folder with one file that a command is told to write.
struct Target {
    folder: tempfile::TempDir,
    path: String,
}

impl Target {
    fn holding(contents: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out").to_str().unwrap().to_owned();
        fs::write(&path, contents).unwrap();
        Self { folder, path }
    }

    fn beside(&self, name: &str) -> String {
        PathBuf::from(&self.path).with_file_name(name).to_str().unwrap().into()
    }

    fn contents(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    fn is_alone(&self) -> bool {
        self.folder.path().read_dir().unwrap().count() == 1
    }
}

fn rows() -> String {
    piped(&["decode", "-", "--json"], recorded("a.hex", &[])).out
}

#[test]
fn a_pipeline_may_write_the_file_that_it_reads() {
    let transcript = recorded("a.hex", &[]);
    let target = Target::holding(&transcript);
    // The writer starts first, as it may in a shell.
    let mut encode = command(&["encode", "-", "-o", &target.path]).spawn().unwrap();
    let decode =
        command(&["decode", &target.path, "--json"]).stdout(encode.stdin.take().unwrap()).status();
    assert!(decode.unwrap().success() && encode.wait().unwrap().success());
    assert!(target.contents() == transcript && target.is_alone());
}

#[test]
fn a_pipeline_does_not_replace_a_file_with_the_part_before_a_typing_error() {
    let transcript = [&recorded("a.hex", &[])[..], b"C 0g\nC 07\n"].concat();
    let target = Target::holding(&transcript);
    let decoded = run(&["decode", &target.path, "--json"]);
    assert_eq!((decoded.code, decoded.rows().len()), (2, rows().lines().count()));
    let encoded = piped(&["encode", "-", "-o", &target.path], decoded.out);
    assert!(encoded.code == 2 && encoded.err.contains("'g' is not a hex digit"), "{encoded:?}");
    assert_eq!(target.contents(), transcript);
}

#[test]
fn annotating_onto_a_hard_link_of_the_input_leaves_the_input_whole() {
    let capture = recorded("a.pcapng", &[]);
    let target = Target::holding(&capture);
    let link = target.beside("link");
    fs::hard_link(&target.path, &link).unwrap();
    assert_eq!(run(&["annotate", &target.path, "-o", &link]).code, 0);
    assert!(target.contents() == capture && fs::read(link).unwrap().len() > capture.len());
}

#[test]
fn a_command_that_fails_leaves_the_old_file_whole() {
    let target = Target::holding(OLD);
    let (out, capture) = (target.path.as_str(), recorded("a.pcapng", &[]));
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = silent.local_addr().unwrap().to_string();
    let bad_rows = rows() + "{\"from\":";
    for (args, input, code) in [
        (&["encode", "-", "-o", out][..], &b""[..], 2),
        (&["encode", "-", "-o", out], bad_rows.as_bytes(), 2),
        (&["encode", "no such file", "-o", out], b"", 2),
        (&["annotate", "-", "-o", out], &capture[..capture.len() - 5], 1),
        (&["annotate", "-", "-o", out, "--redact"], b"C 0g", 2),
        (&["serve", "--listen", &taken, "--strict-port", "--record", out], b"", 2),
        (&["demo", "--features", "iris", "--record", out], b"", 2),
        (&["check", &taken, "--junit", out], b"", 2),
        (&["check", &taken, "--record", out], b"", 2),
    ] {
        let ran = piped(args, input);
        assert_eq!(
            (ran.code, &target.contents()[..], target.is_alone()),
            (code, OLD, true),
            "{args:?}: {ran:?}"
        );
    }
}

#[test]
fn what_was_read_of_a_cut_capture_is_saved_if_it_replaces_nothing() {
    let (target, capture) = (Target::holding(OLD), recorded("a.pcapng", &[]));
    let new = target.beside("new");
    assert_eq!(piped(&["annotate", "-", "-o", &new], &capture[..capture.len() - 5]).code, 1);
    assert!(run(&["decode", &new, "--brief"]).out.contains("Login"));
}

#[test]
fn a_server_that_is_killed_before_any_datagram_has_replaced_nothing() {
    let target = Target::holding(OLD);
    drop(Serving::start("127.0.0.1:0", &["--record", &target.path]));
    assert!(target.contents() == OLD && target.is_alone());
}

#[test]
#[cfg(unix)]
fn a_command_that_is_stopped_while_it_reads_leaves_the_old_file_whole() {
    // Each is more than a pipe holds, so the command is at work when the signal comes.
    let inputs = [
        ("encode", rows().repeat(40).into_bytes()),
        ("annotate", recorded("a.pcapng", &[]).repeat(200)),
    ];
    for ((name, input), signal) in
        inputs.iter().flat_map(|it| ["-KILL", "-INT", "-TERM"].map(|signal| (it, signal)))
    {
        let target = Target::holding(OLD);
        let mut child = command(&[name, "-", "-o", &target.path]).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input).unwrap();
        assert!(
            Command::new("kill")
                .args([signal, &child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        assert!(!child.wait_with_output().unwrap().status.success(), "{name} {signal}");
        assert_eq!(target.contents(), OLD, "{name} {signal}");
    }
}

#[test]
#[cfg(unix)]
fn a_command_that_is_killed_in_its_first_write_leaves_the_old_file_whole() {
    let target = Target::holding(OLD);
    let (out, json, capture) =
        (target.path.as_str(), target.beside("rows"), target.beside("capture"));
    fs::write(&json, rows()).unwrap();
    fs::write(&capture, recorded("a.pcapng", &[])).unwrap();
    let server = Serving::start("127.0.0.1:0", &[]);
    // With no room for any file, the system kills a process that writes to one.
    let limited = |args: &[&str]| {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            r#"ulimit -c 0; ulimit -f 0; exec "$0" "$@""#,
            env!("CARGO_BIN_EXE_uewire"),
        ]);
        shell.args(args).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    };
    for args in [
        &["encode", &json, "-o", out][..],
        &["annotate", &capture, "-o", out],
        &["annotate", &capture, "-o", out, "--redact"],
        &["demo", "--record", out],
        &["connect", &server.address, "--record", out],
        &["check", &server.address, "--case", "initial_repeated", "--junit", out],
    ] {
        let output = limited(args).output().unwrap();
        assert_eq!(
            (output.status.code(), &target.contents()[..]),
            (None, OLD),
            "{args:?}: {output:?}"
        );
    }
    let recording = Serving::spawn(limited(&["serve", "--listen", "127.0.0.1:0", "--record", out]));
    assert_eq!(run(&["connect", &recording.address, "--timeout", "1s"]).code, 1);
    assert_eq!(target.contents(), OLD);
}

#[test]
#[cfg(target_os = "linux")]
fn a_device_is_written_directly_and_its_errors_count() {
    assert_eq!(
        piped(&["encode", "-", "-o", "/dev/stdout"], rows()).out.as_bytes(),
        recorded("a.hex", &[])
    );
    let full = piped(&["encode", "-", "-o", "/dev/full"], rows());
    assert!(full.code == 2 && full.err.contains("cannot write \"/dev/full\""), "{full:?}");
}
