//! What each field of a control message may hold.

use crate::message::{ControlMessage, Extra, Message};
use crate::primitive::{Guid, NetString, PlayerId, Subsystem};

/// The online services whose names are shown.
const PLATFORMS: [&str; 16] = [
    "NULL",
    "Steam",
    "EOS",
    "EOSPlus",
    "RedpointEOS",
    "Epic",
    "MCP",
    "GOG",
    "Live",
    "GDK",
    "PS4",
    "PS5",
    "Switch",
    "IOS",
    "GooglePlay",
    "Oculus",
];

/// What a string is for, which decides how much of it is shown.
#[derive(Clone, Copy)]
pub(super) enum Text {
    /// Nothing of it is known to be harmless.
    Secret,
    /// A URL, or the path of a map or a class.
    Url,
    /// Why a peer refuses or leaves.
    Reason,
}

/// Passes each string that is not harmless as a whole to `visit`, and zeroes the other fields that
/// could hold a secret. No arm is a wildcard, so a new message does not compile until it is listed.
pub(super) fn visit_texts(
    message: &mut ControlMessage,
    visit: &mut impl FnMut(Text, &mut NetString),
) {
    match &mut message.body {
        Message::Hello(hello) => {
            hello.encryption_token.iter_mut().for_each(|token| visit(Text::Secret, token));
        }
        Message::Login(login) => {
            // Every stock client answers the challenge with this.
            if login.response != NetString::new("0") {
                visit(Text::Secret, &mut login.response);
            }
            visit(Text::Url, &mut login.url);
            visit_id(&mut login.player_id, visit);
            login.platform.iter_mut().for_each(|platform| visit_platform(platform, visit));
        }
        Message::Welcome(welcome) => {
            visit(Text::Url, &mut welcome.map);
            visit(Text::Url, &mut welcome.game_mode);
            let is_download = welcome.redirect_url.text().contains("://");
            visit(if is_download { Text::Url } else { Text::Secret }, &mut welcome.redirect_url);
        }
        Message::JoinSplit { url: path, player_id }
        | Message::JoinNoPawnSplit { url: path, player_id }
        | Message::BeaconJoin { beacon_type: path, player_id } => {
            visit(Text::Url, path);
            visit_id(player_id, visit);
        }
        Message::NetGUIDAssign { path, .. } | Message::BeaconNetGUIDAck { beacon_type: path } => {
            visit(Text::Url, path);
        }
        Message::Failure { reason }
        | Message::CloseReason { reason }
        | Message::SecurityViolation { reason } => visit(Text::Reason, reason),
        Message::Challenge { challenge: text }
        | Message::DebugText { text }
        | Message::GameSpecific { text, .. }
        | Message::NetPing { text, .. } => visit(Text::Secret, text),

        // A string that a game has added can read as any of these.
        Message::Raw { body, .. } | Message::DestructionInfo { body } => body.fill(false),
        Message::Skip { guid } | Message::Abort { guid } => *guid = Guid::default(),
        Message::IrisProtocolMismatch { handle } => *handle = 0,
        Message::IrisNetRefHandleError { handle, handles, .. } => {
            *handle = 0;
            handles.iter_mut().for_each(|handles| handles.fill(0));
        }
        Message::IrisNetRefHandleErrorWithArray { handle, handles, .. } => {
            *handle = 0;
            handles.fill(0);
        }

        Message::Upgrade(_)
        | Message::Netspeed { .. }
        | Message::Join
        | Message::JoinNoPawn
        | Message::PCSwap { .. }
        | Message::ActorChannelFailure { .. }
        | Message::EncryptionAck
        | Message::BeaconWelcome
        | Message::BeaconAssignGUID { .. }
        | Message::CloseChildConnection { .. } => {}
    }
    for extra in &mut message.extra {
        match extra {
            Extra::String(text) => visit(Text::Secret, text),
            Extra::PlayerId(id) => visit_id(id, visit),
            Extra::Guid(guid) => *guid = Guid::default(),
            Extra::Flag(flag) => *flag = false,
            Extra::U8(number) => *number = 0,
            Extra::U16(number) => *number = 0,
            Extra::U32(number) => *number = 0,
            Extra::U64(number) => *number = 0,
            Extra::I32(number) => *number = 0,
        }
    }
}

fn visit_platform(name: &mut NetString, visit: &mut impl FnMut(Text, &mut NetString)) {
    let text = name.text();
    if !PLATFORMS.iter().any(|known| known.eq_ignore_ascii_case(&text)) {
        visit(Text::Secret, name);
    }
}

fn visit_id(id: &mut PlayerId, visit: &mut impl FnMut(Text, &mut NetString)) {
    if let PlayerId::Packed { subsystem: Subsystem::Named(name), .. }
    | PlayerId::Text { subsystem: Subsystem::Named(name), .. } = id
    {
        visit_platform(name, visit);
    }
    let mut digits = NetString::new(&id.text());
    match id {
        PlayerId::Sized { text: Some(text), .. } | PlayerId::Text { text, .. } => {
            visit(Text::Secret, text);
        }
        // A Failure would name such an id by its digits.
        PlayerId::Packed { bytes, .. } | PlayerId::Account { bytes, .. } => {
            visit(Text::Secret, &mut digits);
            bytes.fill(0);
        }
        PlayerId::Sized { text: None, .. } | PlayerId::Empty { .. } => {}
    }
}
