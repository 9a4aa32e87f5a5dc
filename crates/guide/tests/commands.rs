//! Runs the commands of each guide, and looks in their output for the lines that the guide shows.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;

fn lines_of<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.filter(|block| block.0 == language).flat_map(|block| block.1.lines()).collect()
}

fn follow(page: &str) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_server")).parent().unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("target")).unwrap();
    std::os::unix::fs::symlink(binaries, folder.path().join("target/debug")).unwrap();
    let mut script = lines_of(page, "sh");
    script.retain(|line| *line != "cargo build -p uewire-guide");
    let script = format!("trap 'kill $(jobs -p) || true' EXIT\n{}", script.join("\n"));
    let output = Command::new("bash")
        .args(["-e", "-c", &script])
        .current_dir(&folder)
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{out}{err}");
    for line in lines_of(page, "text") {
        assert!(out.contains(line), "{line:?} is not in {out}");
    }
}

macro_rules! guides {
    ($($name:ident: $page:literal),*) => {$(
        #[test]
        #[ignore = "needs the command, which --workspace builds"]
        fn $name() {
            follow(include_str!(concat!("../", $page)));
        }
    )*};
}

guides!(no_login: "no-login.md", capture: "capture.md", bot: "bot.md", server: "server.md", testing: "testing.md");
