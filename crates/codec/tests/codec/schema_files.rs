//! Schema files: what reads, what is refused and why, and the stock classes.

use uewire_codec::Profile;
use uewire_codec::actor::{FieldBound, FieldIndex, Handle, RpcTable};
use uewire_codec::profile::Release;
use uewire_codec::schema::*;

pub const HERO: &str = r#"{"uewire-schema": 1, "classes": {
  "Hero_C": {"parent": "Pawn", "bound": 13,
    "properties": [{"handle": 20, "name": "Health", "type": "f32"},
                   {"handle": 21, "name": "Bag", "type": "array", "members": [{"name": "Item", "type": "object"}]}],
    "rpcs": [{"index": 10, "name": "ServerPing", "parameters": [{"name": "Number", "type": "i32"}]}]}}}"#;

fn stock(profile: &str) -> Schema {
    Schema::stock(&profile.parse().unwrap())
}

pub fn load(file: impl AsRef<[u8]>) -> Result<Schema, SchemaError> {
    stock("5.7").with(&SchemaFile::from_json(file.as_ref())?)
}

pub fn classes(classes: &str) -> Result<Schema, SchemaError> {
    load(format!(r#"{{"uewire-schema": 1, "classes": {{{classes}}}}}"#))
}

#[test]
fn a_class_has_its_own_and_its_ancestors_entries() {
    let schema = load(HERO).unwrap();
    let hero = schema.class("/Game/Heroes/Hero.Default__Hero_C").unwrap();
    assert_eq!(Vec::from_iter(hero.lineage().map(Class::name)), ["Hero_C", "Pawn", "Actor"]);
    assert_eq!(hero.bound(), Some(FieldBound(13)));
    assert_eq!(hero.property_named("Health").unwrap().handle, Handle(20));
    assert_eq!(hero.property(Handle(13)).unwrap().name, "Owner");
    assert_eq!(hero.property(Handle(12)).unwrap().ty.to_string(), "movement:100,8,1");
    assert_eq!(hero.rpc_named("ServerPing").unwrap().index, FieldIndex(10));
    let handles: Vec<u32> = hero.properties().iter().map(|property| property.handle.0).collect();
    assert_eq!(handles, Vec::from_iter(1..=21));
    assert_eq!(schema.get(hero.id()).unwrap().name(), "Hero_C");
}

#[test]
fn a_file_replaces_a_stock_class_whole_and_a_subclass_replaces_a_handle() {
    let schema = classes(
        r#""Actor": {"properties": [{"handle": 1, "name": "Old", "type": "u8"}]},
           "Door": {"parent": "Actor", "properties": [{"handle": 1, "name": "New", "type": "bool"}]}"#,
    )
    .unwrap();
    let [pawn, door] = ["Pawn", "Door"].map(|name| schema.class(name).unwrap());
    assert_eq!(
        (pawn.property(Handle(1)).unwrap().name.as_str(), pawn.property(Handle(13))),
        ("Old", None)
    );
    assert_eq!(
        (door.property(Handle(1)).unwrap().name.as_str(), door.property_named("Old")),
        ("New", None)
    );
}

#[test]
fn a_bound_is_inherited_only_if_the_rpcs_fit_it() {
    let schema = classes(
        r#""Same": {"parent": "PlayerController"},
           "More": {"parent": "PlayerController", "rpcs": [{"index": 94, "name": "ServerCheat"}]},
           "Below": {"parent": "More"}"#,
    )
    .unwrap();
    let bounds = ["Same", "More", "Below", "Pawn"].map(|name| schema.class(name).unwrap().bound());
    assert_eq!(bounds, [Some(FieldBound(94)), None, None, None]);
}

#[test]
fn a_file_reads_alike_however_an_editor_saved_it() {
    let marked = format!("\u{feff}{}\r\n", HERO.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(bytes));
    for file in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(load(file).unwrap(), load(HERO).unwrap());
    }
    let whole = utf16(u16::to_le_bytes);
    for file in [&whole[2..], &whole[..whole.len() - 1], b"{\"caf\xe9\": 1}"] {
        assert!(load(file).unwrap_err().to_string().contains("UTF-16 with a byte-order mark"));
    }
}

#[test]
fn a_schema_writes_back_to_the_same_json() {
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&SchemaFile::from_json(HERO.as_bytes()).unwrap().to_json()), json(HERO));
    for profile in ["4.22", "5.7"] {
        let text = stock(profile).to_file().to_json();
        let again = Schema::default().with(&SchemaFile::from_json(text.as_bytes()).unwrap());
        assert_eq!(again.unwrap().to_file().to_json(), text);
    }
}

#[test]
fn an_error_names_the_class_and_the_entry() {
    let property = |keys: &str| format!(r#""A": {{"properties": [{{"name": "P", {keys}}}]}}"#);
    let rpcs = |list: &str| format!(r#""A": {{"bound": 4, "rpcs": [{list}]}}"#);
    let table = [
        (property(r#""handle": 1, "type": "float""#), r#", property "P": "float" is not a type"#),
        (
            property(r#""handle": 1, "type": "bits:65""#),
            r#", property "P": "bits:65" is not a type"#,
        ),
        (
            property(r#""handle": 1, "type": "movement:5,8,1""#),
            r#", property "P": "movement:5,8,1" is not"#,
        ),
        (property(r#""handle": 0, "type": "u8""#), r#", property "P": handles count from 1"#),
        (property(r#""handle": -1, "type": "u8""#), r#", property "P": "handle" must be a whole"#),
        (property(r#""handle": 4294967296, "type": "u8""#), r#", property "P": "handle" must be"#),
        (property(r#""handle": 1"#), r#", property "P": "type" is missing"#),
        (
            property(r#""handle": 1, "type": "u8", "size": 1"#),
            r#", property "P": "size" is not a key"#,
        ),
        (property(r#""handle": 1, "handle": 2"#), r#", property "P": "handle" is given twice"#),
        (
            property(r#""handle": 1, "type": "array""#),
            r#", property "P": an array or a struct needs"#,
        ),
        (
            property(r#""handle": 1, "type": "u8", "members": [{"name": "M", "type": "u8"}]"#),
            r#", property "P": only an array"#,
        ),
        (
            property(
                r#""handle": 1, "type": "array", "members": [{"name": "M", "type": "struct"}]"#,
            ),
            r#", property "P", member "M": a struct stands only in an RPC"#,
        ),
        (
            rpcs(r#"{"index": 4, "name": "R"}"#),
            r#", RPC "R": the index 4 is not below the bound 4"#,
        ),
        (
            rpcs(r#"{"index": 1, "name": "R"}, {"index": 1, "name": "S"}"#),
            r#", RPC "S": "R" has the same"#,
        ),
        (rpcs(r#"{"index": 1, "name": "R"}, {"index": 2}"#), r#", RPC 2: "name" is missing"#),
        (rpcs(r#"{"index": 1, "name": "\u001b"}"#), r#", RPC "\u{1b}": a name must not"#),
        (
            rpcs(r#"{"index": 1, "name": "R", "parameters": [{"name": "N", "type": 3}]}"#),
            r#", RPC "R", parameter "N": "type" must be a string"#,
        ),
        (r#""A": {"parent": "Prawn"}"#.into(), r#": the parent "Prawn" is not defined"#),
        (r#""A": {"parent": "A"}"#.into(), ": it is its own ancestor"),
        (r#""A": {}, "A": {}"#.into(), r#": "A" is given twice"#),
        (r#""A": {"props": []}"#.into(), r#": "props" is not a key"#),
    ];
    for (class, rest) in table {
        let error = classes(&class).unwrap_err().to_string();
        assert!(error.starts_with(&format!("class \"A\"{rest}")), "{error}");
    }
    let fault = classes(r#""Default__A": {}"#).unwrap_err().fault;
    assert_eq!(fault, SchemaFault::PathAsName("A".into()));
}

#[test]
fn another_version_or_another_kind_of_file_is_named_as_that() {
    let fault = |file: &str| load(file).unwrap_err().fault;
    assert_eq!(fault(r#"{"structs": [], "uewire-schema": 2}"#), SchemaFault::Version(2));
    assert_eq!([fault("[]"), fault(r#"{"classes": {}}"#)], [const { SchemaFault::NotASchema }; 2]);
    assert!(fault("{\n,").to_string().ends_with("at line 2 column 1"));
    assert!(matches!(fault(&"[".repeat(100_000)), SchemaFault::Json(_)));
}

#[test]
fn ancestors_nesting_members_and_size_have_their_stated_limits() {
    let fault = |text: String| classes(&text).err().map(|error| error.fault);
    let chain = |ancestors: usize| {
        let links = (1..=ancestors).map(|n| format!(r#", "C{n}": {{"parent": "C{}"}}"#, n - 1));
        fault(format!(r#""C0": {{}}{}"#, String::from_iter(links)))
    };
    assert_eq!([chain(64), chain(65)], [None, Some(SchemaFault::TooManyAncestors)]);
    let ring = r#""A": {"parent": "B"}, "B": {"parent": "C"}, "C": {"parent": "B"}"#;
    let error = classes(ring).unwrap_err();
    assert!(error.fault == SchemaFault::Cycle && error.class.unwrap() != "A");

    let call = |parameters: String| {
        fault(format!(
            r#""A": {{"rpcs": [{{"index": 0, "name": "R", "parameters": [{parameters}]}}]}}"#
        ))
    };
    let leaf = r#"{"name": "M", "type": "u8"}"#;
    let array = r#"{"name": "M", "type": "array", "members": ["#;
    let nested = |depth| call(format!("{}{leaf}{}", array.repeat(depth), "]}".repeat(depth)));
    assert_eq!([nested(16), nested(17)], [None, Some(SchemaFault::TooDeep)]);
    let wide = |count| call(vec![leaf; count].join(","));
    assert_eq!([wide(4096), wide(4097)], [None, Some(SchemaFault::TooManyMembers)]);

    assert_eq!(load(vec![b' '; (32 << 20) + 1]).unwrap_err().fault, SchemaFault::TooLarge);
    let mut file = SchemaFile::default();
    file.classes.extend((0..=65_536).map(|n| (format!("C{n}"), ClassDef::default())));
    assert_eq!(Schema::default().with(&file).unwrap_err().fault, SchemaFault::TooManyClasses);
}

#[test]
fn ten_thousand_classes_in_16_mib_fit() {
    let name = "P".repeat(130);
    let properties =
        (20..30).map(|n| format!(r#"{{"handle": {n}, "name": "{name}{n}", "type": "f32"}}"#));
    let properties = Vec::from_iter(properties).join(",");
    let all = (0..10_000)
        .map(|n| format!(r#""C{n}": {{"parent": "Pawn", "properties": [{properties}]}}"#));
    let text = Vec::from_iter(all).join(",");
    assert!(text.len() > 16 << 20);
    assert_eq!(classes(&text).unwrap().class("C9999").unwrap().properties().len(), 29);
}

#[test]
fn the_stock_properties_are_those_of_the_spec() {
    let page = include_str!("../../../../spec/wire/schema.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| Class (parent)")).skip(2);
    let rows = rows.take_while(|line| !line.is_empty());
    for (column, profile) in [(4, "4.22"), (5, "5.7")] {
        let mut expected = Vec::new();
        let mut class = "";
        for row in rows.clone() {
            let cells: Vec<&str> = row.split('|').map(str::trim).collect();
            class = cells[1].split_whitespace().next().unwrap_or(class);
            if !cells[column].is_empty() {
                expected.push(format!("{class} {} {} {}", cells[2], cells[3], cells[column]));
            }
        }
        let mut ours = Vec::new();
        for class in stock(profile).classes() {
            for Property { handle, name, ty, seen, .. } in &class.def().properties {
                let bold = if *seen { "**" } else { "" };
                ours.push(format!("{} {name} `{ty}` {bold}{}{bold}", class.name(), handle.0));
            }
        }
        expected.sort();
        ours.sort();
        assert_eq!(ours, expected, "{profile}");
    }
}

#[test]
fn the_stock_rpcs_are_those_of_the_spec() {
    let page = include_str!("../../../../spec/wire/blocks.md");
    let [old, new] = ["4.22", "5.7"].map(stock);
    let [old, new] = [&old, &new].map(|schema| schema.class("PlayerController").unwrap());
    let cell = |rpc: &Rpc| format!("{0}{1}{0}", if rpc.seen { "**" } else { "" }, rpc.index);
    assert_eq!([old.rpcs().len(), new.rpcs().len()], [18; 2]);
    for (old, new) in old.rpcs().into_iter().zip(new.rpcs()) {
        let row = format!("| {} | {} | {} |", new.name, cell(old), cell(new));
        assert!(page.contains(&row), "{row}");
    }
}

#[test]
fn a_release_has_an_rpc_table_and_stock_entries_only_where_they_are_known() {
    for profile in Release::all().map(Profile::from) {
        let schema = Schema::stock(&profile);
        let table = schema.class("PlayerController").unwrap().rpc_table();
        let is_known = ["4.22", "5.7"].contains(&profile.to_string().as_str());
        assert_eq!((table.is_some(), table), (is_known, RpcTable::known(&profile)));
        assert_eq!(schema.classes().any(|class| !class.properties().is_empty()), is_known);
        // A file loads in every release, though its stock parents may be empty there.
        assert!(schema.with(&SchemaFile::from_json(HERO.as_bytes()).unwrap()).is_ok());
    }
}

#[test]
fn an_rpc_table_picks_and_adjusts_the_controllers_entries() {
    let table: RpcTable = "5.7,bound=96,ClientRestart=40,ClientWasKicked=none".parse().unwrap();
    for profile in ["5.7", "5.3"] {
        let schema = stock(profile).with_rpcs(&table).unwrap();
        let controller = schema.class("PlayerController").unwrap();
        assert_eq!(controller.rpc_table(), Some(table));
        assert!(controller.is_a("Actor") && controller.rpc(FieldIndex(41)).is_none());
        let moved = controller.rpc(FieldIndex(40)).unwrap();
        assert_eq!(moved.parameters, Some(vec![Member::new("NewPawn", Type::Object)]));
        assert!(!moved.seen);
    }
}
