//! Encoding a row again, to show that it was read without loss.

use uewire_proto::observer::Observation;

use crate::{Mismatch, Row};

impl Row<'_> {
    /// Encodes the datagram again, and each control message and actor bunch from its typed fields, and compares the bits.
    pub fn verify(&self) -> Result<(), Mismatch> {
        if let Ok(datagram) = &self.datagram {
            let mut again = Vec::new();
            datagram.encode(&self.cx, &mut again)?;
            if again != self.payload() {
                return Err(Mismatch::Datagram(again));
            }
        }
        for observation in self.observations {
            if let Observation::Bunch { bunch, messages: Some(Ok(messages)), .. } = observation
                && messages.encode(&self.cx)? != bunch.payload
            {
                return Err(Mismatch::Messages);
            }
        }
        self.verify_actors()
    }
}
