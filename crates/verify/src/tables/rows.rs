//! The transitions of each machine. A row reads: in these states, on this input, go to that state
//! and do these things, by this rule. `_` is the same state.

use super::define::machines;

machines! {
    /// The client's end of the handshake.
    HANDSHAKE_CLIENT "handshake-client" in handshake {
        states {
            Asking Responding Hoping Done Failed AskingAgain RespondingAgain
        }
        inputs {
            Challenge "challenge" ChallengeWithoutAck "challenge, with h1" Ack "ack"
            VersionUpgrade "version upgrade" Deadline "deadline" RetransmitTimer "resend timer"
            ChallengeTooOld "challenge too old" Data "data" RestartRequest "restart request"
        }
        actions {
            SendResponse "send response" Connect "connect" EndVersions "end Versions"
            EndTimeout "end Timeout" SendInitial "send initial"
            SendRestartResponse "send restart_response" TellRestarted "tell Restarted"
        }
        rows {
            [Asking Responding] Challenge => Responding [SendResponse] H1;
            [Asking] ChallengeWithoutAck => Hoping [SendResponse Connect] H7;
            [Responding] Ack => Done [Connect] H1;
            [Asking Responding] VersionUpgrade => Failed [EndVersions] H17;
            [Asking Responding] Deadline => Failed [EndTimeout] H2;
            [Asking AskingAgain] RetransmitTimer => _ [SendInitial] H2;
            [Responding Hoping] RetransmitTimer => _ [SendResponse] H2;
            [Responding] ChallengeTooOld => Asking [SendInitial] H2;
            [Hoping] Data => Done [] H7;
            [Done] RestartRequest => AskingAgain [SendInitial] H14;
            [AskingAgain RespondingAgain] Challenge => RespondingAgain [SendRestartResponse] H14;
            [RespondingAgain] RetransmitTimer => _ [SendRestartResponse] H2;
            [RespondingAgain] ChallengeTooOld => AskingAgain [SendInitial] H2;
            [RespondingAgain] Ack => Done [TellRestarted] H14;
        }
    }

    /// What a server does with a handshake packet. The state is that of the sender's address: `Free`,
    /// or with a connection that is `Unused`, `Used` (it has had data) or `Closing`.
    ADMISSION "admission" in admission {
        states {
            Free Unused Used Closing
        }
        inputs {
            Initial "initial" Response "response" ResponseSpent "response, spent"
            ResponseNoRoom "response, no room" ResponseNotNewer "response, not newer"
            RestartResponse "restart response" WrongClaim "restart response, wrong claim"
            Invalid "invalid" NotAccepting "not accepting" Data "data"
        }
        actions {
            SendChallenge "send challenge" Connect "connect" SendAck "send ack"
            EndReplaced "end Replaced" Move "move" SendRestartRequest "send restart_request"
        }
        rows {
            [Free Unused Used Closing] Initial => _ [SendChallenge] H5;
            [Free] Response => Unused [Connect SendAck] H4;
            [Free] ResponseSpent => _ [] H16;
            [Free Used Closing] ResponseNoRoom => _ [] H8;
            [Unused Used] ResponseNotNewer => _ [SendAck] H15;
            [Closing] ResponseNotNewer => _ [] H15;
            [Used] Response => Unused [EndReplaced Connect SendAck] H15;
            [Closing] Response => Unused [Connect SendAck] H15;
            [Free] RestartResponse => Used [Move SendAck] H13;
            [Unused Used] RestartResponse => _ [SendAck] H13;
            [Free Unused Used Closing] WrongClaim => _ [] H13;
            [Free Unused Used Closing] Invalid => _ [] H4;
            [Free] NotAccepting => _ [] H8;
            [Free] Data => _ [SendRestartRequest] H13;
        }
    }

    /// What the link does with a packet.
    LINK "link" in link {
        states {
            Open Ended
        }
        inputs {
            NotNewer "not newer" ImpossibleAck "impossible ack" Newer "newer"
            NewerAcrossWrap "newer, across the wrap" Acked "ack of a packet"
            Skipped "ack past a packet" Silence "silence"
        }
        actions {
            Drop "drop" Accept "accept" ReportDelivered "report delivered" ReportLost "report lost"
            EndTimeout "end Timeout"
        }
        rows {
            [Open] NotNewer => _ [Drop] L1;
            [Open] ImpossibleAck => _ [Drop] L2;
            [Open] Newer => _ [Accept] L3;
            [Open] NewerAcrossWrap => _ [Accept] L1;
            [Open] Acked => _ [ReportDelivered] L3;
            [Open] Skipped => _ [ReportLost] L3;
            [Open] Silence => Ended [EndTimeout] E5;
        }
    }

    /// How a channel reassembles fragments. The state is the split bunch under way.
    ASSEMBLY "assembly" in reassembly {
        states {
            None Unreliable Reliable
        }
        inputs {
            UnreliableWhole "unreliable whole" ReliableWhole "reliable whole"
            UnreliableFirst "unreliable first piece" ReliableFirst "reliable first piece"
            UnreliableLater "unreliable later piece" ReliableLater "reliable later piece"
            EndOfLast "end of last piece" UnreliableAfterHole "unreliable piece after a hole"
            EndOfMisshapen "end of misshapen piece" EndOverLimit "end of piece over the limit"
        }
        actions {
            Deliver "deliver" Begin "begin" Append "append" Skip "skip" Violation "violation"
        }
        rows {
            [None Unreliable Reliable] UnreliableWhole => _ [Deliver] R2;
            [None Unreliable] ReliableWhole => _ [Deliver] R2;
            [None Unreliable] UnreliableFirst => Unreliable [Begin] R8;
            [None Unreliable] ReliableFirst => Reliable [Begin] R8;
            [Unreliable] UnreliableLater => _ [Append] R8;
            [Reliable] ReliableLater => _ [Append] R8;
            [Unreliable Reliable] EndOfLast => None [Deliver] R8;
            [None Reliable] UnreliableLater => _ [Skip] R8;
            [Reliable] UnreliableFirst => _ [Skip] R8;
            [Unreliable] UnreliableAfterHole => None [Skip] R8;
            [None Unreliable] ReliableLater => None [Violation] R8;
            [Reliable] ReliableFirst => None [Violation] R8;
            [Reliable] ReliableWhole => None [Violation] R8;
            [Unreliable Reliable] EndOfMisshapen => None [Violation] R8;
            [Unreliable Reliable] EndOverLimit => None [Violation] R13;
        }
    }

    /// The server's end of the login.
    SERVER_LOGIN "server-login" in server_login {
        states {
            AwaitHello AwaitLogin JudgeHello Ended JudgeLogin AwaitJoin JudgeJoin Joined
            AwaitBeaconJoin JudgeBeacon AwaitBeaconAck
        }
        inputs {
            Hello "Hello" HelloForApplication "Hello to be judged"
            HelloOfOtherBuild "Hello of another build" HelloBigEndian "Hello, big-endian"
            HelloAgainstPolicy "Hello against the encryption policy" AcceptHello "accept_hello"
            Encrypt "encrypt" Upgrade "upgrade" Login "Login"
            LoginWithInvalidUrl "Login with no valid URL" AcceptLogin "accept_login"
            Netspeed "Netspeed" Join "Join" AcceptJoin "accept_join"
            UnfilteredMessage "Unfiltered message" OtherMessage "Other message"
            UnknownMessage "Unknown message" Refuse "refuse" OtherEnding "Other ending"
            BeaconHello "Hello, at a beacon host" AcceptBeaconHello "accept_hello, at a beacon host"
            EncryptBeacon "encrypt, at a beacon host" BeaconJoin "BeaconJoin"
            AcceptBeacon "accept_beacon" BeaconAck "BeaconNetGUIDAck"
        }
        actions {
            SendChallenge "send Challenge" TellHello "tell Hello" SendUpgrade "send Upgrade"
            EndVersions "end Versions" SendFailure "send Failure" EndRefused "end Refused"
            SendEncryptionAck "send EncryptionAck" TellLogin "tell Login"
            SendWelcome "send Welcome" TellNetspeed "tell Netspeed"
            TellJoinRequest "tell JoinRequest" TellJoined "tell Joined" TellMessage "tell Message"
            EndViolation "end Violation" SendBeaconWelcome "send BeaconWelcome"
            TellBeaconRequest "tell BeaconRequest" SendBeaconId "send BeaconAssignGUID"
        }
        rows {
            [AwaitHello] Hello => AwaitLogin [SendChallenge] S1;
            [AwaitHello] HelloForApplication => JudgeHello [TellHello] S9;
            [AwaitHello] HelloOfOtherBuild => Ended [SendUpgrade EndVersions] S1;
            [AwaitHello] HelloBigEndian => Ended [SendFailure EndRefused] S3;
            [AwaitHello] HelloAgainstPolicy => Ended [SendFailure EndRefused] S11;
            [JudgeHello] AcceptHello => AwaitLogin [SendChallenge] S9;
            [JudgeHello] Encrypt => AwaitLogin [SendEncryptionAck SendChallenge] S9;
            [JudgeHello] Upgrade => Ended [SendUpgrade EndVersions] S1;
            [AwaitLogin] Login => JudgeLogin [TellLogin] S4;
            [AwaitLogin] LoginWithInvalidUrl => Ended [SendFailure EndRefused] S4;
            [JudgeLogin] AcceptLogin => AwaitJoin [SendWelcome] S4;
            [AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                Netspeed => _ [TellNetspeed] S5;
            [AwaitJoin] Join => JudgeJoin [TellJoinRequest] S6;
            [JudgeJoin Joined] Join => _ [] S6;
            [JudgeJoin] AcceptJoin => Joined [TellJoined] S6;
            [JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                UnfilteredMessage => _ [TellMessage] S2;
            [AwaitJoin JudgeJoin Joined] OtherMessage => _ [TellMessage] S10;
            [JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                Hello => Ended [EndViolation] S2;
            [AwaitHello JudgeHello JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                Login => Ended [EndViolation] S2;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin] Netspeed => Ended [EndViolation] S2;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                Join => Ended [EndViolation] S2;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                OtherMessage => Ended [EndViolation] S2;
            [AwaitHello] UnfilteredMessage => Ended [EndViolation] S2;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                UnknownMessage => Ended [EndViolation] S10;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                Refuse => Ended [SendFailure EndRefused] S4;
            [AwaitHello JudgeHello AwaitLogin JudgeLogin AwaitJoin JudgeJoin Joined AwaitBeaconJoin JudgeBeacon AwaitBeaconAck]
                OtherEnding => Ended [] E1;
            [AwaitHello] BeaconHello => AwaitBeaconJoin [SendBeaconWelcome] N1;
            [JudgeHello] AcceptBeaconHello => AwaitBeaconJoin [SendBeaconWelcome] N1;
            [JudgeHello] EncryptBeacon => AwaitBeaconJoin [SendEncryptionAck SendBeaconWelcome] N1;
            [AwaitBeaconJoin] BeaconJoin => JudgeBeacon [TellBeaconRequest] N1;
            [JudgeBeacon] AcceptBeacon => AwaitBeaconAck [SendBeaconId] N1;
            [AwaitBeaconAck] BeaconAck => Joined [TellJoined] N1;
        }
    }

    /// The client's end of the login, from when Hello is sent.
    CLIENT_LOGIN "client-login" in client_login {
        states {
            AwaitChallenge AwaitWelcome NeedLogin NeedKey Welcomed AwaitJoinAck Joined Ended
            AwaitBeaconWelcome AwaitBeaconId
        }
        inputs {
            Challenge "Challenge" ChallengeForApplication "Challenge, for our own Login"
            OwnLogin "login" EncryptionAck "EncryptionAck for our token" Encrypt "encrypt"
            Welcome "Welcome" Join "join" JoinAcked "Ack of Join" OtherMessage "Other message"
            Failure "Failure" Upgrade "Upgrade" UnknownMessage "Unknown message"
            OtherEnding "Other ending" ChallengeWithoutKey "Challenge, without the required key"
            EncryptBeacon "encrypt, for a beacon" BeaconWelcome "BeaconWelcome"
            BeaconWelcomeWithoutKey "BeaconWelcome, without the required key"
            BeaconId "BeaconAssignGUID"
        }
        actions {
            SendLogin "send Login" TellChallenge "tell Challenge" TellNeedKey "tell NeedKey"
            SendNetspeed "send Netspeed" TellWelcome "tell Welcome" SendJoin "send Join"
            TellJoined "tell Joined" TellMessage "tell Message" EndRefused "end Refused"
            EndVersions "end Versions" EndViolation "end Violation" SendBeaconJoin "send BeaconJoin"
            SendBeaconAck "send BeaconNetGUIDAck" TellBeaconAccepted "tell BeaconAccepted"
        }
        rows {
            [AwaitChallenge] Challenge => AwaitWelcome [SendLogin] K2;
            [AwaitChallenge] ChallengeForApplication => NeedLogin [TellChallenge] K2;
            [NeedLogin] OwnLogin => AwaitWelcome [SendLogin] K2;
            [AwaitChallenge AwaitBeaconWelcome] EncryptionAck => NeedKey [TellNeedKey] K4;
            [NeedKey] Encrypt => AwaitChallenge [] K4;
            [AwaitWelcome] Welcome => Welcomed [SendNetspeed TellWelcome] K3;
            [Welcomed] Join => AwaitJoinAck [SendJoin] T6;
            [AwaitJoinAck] JoinAcked => Joined [TellJoined] K7;
            [NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconId]
                Challenge => _ [TellMessage] K6;
            [AwaitChallenge NeedKey NeedLogin Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                Welcome => _ [TellMessage] K6;
            [AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                OtherMessage => _ [TellMessage] K6;
            [AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                Failure => Ended [EndRefused] K5;
            [AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                Upgrade => Ended [EndVersions] K5;
            [AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                UnknownMessage => Ended [EndViolation] S10;
            [AwaitChallenge NeedKey NeedLogin AwaitWelcome Welcomed AwaitJoinAck Joined AwaitBeaconWelcome AwaitBeaconId]
                OtherEnding => Ended [] E1;
            [AwaitChallenge] ChallengeWithoutKey => Ended [EndViolation] X4;
            [NeedKey] EncryptBeacon => AwaitBeaconWelcome [] K4;
            [AwaitBeaconWelcome] BeaconWelcome => AwaitBeaconId [SendNetspeed SendBeaconJoin] N1;
            [AwaitBeaconWelcome] BeaconWelcomeWithoutKey => Ended [EndViolation] X4;
            [AwaitBeaconWelcome] Challenge => Ended [EndViolation] N2;
            [AwaitBeaconId] BeaconId => Joined [SendBeaconAck TellBeaconAccepted TellJoined] N1;
        }
    }

    /// Travel.
    TRAVEL "travel" in travel {
        states {
            Nowhere LoadingLocal FallingBack Local Connecting ConnectingHome Welcomed WelcomedHome
            Loading Loaded Playing Seamless
        }
        inputs {
            LocalUrl "local URL" RemoteUrl "remote URL" SeamlessUrl "seamless URL"
            InvalidUrl "invalid URL" Welcome "Welcome" InvalidWelcome "Welcome to no valid map"
            Poll "poll, not held" MapLoaded "map_loaded" MapFailed "map_failed"
            ConnectionLost "Connection lost" Close "close"
        }
        actions {
            LoadLocal "load Local" Disconnect "disconnect" Connect "connect"
            LoadSeamless "load Seamless" Fail "fail" LoadFallback "load Fallback"
            LoadRemote "load Remote" Join "join"
        }
        rows {
            [Nowhere LoadingLocal FallingBack Local] LocalUrl => LoadingLocal [LoadLocal] T2;
            [Connecting ConnectingHome Welcomed WelcomedHome Loading Loaded Playing Seamless]
                LocalUrl => LoadingLocal [Disconnect LoadLocal] T4;
            [Nowhere LoadingLocal FallingBack] RemoteUrl => Connecting [Connect] T2;
            [Local] RemoteUrl => ConnectingHome [Connect] T2;
            [Connecting Welcomed Loading Loaded Playing Seamless]
                RemoteUrl => Connecting [Disconnect Connect] T4;
            [ConnectingHome WelcomedHome] RemoteUrl => ConnectingHome [Disconnect Connect] T4;
            [Playing Seamless] SeamlessUrl => Seamless [LoadSeamless] T5;
            [Nowhere] InvalidUrl => FallingBack [Fail LoadFallback] T3;
            [LoadingLocal FallingBack Local Connecting ConnectingHome Welcomed WelcomedHome Loading Loaded Playing Seamless]
                InvalidUrl => _ [Fail] T3;
            [Connecting] Welcome => Welcomed [] T6;
            [ConnectingHome] Welcome => WelcomedHome [] T6;
            [Connecting] InvalidWelcome => FallingBack [Disconnect Fail LoadFallback] T7;
            [ConnectingHome] InvalidWelcome => Local [Disconnect Fail] T7;
            [Welcomed WelcomedHome] Poll => Loading [LoadRemote] T6;
            [Loaded] Poll => Playing [Join] T6;
            [LoadingLocal FallingBack] MapLoaded => Local [] T2;
            [Loading] MapLoaded => Loaded [] T6;
            [Seamless] MapLoaded => Playing [] T5;
            [LoadingLocal] MapFailed => FallingBack [Fail LoadFallback] T7;
            [FallingBack] MapFailed => Nowhere [Fail] T7;
            [Loading Seamless] MapFailed => FallingBack [Disconnect Fail LoadFallback] T7;
            [Connecting Welcomed Loading Loaded Playing Seamless]
                ConnectionLost => FallingBack [Fail LoadFallback] T7;
            [ConnectingHome WelcomedHome] ConnectionLost => Local [Fail] T7;
            [Connecting Welcomed Loading Loaded Playing Seamless] Close => Nowhere [Disconnect] T7;
            [ConnectingHome WelcomedHome] Close => Local [Disconnect] T7;
        }
    }

    /// The phases of a connection's close.
    CLOSE "close" in close {
        states { Open Flushing Closing Parting Drained }
        inputs {
            Ending "ending" Abort "ending with no linger" PeerClose "close of the peer"
            Flushed "flushed" CloseAcked "close acked" LingerOver "linger over" AckSent "ack sent"
        }
        actions { TellClosed "tell Closed" TellDrained "tell Drained" SendClose "send close" }
        rows {
            [Open] Ending => Flushing [TellClosed] E4;
            [Flushing] Flushed => Closing [SendClose] E4;
            [Closing] CloseAcked => Drained [TellDrained] E4;
            [Closing] LingerOver => Drained [TellDrained] E4;
            [Open] PeerClose => Parting [TellClosed] E9;
            [Flushing Closing] PeerClose => Parting [] E4;
            [Parting] AckSent => Drained [TellDrained] E4;
            [Open] Abort => Drained [TellClosed TellDrained] E1;
            [Flushing Closing Parting] Abort => Drained [TellDrained] E1;
        }
    }

    /// Whether a connection is encrypted, and what it then does with a data datagram.
    CIPHER "cipher" in cipher {
        states { Clear Keyed Encrypted }
        inputs {
            Key "key" ClearPacket "clear packet" EncryptedPacket "encrypted packet"
            Undecryptable "undecryptable packet" Malformed "malformed datagram"
            Unauthenticated "unauthenticated datagram"
        }
        actions { Read "read" ReadAcks "read acks" Drop "drop" EndViolation "end Violation" }
        rows {
            [Clear] Key => Keyed [] X1;
            [Clear] ClearPacket => _ [Read] X1;
            [Keyed] ClearPacket => _ [ReadAcks] S9;
            [Encrypted] ClearPacket => _ [Drop] X2;
            [Clear] EncryptedPacket => _ [Drop] X1;
            [Keyed] EncryptedPacket => Encrypted [Read] X1;
            [Encrypted] EncryptedPacket => _ [Read] X1;
            [Keyed Encrypted] Undecryptable => _ [EndViolation] E7;
            [Clear Keyed Encrypted] Malformed => _ [EndViolation] E7;
            [Encrypted] Unauthenticated => _ [Drop] X3;
        }
    }
}
