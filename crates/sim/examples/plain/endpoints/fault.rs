//! Mistakes that implementers make.

/// One mistake, to be switched on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only the tests switch them on")]
pub enum Fault {
    // In the server.
    NoCookieCheck,
    CookieIgnoresPort,
    CookieIgnoresHost,
    CookieIgnoresTimestamp,
    CookieNeverExpires,
    BlankSecret,
    RotationKillsCookies,
    ChallengesTwice,
    AnswersShortInitial,
    AckNotRepeated,
    InitialResetsConnection,
    ConnectsOnData,
    RestartTrustsAnyone,
    IgnoresVersion,
    LoginWithoutHello,
    JoinWithoutLogin,
    SecondJoinSpawns,
    PanicsOnEmptyDatagram,

    // In the link of either end.
    PacketsStartAtZero,
    BunchesStartAtOne,
    NoRetransmission,
    SendsUnreliably,
    IgnoresAcks,
    DeliversDuplicates,
    DeliversAcrossGaps,
    ForgetsHeldBunches,
    TakesOldPackets,
    PacketNumbersDoNotWrap,
    BunchNumbersDoNotWrap,
    AcksEverything,
    NoReassembly,
    ReadsOneMessage,
    IgnoresChannelIndex,
    NoKeepAlive,
    IgnoresClose,

    // In the client.
    NoHandshakeRetry,
    HelloBeforeAck,
    NumbersFromChallenge,
    JoinBeforeWelcome,
    IgnoresFailure,
}
