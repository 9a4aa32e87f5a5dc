//! The layer's settings, and what an actor is spawned from.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use uewire_codec::Profile;
use uewire_codec::actor::{Block, FieldBound, Handle, RpcTable, Transform};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::schema::{Class, Property, Schema};

/// What a class's default object has before the class's name.
const DEFAULT_OBJECT: &str = "Default__";

/// The settings of a [`PlayerServer`](super::PlayerServer) or a [`PlayerClient`](super::PlayerClient).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlayerConfig {
    /// The classes, with their properties and RPCs; by default [the stock ones](Schema::stock), which
    /// are known for 4.22 and 5.7. In another release a stock call fails, and blocks stay whole.
    pub schema: Arc<Schema>,
    /// A bound and stock RPCs for the controller, in place of those of its class; none.
    pub rpcs: Option<RpcTable>,
    /// What a connection's package map may hold; 8 MiB.
    pub package_map_bytes: usize,
    /// The class that a server gives each player; `/Script/Engine.PlayerController`.
    pub controller_class: String,
    /// The class of the PlayerState that a server gives each player, if the schema can name the player
    /// in it; `/Script/Engine.PlayerState`. With `None` a player gets none.
    pub player_state_class: Option<String>,
    /// How many players see each other's PlayerState; 100. The others see only their own, since the
    /// channels grow with the square of this number.
    pub roster_size: usize,
    /// The lowest channel that a server gives an actor; 3, since UE5 keeps 2 for Iris. Those below
    /// it are left to the application.
    pub first_channel: ChannelIndex,
    /// Whether a server orders a player who joins on the wrong map to travel; false.
    pub enforce_map: bool,
    /// Whether a client obeys an order to travel; true. It is an event either way.
    pub follow_travel: bool,
}

impl PlayerConfig {
    /// The property of a PlayerState that holds the player's name.
    pub const PLAYER_NAME: &str = "PlayerNamePrivate";

    /// The defaults for this dialect.
    pub fn new(profile: &Profile) -> Self {
        Self {
            schema: Arc::new(Schema::stock(profile)),
            rpcs: None,
            package_map_bytes: 8 << 20,
            controller_class: "/Script/Engine.PlayerController".into(),
            player_state_class: Some("/Script/Engine.PlayerState".into()),
            roster_size: 100,
            first_channel: ChannelIndex(3),
            enforce_map: false,
            follow_travel: true,
        }
    }

    /// The class of the PlayerState that a server gives each player; `None` if it gives none. One
    /// that the schema lacks counts as the stock one.
    pub fn player_state(&self) -> Option<Class<'_>> {
        let class = self.schema.class(self.player_state_class.as_ref()?);
        let class = class.or_else(|| self.schema.class("PlayerState"))?;
        class.property_named(Self::PLAYER_NAME).map(|_| class)
    }

    /// The class of a controller with this path. One that the schema lacks counts as the stock one.
    pub(super) fn controller(&self, path: Option<&str>) -> Option<Class<'_>> {
        path.and_then(|path| self.schema.class(path))
            .or_else(|| self.schema.class("PlayerController"))
    }

    /// The bound and the stock RPCs of a controller with this path.
    pub(super) fn rpc_table(&self, path: Option<&str>) -> Option<RpcTable> {
        self.rpcs.or_else(|| self.controller(path)?.rpc_table())
    }
}

/// Who sees a shared actor, until [`show`](super::PlayerServer::show) and
/// [`hide`](super::PlayerServer::hide) say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "relevancy")]
pub enum Audience {
    /// Every player, those who join later included.
    Everyone,
    /// No player yet.
    Nobody,
}

/// Names a property of a class. A `&str` or a [`Handle`] converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PropertyKey<'a> {
    /// By its name in the schema.
    Name(&'a str),
    /// By its handle, which is quicker.
    Handle(Handle),
}

impl PropertyKey<'_> {
    pub(super) fn find(self, class: Class<'_>) -> Option<&Property> {
        match self {
            Self::Name(name) => class.property_named(name),
            Self::Handle(handle) => class.property(handle),
        }
    }
}

impl<'a> From<&'a str> for PropertyKey<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<Handle> for PropertyKey<'_> {
    fn from(handle: Handle) -> Self {
        Self::Handle(handle)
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
    /// The bound of its class, in place of the schema's. Without either it has no RPCs.
    pub bound: Option<FieldBound>,
    /// Whether the player may send on its channel; false. A possessed pawn is owned anyway.
    pub owned: bool,
    /// Blocks that it opens with, such as its sub-objects.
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
