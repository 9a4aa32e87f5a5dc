//! The ids of the control messages. Profiles name them too, so they stand apart from the messages.

use core::fmt;

use crate::Side;
use crate::message_table::control_messages;

/// The dialects that have a message. The numbers are values of `net-version`, both ends included.
pub(crate) enum Releases {
    All,
    Since(u8),
    Between(u8, u8),
    /// Those whose Hello has an encryption token.
    WithEncryption,
}

const CLIENT: Option<Side> = Some(Side::Client);
const SERVER: Option<Side> = Some(Side::Server);
const BOTH: Option<Side> = None;

macro_rules! define_kinds {
    ($(
        $(#[$doc:meta])* $id:literal $alias:literal $name:ident
        $(($($whole:tt)*))? $({ $($fields:tt)* })?, $sender:expr, $releases:expr;
    )*) => {
        /// Which control message it is, without its fields. See [`Message`](crate::message::Message).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum MessageKind {
            $($(#[$doc])* #[doc(alias = $alias)] $name = $id,)*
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

            pub(crate) const fn releases(self) -> Releases {
                use Releases::*;
                match self {
                    $(Self::$name => $releases,)*
                }
            }
        }
    };
}

control_messages!(define_kinds);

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
