//! What one block says about the classes of actors.

use uewire_codec::Context;
use uewire_codec::actor::{Block, Handle, StockRpc};
use uewire_codec::bits::Cursor;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Movement, ReadError, Schema, Value};

use super::class::Layout;
use super::movement::can_follow;

pub(super) const PAWN: &str = "Pawn";
pub(super) const PLAYER_STATE: &str = "PlayerState";
pub(super) const PLAYER_CONTROLLER: &str = "PlayerController";
const GAME_STATE: &str = "GameStateBase";

/// The stock properties that refer to an actor, and the class that it must have.
const REFERENCES: [(&str, &str); 4] = [
    ("Instigator", PAWN),
    ("Pawn", PAWN),
    ("PlayerState", PLAYER_STATE),
    ("Controller", "Controller"),
];

/// The evidence in a block's properties.
pub(super) struct Survey<'a> {
    /// Whether the handles rise and the values read, as far as the class is known.
    pub is_sound: bool,
    pub movement: Option<Movement>,
    /// The values of the [`REFERENCES`].
    references: [Option<NetGuid>; 4],
    /// What follows the properties, if their end was found.
    pub fields: Option<Cursor<'a>>,
}

impl<'a> Survey<'a> {
    pub fn of(layout: &Layout<'_>, block: &'a Block<'_>, cx: &'a Context) -> Self {
        let mut survey =
            Self { is_sound: true, movement: None, references: [None; 4], fields: None };
        if !block.has_properties {
            survey.fields = Some(block.payload.cursor());
            return survey;
        }
        let mut reader = layout.reader(block, cx);
        let mut previous = Handle(0);
        survey.is_sound = loop {
            match reader.next_property() {
                Ok(Some((property, value))) if property.handle > previous => {
                    previous = property.handle;
                    match value {
                        Value::Movement(movement) => survey.movement = Some(movement),
                        Value::Object(object) => {
                            let place = REFERENCES.iter().position(|it| it.0 == property.name);
                            place
                                .into_iter()
                                .for_each(|at| survey.references[at] = Some(object.guid));
                        }
                        _ => {}
                    }
                }
                Ok(None) => {
                    survey.fields = layout.after_properties(reader.unread());
                    break true;
                }
                Err(ReadError::UnknownHandle(handle)) => break can_follow(previous, handle),
                _ => break false,
            }
        };
        survey
    }

    /// The actors that the block refers to, each with its stock class.
    pub fn references(&self) -> impl Iterator<Item = (NetGuid, &'static str)> + use<> {
        let references = if self.is_sound { self.references } else { [None; 4] };
        references.into_iter().zip(REFERENCES).filter_map(|(id, (_, class))| Some((id?, class)))
    }
}

/// The pawn of a ClientRestart among a server's fields.
pub(super) fn restarted_pawn(
    layout: &Layout<'_>,
    fields: Cursor<'_>,
    cx: &Context,
) -> Option<NetGuid> {
    layout.fields(fields)?.find_map(|field| {
        let rpc = layout.rpc(field.index, cx.sender)?;
        let parameters =
            (rpc.name == StockRpc::ClientRestart.name()).then(|| rpc.decode(&field, cx))?;
        parameters.ok()?.first()?.as_ref()?.as_object()
    })
}

/// An actor whose class has no known parent.
pub(super) struct Subject<'a> {
    pub id: Option<NetGuid>,
    /// The name of its class.
    pub name: &'a str,
}

impl Subject<'_> {
    /// The stock class whose own properties its block has. Any bits can pass for numbers, so each
    /// class also needs a mark that chance would not give.
    pub fn shape(
        &self,
        layout: Layout<'_>,
        schema: &Schema,
        block: &Block<'_>,
        is_player_state: impl Fn(NetGuid) -> bool,
        cx: &Context,
    ) -> Option<&'static str> {
        [PLAYER_STATE, PAWN, GAME_STATE].into_iter().find(|&parent| {
            let Some(class) = schema.class(parent) else { return false };
            let layout = layout.with_class(class);
            let survey = Survey::of(&layout, block, cx);
            if !survey.is_sound {
                return false;
            }
            let mut reader = layout.reader(block, cx);
            let own = Vec::from_iter(std::iter::from_fn(|| reader.next_property().ok()?).filter(
                |(it, _)| class.def().properties.iter().any(|own| own.handle == it.handle),
            ));
            let [instigator, _, player_state, _] = survey.references;
            match parent {
                PAWN => {
                    // A weapon or a projectile may refer to a player too, but has a pawn as its instigator.
                    instigator.is_none_or(|id| Some(id) == self.id)
                        && player_state.is_some_and(&is_player_state)
                }
                PLAYER_STATE => {
                    let has_name = own.iter().any(
                        |(_, it)| matches!(it, Value::String(name) if !name.units().is_empty()),
                    );
                    own.len() + usize::from(self.name.contains(PLAYER_STATE)) > 1
                        && (has_name || self.name.contains(PLAYER_STATE))
                }
                _ => !own.is_empty() && self.name.contains("GameState"),
            }
        })
    }
}
