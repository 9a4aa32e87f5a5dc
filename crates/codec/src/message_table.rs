//! The one list of the control messages.
//!
//! [`MessageKind`](crate::message::MessageKind), [`Message`](crate::message::Message), and their
//! parser, writer, `Debug`, serde form and generators are all expanded from it. A new message is one
//! entry. If a field has a new type, the compiler asks for that type's `MessageField` and `Generate`.

/// Hands the table to the macro `$expand`.
///
/// An entry is the id, the engine's name, our name, the fields in wire order, the sender and the
/// releases. A message whose fields differ between releases has one field, a type of its own.
macro_rules! control_messages {
    ($expand:ident) => { $expand! {
        /// The client's first message.
        0 "NMT_Hello" Hello(hello: Hello), CLIENT, All;
        /// The server lets the client in.
        1 "NMT_Welcome" Welcome(welcome: Welcome), SERVER, All;
        /// The builds differ.
        2 "NMT_Upgrade" Upgrade(upgrade: Upgrade), SERVER, All;
        /// The server asks for a Login. Nothing depends on the text.
        3 "NMT_Challenge" Challenge { challenge: NetString }, SERVER, All;
        /// How many bytes per second the client wants.
        4 "NMT_Netspeed" Netspeed { rate: i32 }, CLIENT, All;
        /// The client asks to be let in.
        5 "NMT_Login" Login(login: Login), CLIENT, All;
        /// A refusal, with its reason.
        6 "NMT_Failure" Failure { reason: NetString }, BOTH, All;
        /// The client has loaded the map.
        9 "NMT_Join" Join, CLIENT, All;
        /// A split-screen player joins.
        10 "NMT_JoinSplit" JoinSplit { url: NetString, player_id: PlayerId }, CLIENT, All;
        /// The client skips a package. Engines ignore it.
        12 "NMT_Skip" Skip { guid: Guid }, CLIENT, All;
        /// The client aborts a package. Engines ignore it.
        13 "NMT_Abort" Abort { guid: Guid }, CLIENT, All;
        /// The client has swapped the controller of a split-screen player, or if negative the main one.
        15 "NMT_PCSwap" PCSwap { child: i32 }, CLIENT, All;
        /// The client could not open an actor channel.
        16 "NMT_ActorChannelFailure" ActorChannelFailure { channel: i32 }, CLIENT, All;
        /// Text for the peer's log.
        17 "NMT_DebugText" DebugText { text: NetString }, BOTH, All;
        /// The server gives an object its id.
        18 "NMT_NetGUIDAssign" NetGUIDAssign { guid: NetGuid, path: NetString }, SERVER, All;
        /// The server has seen something forbidden.
        19 "NMT_SecurityViolation" SecurityViolation { reason: NetString }, SERVER, All;
        /// The game's own message.
        20 "NMT_GameSpecific" GameSpecific { subtype: u8, text: NetString }, BOTH, All;
        /// The server has a key; what follows is encrypted.
        21 "NMT_EncryptionAck" EncryptionAck, SERVER, WithEncryption;
        /// An actor was destroyed. The body needs the package map, so it takes the rest of the bunch.
        22 "NMT_DestructionInfo" DestructionInfo {
            #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bits"))]
            body: BitBuf
        }, SERVER, Since(16);
        /// Why the sender is closing.
        23 "NMT_CloseReason" CloseReason { reason: NetString }, BOTH, Since(23);
        /// Subtype 0 sets the address to ping; 1 reports a failure.
        24 "NMT_NetPing" NetPing { subtype: u8, text: NetString }, BOTH, Since(30);
        /// A beacon host answers Hello.
        25 "NMT_BeaconWelcome" BeaconWelcome, SERVER, All;
        /// The client names the beacon that it wants.
        26 "NMT_BeaconJoin" BeaconJoin { beacon_type: NetString, player_id: PlayerId }, CLIENT, All;
        /// The id of the beacon's actor.
        27 "NMT_BeaconAssignGUID" BeaconAssignGUID { guid: NetGuid }, SERVER, All;
        /// The client has that id.
        28 "NMT_BeaconNetGUIDAck" BeaconNetGUIDAck { beacon_type: NetString }, CLIENT, All;
        /// The client's Iris protocol for an object differs.
        29 "NMT_IrisProtocolMismatch" IrisProtocolMismatch { handle: u64 }, CLIENT, Since(34);
        /// Iris failed on an object. The further handles are there from 5.7.
        30 "NMT_IrisNetRefHandleError" IrisNetRefHandleError {
            error: u32,
            handle: u64,
            #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
            handles: Option<Vec<u64>>
        }, BOTH, Since(34);
        /// As Join, for a player with no pawn.
        31 "NMT_JoinNoPawn" JoinNoPawn, CLIENT, Since(40);
        /// As JoinSplit, for a player with no pawn.
        32 "NMT_JoinNoPawnSplit" JoinNoPawnSplit {
            url: NetString,
            player_id: PlayerId
        }, CLIENT, Since(40);
        /// Iris failed on several objects; only in 5.6.
        33 "NMT_IrisNetRefHandleErrorWithArray" IrisNetRefHandleErrorWithArray {
            error: u32,
            handle: u64,
            handles: Vec<u64>
        }, BOTH, Between(40, 42);
        /// A split-screen player leaves.
        34 "NMT_CloseChildConnection" CloseChildConnection { child: i32 }, BOTH, Since(43);
    } };
}

pub(crate) use control_messages;
