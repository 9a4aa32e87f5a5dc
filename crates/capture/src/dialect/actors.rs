//! What actor channels say about the dialect. Releases with the same packets and messages can still
//! differ in their openings and their sub-objects, as 4.22 and 4.24 do.

use uewire_codec::actor::RpcTable;
use uewire_codec::profile::Release;
use uewire_codec::{Context, Profile, Side};
use uewire_proto::WholeBunch;

/// How many bunches of a conversation are tried under other profiles.
const MAX_TRIALS: u8 = 64;
/// How many bunches must frame under another `net-version` before it is adopted. One is not enough,
/// since a bunch of a modified engine now and then frames under a wrong version by chance.
const PROOFS: u8 = 3;

/// Refines a conversation's profile by the server's actor bunches.
#[derive(Debug, Default)]
pub(crate) struct ActorEvidence {
    trials: u8,
    /// How many bunches no candidate could split into blocks.
    failures: u8,
    /// The other network versions that can split all of those.
    versions: Vec<u32>,
}

impl ActorEvidence {
    /// Narrows the `ties` of the `current` profile, and gives a better one if there is one.
    pub fn weigh(
        &mut self,
        bunch: &WholeBunch,
        current: &Profile,
        ties: &mut Vec<Profile>,
    ) -> Option<Profile> {
        if self.trials == MAX_TRIALS {
            return None;
        }
        let frames = |profile: &Profile| bunch.frame(&Context::new(*profile, Side::Server)).is_ok();
        if frames(current) {
            if bunch.open {
                self.trials += 1;
                ties.retain(frames);
            }
            return None;
        }
        self.trials += 1;
        if ties.iter().any(frames) {
            ties.retain(frames);
            // Of those that are left, one that real bytes have confirmed is the best guess.
            let confirmed = ties.iter().find(|tie| RpcTable::known(tie).is_some());
            return confirmed.or(ties.first()).copied();
        }

        // No candidate reads the actor bunches, so the game has probably changed its network
        // version. Try the others.
        if self.failures == 0 {
            self.versions = Release::all().map(|it| Profile::from(it).net_version()).collect();
            self.versions.dedup();
        }
        self.failures += 1;
        let with_version = |version: &u32| current.with(&format!("net-version={version}")).ok();
        self.versions.retain(|version| with_version(version).as_ref().is_some_and(frames));
        let distance = |version: &&u32| version.abs_diff(current.net_version());
        let nearest = self.versions.iter().min_by_key(distance).filter(|_| self.failures >= PROOFS);
        nearest.and_then(with_version).inspect(|_| ties.clear())
    }
}
