//! A bunch's keys, as they are read.

use serde::Deserialize;
use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_codec::{ChannelSeq, Profile};

use super::{Refusal, required, unhex};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BunchKeys {
    channel: ChannelIndex,
    /// The actor; it only informs.
    #[allow(dead_code, reason = "it is accepted and not read")]
    name: Option<String>,
    reliable: bool,
    open: bool,
    close: bool,
    partial: bool,
    partial_initial: bool,
    partial_final: bool,
    partial_custom_exports_final: bool,
    paused: bool,
    exports: bool,
    must_be_mapped: bool,
    idle_control: bool,
    extra_flags: u8,
    close_reason: Option<CloseReason>,
    reliable_seq: Option<u16>,
    kind: Option<ChannelKind<'static>>,
    pub bits: Option<usize>,
    /// Absent when the row's messages make up the payload.
    pub payload: Option<String>,
    /// The checksum of the payload that the messages made when they were read.
    pub crc: Option<u32>,
    unread: Option<String>,
    unread_bits: Option<usize>,
}

pub(super) fn checksum(payload: &Bits) -> u32 {
    crc32fast::hash(&bits::to_bytes(payload)) ^ payload.len() as u32
}

impl BunchKeys {
    pub fn unread(&self) -> Result<BitBuf, Refusal> {
        unhex(self.unread.as_deref().unwrap_or(""), self.unread_bits, "unread")
    }

    /// The bunch. A flag that is off takes the fields that depend on it away.
    pub fn to_bunch(&self, payload: BitBuf, profile: &Profile) -> Result<Bunch<'static>, Refusal> {
        let mut bunch = Bunch::new(self.channel, payload);
        bunch.open = self.open;
        bunch.paused = self.paused;
        bunch.exports = self.exports;
        bunch.must_be_mapped = self.must_be_mapped;
        bunch.idle_control = self.idle_control;
        bunch.extra_flags = self.extra_flags;
        bunch.close = self.close.then(|| self.close_reason.unwrap_or_default());
        bunch.kind = self.kind.clone().filter(|_| self.reliable || self.open);
        if self.partial {
            let partial =
                bunch.partial.insert(Partial::new(self.partial_initial, self.partial_final));
            partial.ends_custom_exports = self.partial_custom_exports_final;
        }
        if self.reliable {
            let number = required(self.reliable_seq, "reliable_seq")?;
            let seq = Some(ChannelSeq::wrapping(number, profile)).filter(|seq| seq.get() == number);
            bunch.reliable = Some(seq.ok_or_else(|| {
                format!("`reliable_seq` {number} does not fit {} bits", profile.reliable_bits())
            })?);
        }
        Ok(bunch)
    }
}
