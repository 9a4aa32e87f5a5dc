//! `Debug` as it would be derived, but with each bit string on one line.
//!
//! bitvec prints an address and a digit for each bit, which buries the rest of a failing value.

use core::fmt;

use super::{Message, Messages};
use crate::bits::CowBits;

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unread = CowBits::from(&self.unread);
        f.debug_struct("Messages").field("list", &self.list).field("unread", &unread).finish()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        macro_rules! fields {
            ($($field:ident),*) => {
                f.debug_struct(name)$(.field(stringify!($field), &$field))*.finish()
            };
        }
        match self {
            Self::Hello(hello) => f.debug_tuple(name).field(hello).finish(),
            Self::Welcome(welcome) => f.debug_tuple(name).field(welcome).finish(),
            Self::Upgrade(upgrade) => f.debug_tuple(name).field(upgrade).finish(),
            Self::Login(login) => f.debug_tuple(name).field(login).finish(),
            Self::Join | Self::EncryptionAck | Self::BeaconWelcome | Self::JoinNoPawn => fields!(),
            Self::Challenge { challenge } => fields!(challenge),
            Self::Netspeed { rate } => fields!(rate),
            Self::Failure { reason }
            | Self::SecurityViolation { reason }
            | Self::CloseReason { reason } => fields!(reason),
            Self::JoinSplit { url, player_id } | Self::JoinNoPawnSplit { url, player_id } => {
                fields!(url, player_id)
            }
            Self::Skip { guid } | Self::Abort { guid } => fields!(guid),
            Self::PCSwap { child } | Self::CloseChildConnection { child } => fields!(child),
            Self::ActorChannelFailure { channel } => fields!(channel),
            Self::DebugText { text } => fields!(text),
            Self::NetGUIDAssign { guid, path } => fields!(guid, path),
            Self::GameSpecific { subtype, text } | Self::NetPing { subtype, text } => {
                fields!(subtype, text)
            }
            Self::BeaconJoin { beacon_type, player_id } => fields!(beacon_type, player_id),
            Self::BeaconAssignGUID { guid } => fields!(guid),
            Self::BeaconNetGUIDAck { beacon_type } => fields!(beacon_type),
            Self::IrisProtocolMismatch { handle } => fields!(handle),
            Self::IrisNetRefHandleError { error, handle, handles } => {
                fields!(error, handle, handles)
            }
            Self::IrisNetRefHandleErrorWithArray { error, handle, handles } => {
                fields!(error, handle, handles)
            }
            Self::DestructionInfo { body } => {
                let body = CowBits::from(body);
                fields!(body)
            }
            Self::Raw { id, body } => {
                let body = CowBits::from(body);
                fields!(id, body)
            }
        }
    }
}
