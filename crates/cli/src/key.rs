//! The arguments that give a key and a cipher. No message of theirs shows the key.

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use uewire_codec::Profile;
use uewire_proto::transform::{Cipher, Key, KeyError};

const MAX_KEY_FILE_BYTES: u64 = 4096;

/// A key, for a command that reads captures.
#[derive(Debug, Args)]
#[group(id = "key_source", multiple = false)]
pub struct KeyArgs {
    /// The game's AES-256 key, as 64 hex digits. Other users of the machine can see arguments
    // The fault is reported by `read`, since clap would quote the value.
    #[arg(long, value_name = "HEX", value_parser = |text: &str| Ok::<_, Infallible>(text.parse::<Key>()))]
    key: Option<Result<Key, KeyError>>,
    /// A text file that holds the key, as 64 hex digits
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl KeyArgs {
    /// The key, if one was given.
    pub fn read(&self) -> anyhow::Result<Option<Key>> {
        let Some(path) = &self.key_file else {
            return self.key.transpose().context("--key");
        };
        let name = without_key(&path.to_string_lossy()).to_owned();
        read_key_file(path).map(Some).with_context(|| format!("--key-file {name}"))
    }
}

/// A key and a cipher, for a command that speaks the protocol.
#[derive(Debug, Args)]
pub struct CipherArgs {
    #[command(flatten)]
    key: KeyArgs,
    /// What to speak under the key: AES-256-GCM in its bit or byte form, or AES-256-ECB [default: gcm]
    #[arg(
        long,
        requires = "key_source",
        value_parser = PossibleValuesParser::new(Cipher::ALL.map(Cipher::name)).try_map(|name| name.parse::<Cipher>()),
    )]
    pub cipher: Option<Cipher>,
}

impl CipherArgs {
    pub fn has_key(&self) -> bool {
        self.key.key.is_some() || self.key.key_file.is_some()
    }

    /// The cipher and the key, if one was given.
    pub fn read_key(&self) -> anyhow::Result<Option<(Cipher, Key)>> {
        Ok(self.key.read()?.map(|key| (self.cipher.unwrap_or_default(), key)))
    }

    /// As [`read_key`](Self::read_key), and [fits](Cipher::fit) the profile to the cipher.
    pub fn read(&self, profile: &mut Profile) -> anyhow::Result<Option<(Cipher, Key)>> {
        let Some((cipher, key)) = self.read_key()? else { return Ok(None) };
        *profile = cipher.fit(*profile)?;
        Ok(Some((cipher, key)))
    }
}

fn read_key_file(path: &Path) -> anyhow::Result<Key> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_KEY_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_KEY_FILE_BYTES, "the file is too long to hold just a key");
    // A byte-order mark, as PowerShell writes one, overrides UTF-8.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "the file is binary, or UTF-16 without a byte-order mark");
    Ok(text.parse()?)
}

/// Takes out of a usage error a key that was typed in the wrong place.
pub fn hide_keys(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && without_key(text) != text
        {
            error.insert(kind, ContextValue::String(HIDDEN.to_owned()));
            // The tips quote the argument too.
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

const HIDDEN: &str = "(hidden: it looks like a key)";

/// `text`, unless it holds as many hex digits in a row as a quarter of a key.
fn without_key(text: &str) -> &str {
    let mut runs = text.split(|letter: char| !letter.is_ascii_hexdigit());
    if runs.any(|run| run.len() >= 16) { HIDDEN } else { text }
}
