//! Annotated captures.

use crate::*;

#[test]
fn an_annotated_capture_keeps_its_frames_and_gains_comments() {
    let log = login("5.3");
    let mut other = log[0].clone();
    other.server.set_port(53);
    other.bytes = b"not Unreal".to_vec();
    let mixed = [&[other], &log[..]].concat();
    let files = [
        pcapng(&mixed),
        pcap_around(1, &mixed, |it| ethernet(&it)),
        links::rare_pcapng(&mixed),
        transcript(&log).into_bytes(),
    ];
    for file in files {
        let before = read(&file);
        let mut verdicts = Verdicts::default();
        verdicts.add(before.report());
        let mut annotated = Vec::new();
        annotate(|| Ok(&file[..]), Options::default(), verdicts, &mut annotated).unwrap();

        let after = read(&annotated);
        assert_eq!((encode(&after.json), &after.error), (Ok(transcript(&log)), &None));
        assert_eq!(after.contents.udp, before.contents.udp);
        assert!(before.report().client.is_none() || after.json == before.json);
        let text = String::from_utf8_lossy(&annotated);
        assert_eq!(text.matches("uewire conversation 1, ").count(), log.len());
        assert_eq!(text.matches(": Login \"?Name=Player\"").count(), 1);
        assert_eq!(text.matches("uewire verdict on conversation 1 (joined)").count(), 1);
    }
}
