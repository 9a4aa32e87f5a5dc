//! The engine's own classes, as far as 4.22 and 5.7 are known. Schemas and RPC tables are both
//! views of this data. The types are spelled as in a schema file.

use core::fmt;

use crate::profile::Release;
use crate::{Profile, Side};

/// A handle or an index in one release.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    /// Read in real bytes, with what follows it in its place.
    Seen(u32),
    /// Counted from a class table, or from the order of its neighbours.
    Listed(u32),
    /// Unknown, or not in that release.
    Absent,
}

use Number::{Absent, Listed, Seen};

impl Number {
    pub const fn get(self) -> Option<u32> {
        match self {
            Seen(number) | Listed(number) => Some(number),
            Absent => None,
        }
    }
}

/// A release whose classes are known. As a number, it is the column in the tables here.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    Ue4_22,
    Ue5_7,
}

impl Column {
    pub fn of(profile: &Profile) -> Option<Self> {
        let known = [(Release::new(4, 22), Self::Ue4_22), (Release::new(5, 7), Self::Ue5_7)];
        known.into_iter().find(|known| known.0 == Some(profile.release())).map(|known| known.1)
    }
}

/// A name, a type, and the members if that is a struct.
pub(crate) struct Member(pub &'static str, pub &'static str, pub &'static [Member]);

/// A name, a type, and the handles.
pub(crate) struct Property(pub &'static str, pub &'static str, pub [Number; 2]);

pub(crate) struct Rpc {
    pub name: &'static str,
    pub indexes: [Number; 2],
    /// `None` where they are not known.
    pub parameters: [Option<&'static [Member]>; 2],
}

pub(crate) struct Class {
    pub name: &'static str,
    pub parent: Option<&'static str>,
    pub bounds: [Option<u32>; 2],
    pub properties: &'static [Property],
    pub rpcs: &'static [Rpc],
}

const fn class(name: &'static str, parent: &'static str, properties: &'static [Property]) -> Class {
    Class { name, parent: Some(parent), bounds: [None; 2], properties, rpcs: &[] }
}

pub(crate) const CLASSES: &[Class] = &[
    Class { parent: None, ..class("Actor", "", ACTOR) },
    class("Pawn", "Actor", PAWN),
    class("Character", "Pawn", &[]),
    class("Controller", "Actor", CONTROLLER),
    PLAYER_CONTROLLER,
    class("PlayerState", "Actor", PLAYER_STATE),
    class("GameStateBase", "Actor", GAME_STATE),
    Class {
        bounds: [None, Some(12)],
        rpcs: &[Rpc {
            name: "ClientOnConnected",
            indexes: [Absent, Listed(10)],
            parameters: [Some(&[]); 2],
        }],
        ..class("OnlineBeaconClient", "Actor", &[])
    },
    Class { bounds: [None, Some(21)], ..class("PartyBeaconClient", "OnlineBeaconClient", &[]) },
];

/// The bound for 4.22 is that of one game's subclass, since the stock one is not known.
pub(crate) const PLAYER_CONTROLLER: Class = Class {
    bounds: [Some(205), Some(94)],
    rpcs: CONTROLLER_RPCS,
    ..class(
        "PlayerController",
        "Controller",
        &[
            Property("TargetViewRotation", "rotator", [Listed(18), Listed(18)]),
            Property("SpawnLocation", "vector", [Seen(19), Listed(19)]),
        ],
    )
};

const ACTOR: &[Property] = &[
    Property("bReplicateMovement", "bool", [Listed(2), Listed(1)]),
    Property("bHidden", "bool", [Listed(1), Seen(2)]),
    Property("bTearOff", "bool", [Listed(3), Listed(3)]),
    Property("bCanBeDamaged", "bool", [Listed(4), Listed(4)]),
    Property("RemoteRole", "bits:2", [Seen(5), Absent]),
    Property("RemoteRole", "bits:3", [Absent, Seen(5)]),
    Property("ReplicatedMovement", "movement:1,8,1", [Seen(6), Seen(12)]),
    Property("AttachParent", "object", [Seen(7), Seen(6)]),
    Property("LocationOffset", "vector:100", [Listed(8), Listed(7)]),
    Property("RelativeScale3D", "vector:100", [Seen(9), Seen(8)]),
    Property("RotationOffset", "rotator", [Listed(10), Seen(9)]),
    Property("AttachSocket", "name", [Seen(11), Seen(10)]),
    Property("AttachComponent", "object", [Seen(12), Seen(11)]),
    Property("Owner", "object", [Seen(13), Seen(13)]),
    Property("Role", "bits:2", [Seen(14), Absent]),
    Property("Role", "bits:3", [Absent, Seen(14)]),
    Property("Instigator", "object", [Seen(15), Seen(15)]),
];

const PAWN: &[Property] = &[
    Property("ReplicatedMovement", "movement:100,8,1", [Seen(6), Seen(12)]),
    Property("RemoteViewPitch16", "u16", [Absent, Seen(16)]),
    Property("RemoteViewPitch", "u8", [Listed(16), Listed(17)]),
    Property("PlayerState", "object", [Seen(17), Seen(18)]),
    Property("Controller", "object", [Seen(18), Seen(19)]),
];

const CONTROLLER: &[Property] = &[
    Property("PlayerState", "object", [Seen(16), Seen(16)]),
    Property("Pawn", "object", [Seen(17), Seen(17)]),
];

const PLAYER_STATE: &[Property] = &[
    Property("Score", "f32", [Listed(16), Listed(16)]),
    Property("PlayerId", "i32", [Seen(17), Seen(17)]),
    Property("CompressedPing", "u8", [Listed(18), Listed(18)]),
    Property("bIsSpectator", "bool", [Absent, Listed(19)]),
    Property("bOnlySpectator", "bool", [Absent, Listed(20)]),
    Property("bIsABot", "bool", [Absent, Seen(21)]),
    Property("bIsInactive", "bool", [Absent, Listed(22)]),
    Property("bFromPreviousLevel", "bool", [Absent, Listed(23)]),
    // 4.22 has the same five flags, in an order that is not known.
    Property("Flag19", "bool", [Listed(19), Absent]),
    Property("Flag20", "bool", [Listed(20), Absent]),
    Property("Flag21", "bool", [Listed(21), Absent]),
    Property("Flag22", "bool", [Listed(22), Absent]),
    Property("Flag23", "bool", [Listed(23), Absent]),
    Property("StartTime", "i32", [Seen(24), Seen(24)]),
    Property("UniqueId", "player_id", [Seen(25), Seen(25)]),
    Property("PlayerNamePrivate", "string", [Seen(26), Seen(26)]),
];

const GAME_STATE: &[Property] = &[
    Property("GameModeClass", "object", [Absent, Seen(16)]),
    Property("SpectatorClass", "object", [Absent, Seen(17)]),
    Property("bReplicatedHasBegunPlay", "bool", [Absent, Seen(18)]),
    Property("ReplicatedWorldTimeSecondsDouble", "f64", [Absent, Seen(19)]),
];

/// `Name: "type"` for each member, and `Name: "struct" { .. }` for a struct.
macro_rules! members {
    ($($name:ident: $ty:literal $({ $($inner:tt)* })?),*) => {
        &[$(Member(stringify!($name), $ty, members!($($($inner)*)?))),*]
    };
}

/// The same parameters in both releases.
macro_rules! both {
    ($($members:tt)*) => { [Some(members!($($members)*)); 2] };
}

macro_rules! controller_rpcs {
    ($($name:ident: $ue4:expr, $ue5:expr, $parameters:expr;)*) => {
        /// An RPC of the engine's own player controller, by the engine's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "the engine's documentation knows them by these names")]
        pub enum StockRpc {
            $($name,)*
        }

        impl StockRpc {
            /// All that we know.
            pub const ALL: &'static [Self] = &[$(Self::$name,)*];
        }

        const CONTROLLER_RPCS: &[Rpc] =
            &[$(Rpc { name: stringify!($name), indexes: [$ue4, $ue5], parameters: $parameters },)*];
    };
}

controller_rpcs! {
    ClientSetRotation: Seen(11), Seen(13), both!(NewRotation: "rotator", bResetCamera: "bool");
    ClientCapBandwidth: Seen(16), Seen(20), both!(Cap: "i32");
    ClientEnableNetworkVoice: Seen(19), Seen(23), both!(bEnable: "bool");
    ClientFlushLevelStreaming: Listed(21), Seen(25), both!();
    ClientRestart: Seen(39), Seen(41), both!(NewPawn: "object");
    ClientReturnToMainMenuWithTextReason: Listed(42), Listed(43), both!(ReturnReason: "text");
    ClientSetCameraMode: Seen(45), Seen(46), both!(NewCamMode: "name");
    ClientSetHUD: Seen(48), Seen(49), both!(NewHUDClass: "object");
    ClientSetViewTarget: Seen(50), Seen(52), both!(
        A: "object",
        TransitionParams: "struct" {
            BlendTime: "f32", BlendFunction: "bits:3", BlendExp: "f32", bLockOutgoing: "bool"
        }
    );
    ClientTravelInternal: Listed(57), Listed(60), both!(
        URL: "string",
        TravelType: "bits:2",
        bSeamless: "bool",
        MapPackageGuid: "struct" { A: "u32", B: "u32", C: "u32", D: "u32" }
    );
    ClientUpdateMultipleLevelsStreamingStatus: Listed(60), Seen(64), [None; 2];
    ClientVoiceHandshakeComplete: Seen(61), Seen(65), both!();
    ClientWasKicked: Listed(62), Listed(66), both!(KickReason: "text");
    ServerAcknowledgePossession: Seen(64), Listed(68), both!(P: "object");
    ServerNotifyLoadedWorld: Listed(70), Listed(76), both!(WorldPackageName: "name");
    ServerShortTimeout: Seen(75), Listed(82), both!();
    ServerUpdateCamera: Seen(78), Listed(86), both!(CamLoc: "vector:1", CamPitchAndYaw: "i32");
    ServerUpdateLevelVisibility: Seen(79), Listed(87),
        [Some(members!(PackageName: "name", bIsVisible: "bool")), None];
}

impl StockRpc {
    /// The engine's name.
    pub const fn name(self) -> &'static str {
        CONTROLLER_RPCS[self as usize].name
    }

    /// The side that calls it.
    pub fn sender(self) -> Side {
        if self.name().starts_with("Client") { Side::Server } else { Side::Client }
    }
}

impl fmt::Display for StockRpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
