//! The stock classes and inference against the two real games.

use uewire_capture::actors::{Interpreter, Schemas, TypedBlock};
use uewire_capture::{Decoder, Options, Output, Reader};
use uewire_codec::Context;
use uewire_codec::actor::Block;
use uewire_codec::bits::{self, BitBuf};
use uewire_codec::schema::{Property, Type, write_properties};

#[derive(Default)]
struct Tally {
    blocks: usize,
    /// The blocks that were read to their end, each of which encoded to the same bits.
    whole: usize,
    properties: usize,
    fields: usize,
    typed_calls: usize,
}

/// The payload that the typed values of a block encode to.
fn encoded(block: &Block<'_>, typed: &TypedBlock<'_>, cx: &Context) -> BitBuf {
    let properties = Vec::from_iter(typed.properties.iter().map(|it| {
        let ty = match (&it.property.ty, typed.inferred.movement) {
            (Type::Movement(_), Some(precision)) => Type::Movement(precision),
            (ty, _) => ty.clone(),
        };
        (Property::new(it.property.handle, &it.property.name, ty), &it.value)
    }));
    let mut payload = BitBuf::new();
    bits::extend(&mut payload, |out| {
        if block.has_properties && !block.payload.is_empty() {
            write_properties(properties.iter().map(|(it, value)| (it, *value)), out, cx).unwrap();
        }
        for call in &typed.calls {
            let field = match call.rpc.zip(call.parameters.as_ref()) {
                Some((rpc, parameters)) => rpc.encode(parameters, cx).unwrap(),
                None => call.field.clone(),
            };
            field.write(out, typed.inferred.bound.unwrap()).unwrap();
        }
    });
    payload
}

fn tally(name: &str) -> [usize; 5] {
    let mut tally = Tally::default();
    let mut interpreter = Interpreter::new(Schemas::default());
    let mut sink = |output: Output<'_>| {
        let Output::Row(row) = output else { return Ok(()) };
        for bunch in interpreter.read(row) {
            for (block, typed) in bunch.content.unwrap().blocks.iter().zip(&bunch.blocks) {
                tally.blocks += 1;
                tally.properties += typed.properties.len();
                tally.fields += typed.calls.len();
                for call in typed
                    .calls
                    .iter()
                    .filter(|it| it.rpc.is_some_and(|rpc| rpc.parameters.is_some()))
                {
                    assert!(call.parameters.is_some(), "{call:?}");
                    tally.typed_calls += 1;
                }
                if typed.unread == 0 {
                    assert_eq!(encoded(block, typed, &row.cx), block.payload.cursor().as_bits());
                    tally.whole += 1;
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
    [tally.blocks, tally.whole, tally.properties, tally.fields, tally.typed_calls]
}

#[test]
#[ignore = "reads ../shared"]
fn every_real_block_that_is_read_to_its_end_encodes_to_the_same_bits() {
    // The README gives these shares.
    let tallies = [tally("4.22-spellbreak.hex"), tally("5.7-lyra.hex")];
    assert_eq!(tallies, [[1082, 662, 114, 605, 131], [477, 109, 567, 31, 9]]);
}
