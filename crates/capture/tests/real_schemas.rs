//! The stock classes against the two real games.

use std::collections::{BTreeSet, HashMap};

use uewire_capture::{Decoder, Options, Output, Reader};
use uewire_codec::actor::Target;
use uewire_codec::laws;
use uewire_codec::schema::{Entry, ReadError, Schema, SchemaFile};

/// Each game's subclasses, with no entry of their own. Any other actor is read as an `Actor`.
const SUBCLASSES: &str = r#"{"uewire-schema": 1, "classes": {
  "PlayerController_Versus_BP_C": {"parent": "PlayerController"},
  "PlayerCharacter_BP_C": {"parent": "Character"},
  "BP_CapturePlayerState_C": {"parent": "PlayerState"},
  "BP_Capture_GameState_C": {"parent": "GameStateBase"},
  "LyraPlayerController": {"parent": "PlayerController", "bound": 96},
  "B_Hero_ShooterMannequin_C": {"parent": "Character"},
  "LyraPlayerState": {"parent": "PlayerState"},
  "LyraGameState": {"parent": "GameStateBase"}
}}"#;

#[derive(Debug, Default, PartialEq)]
struct Tally {
    blocks: usize,
    /// The blocks that were read to their end, each of which encoded to the same bits.
    whole: usize,
    properties: usize,
    typed_calls: usize,
    /// The blocks and calls whose bits do not fit their stock types.
    misread: usize,
    players: BTreeSet<String>,
}

fn tally(name: &str, profile: &str) -> Tally {
    let file = SchemaFile::from_json(SUBCLASSES.as_bytes()).unwrap();
    let schema = Schema::stock(&profile.parse().unwrap()).with(&file).unwrap();
    let mut tally = Tally::default();
    let mut classes = HashMap::new();
    let mut sink = |output: Output<'_>| {
        let Output::Row(row) = output else { return Ok(()) };
        for bunch in row.actor_bunches() {
            let content = bunch.frame(&row.cx).unwrap();
            if let Some(opening) = &content.opening {
                let archetype = opening.archetype.as_ref();
                let path = archetype.and_then(|object| row.names.package_map().path(object));
                let class = path.and_then(|path| schema.class(&path)).or(schema.class("Actor"));
                classes.insert(bunch.channel, class.unwrap());
            }
            tally.blocks += content.blocks.len();
            let class = classes[&bunch.channel];
            for block in content.blocks.iter().filter(|block| block.target == Target::Actor) {
                tally.whole += usize::from(laws::block_survives(class, block, &row.cx));
                for entry in class.read(block, &row.cx) {
                    match entry {
                        Ok(Entry::Property(property, value)) => {
                            tally.properties += 1;
                            if property.name == "PlayerNamePrivate" {
                                tally.players.extend(value.text());
                            }
                        }
                        Ok(Entry::Field(Some(rpc), field)) => match rpc.decode(&field, &row.cx) {
                            Ok(_) => tally.typed_calls += 1,
                            Err(error) => tally.misread += usize::from(is_misread(error)),
                        },
                        Ok(Entry::Field(None, _)) => {}
                        Err(error) => tally.misread += usize::from(is_misread(error)),
                    }
                }
            }
        }
        Ok::<(), std::io::Error>(())
    };
    let path = format!("{}/../../../shared/captures/real/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut decoder = Decoder::new(Options::default());
    for captured in Reader::new(&std::fs::read(path).unwrap()[..]).unwrap() {
        decoder.push(captured.unwrap(), &mut sink).unwrap();
    }
    decoder.finish(&mut sink).unwrap();
    println!("{name}: {tally:?}");
    tally
}

fn is_misread(error: ReadError) -> bool {
    matches!(error, ReadError::Decode(_))
}

#[test]
#[ignore = "reads ../shared"]
fn every_real_block_that_the_stock_classes_read_encodes_to_the_same_bits() {
    let old = tally("4.22-spellbreak.hex", "4.22");
    let new = tally("5.7-lyra.hex", "5.7");
    // The README gives these shares.
    assert_eq!((old.blocks, old.whole, old.misread), (1082, 167, 0));
    assert_eq!((new.blocks, new.whole, new.misread), (477, 70, 0));
    assert_eq!([old.typed_calls, new.typed_calls], [131, 9]);
    assert_eq!(Vec::from_iter(&new.players), ["Bottington", "Eliza", "Manny", "Player"]);
}
