//! The protocol's preferences, as the user has typed them.

use std::fmt::Display;
use std::str::FromStr;

use uewire_capture::Options;

/// The options that the preferences name. One that is wrong is left out, and told of in `problems`.
pub fn options(engine: &str, key: &str, problems: &mut Vec<String>) -> Options {
    let mut options = Options::default();
    options.profile = read("engine", engine, problems, FromStr::from_str);
    options.key = read("key", key, problems, FromStr::from_str);
    options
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
