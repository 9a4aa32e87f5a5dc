//! Classes linked to their parents, and the lookups in them.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::definition::class_name;
use super::{ClassDef, MAX_ANCESTORS, MAX_CLASSES, Property, Rpc};
use super::{SchemaError, SchemaFault, SchemaFile};
use crate::actor::{FieldBound, FieldIndex, Handle};

/// Classes that have been checked and linked to their parents. The default has none.
///
/// A class holds only its own entries, so memory grows with the file and not with inheritance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    /// Sorted by name.
    classes: Vec<Linked>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Linked {
    name: String,
    parent: Option<ClassId>,
    def: ClassDef,
}

/// A class of one [`Schema`], for keeping beside an actor without borrowing the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClassId(u32);

impl Schema {
    /// This schema and the classes of `file`. One that has the name of a class here replaces that
    /// whole, also as a parent.
    pub fn with(&self, file: &SchemaFile) -> Result<Self, SchemaError> {
        let mut all = self.to_file().classes;
        for (name, def) in &file.classes {
            let mut def = def.clone();
            def.prepare(name).map_err(|error| error.in_class(name))?;
            all.insert(name.clone(), def);
        }
        if all.len() > MAX_CLASSES {
            return Err(SchemaFault::TooManyClasses.into());
        }
        let classes = all.into_iter().map(|(name, def)| Linked { name, parent: None, def });
        let mut schema = Self { classes: classes.collect() };
        for at in 0..schema.classes.len() {
            let Linked { name, def, .. } = &schema.classes[at];
            let Some(parent) = &def.parent else { continue };
            let unknown =
                || SchemaError::from(SchemaFault::UnknownParent(parent.clone())).in_class(name);
            schema.classes[at].parent = Some(schema.class(parent).ok_or_else(unknown)?.id);
        }
        schema.classes().try_for_each(Class::check_lineage)?;
        Ok(schema)
    }

    /// Every class as it was defined, the stock ones included.
    pub fn to_file(&self) -> SchemaFile {
        let classes = self.classes.iter().map(|class| (class.name.clone(), class.def.clone()));
        SchemaFile { classes: classes.collect() }
    }

    /// The class of this name. A path counts by its last part, less `Default__`.
    pub fn class(&self, name_or_path: &str) -> Option<Class<'_>> {
        let name = class_name(name_or_path);
        let at = self.classes.binary_search_by(|class| class.name.as_str().cmp(name)).ok()?;
        self.get(ClassId(at as u32))
    }

    /// The class with an id that this schema gave out.
    pub fn get(&self, id: ClassId) -> Option<Class<'_>> {
        self.classes.get(id.0 as usize).map(|linked| Class { schema: self, id, linked })
    }

    /// Every class, by name.
    pub fn classes(&self) -> impl Iterator<Item = Class<'_>> {
        (0..).map_while(|at| self.get(ClassId(at)))
    }
}

/// One class of a [`Schema`], with all that it inherits. A lookup of one entry allocates nothing.
#[derive(Clone, Copy)]
pub struct Class<'s> {
    schema: &'s Schema,
    id: ClassId,
    linked: &'s Linked,
}

impl<'s> Class<'s> {
    /// Its id in its schema.
    pub const fn id(self) -> ClassId {
        self.id
    }

    /// Its name.
    pub fn name(self) -> &'s str {
        &self.linked.name
    }

    /// What it adds to its parent, sorted by handle and by index.
    pub const fn def(self) -> &'s ClassDef {
        &self.linked.def
    }

    /// Its parent.
    pub fn parent(self) -> Option<Self> {
        self.schema.get(self.linked.parent?)
    }

    /// This class, then its ancestors from the nearest.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        core::iter::successors(Some(self), |class| class.parent())
    }

    /// Whether it is the class of this name, or derives from it.
    pub fn is_a(self, name: &str) -> bool {
        self.lineage().any(|class| class.name() == name)
    }

    /// Its own bound, or else the nearest ancestor's, unless an RPC on the way there does not fit
    /// that. An inherited bound is too low if the subclass has fields of its own.
    pub fn bound(self) -> Option<FieldBound> {
        let mut highest = None;
        for def in self.lineage().map(Self::def) {
            if let Some(bound) = def.bound {
                return highest.is_none_or(|index| index < bound.0).then_some(bound);
            }
            highest = highest.max(def.rpcs.last().map(|rpc| rpc.index.0));
        }
        None
    }

    /// The property with this handle.
    pub fn property(self, handle: Handle) -> Option<&'s Property> {
        self.lineage().find_map(|class| {
            let own = &class.def().properties;
            own.binary_search_by_key(&handle, |property| property.handle).ok().map(|at| &own[at])
        })
    }

    /// The RPC with this index.
    pub fn rpc(self, index: FieldIndex) -> Option<&'s Rpc> {
        self.lineage().find_map(|class| {
            let own = &class.def().rpcs;
            own.binary_search_by_key(&index, |rpc| rpc.index).ok().map(|at| &own[at])
        })
    }

    /// The property of this name. Of several, it is the nearest class's with the lowest handle.
    pub fn property_named(self, name: &str) -> Option<&'s Property> {
        let all = self.lineage().flat_map(|class| &class.def().properties);
        let mut named = all.filter(|property| property.name == name);
        named.find_map(|property| self.property(property.handle).filter(|it| it.name == name))
    }

    /// The RPC of this name. Of several, it is the nearest class's with the lowest index.
    pub fn rpc_named(self, name: &str) -> Option<&'s Rpc> {
        let all = self.lineage().flat_map(|class| &class.def().rpcs);
        let mut named = all.filter(|rpc| rpc.name == name);
        named.find_map(|rpc| self.rpc(rpc.index).filter(|it| it.name == name))
    }

    /// Its own and its inherited properties, by rising handle.
    pub fn properties(self) -> Vec<&'s Property> {
        let all = self.lineage().flat_map(|class| &class.def().properties);
        nearest_by(all, |property| property.handle.0)
    }

    /// Its own and its inherited RPCs, by rising index.
    pub fn rpcs(self) -> Vec<&'s Rpc> {
        nearest_by(self.lineage().flat_map(|class| &class.def().rpcs), |rpc| rpc.index.0)
    }

    fn check_lineage(self) -> Result<(), SchemaError> {
        if self.lineage().nth(MAX_ANCESTORS + 1).is_none() {
            return Ok(());
        }
        // After as many steps as there are classes, a walk has either ended or is inside a cycle.
        Err(match self.lineage().nth(self.schema.classes.len()) {
            Some(class) => SchemaError::from(SchemaFault::Cycle).in_class(class.name()),
            None => SchemaError::from(SchemaFault::TooManyAncestors).in_class(self.name()),
        })
    }
}

/// The first entry of each number, by rising number.
fn nearest_by<'s, T>(entries: impl Iterator<Item = &'s T>, number: fn(&T) -> u32) -> Vec<&'s T> {
    let mut nearest = BTreeMap::new();
    for entry in entries {
        nearest.entry(number(entry)).or_insert(entry);
    }
    nearest.into_values().collect()
}

impl fmt::Debug for Class<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Class").field(&self.name()).finish()
    }
}
