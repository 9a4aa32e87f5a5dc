//! The ids of the control messages. Profiles name them too, so they stand apart from the messages.

use core::fmt;

use crate::Side;

macro_rules! kinds {
    ($($id:literal $name:ident $alias:literal $sender:expr;)*) => {
        /// Which control message it is, without its fields. See [`Message`](crate::message::Message).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum MessageKind {
            $(#[doc = concat!("Id ", $id, ".")] #[doc(alias = $alias)] $name = $id,)*
        }

        impl MessageKind {
            /// Every kind, by rising id.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The kind with this id in any release.
            pub const fn from_id(id: u8) -> Option<Self> {
                match id {
                    $($id => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The engine's name for it, less `NMT_`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The one side that sends it; `None` if both do.
            pub const fn sender(self) -> Option<Side> {
                match self {
                    $(Self::$name => $sender,)*
                }
            }
        }
    };
}

const CLIENT: Option<Side> = Some(Side::Client);
const SERVER: Option<Side> = Some(Side::Server);
const BOTH: Option<Side> = None;

kinds! {
    0 Hello "NMT_Hello" CLIENT;
    1 Welcome "NMT_Welcome" SERVER;
    2 Upgrade "NMT_Upgrade" SERVER;
    3 Challenge "NMT_Challenge" SERVER;
    4 Netspeed "NMT_Netspeed" CLIENT;
    5 Login "NMT_Login" CLIENT;
    6 Failure "NMT_Failure" BOTH;
    9 Join "NMT_Join" CLIENT;
    10 JoinSplit "NMT_JoinSplit" CLIENT;
    12 Skip "NMT_Skip" CLIENT;
    13 Abort "NMT_Abort" CLIENT;
    15 PCSwap "NMT_PCSwap" CLIENT;
    16 ActorChannelFailure "NMT_ActorChannelFailure" CLIENT;
    17 DebugText "NMT_DebugText" BOTH;
    18 NetGUIDAssign "NMT_NetGUIDAssign" SERVER;
    19 SecurityViolation "NMT_SecurityViolation" SERVER;
    20 GameSpecific "NMT_GameSpecific" BOTH;
    21 EncryptionAck "NMT_EncryptionAck" SERVER;
    22 DestructionInfo "NMT_DestructionInfo" SERVER;
    23 CloseReason "NMT_CloseReason" BOTH;
    24 NetPing "NMT_NetPing" BOTH;
    25 BeaconWelcome "NMT_BeaconWelcome" SERVER;
    26 BeaconJoin "NMT_BeaconJoin" CLIENT;
    27 BeaconAssignGUID "NMT_BeaconAssignGUID" SERVER;
    28 BeaconNetGUIDAck "NMT_BeaconNetGUIDAck" CLIENT;
    29 IrisProtocolMismatch "NMT_IrisProtocolMismatch" CLIENT;
    30 IrisNetRefHandleError "NMT_IrisNetRefHandleError" BOTH;
    31 JoinNoPawn "NMT_JoinNoPawn" CLIENT;
    32 JoinNoPawnSplit "NMT_JoinNoPawnSplit" CLIENT;
    33 IrisNetRefHandleErrorWithArray "NMT_IrisNetRefHandleErrorWithArray" BOTH;
    34 CloseChildConnection "NMT_CloseChildConnection" BOTH;
}

impl MessageKind {
    /// The byte that leads the message.
    pub const fn id(self) -> u8 {
        self as u8
    }
}

impl fmt::Display for MessageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
