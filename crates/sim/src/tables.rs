//! The state tables of `spec/`, which the reference model runs on.
//!
//! A test keeps each table in `spec/`, and the diagram drawn from it, equal to the one here.

/// One transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The states that it applies in, separated by spaces.
    pub from: &'static str,
    /// The input.
    pub input: &'static str,
    /// The next state, or `=` for the same.
    pub to: &'static str,
    /// What the machine does, separated by commas.
    pub does: &'static str,
    /// The numbered rule.
    pub rule: &'static str,
}

impl Row {
    /// What the machine does, each as a verb and its object.
    pub fn actions(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.does
            .split(", ")
            .filter(|action| !action.is_empty())
            .map(|action| action.split_once(' ').unwrap_or((action, "")))
    }
}

/// The transitions of one machine.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Its name in `spec/`.
    pub name: &'static str,
    /// Its rows. A pair of state and input that has none changes nothing.
    pub rows: &'static [Row],
}

impl Table {
    /// The row for this state and input, with its index.
    pub fn find(&self, state: &str, input: &str) -> Option<(usize, &'static Row)> {
        self.rows.iter().enumerate().find(|(_, row)| {
            row.input == input
                && row
                    .from
                    .as_bytes()
                    .split(|&byte| byte == b' ')
                    .any(|from| from == state.as_bytes())
        })
    }
}

macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident $name:literal { $($from:literal $input:literal $to:literal $does:literal $rule:ident;)* })*) => {
        $($(#[$doc])* pub static $table: Table = Table {
            name: $name,
            rows: &[$(Row { from: $from, input: $input, to: $to, does: $does, rule: stringify!($rule) }),*],
        };)*

        /// Every table.
        pub static ALL: &[&Table] = &[$(&$table),*];
    };
}

tables! {
    /// The client's end of the handshake.
    HANDSHAKE_CLIENT "handshake-client" {
        "Asking Responding" "challenge" "Responding" "send response" H1;
        "Asking" "challenge, with h1" "Hoping" "send response, connect" H7;
        "Responding" "ack" "Done" "connect" H1;
        "Asking Responding" "version upgrade" "Failed" "end Versions" H17;
        "Asking Responding" "deadline" "Failed" "end Timeout" H2;
        "Asking AskingAgain" "resend timer" "=" "send initial" H2;
        "Responding Hoping" "resend timer" "=" "send response" H2;
        "Responding" "challenge too old" "Asking" "send initial" H2;
        "Hoping" "data" "Done" "" H7;
        "Done" "restart request" "AskingAgain" "send initial" H14;
        "AskingAgain RespondingAgain" "challenge" "RespondingAgain" "send restart_response" H14;
        "RespondingAgain" "resend timer" "=" "send restart_response" H2;
        "RespondingAgain" "challenge too old" "AskingAgain" "send initial" H2;
        "RespondingAgain" "ack" "Done" "tell Restarted" H14;
    }

    /// What a server does with a handshake packet. The state is that of the sender's address: `Free`,
    /// or with a connection that is `Unused`, `Used` (it has had data) or `Closing`.
    ADMISSION "admission" {
        "Free Unused Used Closing" "initial" "=" "send challenge" H5;
        "Free" "response" "Unused" "connect, send ack" H4;
        "Free" "response, spent" "=" "" H16;
        "Free Used Closing" "response, no room" "=" "" H8;
        "Unused Used" "response, not newer" "=" "send ack" H15;
        "Closing" "response, not newer" "=" "" H15;
        "Used" "response" "Unused" "end Replaced, connect, send ack" H15;
        "Closing" "response" "Unused" "connect, send ack" H15;
        "Free" "restart response" "Used" "move, send ack" H13;
        "Unused Used" "restart response" "=" "send ack" H13;
        "Free Unused Used Closing" "restart response, wrong claim" "=" "" H13;
        "Free Unused Used Closing" "invalid" "=" "" H4;
        "Free" "not accepting" "=" "" H8;
        "Free" "data" "=" "send restart_request" H13;
    }

    /// What the link does with a packet.
    LINK "link" {
        "Open" "not newer" "=" "drop" L1;
        "Open" "impossible ack" "=" "drop" L2;
        "Open" "newer" "=" "accept" L3;
        "Open" "newer, across the wrap" "=" "accept" L1;
        "Open" "ack of a packet" "=" "report delivered" L3;
        "Open" "ack past a packet" "=" "report lost" L3;
        "Open" "silence" "Ended" "end Timeout" E5;
    }

    /// How a channel joins pieces. The state is the split bunch under way.
    ASSEMBLY "assembly" {
        "None Unreliable Reliable" "unreliable whole" "=" "deliver" R2;
        "None Unreliable" "reliable whole" "=" "deliver" R2;
        "None Unreliable" "unreliable first piece" "Unreliable" "begin" R8;
        "None Unreliable" "reliable first piece" "Reliable" "begin" R8;
        "Unreliable" "unreliable later piece" "=" "append" R8;
        "Reliable" "reliable later piece" "=" "append" R8;
        "Unreliable Reliable" "end of last piece" "None" "deliver" R8;
        "None Reliable" "unreliable later piece" "=" "skip" R8;
        "Reliable" "unreliable first piece" "=" "skip" R8;
        "Unreliable" "unreliable piece after a hole" "None" "skip" R8;
        "None Unreliable" "reliable later piece" "None" "violation" R8;
        "Reliable" "reliable first piece" "None" "violation" R8;
        "Reliable" "reliable whole" "None" "violation" R8;
        "Unreliable Reliable" "end of misshapen piece" "None" "violation" R8;
        "Unreliable Reliable" "end of piece over the limit" "None" "violation" R13;
    }

    /// The server's end of the login.
    SERVER_LOGIN "server-login" {
        "AwaitHello" "Hello" "AwaitLogin" "send Challenge" S1;
        "AwaitHello" "Hello to be judged" "JudgeHello" "tell Hello" S9;
        "AwaitHello" "Hello of another build" "Ended" "send Upgrade, end Versions" S1;
        "AwaitHello" "Hello, big-endian" "Ended" "send Failure, end Refused" S3;
        "AwaitHello" "Hello without the required token" "Ended" "send Failure, end Refused" S11;
        "JudgeHello" "accept_hello" "AwaitLogin" "send Challenge" S9;
        "JudgeHello" "encrypt" "AwaitLogin" "send EncryptionAck, send Challenge" S9;
        "JudgeHello" "upgrade" "Ended" "send Upgrade, end Versions" S1;
        "AwaitLogin" "Login" "JudgeLogin" "tell Login" S4;
        "AwaitLogin" "Login with no valid URL" "Ended" "send Failure, end Refused" S4;
        "JudgeLogin" "accept_login" "AwaitJoin" "send Welcome" S4;
        "AwaitJoin JudgeJoin Joined" "Netspeed" "=" "tell Netspeed" S5;
        "AwaitJoin" "Join" "JudgeJoin" "tell JoinRequest" S6;
        "JudgeJoin Joined" "Join" "=" "" S6;
        "JudgeJoin" "accept_join" "Joined" "tell Joined" S6;
        "JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined" "Unfiltered message" "=" "tell Message" S2;
        "AwaitJoin JudgeJoin Joined" "Other message" "=" "tell Message" S10;
        "JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined" "Hello" "Ended" "end Violation" S2;
        "AwaitHello JudgeHello JudgeLogin AwaitJoin JudgeJoin Joined" "Login" "Ended" "end Violation" S2;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin" "Netspeed" "Ended" "end Violation" S2;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin" "Join" "Ended" "end Violation" S2;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin" "Other message" "Ended" "end Violation" S2;
        "AwaitHello" "Unfiltered message" "Ended" "end Violation" S2;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined" "Unknown message" "Ended" "end Violation" S10;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined" "refuse" "Ended" "send Failure, end Refused" S4;
        "AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined" "Other ending" "Ended" "" E1;
    }

    /// The client's end of the login, from when Hello is sent.
    CLIENT_LOGIN "client-login" {
        "AwaitChallenge" "Challenge" "AwaitWelcome" "send Login" K2;
        "AwaitChallenge" "Challenge, for our own Login" "NeedLogin" "tell Challenge" K2;
        "NeedLogin" "login" "AwaitWelcome" "send Login" K2;
        "AwaitChallenge" "EncryptionAck for our token" "NeedKey" "tell NeedKey" K4;
        "NeedKey" "encrypt" "AwaitChallenge" "" K4;
        "AwaitWelcome" "Welcome" "Welcomed" "send Netspeed, tell Welcome" K3;
        "Welcomed" "join" "AwaitJoinAck" "send Join" T6;
        "AwaitJoinAck" "Ack of Join" "Joined" "tell Joined" K7;
        "NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Challenge" "=" "tell Message" K6;
        "AwaitChallenge NeedKey NeedLogin Welcomed AwaitJoinAck Joined" "Welcome" "=" "tell Message" K6;
        "AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Other message" "=" "tell Message" K6;
        "AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Failure" "Ended" "end Refused" K5;
        "AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Upgrade" "Ended" "end Versions" K5;
        "AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Unknown message" "Ended" "end Violation" S10;
        "AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined" "Other ending" "Ended" "" E1;
    }

    /// Travel.
    TRAVEL "travel" {
        "Nowhere LoadingLocal FallingBack Local" "local URL" "LoadingLocal" "load Local" T2;
        "Connecting ConnectingHome Welcomed WelcomedHome Loading Loaded Playing Seamless" "local URL" "LoadingLocal" "disconnect, load Local" T4;
        "Nowhere LoadingLocal FallingBack" "remote URL" "Connecting" "connect" T2;
        "Local" "remote URL" "ConnectingHome" "connect" T2;
        "Connecting Welcomed Loading Loaded Playing Seamless" "remote URL" "Connecting" "disconnect, connect" T4;
        "ConnectingHome WelcomedHome" "remote URL" "ConnectingHome" "disconnect, connect" T4;
        "Playing Seamless" "seamless URL" "Seamless" "load Seamless" T5;
        "Nowhere" "invalid URL" "FallingBack" "fail, load Fallback" T3;
        "LoadingLocal FallingBack Local Connecting ConnectingHome Welcomed WelcomedHome Loading Loaded Playing Seamless" "invalid URL" "=" "fail" T3;
        "Connecting" "Welcome" "Welcomed" "" T6;
        "ConnectingHome" "Welcome" "WelcomedHome" "" T6;
        "Connecting" "Welcome to no valid map" "FallingBack" "disconnect, fail, load Fallback" T7;
        "ConnectingHome" "Welcome to no valid map" "Local" "disconnect, fail" T7;
        "Welcomed WelcomedHome" "poll, not held" "Loading" "load Remote" T6;
        "Loaded" "poll, not held" "Playing" "join" T6;
        "LoadingLocal FallingBack" "map_loaded" "Local" "" T2;
        "Loading" "map_loaded" "Loaded" "" T6;
        "Seamless" "map_loaded" "Playing" "" T5;
        "LoadingLocal" "map_failed" "FallingBack" "fail, load Fallback" T7;
        "FallingBack" "map_failed" "Nowhere" "fail" T7;
        "Loading Seamless" "map_failed" "FallingBack" "disconnect, fail, load Fallback" T7;
        "Connecting Welcomed Loading Loaded Playing Seamless" "Connection lost" "FallingBack" "fail, load Fallback" T7;
        "ConnectingHome WelcomedHome" "Connection lost" "Local" "fail" T7;
        "Connecting Welcomed Loading Loaded Playing Seamless" "close" "Nowhere" "disconnect" T7;
        "ConnectingHome WelcomedHome" "close" "Local" "disconnect" T7;
    }
}
