//! Many conversations in one capture.

use std::net::SocketAddr;
use std::time::Duration;

use uewire_capture::explain::{EndingKind, Verdict};
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_proto::WholeBunch;

use crate::*;

/// A player who joins, is sent 100 actors and leaves.
fn visit() -> Vec<Captured> {
    let mut net = network("4.22,handler-bits=1");
    net.run_for(secs(0.3));
    let id = net.servers[0].players()[0];
    for channel in 2..102 {
        let opening = WholeBunch::opening(ChannelIndex(channel), ChannelKind::Actor, BitBuf::new());
        net.servers[0].server.send(id, &opening).unwrap();
    }
    net.run_for(secs(0.2));
    net.clients[0].client.close();
    net.run_for(secs(0.2));
    Reader::new(&pcapng(net.transits())[..]).unwrap().map(Result::unwrap).collect()
}

/// The datagram as the client's copy with this number has it. Each copy is `delay` after the one before.
fn copy_of(original: &Captured, client: SocketAddr, copy: u16, delay: Duration) -> Captured {
    let mut captured = original.clone();
    if let Route::Between(from, to) = &mut captured.route {
        (if *from == client { from } else { to }).set_port(20_000 + copy);
    }
    captured.time = original.time.map(|time| time + delay * copy.into());
    captured
}

/// Checks that `count` copies of a visit, which all run at once, each join and close.
fn assert_all_join_and_close(visit: &[Captured], count: u16) {
    let Route::Between(client, _) = visit[0].route else { panic!("no addresses") };
    let (mut decoder, mut explainer) = (Decoder::new(Options::default()), Explainer::default());
    let mut reports = 0;
    let mut sink = |output: Output<'_>| {
        assert!(!matches!(output, Output::Notice(_)), "{output:?}");
        if let Some(report) = explainer.handle(&output) {
            let ending = report.ending.map(|ending| ending.kind);
            assert_eq!((report.verdict, ending), (Verdict::Joined, Some(EndingKind::Closed)));
            assert_eq!(report.from_client.undecoded + report.from_server.undecoded, 0);
            reports += 1;
        }
        Ok::<(), ()>(())
    };
    for (original, copy) in visit.iter().flat_map(|it| (0..count).map(move |copy| (it, copy))) {
        decoder.push(copy_of(original, client, copy, Duration::from_nanos(1)), &mut sink).unwrap();
    }
    decoder.finish(&mut sink).unwrap();
    assert_eq!(reports, count);
}

#[test]
fn overlapping_conversations_all_get_their_verdict() {
    assert_all_join_and_close(&visit(), 1500);
}

#[test]
fn conversations_that_closed_long_ago_are_not_kept_to_the_end() {
    let visit = visit();
    let Route::Between(client, _) = visit[0].route else { panic!("no addresses") };
    let (mut decoder, mut ended) = (Decoder::new(Options::default()), 0);
    let mut sink = |output: Output<'_>| {
        assert!(!matches!(output, Output::Notice(_)), "{output:?}");
        ended += usize::from(matches!(output, Output::Ended(_)));
        Ok::<(), ()>(())
    };
    for (original, copy) in (0..5000).flat_map(|copy| visit.iter().map(move |it| (it, copy))) {
        decoder.push(copy_of(original, client, copy, secs(1.0)), &mut sink).unwrap();
    }
    assert!(ended > 300, "{ended}");
    assert_eq!(decoder.finish(&mut |_| Ok::<(), ()>(())).unwrap().conversations, 5000);
}

#[test]
#[ignore = "reads ../shared"]
fn a_thousand_real_conversations_that_overlap_all_get_their_verdict() {
    let file = causes::shared("real/4.22-spellbreak.pcap");
    let visit: Vec<_> = Reader::new(&file[..]).unwrap().map(Result::unwrap).collect();
    assert_all_join_and_close(&visit, 1000);
}
