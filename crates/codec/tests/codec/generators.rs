//! How often generated values get past the first checks of a user's handler.

use arbitrary::Unstructured;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::generate::{Conversation, InContext};
use uewire_codec::message::{ControlMessage, Login, Message, MessageKind, Messages};
use uewire_codec::url::Url;
use uewire_codec::{Datagram, Side, generate, laws, strategy};

fn sample<S: Strategy>(strategy: S, count: usize) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

fn has_name(login: &Login) -> bool {
    Url::from_options(&login.url.text())
        .is_ok_and(|url| url.option("Name").is_some_and(|name| !name.is_empty()))
}

#[test]
fn about_half_of_all_logins_have_a_name() {
    let logins = strategy::in_context(strategy::profile(), |u, cx| {
        generate::message_of_kind(u, MessageKind::Login, cx)
    });
    let named = sample(logins, 5000)
        .filter(|(_, message)| matches!(&message.body, Message::Login(login) if has_name(login)))
        .count();
    println!("{named} of 5000 Logins have a Name");
    assert!((2000..3000).contains(&named), "{named} of 5000");
}

#[test]
fn a_clients_control_bunches_often_hold_a_hello_or_a_login() {
    let mut firsts = Vec::new();
    for (cx, datagram) in sample(strategy::datagram(strategy::profile()), 5000) {
        let (Side::Client, Datagram::Packet(packet)) = (cx.sender, datagram) else { continue };
        for bunch in packet.bunches().filter(|bunch| bunch.channel == ChannelIndex::CONTROL) {
            let messages = Messages::decode(&bunch.payload, &cx).unwrap_or_default();
            firsts.push(messages.list.first().and_then(|message| message.body.kind()));
        }
    }
    for kind in [MessageKind::Hello, MessageKind::Login] {
        let count = firsts.iter().filter(|&&first| first == Some(kind)).count();
        println!("{count} of {} control bunches hold a {kind}", firsts.len());
        assert!(count * 10 > firsts.len(), "{kind} in {count} of {}", firsts.len());
    }
}

#[test]
fn a_conversation_prints_as_a_transcript() {
    let conversation =
        generate::conversation(&mut Unstructured::new(&[]), &"4.21".parse().unwrap());
    let text = format!("{conversation:#?}");
    let start = format!(
        "# 4.21: Hello Challenge Login Welcome Netspeed Join\nC 01{}04\nS ",
        "00".repeat(23)
    );
    assert!(text.starts_with(&start), "{text}");
    assert_eq!(text.lines().count(), 1 + conversation.datagrams.len());
}

proptest! {
    #![proptest_config(strategy::seeded(500))]

    #[test]
    fn a_plausible_login_has_a_name((cx, login) in strategy::plausible_login(strategy::profile())) {
        prop_assert!(has_name(&login));
        let message = ControlMessage::new(Message::Login(login), &cx.profile);
        laws::messages_survive(&[message].into_iter().collect(), &cx);
    }

    #[test]
    fn a_plausible_message_is_one_of_its_senders((cx, message) in strategy::plausible_message(strategy::profile())) {
        prop_assert_ne!(message.body.kind().unwrap().sender(), Some(cx.sender.peer()));
        laws::messages_survive(&[message].into_iter().collect(), &cx);
    }

    #[test]
    fn arbitrary_gives_plausible_values(data in prop::collection::vec(any::<u8>(), 0..400)) {
        let login: InContext<Login> = Unstructured::new(&data).arbitrary().unwrap();
        prop_assert!(has_name(&login.value));
        let message: InContext<ControlMessage> = Unstructured::new(&data).arbitrary().unwrap();
        prop_assert!(message.value.encode(&message.cx).is_ok());
        let conversation: Conversation = Unstructured::new(&data).arbitrary().unwrap();
        prop_assert_eq!(conversation.messages[0].1.body.kind(), Some(MessageKind::Hello));
    }
}
