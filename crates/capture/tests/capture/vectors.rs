//! The test vectors of `spec/vectors/`, against the codec and the reference codec.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::MessageKind;
use uewire_codec::{Context, Datagram};
use uewire_verify::differential;

use crate::{encode, read_as, transcript_line};

struct Vector {
    /// The file and the line.
    place: String,
    row: Value,
    cx: Context,
    bytes: Vec<u8>,
}

fn vectors() -> Vec<Vector> {
    let mut vectors = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../spec/vectors")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "jsonl") {
            continue;
        }
        for (index, line) in fs::read_to_string(&path).unwrap().lines().enumerate() {
            let row: Value = serde_json::from_str(line).unwrap();
            let profile = row["engine"].as_str().unwrap().parse().unwrap();
            vectors.push(Vector {
                place: format!("{}:{}", path.file_name().unwrap().display(), index + 1),
                cx: Context::new(profile, serde_json::from_value(row["from"].clone()).unwrap()),
                bytes: hex::decode(row["hex"].as_str().unwrap()).unwrap(),
                row,
            });
        }
    }
    assert!(vectors.len() >= 150);
    vectors
}

#[test]
fn each_vector_decodes_to_its_row() {
    for Vector { place, row, cx, bytes } in vectors() {
        let mut rows = read_as(transcript_line(cx.sender, &bytes), cx.profile).rows;
        rows[0]["hex"] = hex::encode(&bytes).into();
        assert_eq!(rows, [row], "{place}");
    }
}

#[test]
fn each_vector_encodes_to_its_bytes() {
    for Vector { place, mut row, cx, bytes } in vectors() {
        // Without `hex`, the bytes can come only from the fields.
        if row["kind"] == "packet" || row["kind"] == "handshake" {
            row.as_object_mut().unwrap().remove("hex");
        }
        assert_eq!(
            encode(row.to_string()),
            Ok(transcript_line(cx.sender, &bytes) + "\n"),
            "{place}"
        );
    }
}

/// The codec gives each row's values, so the reference codec does too if the two agree.
#[test]
fn the_reference_codec_reads_each_vector_alike() {
    for Vector { cx, bytes, .. } in vectors() {
        differential::same_datagram(&bytes, &cx);
        let Ok(Datagram::Packet(packet)) = Datagram::decode(&bytes, &cx) else { continue };
        for bunch in packet.bunches().filter(|bunch| bunch.channel == ChannelIndex::CONTROL) {
            differential::same_messages(&bunch.payload, &cx);
        }
    }
}

#[test]
fn the_vectors_cover_every_message_step_and_refusal() {
    let mut seen = BTreeSet::new();
    for Vector { row, cx, bytes, .. } in vectors() {
        let types =
            row["messages"].as_array().into_iter().flatten().map(|message| &message["type"]);
        let names = types.chain([&row["kind"], &row["step"]]).filter_map(Value::as_str);
        seen.extend(names.map(String::from));
        if let Err(error) = Datagram::decode(&bytes, &cx) {
            seen.extend(format!("{:?}", error.fault).split([' ', '(']).next().map(String::from));
        }
    }
    let others = "Raw handshake packet opaque undecoded \
        initial challenge response ack restart_request restart_response version_upgrade \
        Truncated Overrun TooLarge Overlong Unterminated WrongMagic HandshakeSize Undefined";
    let wanted = MessageKind::ALL.iter().map(|kind| kind.name()).chain(others.split_whitespace());
    assert_eq!(wanted.filter(|&name| !seen.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
