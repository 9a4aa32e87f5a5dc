use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use uewire_codec::message::{MessageKind, Messages};
use uewire_codec::{Datagram, generate, laws, strategy};

proptest! {
    #![proptest_config(strategy::seeded(1500))]

    #[test]
    fn generated_values_encode_and_decode_to_themselves(
        (cx, datagram) in strategy::datagram(strategy::profile()),
        (message_cx, messages) in strategy::messages(strategy::profile()),
        (actor_cx, bunch) in strategy::in_context(strategy::profile(), generate::actor_bunch),
        url in strategy::url(),
    ) {
        prop_assert!(laws::datagram_bytes_survive(&laws::datagram_survives(&datagram, &cx), &cx));
        prop_assert!(laws::message_bits_survive(&laws::messages_survive(&messages, &message_cx), &message_cx));
        laws::actor_bunch_survives(&bunch, &actor_cx);
        laws::url_survives(&url);
    }

    #[test]
    fn datagrams_survive_serde((_, datagram) in strategy::datagram(strategy::profile())) {
        let json = serde_json::to_string(&datagram).unwrap();
        prop_assert_eq!(serde_json::from_str::<Datagram<'_>>(&json).unwrap(), datagram);
    }

    #[test]
    fn messages_survive_serde((_, messages) in strategy::messages(strategy::profile())) {
        let json = serde_json::to_string(&messages).unwrap();
        prop_assert_eq!(serde_json::from_str::<Messages>(&json).unwrap(), messages);
    }

    #[test]
    fn reading_a_datagram_allocates_nothing((cx, datagram) in strategy::datagram(strategy::profile())) {
        let bytes = laws::datagram_survives(&datagram, &cx);
        let payload_bits = |datagram: &Datagram<'_>| match datagram {
            Datagram::Packet(packet) => packet.bunches().map(|bunch| bunch.payload.len() + 1).sum(),
            _ => 0,
        };
        let mut walked = 0;
        let counted = allocation_counter::measure(|| walked = payload_bits(&Datagram::decode(&bytes, &cx).unwrap()));
        prop_assert_eq!((counted.count_total, walked), (0, payload_bits(&datagram)));
    }
}

fn sample<T: std::fmt::Debug>(strategy: impl Strategy<Value = T>) -> String {
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    (0..4000).map(|_| format!("{:?}", strategy.new_tree(&mut runner).unwrap().current())).collect()
}

#[test]
fn the_generators_reach_every_variant() {
    let text = sample(strategy::in_context(strategy::profile(), generate::messages))
        + &sample(strategy::datagram(strategy::profile()));
    let words: BTreeSet<&str> = text.split(|c: char| !c.is_alphanumeric()).collect();
    let variants = "Raw Sized Empty Packed Text Account Number Named Latin1 Utf16 Utf8 Flag U8 U16 U32 U64 I32 String Guid PlayerId \
        Handshake Packet Opaque Initial Challenge Response Ack RestartRequest RestartResponse VersionUpgrade F32 F64 \
        InlineAck Rate Clock Absent Requested Millis Control Actor Voice Type Name Hardcoded Partial";
    let wanted = variants.split_whitespace().chain(MessageKind::ALL.iter().map(|kind| kind.name()));
    assert_eq!(wanted.filter(|word| !words.contains(word)).collect::<Vec<_>>(), [""; 0]);
}
