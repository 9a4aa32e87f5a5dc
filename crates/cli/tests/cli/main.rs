//! The command, run as a user runs it.

mod actors;
mod captures;
mod check;
#[allow(unused, reason = "these tests need only the server")]
#[path = "../../../sim/examples/plain/endpoints/mod.rs"]
mod endpoints;
mod files;
#[cfg(unix)]
mod load;
mod logs;
mod orders;
mod outputs;
mod secrets;
mod sockets;
mod usage;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn rows(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_uewire"));
    command
        .args(args)
        .env_remove("CLICOLOR_FORCE")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn piped(args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let (mut child, input) = (command(args).spawn().unwrap(), input.as_ref().to_vec());
    let mut stdin = child.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn run(args: &[&str]) -> Ran {
    piped(args, "")
}

/// The file that `demo` records with these arguments.
fn recorded(name: &str, args: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    assert_eq!(run(&[&["demo", "--record", path.to_str().unwrap()], args].concat()).code, 0);
    std::fs::read(path).unwrap()
}
