//! What happens on actor channels: typed values row by row, and each actor's story.
//!
//! [`read`] and the [`Tracker`] give one [`Actor`] for each actor of a capture. The [`Interpreter`]
//! gives the properties and calls of one row. Both read by [`Schemas`], and infer what those lack.

mod actor;
mod bound;
mod class;
mod history;
mod interpreter;
mod movement;
mod schemas;
mod strings;
mod survey;
mod tracker;
mod world;

use uewire_codec::primitive::NetGuid;
use uewire_proto::WholeBunch;
use uewire_proto::observer::Observation;

pub use actor::{Actor, Object, Position};
pub use class::Inferred;
pub use interpreter::{Call, Interpreter, TypedBlock, TypedBunch, TypedProperty};
pub use schemas::Schemas;
pub use tracker::{Tracker, read};

use crate::{Mismatch, Row};

/// The most exports that are listed for one bunch. A few bytes of each can stand for a long path.
const MAX_EXPORTS: usize = 4096;

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

impl Row<'_> {
    /// The whole bunches of actor channels that this packet completes, retransmissions left out.
    /// [`WholeBunch::frame`] splits one into its opening and its blocks.
    pub fn actor_bunches(&self) -> impl Iterator<Item = &WholeBunch> {
        self.observations.iter().filter_map(|observation| match observation {
            Observation::Bunch { bunch, .. } if self.names.is_actor(bunch) => Some(bunch),
            _ => None,
        })
    }

    /// The first 4,096 ids that a bunch gives a path, with that path if the capture has all of it.
    /// A path is text from the wire, not escaped.
    pub fn exports(&self, bunch: &WholeBunch) -> impl Iterator<Item = (NetGuid, Option<String>)> {
        let objects = bunch.exported_objects(&self.cx).filter(|object| object.path.is_some());
        objects
            .take(MAX_EXPORTS)
            .map(|object| (object.guid, self.names.package_map().path(&object)))
    }

    /// Encodes each actor bunch that frames from its typed value, and compares the bits.
    pub(crate) fn verify_actors(&self) -> Result<(), Mismatch> {
        for bunch in self.actor_bunches() {
            if let Ok(content) = bunch.frame(&self.cx)
                && content.encode(&self.cx)? != bunch.payload
            {
                return Err(Mismatch::Actor);
            }
        }
        Ok(())
    }
}
