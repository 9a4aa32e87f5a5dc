//! The payload of a whole bunch on an actor channel.

use alloc::vec::Vec;
use core::cell::RefCell;

use nom::{Parser, combinator::cond};

use super::object::{parse_exports, write_exports};
use super::start::{parse_guids, write_guids};
use super::{Block, LocalPlayer, ObjectRef, Opening, Transform, collect_bits};
use crate::bits::{BitBuf, Cursor};
use crate::error::{at_most, ensure};
use crate::grammar::{Scope, Tracer};
use crate::primitive::NetGuid;
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Field, Layer, Parsed};

const L: Layer = Layer::Actor;
/// How many players are believed to share one screen. A higher index is taken for a misreading.
const SPLIT_SCREEN_PLAYERS: u8 = 8;

/// Which parts a payload has. The bunch's header gives all but the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Layout {
    /// Whether it starts with exports, as only a bunch that was not split can.
    pub exports: bool,
    /// Whether it lists ids that must be mapped.
    pub must_be_mapped: bool,
    /// Whether it opens the channel.
    pub open: bool,
    /// Whether a spawned actor that it opens is a player controller. Nothing on the wire says so.
    pub controller: bool,
}

/// A whole bunch on an actor channel, split into its opening and its content blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ActorBunch<'a> {
    /// The exports at the start of the payload. Export pieces are not among them.
    pub exports: Option<Vec<ObjectRef>>,
    /// The ids that the receiver must know first.
    pub must_be_mapped: Option<Vec<NetGuid>>,
    /// The actor, if the bunch opens the channel.
    pub opening: Option<Opening>,
    /// Present exactly when the opening has an archetype.
    pub transform: Option<Transform>,
    /// Present, after a transform, exactly when the actor is a player controller.
    pub player: Option<LocalPlayer>,
    /// The content blocks. Their payloads borrow from the input.
    pub blocks: Vec<Block<'a>>,
}

impl<'a> ActorBunch<'a> {
    /// A bunch of these blocks, for a channel that is open.
    pub fn new(blocks: Vec<Block<'a>>) -> Self {
        Self { blocks, ..Self::default() }
    }

    /// The layout with which it reads back.
    pub const fn layout(&self) -> Layout {
        Layout {
            exports: self.exports.is_some(),
            must_be_mapped: self.must_be_mapped.is_some(),
            open: self.opening.is_some(),
            controller: self.player.is_some(),
        }
    }

    /// Reads a payload to its last bit.
    pub fn decode(payload: Cursor<'a>, layout: Layout, cx: &Context) -> Result<Self, DecodeError> {
        Self::parse(Scope::new(cx, (), L), layout, payload)
    }

    /// As [`decode`](Self::decode), for a reader who does not know whether the actor is a player
    /// controller. It tries both ways, and ignores [`Layout::controller`].
    pub fn frame(payload: Cursor<'a>, layout: Layout, cx: &Context) -> Result<Self, DecodeError> {
        let read = |controller| Self::decode(payload, Layout { controller, ..layout }, cx);
        if !layout.open {
            return read(false);
        }
        let Ok(bunch) = read(true) else { return read(false) };
        // Hardly any block starts with eight zeros, so the main player's reading wins a tie.
        match bunch.player.map(|player| player.index) {
            None | Some(0) => Ok(bunch),
            Some(1..SPLIT_SCREEN_PLAYERS) => read(false).or(Ok(bunch)),
            Some(_) => read(false),
        }
    }

    /// Reads only up to the end of the opening, which works even where a game has changed the rest.
    pub fn decode_start(
        payload: Cursor<'a>,
        layout: Layout,
        cx: &Context,
    ) -> Result<Self, DecodeError> {
        Ok(Self::parse_start(Scope::new(cx, (), L), layout, payload)?.1)
    }

    /// As [`decode`](Self::decode), and tells `visit` of each field, up to the error if there is one.
    pub fn dissect(
        payload: Cursor<'a>,
        layout: Layout,
        cx: &Context,
        visit: impl FnMut(Field<'_>),
    ) -> Result<Self, DecodeError> {
        Self::parse(Scope::new(cx, &RefCell::new(visit), L), layout, payload)
    }

    fn parse(
        s: Scope<'_, impl Tracer>,
        layout: Layout,
        input: Cursor<'a>,
    ) -> Result<Self, DecodeError> {
        let (i, start) = Self::parse_start(s, layout, input)?;
        let spawns = start.opening.as_ref().is_some_and(|opening| opening.archetype.is_some());
        let (i, transform) = cond(spawns, |i| Transform::parse(s, i)).parse(i)?;
        let (mut i, player) =
            cond(spawns && layout.controller, |i| LocalPlayer::parse(s, i)).parse(i)?;

        let mut blocks = Vec::new();
        while !i.is_empty() {
            let number = blocks.len() as u32 + 1;
            let limit = s.cx.limits.elements;
            if number > limit {
                let fault = DecodeFault::TooLarge { value: number.into(), limit };
                return Err(s.error("block count", i, fault).into());
            }
            let (rest, block) = Block::parse(s.enter(Layer::Block, number), i)?;
            blocks.push(block);
            i = rest;
        }
        Ok(Self { transform, player, blocks, ..start })
    }

    fn parse_start(
        s: Scope<'_, impl Tracer>,
        layout: Layout,
        input: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        let (i, exports) = cond(layout.exports, |i| parse_exports(s, i)).parse(input)?;
        // Field layouts have no length, so nothing behind them can be found.
        if exports == Some(None) {
            return Err(s.error("is field layouts", input, DecodeFault::Undefined(1)));
        }
        let (i, must_be_mapped) = cond(layout.must_be_mapped, |i| parse_guids(s, i)).parse(i)?;
        let (i, opening) = cond(layout.open, |i| Opening::parse(s, i)).parse(i)?;
        Ok((i, Self { exports: exports.flatten(), must_be_mapped, opening, ..Self::default() }))
    }

    /// The payload.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        let spawns = self.opening.as_ref().is_some_and(|opening| opening.archetype.is_some());
        L.optional("transform", spawns, self.transform)?;
        L.put("player", ensure(spawns || self.player.is_none(), EncodeFault::NotInDialect))?;
        L.put("block count", at_most(self.blocks.len() as u64, cx.limits.elements.into()))?;
        collect_bits(|out| {
            if let Some(objects) = &self.exports {
                write_exports(objects, out, cx)?;
            }
            if let Some(guids) = &self.must_be_mapped {
                write_guids(guids, out, cx)?;
            }
            if let Some(opening) = &self.opening {
                opening.write(self.blocks.is_empty(), out, cx)?;
            }
            if let Some(transform) = &self.transform {
                transform.write(out, cx)?;
            }
            if let Some(player) = &self.player {
                player.write(out, cx)?;
            }
            self.blocks.iter().try_for_each(|block| block.write(out, cx))
        })
    }

    /// This bunch, borrowing nothing.
    pub fn into_owned(self) -> ActorBunch<'static> {
        let Self { exports, must_be_mapped, opening, transform, player, blocks } = self;
        let blocks = blocks.into_iter().map(Block::into_owned).collect();
        ActorBunch { exports, must_be_mapped, opening, transform, player, blocks }
    }
}
