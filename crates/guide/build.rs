//! Takes the two programs out of their pages, so that what is run is what is read.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    for name in ["bot", "server"] {
        println!("cargo::rerun-if-changed={name}.md");
        let page = fs::read_to_string(format!("{name}.md"))?;
        let lines = page.lines().skip_while(|line| *line != "```rust").skip(1);
        let code = Vec::from_iter(lines.take_while(|line| *line != "```")).join("\n");
        fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{name}.rs")), code)?;
    }
    Ok(())
}
