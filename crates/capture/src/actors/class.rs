//! One class of a conversation: what the schema says of it, and what its traffic adds.

use serde::ser::{Serialize, SerializeMap, Serializer};
use uewire_codec::actor::{Block, FieldBound, FieldIndex, NetField, NetFields, StockRpc};
use uewire_codec::bits::Cursor;
use uewire_codec::schema::{
    BlockReader, Class, ClassDef, ClassId, MovementPrecision, Property, Rpc, Type,
};
use uewire_codec::{Context, Side};

use super::bound::Bounds;
use super::movement::MovementEvidence;
use super::schemas::{Linked, empty_class, stock_name};

/// What no schema says of a class, and was worked out from its traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inferred {
    /// The stock class that it derives from, if that is more than `Actor`.
    pub parent: Option<&'static str>,
    /// The precision of its movement.
    pub movement: Option<MovementPrecision>,
    /// A bound that reads its fields. Nearby bounds read them the same.
    pub bound: Option<FieldBound>,
}

impl Inferred {
    /// Whether nothing was inferred.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// An object with the keys that were inferred, spelled as in a schema file.
impl Serialize for Inferred {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let movement = self.movement.map(|precision| Type::Movement(precision).to_string());
        self.parent.iter().try_for_each(|name| map.serialize_entry("parent", name))?;
        movement.iter().try_for_each(|ty| map.serialize_entry("movement", ty))?;
        self.bound.iter().try_for_each(|bound| map.serialize_entry("bound", bound))?;
        map.end()
    }
}

/// The inferred parts as a list, such as `Pawn, movement:100,8,1, bound 96`.
impl std::fmt::Display for Inferred {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [
            self.parent.map(String::from),
            self.movement.map(|precision| Type::Movement(precision).to_string()),
            self.bound.map(|bound| format!("bound {}", bound.0)),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}

/// How an object came to be, which decides what its class is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Spawned,
    /// An actor that is part of the map.
    Placed,
    Subobject,
}

/// A class as one conversation shows it.
#[derive(Clone, Debug)]
pub(super) struct SeenClass {
    pub name: Option<Box<str>>,
    pub origin: Origin,
    /// The stock class that the evidence points to.
    pub parent: Option<&'static str>,
    pub movement: MovementEvidence,
    pub has_moved: bool,
    /// The evidence of blocks that are all fields.
    pub bounds: Bounds,
    /// The evidence of fields behind properties, which is only as good as the reading of those.
    pub trailing_bounds: Bounds,
    /// How many of its blocks have been tried as a stock class's.
    pub shape_trials: u8,
    choice: Choice,
}

/// What follows from the schema and the evidence.
#[derive(Clone, Copy, Debug, Default)]
struct Choice {
    named: Option<ClassId>,
    /// The stock class that is taken for its parent, where the schema gives it none.
    assumed: Option<ClassId>,
    /// `None` if the user has set it.
    movement: Option<MovementPrecision>,
    bound: Option<FieldBound>,
    is_bound_inferred: bool,
}

impl SeenClass {
    pub fn new(name: Option<Box<str>>, origin: Origin, linked: &Linked) -> Self {
        let mut class = Self {
            name,
            origin,
            parent: None,
            movement: MovementEvidence::default(),
            has_moved: false,
            bounds: Bounds::default(),
            trailing_bounds: Bounds::default(),
            shape_trials: 0,
            choice: Choice::default(),
        };
        class.choose(linked);
        class
    }

    /// Whether it is an actor's class, and neither the schema nor the evidence gives its parent.
    pub fn lacks_parent(&self) -> bool {
        self.choice.assumed.is_some() && self.parent.is_none()
    }

    /// Whether the precision of its movement is left to the evidence.
    pub fn infers_movement(&self) -> bool {
        self.choice.movement.is_some()
    }

    /// Decides anew how its blocks are read. This follows every change of the evidence or the release.
    pub fn choose(&mut self, linked: &Linked) {
        let named = self.name.as_deref().and_then(|name| linked.schema.class(name));
        let is_rooted =
            named.is_some_and(|it| it.lineage().any(|it| stock_name(it.name()).is_some()));
        let assumed = (self.origin != Origin::Subobject && !is_rooted)
            .then(|| linked.schema.class(self.parent.unwrap_or("Actor")))
            .flatten();
        self.choice = Choice {
            named: named.map(Class::id),
            assumed: assumed.map(Class::id),
            ..Choice::default()
        };
        let layout = self.layout(linked);

        if let Some((owner, _, inherited)) = layout.movement_property() {
            self.choice.movement =
                (!linked.is_users(owner)).then(|| self.movement.choose(inherited));
        }
        let own = named.and_then(|class| class.def().bound);
        let inherited = layout.class.bound().or_else(|| layout.fallback?.bound());
        let last_rpcs = layout.lineage().filter_map(|class| class.def().rpcs.last());
        let floor = last_rpcs.map(|rpc| rpc.index.0.saturating_add(1)).max().unwrap_or(0);
        let evident = [&self.bounds, &self.trailing_bounds]
            .into_iter()
            .find_map(|bounds| bounds.choose(inherited, floor))
            .filter(|_| own.is_none() || !linked.is_users(layout.class));
        self.choice.bound = evident.or(inherited);
        self.choice.is_bound_inferred = evident.is_some() && evident != own;
    }

    pub fn layout<'s>(&self, linked: &'s Linked) -> Layout<'s> {
        let Choice { named, assumed, movement, bound, .. } = self.choice;
        let [named, assumed] = [named, assumed].map(|id| linked.schema.get(id?));
        Layout {
            class: named.or(assumed).unwrap_or(empty_class()),
            fallback: named.and(assumed),
            movement,
            bound,
        }
    }

    pub fn inferred(&self) -> Inferred {
        let Choice { assumed, movement, bound, is_bound_inferred, .. } = self.choice;
        Inferred {
            parent: assumed.and(self.parent),
            movement: movement.filter(|_| self.has_moved),
            bound: bound.filter(|_| is_bound_inferred),
        }
    }

    /// Its definition with what was inferred; `None` if that would tell the user nothing.
    pub fn draft(&self, linked: &Linked) -> Option<ClassDef> {
        let layout = self.layout(linked);
        let inferred = self.inferred();
        let named = self.choice.named.map(|_| layout.class);
        let mut def = named.map(|class| class.def().clone()).unwrap_or_default();
        if self.choice.assumed.is_some() {
            def.parent.get_or_insert_with(|| inferred.parent.unwrap_or("Actor").into());
        }
        def.bound = inferred.bound.or(def.bound);
        // The stock RPCs that do not fit an inferred bound would make the draft invalid.
        def.rpcs.retain(|rpc| def.bound.is_none_or(|bound| rpc.index.0 < bound.0));
        if let Some((precision, (_, old, inherited))) =
            inferred.movement.zip(layout.movement_property())
            && (named.is_none_or(|class| linked.is_users(class)) || precision != inherited)
        {
            def.properties.retain(|property| property.handle != old.handle);
            def.properties.push(Property::new(old.handle, &old.name, Type::Movement(precision)));
        }
        let is_news = match named {
            Some(class) => def != *class.def(),
            None => self.origin == Origin::Spawned || !inferred.is_empty(),
        };
        is_news.then_some(def)
    }
}

/// How the blocks of one class are read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<'s> {
    class: Class<'s>,
    fallback: Option<Class<'s>>,
    movement: Option<MovementPrecision>,
    bound: Option<FieldBound>,
}

impl<'s> Layout<'s> {
    /// This layout with the entries of another class.
    pub fn with_class(self, class: Class<'s>) -> Self {
        Self { class, fallback: None, ..self }
    }

    pub fn reader<'a>(&self, block: &'a Block<'_>, cx: &'a Context) -> BlockReader<'s, 'a> {
        let reader = self.class.read(block, cx);
        let reader = self.fallback.into_iter().fold(reader, BlockReader::with_fallback);
        self.movement.into_iter().fold(reader, BlockReader::with_movement)
    }

    /// The bits behind a block's properties, if they may be fields. A number whose type in the schema
    /// is too short leaves only zeros there, and those would pass for empty fields with the index 0.
    pub fn after_properties<'a>(&self, rest: Cursor<'a>) -> Option<Cursor<'a>> {
        let has_first_rpc = || self.class.rpc(FieldIndex(0)).is_some();
        (rest.is_empty() || rest.as_bits().any() || has_first_rpc()).then_some(rest)
    }

    /// The fields in `bits`, if they end at the last bit.
    pub fn fields<'a>(
        &self,
        bits: Cursor<'a>,
    ) -> Option<impl Iterator<Item = NetField<'a>> + use<'a>> {
        let fields = NetFields::new(bits, self.bound?);
        fields.clone().all(|field| field.is_ok()).then(|| fields.flatten())
    }

    /// The RPC with this index, unless it is a stock one that only the other side calls.
    pub fn rpc(&self, index: FieldIndex, sender: Side) -> Option<&'s Rpc> {
        let rpc = self.class.rpc(index).or_else(|| self.fallback?.rpc(index))?;
        let peers_prefix = if sender == Side::Client { "Client" } else { "Server" };
        let is_stock = || StockRpc::ALL.iter().any(|stock| stock.name() == rpc.name);
        (!(rpc.name.starts_with(peers_prefix) && is_stock())).then_some(rpc)
    }

    /// The nearest stock class among its ancestors.
    pub fn stock_class(&self) -> Option<&'static str> {
        self.lineage().find_map(|class| stock_name(class.name()))
    }

    pub fn is_a(&self, name: &str) -> bool {
        self.lineage().any(|class| class.name() == name)
    }

    fn lineage(&self) -> impl Iterator<Item = Class<'s>> + use<'s> {
        [self.class].into_iter().chain(self.fallback).flat_map(Class::lineage)
    }

    /// The nearest movement property, the class that defines it, and its precision there.
    fn movement_property(&self) -> Option<(Class<'s>, &'s Property, MovementPrecision)> {
        self.lineage().find_map(|class| {
            class.def().properties.iter().find_map(|property| match property.ty {
                Type::Movement(precision) => Some((class, property, precision)),
                _ => None,
            })
        })
    }
}
