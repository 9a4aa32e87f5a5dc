//! What the server and the client have in common.

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::handshake::{Handshake, Step, VersionHeader};
use uewire_proto::codec::{Context, Ids, NetworkVersion, Profile, RuntimeFeatures, Side};

use super::fault::Fault;

/// The checksum of the game's build.
pub const VERSION: NetworkVersion = NetworkVersion(0);

/// What both ends are made with.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub profile: Profile,
    pub fault: Option<Fault>,
}

impl Settings {
    pub(super) fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    pub(super) fn context(&self, sender: Side) -> Context {
        Context::new(self.profile, sender)
    }

    /// A handshake packet as a datagram. It is empty if the dialect has no such packet.
    pub(super) fn handshake(&self, step: Step, ids: Option<Ids>) -> Vec<u8> {
        let mut packet = Handshake::new(step);
        packet.ids = ids;
        if let Some(version) = self.profile.handshake().version() {
            let features = RuntimeFeatures::default();
            packet.header =
                Some(VersionHeader::new(version.min(3), version, VERSION, features, &self.profile));
            packet.padding = BitBuf::from_slice(&[0; 10]).into();
        }
        let mut bytes = Vec::new();
        _ = packet.encode(&self.context(step.sender()), &mut bytes);
        bytes
    }
}
