//! The user's classes, linked to the stock classes of each release that a capture has.

use std::sync::{Arc, LazyLock};

use uewire_codec::Profile;
use uewire_codec::actor::RpcTable;
use uewire_codec::profile::Release;
use uewire_codec::schema::{Class, ClassDef, Schema, SchemaError, SchemaFile};

/// The classes by which a capture is read: the stock ones of each conversation's release, and a
/// game's own. The default has only the stock ones.
#[derive(Clone, Debug, Default)]
pub struct Schemas {
    file: Arc<SchemaFile>,
    rpcs: Option<RpcTable>,
    linked: Vec<Arc<Linked>>,
}

/// The classes of one release.
#[derive(Debug)]
pub(super) struct Linked {
    pub release: Release,
    pub schema: Schema,
    file: Arc<SchemaFile>,
}

impl Schemas {
    /// The stock classes and those of `file`. With `rpcs`, `PlayerController` has that table.
    pub fn new(file: SchemaFile, rpcs: Option<RpcTable>) -> Result<Self, SchemaError> {
        let schemas = Self { file: Arc::new(file), rpcs, linked: Vec::new() };
        schemas.link(&Profile::default())?;
        Ok(schemas)
    }

    /// Links the classes of a profile's release now, so that later clones share that work.
    pub fn prepare(&mut self, profile: &Profile) {
        self.of(profile);
    }

    pub(super) fn file(&self) -> &SchemaFile {
        &self.file
    }

    pub(super) fn of(&mut self, profile: &Profile) -> Arc<Linked> {
        let release = profile.release();
        if let Some(linked) = self.linked.iter().find(|linked| linked.release == release) {
            return linked.clone();
        }
        // Every release has the same stock names and parents, and only those decide whether a file links.
        let schema = self.link(profile).expect("`new` has linked the file");
        let linked = Arc::new(Linked { release, schema, file: self.file.clone() });
        self.linked.push(linked.clone());
        linked
    }

    fn link(&self, profile: &Profile) -> Result<Schema, SchemaError> {
        let schema = Schema::stock(profile).with(&self.file)?;
        match &self.rpcs {
            Some(table) => schema.with_rpcs(table),
            None => Ok(schema),
        }
    }
}

impl Linked {
    /// Whether the user has defined this class. What such a class says is never overruled.
    pub fn is_users(&self, class: Class<'_>) -> bool {
        self.file.classes.contains_key(class.name())
    }
}

/// The stock class of this name, without its entries.
pub(super) fn stock_name(name: &str) -> Option<&'static str> {
    static STOCK: LazyLock<Schema> = LazyLock::new(|| Schema::stock(&Profile::default()));
    STOCK.class(name).map(Class::name)
}

/// A class with no entries, for a sub-object that no schema knows.
pub(super) fn empty_class() -> Class<'static> {
    static EMPTY: LazyLock<Schema> = LazyLock::new(|| {
        let mut file = SchemaFile::default();
        file.classes.insert("Object".into(), ClassDef::default());
        Schema::default().with(&file).expect("an empty class is valid")
    });
    EMPTY.classes().next().expect("the schema has one class")
}
