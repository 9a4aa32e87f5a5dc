//! What this crate's fuzz targets run. Each check panics when something that must hold does not.

use uewire_codec::schema::SchemaFile;
use uewire_codec::{Datagram, Profile, Side};

use crate::actors::{Interpreter, Schemas, Tracker};
use crate::dialect::{self, Payload};
use crate::explain::Explainer;
use crate::{Decoder, Options, Output, Reader, json, transcript_line};

/// Any file through the reader, the decoder, the explainer and the tracker, under a named profile. Every row
/// verifies, its JSON encodes to its datagram, and so does the codec's own serde form.
pub fn file(data: &[u8]) {
    let Some((&choice, data)) = data.split_first() else { return };
    let profile = ["4.21", "4.18,max-packet=512", "4.22,handler-bits=1", "5.7"]
        [usize::from(choice % 4)]
    .parse()
    .ok();
    decode(data, Options { profile, ..Options::default() });
}

fn survives_serde(datagram: &Datagram<'_>) {
    let text = serde_json::to_string(datagram).expect("every datagram has a form");
    assert_eq!(serde_json::from_str(&text).ok().as_ref(), Some(datagram), "{text}");
}

fn decode(file: &[u8], options: Options) {
    let Ok(reader) = Reader::new(file) else { return };
    let mut decoder = Decoder::new(options);
    let mut explainer = Explainer::default();
    let (mut interpreter, mut tracker) = (Interpreter::default(), Tracker::default());
    let mut lines = Vec::new();
    let mut datagrams = Vec::new();
    let mut sink = |output: Output<'_>| {
        if let Output::Row(row) = output {
            assert_eq!(row.verify(), Ok(()), "{row:?}");
            assert!(!row.summary().contains(char::is_control), "{row:?}");
            row.datagram.iter().for_each(survives_serde);
            datagrams.push((row.cx.sender, row.captured.bytes.clone()));
            json::write_row_with_actors(row, &interpreter.read(row), &mut lines)?;
        }
        for actor in tracker.handle(&output) {
            assert!(!crate::inert::to_text(&actor).contains(char::is_control), "{actor:?}");
        }
        if let Some(report) = explainer.handle(&output) {
            let texts = report.chart.iter().map(|step| &step.what).chain([&report.text]);
            assert!(texts.flat_map(|text| text.chars()).all(|c| !c.is_control()), "{report:?}");
        }
        Ok::<(), std::io::Error>(())
    };
    // Gzip can make much of little.
    let pushed = reader
        .with_icmp_errors()
        .flatten()
        .take(2000)
        .try_for_each(|captured| decoder.push(captured, &mut sink));
    pushed.and_then(|()| decoder.finish(&mut sink)).expect("writing to a Vec cannot fail");

    let draft = SchemaFile::from_json(tracker.draft_schema().to_json().as_bytes());
    draft.and_then(|file| Schemas::new(file, None)).expect("a draft is a valid schema");

    assert!(String::from_utf8_lossy(&lines).chars().all(|c| c == '\n' || !c.is_control()));
    let again =
        json::Datagrams::new(&lines[..], None).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    assert_eq!(
        again.map_err(|error| error.to_string()),
        Ok(datagrams),
        "{}",
        String::from_utf8_lossy(&lines)
    );
}

/// Any text as JSON Lines. What encodes makes a transcript that reads back the same.
pub fn json_lines(data: &[u8]) {
    let Ok(rows) = json::Datagrams::new(data, None) else { return };
    for (sender, bytes) in rows.take(100).map_while(Result::ok) {
        let line = transcript_line(sender, &bytes);
        let read: Vec<_> = Reader::new(line.as_bytes())
            .into_iter()
            .flatten()
            .flatten()
            .map(|captured| (captured.route, captured.bytes))
            .collect();
        assert_eq!(read, [(crate::Route::From(sender), bytes)]);
    }
}

/// Any datagrams, each led by a byte with its length and its sender, through the dialect search.
/// The search keeps to its bound on work, the dialect found prints as a text that parses, and the
/// datagrams go through the decoder under it.
pub fn dialect(mut data: &[u8]) {
    let mut payloads = Vec::new();
    while let Some((&head, rest)) = data.split_first().filter(|_| payloads.len() < 12) {
        let bytes;
        (bytes, data) = rest.split_at(usize::from(head >> 1).min(rest.len()));
        let sender = if head & 1 == 0 { Side::Client } else { Side::Server };
        payloads.push(Payload { sender: Some(sender), bytes, is_cut: false });
    }
    // Half of the inputs come as bare hex does, with no sender marked.
    if payloads.first().is_some_and(|first| first.sender == Some(Side::Server)) {
        payloads.iter_mut().for_each(|payload| payload.sender = None);
    }
    let (found, work) = dialect::search(&payloads, true);
    assert!(work <= dialect::work_bound(payloads.len()), "{work} units of work");
    if let Some(found) = found {
        assert_eq!(found.profile.to_string().parse::<Profile>(), Ok(found.profile));
        let bare: Vec<String> = payloads.iter().map(|payload| hex::encode(payload.bytes)).collect();
        // Without a named profile the decoder searches again, which only the cheap inputs can afford.
        let profile = Some(found.profile).filter(|_| work > 10_000);
        decode(bare.join("\n").as_bytes(), Options { profile, ..Options::default() });
    }
}
