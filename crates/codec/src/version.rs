//! The checksum by which two builds tell whether they can play together.

use alloc::format;
use core::fmt;

/// The checksum of a build, as Hello, Upgrade and UE5's handshake carry it.
#[doc(alias = "FNetworkVersion")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NetworkVersion(pub u32);

impl fmt::Display for NetworkVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Switches on which two UE5 peers must agree.
#[doc(alias = "EEngineNetworkRuntimeFeatures")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RuntimeFeatures(pub u16);

impl RuntimeFeatures {
    /// Replication by Iris.
    pub const IRIS: Self = Self(1);
    /// Remote object references.
    pub const REMOTE_OBJECTS: Self = Self(2);
}

impl fmt::Display for RuntimeFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}

/// What goes into the CRC of a [`NetworkVersion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChecksumForm {
    /// The parts in turn, seeded with the changelist (to 4.15; assumed to 4.17).
    Chained,
    /// A sentence with `EngineNetVer` (4.18 to 5.1).
    ShortLabels,
    /// A sentence with `EngineNetworkVersion` (from 5.2).
    LongLabels,
}

/// The facts about a build that its [`NetworkVersion`] is made of.
///
/// ```
/// use uewire_codec::{Build, ChecksumForm};
///
/// let build = Build::new("LyraStarterGame", "1.0.0.0", 43);
/// assert_eq!(build.checksum(ChecksumForm::LongLabels).0, 1_679_804_720);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Build<'a> {
    /// The project's name.
    pub project: &'a str,
    /// The project's version, `1.0.0.0` unless configured.
    pub project_version: &'a str,
    /// The compatible changelist; often 0 in source builds.
    pub changelist: u32,
    /// The engine's network version: see [`Profile::net_version`](crate::Profile::net_version).
    pub engine_version: u32,
    /// The game's own network version.
    pub game_version: u32,
    /// More versions by name. Only [`ChecksumForm::LongLabels`] has them.
    pub custom_versions: &'a [(&'a str, u32)],
}

impl<'a> Build<'a> {
    /// A build with changelist 0 and game version 0.
    pub fn new(project: &'a str, project_version: &'a str, engine_version: u32) -> Self {
        Self {
            project,
            project_version,
            changelist: 0,
            engine_version,
            game_version: 0,
            custom_versions: &[],
        }
    }

    /// The checksum in the given form.
    pub fn checksum(&self, form: ChecksumForm) -> NetworkVersion {
        let Self { project, project_version, changelist, engine_version, game_version, .. } = *self;
        let seed = if form == ChecksumForm::Chained { changelist } else { 0 };
        let mut crc = crc32fast::Hasher::new_with_initial(seed);
        let mut feed = |text: &str| {
            text.encode_utf16().for_each(|unit| crc.update(&u32::from(unit).to_le_bytes()))
        };
        let sentence = |label: &str| {
            format!(
                "{project} {project_version}, NetCL: {changelist}, Engine{label}: {engine_version}, Game{label}: {game_version}"
            )
            .to_ascii_lowercase()
        };
        match form {
            ChecksumForm::Chained => {
                feed(&project.to_ascii_lowercase());
                feed(project_version);
                crc.update(&engine_version.to_le_bytes());
                crc.update(&game_version.to_le_bytes());
            }
            ChecksumForm::ShortLabels => feed(&sentence("NetVer")),
            ChecksumForm::LongLabels => {
                feed(&sentence("NetworkVersion"));
                for (name, number) in self.custom_versions {
                    feed(&format!(", {name}: {number}").to_ascii_lowercase());
                }
            }
        }
        NetworkVersion(crc.finalize())
    }
}
