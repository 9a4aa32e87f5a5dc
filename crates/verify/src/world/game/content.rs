//! What the applications of a game have agreed on: its schema, its classes and its one RPC.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use uewire_proto::WholeBunch;
use uewire_proto::codec::actor::{Block, FieldBound, FieldIndex, NetField, ObjectRef};
use uewire_proto::codec::actor::{RpcTable, Target};
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::{SchemaFile, Value};
use uewire_proto::codec::{Context, Profile};
use uewire_proto::player::PlayerConfig;
use uewire_sim::scenario::{GameCall, Setup, Switch};

use crate::model::player::{BOUND, HERO, Kind, RpcSerial};

/// No stock RPC has this index.
const PING: FieldIndex = FieldIndex(7);

const SCHEMA: &str = r#"{"uewire-schema": 1, "classes": {"Hero_C": {"parent": "Pawn", "bound": 13,
  "properties": [{"handle": 30, "name": "Health", "type": "i32"}, {"handle": 31, "name": "Armour", "type": "i32"},
                 {"handle": 32, "name": "Motto", "type": "string"}, {"handle": 33, "name": "Friend", "type": "object"}],
  "rpcs": [{"index": 8, "name": "ClientOnConnected", "parameters": []},
           {"index": 7, "name": "Ping", "parameters": [{"name": "Serial", "type": "u32"}, {"name": "Class", "type": "object"}]}]}}}"#;

fn defaults_with_schema(profile: &Profile) -> PlayerConfig {
    let file = SchemaFile::from_json(SCHEMA.as_bytes()).expect("the schema is valid");
    let mut config = PlayerConfig::new(profile);
    // Both ends are ours, so where the stock RPCs are not known any table will do.
    if config.schema.class("PlayerController").and_then(|class| class.rpc_table()).is_none() {
        config.rpcs = Some(RpcTable::UE_5_7);
    }
    config.schema = Arc::new(config.schema.with(&file).expect("the schema links"));
    config
}

/// The settings of the player layer.
pub(super) fn layer(setup: &Setup) -> PlayerConfig {
    thread_local! {
        /// A schema is slow to link.
        static LINKED: RefCell<HashMap<Profile, PlayerConfig>> = RefCell::default();
    }
    let mut config = LINKED.with_borrow_mut(|linked| {
        linked.entry(setup.profile).or_insert_with_key(defaults_with_schema).clone()
    });
    config.enforce_map |= setup.has(Switch::EnforceMap);
    config.follow_travel &= !setup.has(Switch::IgnoreOrders);
    if setup.has(Switch::SmallRoster) {
        config.roster_size = 2;
    }
    config
}

/// The path of an archetype. Some share a package, some need several export pieces, and some lie on
/// either side of the limits on a path.
pub(super) fn archetype(class: u16) -> (Kind, String) {
    let package = ["/Game/Pawns", "/Game/Größe/地图"][usize::from(class & 1)];
    let nested = |outer: &str, count: usize| {
        format!("/Game/Deep.{outer}:{}Default__Deep", format!("{outer}.").repeat(count - 1))
    };
    let path = match class {
        0 => return (Kind::Hero, HERO.into()),
        11 | 12 => nested("Outer", usize::from(class) + 3),
        13 | 14 => nested(&"Wide".repeat(17), 14) + &"r".repeat(usize::from(class) + 21),
        15 => "Game/Pawns.Default__Unrooted".into(),
        _ if class % 6 < 4 => format!("{package}.Default__Class{class}"),
        _ => format!("{package}.{0}:{0}.Default__{0}{class}", "Long".repeat(20)),
    };
    (Kind::Unknown, path)
}

/// Whether a text is an object's path within the limits of P3.
pub(super) fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.len() <= 1024 && text.matches(['.', ':']).count() < 16
}

/// One call of the game's RPC, in each of the forms that the layer takes.
pub(super) struct Ping {
    pub field: NetField<'static>,
    pub values: [Value; 2],
    /// The same call with the next number.
    second: NetField<'static>,
}

impl Ping {
    pub fn new(RpcSerial(serial): RpcSerial, named: Option<NetGuid>, cx: &Context) -> Self {
        let [field, second] = [serial, serial + 1].map(|serial| {
            let field = NetField::rpc(PING, &(Some(serial), named.map(ObjectRef::new)), cx);
            field.expect("a number and an id encode")
        });
        Self { field, second, values: [serial.into(), named.unwrap_or(NetGuid(0)).into()] }
    }

    /// The block that a step sends, on an actor of this bound.
    pub fn blocks(self, call: GameCall, bound: FieldBound) -> Vec<Block<'static>> {
        let block = match call {
            GameCall::TwoRpcs => Block::of_fields(Target::Actor, &[self.field, self.second], bound),
            GameCall::SubobjectRpc => {
                let subobject = Target::Existing(ObjectRef::new(NetGuid(1000)));
                Block::of_fields(subobject, &[self.field], BOUND)
            }
            _ => Block::of_fields(Target::Actor, &[self.field], bound),
        };
        vec![block.expect("the index is in bounds")]
    }
}

/// A bunch that is no actor's.
pub(super) fn voice_bunch(RpcSerial(serial): RpcSerial) -> WholeBunch {
    WholeBunch::reliable(ChannelIndex::VOICE, BitBuf::from_slice(&serial.to_le_bytes()))
}
