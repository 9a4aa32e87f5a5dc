//! Classes as a file or a program defines them, and the rules that each must meet on its own.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::{MAX_MEMBERS, MAX_NESTING, Member, SchemaError, SchemaFault, Type};
use crate::actor::{FieldBound, FieldIndex, Handle};

/// Classes by name, as a schema file lists them. [`Schema::with`](super::Schema::with) checks them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaFile {
    /// The classes. A parent may be one of these, or of the schema that they are added to.
    pub classes: BTreeMap<String, ClassDef>,
}

/// What one class adds to its parent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassDef {
    /// The name of its parent.
    pub parent: Option<String>,
    /// The bound of its field indexes.
    pub bound: Option<FieldBound>,
    /// Its own properties. One that has the handle of an inherited property replaces that.
    pub properties: Vec<Property>,
    /// Its own RPCs. One that has the index of an inherited RPC replaces that.
    pub rpcs: Vec<Rpc>,
}

/// A replicated property.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Property {
    /// Its handle.
    pub handle: Handle,
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Whether it is a stock entry that has been seen in real bytes. A file does not store this.
    pub seen: bool,
}

impl Property {
    /// A game's own property.
    pub fn new(handle: Handle, name: &str, ty: Type) -> Self {
        Self { handle, name: name.into(), ty, seen: false }
    }
}

/// A network function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rpc {
    /// Its index.
    pub index: FieldIndex,
    /// Its name.
    pub name: String,
    /// Its parameters in declared order; `None` if they are not known.
    pub parameters: Option<Vec<Member>>,
    /// Whether it is a stock entry that has been seen in real bytes. A file does not store this.
    pub seen: bool,
}

impl Rpc {
    /// A game's own RPC.
    pub fn new(index: FieldIndex, name: &str, parameters: Option<Vec<Member>>) -> Self {
        Self { index, name: name.into(), parameters, seen: false }
    }
}

/// The last part of an object's path, less `Default__`.
pub(super) fn class_name(path: &str) -> &str {
    let last = path.rsplit(['/', '.', ':']).next().unwrap_or(path);
    last.strip_prefix("Default__").unwrap_or(last)
}

impl ClassDef {
    /// Checks the class `name`, and sorts its entries by number.
    pub(super) fn prepare(&mut self, name: &str) -> Result<(), SchemaError> {
        check_name(name)?;
        if class_name(name) != name {
            return Err(SchemaFault::PathAsName(class_name(name).into()).into());
        }
        self.properties.sort_by_key(|property| property.handle);
        self.rpcs.sort_by_key(|rpc| rpc.index);

        let mut last: Option<&Property> = None;
        for property in &mut self.properties {
            prepare_property(property, last)
                .map_err(|error| error.inside(format_args!("property {:?}", property.name)))?;
            last = Some(property);
        }
        let mut last: Option<&Rpc> = None;
        for rpc in &mut self.rpcs {
            prepare_rpc(rpc, last, self.bound)
                .map_err(|error| error.inside(format_args!("RPC {:?}", rpc.name)))?;
            last = Some(rpc);
        }
        Ok(())
    }
}

fn check_name(name: &str) -> Result<(), SchemaFault> {
    if name.is_empty() || name.contains(char::is_control) {
        Err(SchemaFault::BadName)
    } else {
        Ok(())
    }
}

fn prepare_property(property: &mut Property, last: Option<&Property>) -> Result<(), SchemaError> {
    check_name(&property.name)?;
    match last {
        _ if property.handle.0 == 0 => Err(SchemaFault::ZeroHandle.into()),
        Some(last) if last.handle == property.handle => {
            Err(SchemaFault::Clash(last.name.clone()).into())
        }
        _ => prepare_type(&mut property.ty, Place { is_in_rpc: false, depth: 0 }),
    }
}

fn prepare_rpc(
    rpc: &mut Rpc,
    last: Option<&Rpc>,
    bound: Option<FieldBound>,
) -> Result<(), SchemaError> {
    check_name(&rpc.name)?;
    if let Some(last) = last.filter(|last| last.index == rpc.index) {
        return Err(SchemaFault::Clash(last.name.clone()).into());
    }
    if let Some(FieldBound(bound)) = bound.filter(|bound| rpc.index.0 >= bound.0) {
        return Err(SchemaFault::OverBound { index: rpc.index.0, bound }.into());
    }
    let parameters = rpc.parameters.as_deref_mut().unwrap_or_default();
    prepare_members(parameters, "parameter", Place { is_in_rpc: true, depth: 0 })
}

/// Where a type stands.
#[derive(Clone, Copy)]
struct Place {
    is_in_rpc: bool,
    /// How many arrays and structs are around it.
    depth: usize,
}

fn prepare_type(ty: &mut Type, place: Place) -> Result<(), SchemaError> {
    let fault = match ty {
        Type::Struct(_) if !place.is_in_rpc => SchemaFault::StructProperty,
        Type::Array(_) | Type::Struct(_) if place.depth == MAX_NESTING => SchemaFault::TooDeep,
        Type::Array(members) | Type::Struct(members) if members.is_empty() => {
            SchemaFault::NoMembers
        }
        Type::Array(members) | Type::Struct(members) => {
            return prepare_members(members, "member", Place { depth: place.depth + 1, ..place });
        }
        _ if ty.has_valid_width() => return Ok(()),
        _ => SchemaFault::UnknownType(ty.to_string()),
    };
    Err(fault.into())
}

fn prepare_members(members: &mut [Member], noun: &str, place: Place) -> Result<(), SchemaError> {
    if members.len() > MAX_MEMBERS {
        return Err(SchemaFault::TooManyMembers.into());
    }
    let mut names = BTreeSet::new();
    for (number, Member { name, ty }) in (1..).zip(members) {
        check_name(name)
            .map_err(SchemaError::from)
            .and_then(|()| prepare_type(ty, place))
            .map_err(|error| error.inside(format_args!("{noun} {name:?}")))?;
        // A table that flattens nested structs repeats names, and JSON would keep only one value.
        while names.contains(name.as_str()) {
            *name = format!("{name}#{number}");
        }
        names.insert(name.as_str());
    }
    Ok(())
}
