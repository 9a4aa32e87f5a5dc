//! The arguments that several calls share: the dialect, the key and the schema.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use uewire_capture::actors::Schemas;
use uewire_codec::schema::SchemaFile;
use uewire_codec::{NetworkVersion, Profile, RuntimeFeatures};
use uewire_proto::player::PlayerConfig;
use uewire_proto::transform::{Cipher, Key, PacketTransform};

use crate::{about, error};

/// Parses a dialect. The last one is remembered, since `decode` is given it with every datagram.
pub fn profile(engine: &str) -> PyResult<Profile> {
    thread_local!(static LAST: RefCell<Option<(String, Profile)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| match last {
        Some((text, profile)) if text == engine => Ok(*profile),
        _ => Ok(last.insert((engine.into(), engine.parse().map_err(about("engine"))?)).1),
    })
}

pub fn key(hex: Option<&str>) -> PyResult<Option<Key>> {
    hex.map(str::parse).transpose().map_err(about("key"))
}

/// What an endpoint speaks.
#[pyclass(frozen)]
pub struct Dialect {
    pub profile: Profile,
    pub network_version: NetworkVersion,
    pub features: RuntimeFeatures,
    pub cipher: Option<(Cipher, Key)>,
}

#[pymethods]
impl Dialect {
    #[new]
    fn new(
        engine: &str,
        network_version: u32,
        features: u16,
        key: Option<&str>,
        cipher: &str,
    ) -> PyResult<Self> {
        let cipher: Cipher = cipher.parse().map_err(about("cipher"))?;
        let (mut profile, key) = (profile(engine)?, self::key(key)?);
        if features != 0 && !profile.has_runtime_features() {
            return Err(error(format!(
                "features: the dialect {profile} has none; they came with 5.1"
            )));
        }
        if key.is_some() {
            profile = cipher.fit(profile).map_err(about("key"))?;
        }
        Ok(Self {
            profile,
            network_version: NetworkVersion(network_version),
            features: RuntimeFeatures(features),
            cipher: key.map(|key| (cipher, key)),
        })
    }
}

impl Dialect {
    pub fn transform(&self) -> Option<Box<dyn PacketTransform>> {
        self.cipher.map(|(cipher, key)| cipher.transform(&key, &mut rand::rng()))
    }
}

/// A game's classes. They are joined to the stock ones once for each dialect, and then shared.
#[pyclass(frozen)]
pub struct Schema {
    file: SchemaFile,
    layers: Mutex<HashMap<Profile, PlayerConfig>>,
    schemas: Mutex<Schemas>,
}

#[pymethods]
impl Schema {
    #[new]
    fn new(py: Python<'_>, json: Option<&[u8]>) -> PyResult<Self> {
        let parsed = py.detach(|| {
            let file = json.map(SchemaFile::from_json).transpose()?.unwrap_or_default();
            let schemas = Schemas::new(file.clone(), None);
            schemas.map(|schemas| Self { file, layers: Mutex::default(), schemas: schemas.into() })
        });
        parsed.map_err(about("schema"))
    }
}

impl Schema {
    /// The classes for reading captures, linked already if the dialect is known.
    pub fn for_reading(&self, profile: Option<Profile>) -> Schemas {
        let mut schemas = self.schemas.lock().unwrap_or_else(PoisonError::into_inner);
        profile.iter().for_each(|profile| schemas.prepare(profile));
        schemas.clone()
    }

    /// The settings of an endpoint's player layer.
    pub fn layer(&self, profile: &Profile) -> PyResult<PlayerConfig> {
        let mut layers = self.layers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(layer) = layers.get(profile) {
            return Ok(layer.clone());
        }
        let mut layer = PlayerConfig::new(profile);
        layer.schema = layer.schema.with(&self.file).map_err(about("schema"))?.into();
        layers.insert(*profile, layer.clone());
        Ok(layer)
    }
}
