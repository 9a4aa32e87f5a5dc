//! A bunch's keys, both ways.

use serde::{Deserialize, Serialize};
use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_codec::{ChannelSeq, Profile};

use super::{Refusal, hex_of, is_default, required, unhex};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BunchKeys {
    channel: ChannelIndex,
    /// The actor; it only informs.
    #[serde(skip_serializing_if = "is_default")]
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
    #[serde(skip_serializing_if = "is_default")]
    idle_control: bool,
    #[serde(skip_serializing_if = "is_default")]
    extra_flags: u8,
    #[serde(skip_serializing_if = "is_default")]
    close_reason: Option<CloseReason>,
    #[serde(skip_serializing_if = "is_default")]
    reliable_seq: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    kind: Option<ChannelKind<'static>>,
    pub bits: Option<usize>,
    /// Absent when the row's messages make up the payload.
    #[serde(skip_serializing_if = "is_default")]
    pub payload: Option<String>,
    /// The checksum of the payload that the messages made when they were read.
    #[serde(skip_serializing_if = "is_default")]
    pub crc: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    unread: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    unread_bits: Option<usize>,
}

pub(super) fn checksum(payload: &Bits) -> u32 {
    crc32fast::hash(&bits::to_bytes(payload)) ^ payload.len() as u32
}

impl BunchKeys {
    pub fn new(bunch: &Bunch<'_>, name: Option<&str>) -> Self {
        let partial = bunch.partial.unwrap_or_default();
        Self {
            channel: bunch.channel,
            name: name.map(String::from),
            reliable: bunch.reliable.is_some(),
            open: bunch.open,
            close: bunch.close.is_some(),
            partial: bunch.partial.is_some(),
            partial_initial: partial.first,
            partial_final: partial.last,
            partial_custom_exports_final: partial.ends_custom_exports,
            paused: bunch.paused,
            exports: bunch.exports,
            must_be_mapped: bunch.must_be_mapped,
            idle_control: bunch.idle_control,
            extra_flags: bunch.extra_flags,
            close_reason: bunch.close,
            reliable_seq: bunch.reliable.map(ChannelSeq::get),
            kind: bunch.kind.as_ref().map(ChannelKind::to_static),
            bits: Some(bunch.payload.len()),
            payload: Some(hex_of(&bunch.payload)),
            ..Self::default()
        }
    }

    /// Leaves the payload to the row's messages, so that there is one place to edit it.
    pub fn hand_over_to_messages(&mut self, payload: &Bits, unread: &Bits) {
        (self.payload, self.crc) = (None, Some(checksum(payload)));
        (self.unread, self.unread_bits) =
            (!unread.is_empty()).then(|| (hex_of(unread), unread.len())).unzip();
    }

    pub fn unread(&self) -> Result<BitBuf, Refusal> {
        unhex(self.unread.as_deref().unwrap_or(""), self.unread_bits, "unread")
    }

    /// The bunch. A flag that is off takes the fields that depend on it away.
    pub fn to_bunch(&self, payload: BitBuf, profile: &Profile) -> Result<Bunch<'static>, Refusal> {
        let mut bunch = Bunch::new(self.channel, payload);
        (bunch.open, bunch.paused, bunch.exports, bunch.must_be_mapped) =
            (self.open, self.paused, self.exports, self.must_be_mapped);
        (bunch.idle_control, bunch.extra_flags) = (self.idle_control, self.extra_flags);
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
