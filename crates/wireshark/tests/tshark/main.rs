//! The installed plugin, run in tshark on files. `check` installs it and runs these tests.

mod own;
mod shared;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;
use uewire_capture::actors::Interpreter;
use uewire_capture::{Decoder, Options, Output, Reader, json};

/// What tshark prints for a file, to stdout and to stderr.
fn run(file: impl AsRef<Path>, args: &[&str]) -> (String, String) {
    let program = std::env::var_os("TSHARK").unwrap_or("tshark".into());
    let output = Command::new(program).arg("-nr").arg(file.as_ref()).args(args).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "tshark {args:?}: {err}");
    (out, err)
}

fn tshark(file: impl AsRef<Path>, args: &[&str]) -> String {
    let (out, err) = run(file, args);
    assert!(!err.contains("Lua") && !out.contains("Lua Error"), "{err}{out}");
    out
}

/// A line for each frame that passes `filter`, with these fields.
fn select(file: impl AsRef<Path>, args: &[&str], filter: &str, fields: &[&str]) -> Vec<String> {
    let mut args = [args, &["-Y", filter, "-T", "fields"]].concat();
    args.extend(fields.iter().flat_map(|field| ["-e", field]));
    tshark(file, &args).lines().map(String::from).collect()
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// The rows of `uewire decode --json --actors`.
fn decode(file: &[u8]) -> Vec<Value> {
    let mut interpreter = Interpreter::default();
    let mut lines = Vec::new();
    let mut sink = |output: Output<'_>| match output {
        Output::Row(row) => json::write_row_with_actors(row, &interpreter.read(row), &mut lines),
        _ => Ok(()),
    };
    let mut decoder = Decoder::new(Options::default());
    for captured in Reader::new(file).unwrap() {
        decoder.push(captured.unwrap(), &mut sink).unwrap();
    }
    decoder.finish(&mut sink).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

/// Each field that is compared, and the keys that lead to its values in a row.
const COMPARED: [(&str, &[&str]); 24] = [
    ("unreal.from", &["from"]),
    ("unreal.handshake", &["step"]),
    ("unreal.handshake.cookie", &["cookie"]),
    ("unreal.handshake.network_version", &["network_version"]),
    ("unreal.seq", &["seq"]),
    ("unreal.channel", &["bunches", "channel"]),
    ("unreal.bunch.reliable", &["bunches", "reliable"]),
    ("unreal.bunch.reliable_seq", &["bunches", "reliable_seq"]),
    ("unreal.bunch.partial", &["bunches", "partial"]),
    ("unreal.bunch.bits", &["bunches", "bits"]),
    ("unreal.message", &["messages", "type"]),
    ("unreal.message.url", &["messages", "url"]),
    ("unreal.message.map", &["messages", "map"]),
    ("unreal.message.rate", &["messages", "rate"]),
    ("unreal.message.network_version", &["messages", "network_version"]),
    ("unreal.opening.actor", &["actors", "opening", "actor"]),
    ("unreal.block.has_properties", &["actors", "blocks", "has_properties"]),
    ("unreal.class", &["actors", "blocks", "class"]),
    ("unreal.property", &["actors", "blocks", "properties", "name"]),
    ("unreal.property.handle", &["actors", "blocks", "properties", "handle"]),
    ("unreal.rpc.index", &["actors", "blocks", "rpcs", "index"]),
    ("unreal.rpc", &["actors", "blocks", "rpcs", "name"]),
    ("unreal.unlisted", &["no such key"]),
    ("_ws.lua.error", &["no such key"]),
];

/// The values under these keys, through any lists, as tshark prints them.
fn values(json: &Value, keys: &[&str]) -> Vec<String> {
    match (json, keys) {
        (Value::Array(list), _) => list.iter().flat_map(|item| values(item, keys)).collect(),
        (Value::Null, _) => Vec::new(),
        (_, [key, rest @ ..]) => values(&json[key], rest),
        (Value::String(text), []) => vec![text.clone()],
        (Value::Bool(flag), []) => vec![u8::from(*flag).to_string()],
        (_, []) => vec![json.to_string()],
    }
}

/// How the plugin's reading of a file differs from that of `decode`.
#[derive(Debug, Default, PartialEq, Eq)]
struct Differences {
    /// The frames that passed before their flow could be recognized.
    late: Vec<u64>,
    /// The frames that have other values, each with the first such field.
    other: Vec<(u64, &'static str)>,
}

/// Compares the plugin with `decode`, once one pass and two have been seen to agree.
fn differences(file: &[u8], args: &[&str]) -> Differences {
    let names = COMPARED.map(|(name, _)| name);
    let fields =
        [&["frame.number", "unreal.earlier"], &names[..], &["unreal.engine", "_ws.col.Info"]]
            .concat();
    let path = saved(file);
    let lines = select(&path, args, "unreal", &fields);
    assert_eq!(select(&path, &[args, &["-2"]].concat(), "unreal", &fields), lines, "two passes");

    let rows = decode(file);
    let mut rows: BTreeMap<u64, &Value> =
        rows.iter().map(|row| (row["frame"].as_u64().unwrap(), row)).collect();
    let mut found = Differences::default();
    for line in lines {
        // From 4.2 on, tshark spells its booleans out.
        let line = line.replace("True", "1").replace("False", "0");
        let columns: Vec<&str> = line.split('\t').collect();
        let frame = columns[0].parse().unwrap();
        for earlier in columns[1].split_terminator(',').map(|it| it.parse().unwrap()) {
            rows.remove(&earlier);
            found.late.push(earlier);
        }
        let row = rows.remove(&frame).unwrap_or(&Value::Null);
        let mut pairs = COMPARED.iter().zip(&columns[2..]);
        let wrong = pairs.find(|((_, keys), shown)| values(row, keys).join(",") != **shown);
        found.other.extend(wrong.map(|((name, _), _)| (frame, *name)));
    }
    found.other.extend(rows.into_keys().map(|frame| (frame, "unreal")));
    found
}
