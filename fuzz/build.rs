//! Copies the committed inputs into `fuzz/corpus/`, which cargo-fuzz reads and writes and git
//! ignores. With a symlink instead, `cargo fuzz cmin` would delete committed files.

use std::{fs, io, path::Path};

/// Cargo runs this script again when the file is gone, as it is once `fuzz/corpus/` is deleted.
const MARKER: &str = "corpus/.seeded";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../corpus");
    println!("cargo::rerun-if-changed={MARKER}");
    fs::create_dir_all("corpus")?;
    for target in fs::read_dir("../corpus")? {
        let target = target?;
        let copy = Path::new("corpus").join(target.file_name());
        fs::create_dir_all(&copy)?;
        for input in fs::read_dir(target.path())? {
            let input = input?;
            fs::copy(input.path(), copy.join(input.file_name()))?;
        }
    }
    if !Path::new(MARKER).exists() {
        fs::File::create(MARKER)?.set_modified(std::time::UNIX_EPOCH)?;
    }
    Ok(())
}
