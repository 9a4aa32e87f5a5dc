//! `serve` and `connect` under a key, and what their logs and results must not show.

use std::net::{SocketAddr, UdpSocket};

use uewire_codec::actor::{FieldIndex, NetField};
use uewire_codec::message::{ControlMessage, Message};
use uewire_codec::packet::Record;
use uewire_codec::primitive::{Name, NetString};
use uewire_codec::{Context, Datagram, NetworkVersion, Profile, Side};
use uewire_net::{Driver, now};
use uewire_proto::player::{ClientPlayerEvent, PlayerClient, PlayerConfig};
use uewire_proto::{Client, ClientConfig, ClientEvent};

use crate::orders::{game, sending_to};
use crate::sockets::Serving;
use crate::*;

const KEY: &str = "c0ffee0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d";
const OTHER_KEY: &str = "c0ffee0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1e";
const CIPHERS: [&str; 3] = ["gcm", "gcm-bytes", "ecb"];
/// The quote is escaped when it is printed, so the secret has to be hidden before that.
const SECRET: &str = "hun\"ter2";

fn assert_hidden(text: &str) {
    for part in ["hun", "ter2", &hex::encode("ter2"), &KEY[..6], &KEY[48..]] {
        assert!(!text.contains(part), "{part} is in {text}");
    }
}

#[test]
fn serve_and_connect_speak_each_cipher_and_never_show_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let [key_file, record] =
        ["key.txt", "a.pcapng"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&key_file, format!("{KEY}\r\n")).unwrap();
    for (cipher, engine) in CIPHERS.iter().flat_map(|it| ["4.18", "4.26", "5.7"].map(|e| (it, e))) {
        let dialect = ["-v", "--engine", engine, "--cipher", cipher];
        let mut server =
            Serving::start("127.0.0.1:0", &[&dialect[..], &["--key-file", &key_file]].concat());
        let url = format!("{}?Name=Annabel", server.address);
        let ran =
            run(&[&["connect", &url, "--key", KEY, "--record", &record], &dialect[..]].concat());
        assert!(ran.code == 0 && ran.out.contains("\ncontroller "), "{cipher} {engine}: {ran:?}");
        let line = server.line();
        assert!(line.ends_with(r#""Annabel" joined"#), "{line}");
        assert_hidden(&[line, ran.out, ran.err, server.stderr()].concat());

        assert!(!run(&["decode", &record]).out.contains("Annabel"), "{cipher} {engine}");
        let opened = run(&["decode", &record, "--key", KEY]);
        assert!(opened.out.contains("Annabel"), "{cipher} {engine}: {opened:?}");
    }
}

#[test]
fn a_wrong_key_or_cipher_is_reported_as_that_by_both_sides() {
    for (ours, theirs) in CIPHERS.into_iter().zip(["ecb", "gcm", "gcm-bytes"]) {
        for (key, cipher) in [(OTHER_KEY, ours), (KEY, theirs)] {
            let engine = ["--engine", "5.3,handler-bits=8"];
            let flags = [&engine[..], &["--key", KEY, "--cipher", ours]].concat();
            let mut server = Serving::start("127.0.0.1:0", &flags);
            let connect = ["connect", &server.address, "--key", key, "--cipher", cipher];
            let ran = run(&[&connect[..], &engine].concat());
            assert!(ran.code == 1 && ran.err.contains("wrong key or cipher"), "{ours}: {ran:?}");
            let line = server.line();
            assert!(line.contains("wrong key or cipher"), "{ours}: {line}");
        }
    }
}

#[test]
fn a_key_on_one_side_only_never_lets_a_login_through_in_clear() {
    let engine = ["--engine", "5.3,handler-bits=1"];
    let [keyed, plain] = [&["--key", KEY][..], &[]]
        .map(|flags| Serving::start("127.0.0.1:0", &[&engine[..], flags].concat()));
    for (url, flags, cause) in [
        (keyed.address.clone(), &[][..], "requires encryption"),
        (format!("{}?EncryptionToken=1", keyed.address), &[], "give --key"),
        (plain.address.clone(), &["--key", KEY], "no encryption set up"),
    ] {
        let ran = run(&[&["connect", &url], &engine[..], flags].concat());
        assert!(ran.code == 1 && ran.err.contains(cause), "{ran:?}");
    }
    let ran = run(&["connect", &keyed.address, "--engine", "auto", "--key", KEY]);
    assert!(ran.code == 0 && ran.err.contains("found --engine 5."), "{ran:?}");
}

#[test]
fn connect_hides_what_a_server_echoes_or_hands_out() {
    let echo = format!("Banned: {SECRET}");
    let refusal = echo.clone();
    let echoing = [
        game("Town", move |server, id| server.kick(id, &echo).unwrap()),
        game("Town", move |server, id| server.refuse(id, &refusal).unwrap()),
    ];
    let mut cases = Vec::new();
    for server in &echoing {
        for form in ["?Password=@", "?Name=Ann&Pin=@", "?@", "#@"] {
            cases.push((format!("{server}{}", form.replace('@', SECRET)), "1", "Banned: ***"));
        }
        cases.push((server.clone(), SECRET, "Banned: ***"));
        cases.push((sending_to(&format!("{server}?Ticket={SECRET}")), "1", "Banned: ***"));
    }
    cases.push((game(&format!("Town?Ticket={SECRET}"), |_, _| {}), "1", "Town?"));
    for (url, id, shown) in &cases {
        for view in [&[][..], &["--json"], &["--clients", "2", "--json"]] {
            let ran = run(
                &[&["connect", url, "-v", "--engine", "5.7", "--player-id", id], view].concat()
            );
            let all = ran.out + &ran.err;
            assert!(all.contains(shown), "{all}");
            assert_hidden(&all);
        }
    }
}

#[test]
fn serve_hides_what_a_client_sends() {
    let mut server = Serving::start("127.0.0.1:0", &["-v", "--engine", "5.7"]);
    let profile: Profile = "5.7".parse().unwrap();
    let context = Context::new(profile, Side::Client);
    let client = Client::new(ClientConfig::new(profile, NetworkVersion(0)), &mut rand::rng());
    let config = PlayerConfig::new(&profile);
    let table = uewire_codec::actor::RpcTable::known(&profile).unwrap();
    let mut client = Driver::new(PlayerClient::new(client.unwrap(), config), []).unwrap();
    let url = format!("{}?Name=Ann&Pin={SECRET}", server.address);
    client.connect(url.parse::<uewire_codec::url::Url>().unwrap());
    'playing: loop {
        client.wait(None).unwrap();
        while let Some(event) = client.poll_event() {
            match event {
                ClientPlayerEvent::Connection(ClientEvent::LoadMap { id, .. }) => {
                    client.map_loaded(id).unwrap();
                }
                ClientPlayerEvent::Controller { actor, .. } => {
                    let password = Some(NetString::new(SECRET));
                    let rpc = NetField::rpc(FieldIndex(90), &password, &context).unwrap();
                    client.call(actor.id, &rpc).unwrap();
                    let timeout = table.index(uewire_codec::actor::StockRpc::ServerShortTimeout);
                    let rpc = NetField::rpc(timeout.unwrap(), &(), &context).unwrap();
                    client.call(actor.id, &rpc).unwrap();
                    let text = format!("Town?Pin={SECRET}");
                    let world = Some(Name::Text { text: text.as_str().into(), number: 0 });
                    let loaded =
                        uewire_codec::actor::ControllerRpc::ServerNotifyLoadedWorld { world };
                    client.call(actor.id, &loaded.encode(&table, &context).unwrap()).unwrap();
                    let reason = format!("Bye {SECRET}").as_str().into();
                    let close = ControlMessage::new(Message::CloseReason { reason }, &profile);
                    client.send_message(&close).unwrap();
                    client.close();
                }
                ClientPlayerEvent::Connection(ClientEvent::Drained { .. }) => break 'playing,
                _ => {}
            }
        }
    }
    let log = [(); 5].map(|()| server.line()).join("\n");
    for shown in ["\"Ann&***", " called RPC 90: 105 bits\n", " has loaded \"Town?***", "\"Bye ***"]
    {
        assert!(log.contains(shown), "{log}");
    }
    assert!(log.contains(" called ServerShortTimeout: 0 bits\n"), "{log}");
    assert_hidden(&(log + &server.stderr()));
}

#[test]
fn serve_logs_a_first_reliable_number_that_is_not_the_cookies() {
    for (engine, error) in
        ["4.21", "4.26", "5.7"].iter().flat_map(|it| [-7, 0, 300].map(|e| (it, e)))
    {
        let server = Serving::start("127.0.0.1:0", &["-v", "--engine", engine]);
        let address: SocketAddr = server.address.parse().unwrap();
        let profile: Profile = engine.parse().unwrap();
        let context = Context::new(profile, Side::Client);
        let config = ClientConfig::new(profile, NetworkVersion(0));
        let mut client = Client::new(config, &mut rand::rng()).unwrap();
        client.connect(address);
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (mut outgoing, mut incoming) = (Vec::new(), [0; 2048]);
        // The first data packet holds Hello.
        let mut packet = loop {
            client.poll_transmit(now(), &mut outgoing).unwrap();
            if let Datagram::Packet(packet) =
                Datagram::decode(&outgoing, &context).unwrap().into_owned()
            {
                break packet;
            }
            socket.send_to(&outgoing, address).unwrap();
            let len = socket.recv(&mut incoming).unwrap();
            client.handle_datagram(now(), address, &incoming[..len]);
        };
        let Some(Record::Bunch(hello)) = packet.records.to_mut().last_mut() else { panic!() };
        let due = hello.reliable.unwrap();
        let sent = *hello.reliable.insert(due.offset(error));
        outgoing.clear();
        Datagram::Packet(packet).encode(&context, &mut outgoing).unwrap();
        socket.send_to(&outgoing, address).unwrap();
        // A reply shows that the server has read the packet.
        socket.recv(&mut incoming).unwrap();

        let log = server.stderr();
        let line =
            format!("the client's first reliable number is {sent}, but the cookie sets {due}");
        assert_eq!([log.contains(&line), log.contains("first reliable")], [error != 0; 2], "{log}");
    }
}
