//! The source of `uewire-proto` against its layers.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The text of a file, or of all the files under a folder.
fn text(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// A module's code without its comments, whose links may point anywhere.
fn code(module: &str) -> String {
    let folder = root().join("crates/proto/src").join(module);
    let source = text(&if folder.is_dir() { folder } else { folder.with_extension("rs") });
    source.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn each_module_imports_only_from_those_declared_before_it() {
    let lib = text(&root().join("crates/proto/src/lib.rs"));
    let declared =
        lib.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let modules = Vec::from_iter(declared.map(|name| name.trim_end_matches(';')));
    // The topmost is written against the public API, as an application would be.
    let (top, layers) = modules.split_last().unwrap();
    assert_eq!(*top, "player");
    for (place, module) in layers.iter().enumerate() {
        for path in code(module).split("crate::").skip(1) {
            let target = path.split([':', ';']).next().unwrap();
            assert!(layers[..=place].contains(&target), "{module} imports crate::{target}");
        }
    }
}

#[test]
fn the_transport_names_no_message_and_no_login() {
    let code = code("transport");
    for word in ["message", "Message", "login", "Login", "Hello", "Join", "EncryptionAck", "Stage"]
    {
        assert!(!code.contains(word), "the transport names {word}");
    }
}
