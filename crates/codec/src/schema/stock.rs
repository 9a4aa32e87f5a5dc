//! The stock classes as a schema, and the RPC table as a view of one.

use alloc::vec::Vec;

use super::{Class, ClassDef, Member, Property, Rpc, Schema, SchemaError, SchemaFile, Type};
use crate::Profile;
use crate::actor::stock::{self, Column, Number, PLAYER_CONTROLLER};
use crate::actor::{FieldBound, FieldIndex, Handle, RpcTable, StockRpc};

impl Schema {
    /// The engine's own classes in the profile's release.
    ///
    /// Their entries are known for 4.22 and 5.7. In another release they have only their names and
    /// parents, since a guessed handle or index would be read as something else.
    pub fn stock(profile: &Profile) -> Self {
        let column = Column::of(profile);
        let classes = stock::CLASSES.iter().map(|class| {
            let entries = column.map(|column| entries(class, column)).unwrap_or_default();
            (class.name.into(), ClassDef { parent: class.parent.map(Into::into), ..entries })
        });
        let file = SchemaFile { classes: classes.collect() };
        Self::default().with(&file).expect("the stock classes are valid")
    }

    /// This schema, with the bound and the stock RPCs of `PlayerController` taken from `table`.
    /// The class keeps those of its other RPCs whose index is free and below the bound.
    pub fn with_rpcs(&self, table: &RpcTable) -> Result<Self, SchemaError> {
        let old = self.class(PLAYER_CONTROLLER.name);
        let mut def = old.map(|class| class.def().clone()).unwrap_or_default();
        def.bound = Some(table.bound);
        def.rpcs.retain(|rpc| {
            let is_stock = StockRpc::ALL.iter().any(|stock| stock.name() == rpc.name);
            !is_stock && table.rpc(rpc.index).is_none() && rpc.index.0 < table.bound.0
        });
        for (&kind, entry) in StockRpc::ALL.iter().zip(PLAYER_CONTROLLER.rpcs) {
            let Some(index) = table.index(kind) else { continue };
            def.rpcs.push(match old.and_then(|class| class.rpc_named(kind.name())) {
                Some(rpc) => Rpc { index, seen: rpc.seen && rpc.index == index, ..rpc.clone() },
                // The later column has only the parameters that both releases agree on.
                None => Rpc::new(
                    index,
                    kind.name(),
                    entry.parameters[Column::Ue5_7 as usize].map(members),
                ),
            });
        }
        self.with(&SchemaFile { classes: [(PLAYER_CONTROLLER.name.into(), def)].into() })
    }
}

impl Class<'_> {
    /// Its bound, and the indexes of those of its RPCs that have a stock controller's names.
    pub fn rpc_table(self) -> Option<RpcTable> {
        let mut table = RpcTable::empty(self.bound()?);
        for &kind in StockRpc::ALL {
            table.set(kind, self.rpc_named(kind.name()).map(|rpc| rpc.index));
        }
        Some(table)
    }
}

fn entries(class: &stock::Class, column: Column) -> ClassDef {
    let at = column as usize;
    let is_seen = |number: Number| matches!(number, Number::Seen(_));
    let properties = class.properties.iter().filter_map(|stock::Property(name, ty, handles)| {
        let property = Property::new(Handle(handles[at].get()?), name, parse(ty, &[]));
        Some(Property { seen: is_seen(handles[at]), ..property })
    });
    let rpcs = class.rpcs.iter().filter_map(|stock::Rpc { name, indexes, parameters }| {
        let rpc = Rpc::new(FieldIndex(indexes[at].get()?), name, parameters[at].map(members));
        Some(Rpc { seen: is_seen(indexes[at]), ..rpc })
    });
    ClassDef {
        parent: None,
        bound: class.bounds[at].map(FieldBound),
        properties: properties.collect(),
        rpcs: rpcs.collect(),
    }
}

fn members(list: &[stock::Member]) -> Vec<Member> {
    list.iter().map(|stock::Member(name, ty, inner)| Member::new(name, parse(ty, inner))).collect()
}

fn parse(ty: &str, inner: &[stock::Member]) -> Type {
    Type::parse(ty, members(inner)).expect("the stock types are valid")
}
