//! The files of the repository.

use std::fs;
use std::path::{Path, PathBuf};

pub fn path(from_root: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(from_root)
}

pub fn entries(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The Rust source of all the files under a folder.
pub fn source_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_under(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => {
            fs::read_to_string(path).unwrap()
        }
        Err(_) => String::new(),
    }
}
