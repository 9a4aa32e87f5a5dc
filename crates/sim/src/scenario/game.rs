//! The steps of a game: the calls of the player layer, and how they are drawn.

use serde::{Deserialize, Serialize};
use uewire_proto::codec::Side;

use super::content::short_text;
use super::dice::Dice;
use super::steps::{Call, Handle, Lossy, Party, Pause, Step, TravelKind, fields};

fields! {
    /// A call of the player layer. The [README](crate#games) gives the fields that each one reads.
    #[derive(Copy)]
    pub enum GameCall {
        /// Spawns an actor on one client.
        #[default]
        Spawn,
        /// Spawns a shared actor that everyone sees.
        SpawnPublic,
        /// Spawns a shared actor that nobody sees yet.
        SpawnHidden,
        /// Closes an actor's channel to one client. The client can do so too, with a plain bunch.
        Close,
        /// The server closes an actor's channel with a bunch that also calls an RPC.
        ClosingRpc,
        /// The client closes an actor's channel with an unreliable bunch.
        UnreliableClose,
        /// Destroys an actor.
        Destroy,
        /// Lets a client see a shared actor.
        Show,
        /// Takes it out of that client's sight.
        Hide,
        /// Gives the player a pawn.
        Possess,
        /// Exports a path, which later RPCs may name.
        Export,
        /// Asks for the id of a sub-object.
        NewSubobject,
        /// Sets a number that has never been set before.
        SetHealth,
        /// Sets a number to the lowest bit of `number`, so that a value returns or stays.
        SetArmour,
        /// Sets a text of `number` characters.
        SetMotto,
        /// Sets a reference to the actor that `number` picks.
        SetFriend,
        /// Calls an RPC by its index.
        Rpc,
        /// Calls an RPC by its name.
        NamedRpc,
        /// Sends an RPC as an unreliable block.
        UnreliableRpc,
        /// Sends two RPCs in one block.
        TwoRpcs,
        /// Sends an RPC of a sub-object, which must arrive as a block.
        SubobjectRpc,
        /// Sends a bunch on the voice channel, which the layer must pass on as it is.
        SendBunch,
        /// As `SendBunch`, with a receipt.
        SendTracked,
        /// The client gives an actor a class.
        SetClass,
        /// Orders the player to travel.
        Order,
        /// Asks the player to return to the menu.
        ReturnToMenu,
        /// Kicks the player.
        Kick,
        /// The client sends Join once more.
        JoinAgain,
    }

    /// Which actor a step acts on.
    #[derive(Copy)]
    pub enum Subject {
        /// One that the game has spawned, which `actor` picks.
        #[default]
        Spawned,
        /// The player's controller.
        Controller,
        /// The player's PlayerState.
        PlayerState,
        /// That of the next RPC that its side is told of. The step waits for that event, and is
        /// played before the next one is polled.
        Told,
    }

    /// An application makes a call of the player layer.
    #[serde(default)]
    #[non_exhaustive]
    pub struct GameStep {
        /// The call.
        pub call: GameCall,
        #[serde(skip_serializing_if = "is_default")]
        pub(super) by: Party,
        /// The client that makes the call, or whose server does.
        pub client: u8,
        /// Which of that client's connections a server names.
        #[serde(skip_serializing_if = "is_default")]
        pub handle: Handle,
        /// Which kind of actor it acts on.
        #[serde(skip_serializing_if = "is_default")]
        pub on: Subject,
        /// Counts back from the latest actor, those that have ended included.
        pub actor: u8,
        /// The class, the value or the export, as the call needs.
        pub number: u16,
        /// Whether the player may send on an actor that is spawned.
        pub owned: bool,
        /// The URL of an order.
        #[serde(deserialize_with = "short_text")]
        pub url: String,
        /// The type of an order.
        #[serde(skip_serializing_if = "is_default")]
        pub how: TravelKind,
        /// Whether the caller's send buffer is filled first. It is only with `SmallLimits`.
        #[serde(skip_serializing_if = "is_default")]
        pub full: bool,
        /// How many more times the call is made.
        pub more: u16,
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The calls of a game that is about RPCs and travel.
#[rustfmt::skip]
pub(super) const PLAYER_CALLS: &[GameCall] = {
    use GameCall::*;
    &[Spawn, Spawn, Spawn, Spawn, Spawn, Spawn, SpawnPublic, SpawnHidden, Close, Close, Close, Destroy,
      Show, Hide, Possess, Possess, Possess, Possess, Export, Export, Export, Export, NewSubobject,
      SetHealth, Rpc, Rpc, Rpc, Rpc, TwoRpcs, TwoRpcs, TwoRpcs, NamedRpc, NamedRpc, UnreliableRpc,
      UnreliableRpc, UnreliableRpc, UnreliableRpc, SubobjectRpc, SendBunch, SendTracked, SetClass,
      Order, Order, Order, ReturnToMenu, Kick, JoinAgain, ClosingRpc, UnreliableClose,
      UnreliableClose]
};

/// The calls of a game that is about properties and who sees them.
#[rustfmt::skip]
pub(super) const REPLICATION_CALLS: &[GameCall] = {
    use GameCall::*;
    &[Spawn, SpawnPublic, SpawnHidden, Destroy, Close, Show, Show, Show, Show, Show, Show, Hide, Hide,
      Hide, Hide, Possess, Possess, Possess, SetHealth, SetHealth, SetHealth, SetHealth, SetHealth,
      SetHealth, SetHealth, SetHealth, SetArmour, SetArmour, SetArmour, SetArmour, SetMotto, SetMotto,
      SetMotto, SetMotto, SetMotto, SetFriend, SetFriend, SetFriend, SetFriend, Rpc, Export]
};

impl GameStep {
    /// The side that makes a call which both sides have.
    pub fn by(&self) -> Side {
        self.by.into()
    }

    pub(super) fn draw(calls: &[GameCall], client: u8, dice: &mut Dice<'_>) -> Self {
        use GameCall::*;
        use Subject::{Controller, PlayerState, Spawned, Told};
        let mut step = Self { call: dice.pick(calls), client, ..Self::default() };
        if dice.one_in(10) {
            step.handle = dice.pick(&[Handle::Ended, Handle::Foreign]);
        }
        let is_rpc = matches!(step.call, Rpc | NamedRpc | UnreliableRpc | TwoRpcs | SubobjectRpc);
        if is_rpc
            || matches!(step.call, SendBunch | SendTracked)
            || (step.call == Close && dice.one_in(2))
        {
            step.by = dice.pick(&[Party::Server, Party::Client]);
        }
        match step.call {
            Spawn | SpawnPublic | SpawnHidden => {
                let has_few_classes = calls == REPLICATION_CALLS && !dice.one_in(8);
                step.number = if has_few_classes || dice.one_in(3) { 0 } else { dice.word() % 16 };
                step.owned = dice.one_in(2);
            }
            Export => step.number = dice.word() % 24,
            Order => (step.url, step.how) = destination(dice),
            NewSubobject | SendBunch | SendTracked | ReturnToMenu | Kick | JoinAgain => {}
            _ => {
                step.on = match dice.byte() % 32 {
                    20..=29 if is_rpc => Controller,
                    15..=19 if calls == PLAYER_CALLS => Told,
                    30 => Controller,
                    31 => PlayerState,
                    _ => Spawned,
                };
                step.actor = dice.pick(&[0, 0, 0, 1, 1, 2, 3]);
                step.number = match step.call {
                    // The longest does not fit a packet.
                    SetMotto => dice.pick(&[1, 40, 300, 900]),
                    SetArmour | SetFriend | Rpc | NamedRpc | UnreliableRpc => dice.word() % 4,
                    _ => 0,
                };
            }
        }
        // Enough reliable calls fill a channel's window, and enough large ones the pacer's queue.
        if matches!(step.call, Rpc | Spawn | SendBunch) && dice.one_in(24) {
            let most = if step.call == Spawn { 12 } else { 270 };
            step.more = dice.pick(&[3, 8, 12, most]);
        }
        step.full = dice.one_in(6);
        step
    }
}

/// What may follow a step at once. Left to chance, a player who is sent away would seldom be back
/// before the end, and two orders would seldom share a packet.
pub(super) fn sequel(step: &Step, dice: &mut Dice<'_>) -> Vec<Step> {
    let (client, is_order) = match *step {
        Step::Game(GameStep { call: GameCall::Spawn, client, .. }) if dice.one_in(8) => {
            return crossing_close(client, dice);
        }
        Step::Game(GameStep { call: GameCall::Order, client, .. }) => (client, true),
        Step::Game(GameStep { call: GameCall::Kick, client, .. })
        | Step::Call { call: Call::Close | Call::CloseAll | Call::Refuse, client, .. }
        | Step::Travel { client, .. } => (client, false),
        _ => return Vec::new(),
    };
    let login = Step::Lossy(Lossy { rounds: 20, milliseconds: 20, ..Lossy::default() });
    let connect =
        Step::Call { by: Side::Client, client, call: Call::Connect, handle: Handle::Live };
    match dice.byte() % 8 {
        0 | 1 => Vec::new(),
        2 | 3 if is_order => {
            let calls = [GameCall::Order, GameCall::Order, GameCall::Kick];
            let second = Step::Game(GameStep::draw(&calls, client, dice));
            vec![second, Step::Swap { datagram: 0 }, login]
        }
        _ if is_order || matches!(step, Step::Travel { .. }) => vec![login],
        _ => vec![Step::Flush { more_rounds: 1 }, connect, login],
    }
}

/// The client closes the latest actor, and the server acts on that actor before it has polled the close.
pub(super) fn crossing_close(client: u8, dice: &mut Dice<'_>) -> Vec<Step> {
    use GameCall::*;
    let round = Step::Lossy(Lossy { rounds: 1, milliseconds: 10, ..Lossy::default() });
    let on_latest = GameStep { client, ..GameStep::default() };
    let call = dice.pick(&[Close, Close, UnreliableClose]);
    let close = GameStep { call, by: Party::Client, ..on_latest.clone() };
    let call = dice.pick(&[SetHealth, SetHealth, Destroy, Destroy, Destroy, Close, Possess, Rpc]);
    let act = GameStep { call, by: Party::Server, full: dice.one_in(2), ..on_latest };
    let pause = Pause { events: true, datagrams: dice.one_in(2), steps: 2, outlasts_calls: true };
    let mut steps =
        vec![Step::Flush { more_rounds: 1 }, Step::Game(close), Step::Pause(pause), round];
    // The call comes while the close is on its way, or once that has arrived.
    steps.insert(dice.pick(&[3, 4]), Step::Game(act));
    steps
}

/// Where a player of a game may be sent: to its own server, to the other, or nowhere.
pub(super) fn destination(dice: &mut Dice<'_>) -> (String, TravelKind) {
    use TravelKind::*;
    let (place, how) = dice.pick(&[
        ("/Game/Arena", Seamless),
        ("/Game/Cave", Seamless),
        ("/Game/Map_2", Seamless),
        ("", Seamless),
        ("/Game/Arena", Relative),
        ("", Relative),
        ("127.0.0.1:7778", Partial),
        ("127.0.0.1:7778", Seamless),
        ("127.0.0.1", Partial),
        ("127.0.0.1", Absolute),
        ("second.example:7778", Partial),
        ("first.example", Relative),
    ]);
    let (place, how) = match dice.byte() % 16 {
        14 => (dice.pick(&["/Game/Menu", "lost.example", "steam://1", "a//b"]), how),
        15 => (place, dice.pick(&[Absolute, Partial, Relative, Seamless])),
        _ => (place, how),
    };
    let options = ["", "", "?A=1", "?a=2?B", "?-A", "?Name=Eve", "?listen", "?-Team?C=3"];
    let portal = dice.pick(&["", "", "", "#North", "#South", "#"]);
    (format!("{place}{}{portal}", dice.pick(&options)), how)
}
