//! The layer's settings, and what an actor is spawned from.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use uewire_codec::Profile;
use uewire_codec::actor::{Block, FieldBound, RpcTable, Transform};
use uewire_codec::bunch::ChannelIndex;

/// What a class's default object has before the class's name.
const DEFAULT_OBJECT: &str = "Default__";

/// The settings of a [`PlayerServer`](super::PlayerServer) or a [`PlayerClient`](super::PlayerClient).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlayerConfig {
    /// The controller's bound and RPCs; by default [the release's](RpcTable::known), if that is known.
    /// Without a table the stock calls fail, and the controller's blocks stay whole.
    pub rpcs: Option<RpcTable>,
    /// What a connection's package map may hold; 8 MiB.
    pub package_map_bytes: usize,
    /// The class that a server gives each player; `/Script/Engine.PlayerController`.
    pub controller_class: String,
    /// The lowest channel that a server gives an actor; 3, since UE5 keeps 2 for Iris. Those below
    /// it are left to the application.
    pub first_channel: ChannelIndex,
    /// Whether a server orders a player who joins on the wrong map to travel; false.
    pub enforce_map: bool,
    /// Whether a client obeys an order to travel; true. It is an event either way.
    pub follow_travel: bool,
}

impl PlayerConfig {
    /// The defaults for this dialect.
    pub fn new(profile: &Profile) -> Self {
        Self {
            rpcs: RpcTable::known(profile),
            package_map_bytes: 8 << 20,
            controller_class: "/Script/Engine.PlayerController".into(),
            first_channel: ChannelIndex(3),
            enforce_map: false,
            follow_travel: true,
        }
    }
}

/// An actor to be spawned on a client.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spawn {
    /// The path of the object that it is made from.
    pub archetype: String,
    /// Where it starts; by default at the origin.
    pub transform: Transform,
    /// The bound of its class. Without one it has no RPCs, and its blocks stay whole.
    pub bound: Option<FieldBound>,
    /// Whether the player may send on its channel; false. A possessed pawn is owned anyway.
    pub owned: bool,
    /// Its first properties and sub-objects.
    pub blocks: Vec<Block<'static>>,
}

impl Spawn {
    /// An actor of this class, such as `/Script/Engine.DefaultPawn` or `/Game/Hero.Hero_C`.
    pub fn new(class: &str) -> Self {
        let archetype = match class.rsplit_once('.') {
            Some((package, name)) if !name.is_empty() && !name.starts_with(DEFAULT_OBJECT) => {
                format!("{package}.{DEFAULT_OBJECT}{name}")
            }
            _ => class.into(),
        };
        Self {
            archetype,
            transform: Transform::default(),
            bound: None,
            owned: false,
            blocks: Vec::new(),
        }
    }
}
