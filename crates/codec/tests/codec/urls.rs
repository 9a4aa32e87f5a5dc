use uewire_codec::url::{TravelType, Url, UrlError};

#[test]
fn the_head_is_told_apart_by_dots_and_colons() {
    for (text, protocol, host, port, map, printed) in [
        ("  Lobby", "unreal", "", 7777, "Lobby", "Lobby"),
        ("/Game/Maps/A.A", "unreal", "", 7777, "/Game/Maps/A.A", "/Game/Maps/A.A"),
        ("Lobby.umap", "unreal", "", 7777, "Lobby.umap", "Lobby.umap"),
        ("a.b:7777/Lobby", "unreal", "a.b", 7777, "Lobby", "a.b/Lobby"),
        ("a.b:1/Game/X", "unreal", "a.b", 1, "/Game/X", "a.b:1/Game/X"),
        ("name:7777", "name", "", 7777, "7777", "name://7777"),
        ("unreal://name:7777", "unreal", "name", 7777, "", "unreal://name:7777"),
        ("[::1]:7777", "unreal", "::1", 7777, "", "::1"),
        ("[::1]:8", "unreal", "::1", 8, "", "[::1]:8"),
        ("fe80::1/X", "unreal", "fe80::1", 7777, "X", "fe80::1/X"),
    ] {
        let url: Url = text.parse().unwrap();
        assert_eq!(
            (url.protocol(), url.host(), url.port(), url.map()),
            (protocol, host, port, map),
            "{text}"
        );
        assert_eq!(url.to_string(), printed);
    }
}

#[test]
fn options_replace_and_remove_and_the_last_portal_wins() {
    let url: Url = "?a=1#x?listen?Spec1?b=%20&c?A=2??-spec#y".parse().unwrap();
    assert_eq!(url.to_string(), "?A=2?listen?b=%20&c#y");
    assert_eq!([url.option("LISTEN"), url.option("spec1")], [Some(""), None]);
}

#[test]
fn an_address_is_a_url() {
    for text in ["127.0.0.1:9", "[::1]:9"] {
        let address: std::net::SocketAddr = text.parse().unwrap();
        let url = Url::from(address);
        assert_eq!((url.to_string().as_str(), url.socket_addr()), (text, Some(address)));
    }
}

#[test]
fn travel_inherits_as_much_as_its_type_says() {
    let last: Url = "1.2.3.4:5/Old?a=1#p".parse().unwrap();
    let resolve = |text, how| last.resolve(text, how).unwrap().to_string();
    assert_eq!(resolve("New?b", TravelType::Absolute), "New?b");
    assert_eq!(resolve("New?b", TravelType::Partial), "New?a=1?b");
    assert_eq!(resolve("New?b", TravelType::Relative), "1.2.3.4:5/New?a=1?b#p");
    assert_eq!(resolve("5.6.7.8", TravelType::Relative), "5.6.7.8?a=1#p");
}

#[test]
fn invalid_urls_name_their_fault() {
    let many: String = (0..=Url::MAX_OPTIONS).map(|key| format!("?{key}")).collect();
    for (text, error) in [
        ("a.b//Game", UrlError::DoubleSlash),
        (":7777", UrlError::Protocol(String::new())),
        ("a.b:65536", UrlError::Port("65536".into())),
        ("[::1", UrlError::Host("[::1".into())),
        (&many, UrlError::TooManyOptions),
    ] {
        assert_eq!(text.parse::<Url>(), Err(error));
    }
}

#[test]
fn each_part_can_be_read_and_changed() {
    let mut url: Url = "a.b:1/Map?k=v?flag#p".parse().unwrap();
    assert_eq!(url.options().collect::<Vec<_>>(), [("k", Some("v")), ("flag", None)]);
    assert_eq!((url.portal(), url.socket_addr()), ("p", None));
    url.clear_host();
    url.remove_option("K");
    url.set_portal("q").unwrap();
    url.set_protocol("Steam").unwrap();
    assert_eq!((url.to_string().as_str(), url.port()), ("steam://Map?flag#q", 7777));

    let before = url.clone();
    for key in ["a=b", "-a", ""] {
        assert_eq!(url.set_option(key, None), Err(UrlError::Key(key.into())));
    }
    assert_eq!(url.set_portal("a?"), Err(UrlError::Separator("a?".into())));
    assert_eq!(url.set_host("", 1), Err(UrlError::Host(String::new())));
    assert_eq!(url, before);
    assert_eq!(Url::split("Map#p?k"), ("Map", "#p?k"));
}
