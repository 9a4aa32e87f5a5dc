//! The protocol's preferences, as the user has typed them.

use std::error::Error;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::str::FromStr;

use uewire_capture::Options;
use uewire_capture::actors::Schemas;
use uewire_codec::schema::{MAX_FILE_BYTES, SchemaFile};

/// The options that the preferences name. One that is wrong is left out, and told of in `problems`.
pub fn options(engine: &str, key: &str, problems: &mut Vec<String>) -> Options {
    let mut options = Options::default();
    options.profile = read("engine", engine, problems, FromStr::from_str);
    options.key = read("key", key, problems, FromStr::from_str);
    options
}

/// The stock classes, and those of the file at `path` if that reads.
pub fn schemas(path: &str, problems: &mut Vec<String>) -> Schemas {
    // Windows puts a copied path in quotes.
    let parse = |path: &str| {
        read_schema(path.trim_matches('"')).map_err(|error| format!("{path}: {error}"))
    };
    read("schema", path, problems, parse).unwrap_or_default()
}

fn read_schema(path: &str) -> Result<Schemas, Box<dyn Error>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Schemas::new(SchemaFile::from_json(&bytes)?, None)?)
}

fn read<T, E: Display>(
    name: &str,
    text: &str,
    problems: &mut Vec<String>,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Option<T> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    parse(text).map_err(|error| problems.push(format!("unreal.{name} is ignored: {error}"))).ok()
}
