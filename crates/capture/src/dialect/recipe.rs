//! What is known of a dialect, apart from the release that it started from.

use std::cmp::Reverse;
use std::sync::LazyLock;

use uewire_codec::Profile;
use uewire_codec::profile::{Change, HandshakeFormat, Release};

/// The stock releases in order of preference: the default, then the newest.
pub(super) static STOCK: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let mut releases: Vec<Release> = Release::all().collect();
    releases.sort_by_key(|&release| preference(release));
    releases.into_iter().map(Profile::from).collect()
});

/// Lower is better.
pub(super) fn preference(release: Release) -> (bool, Reverse<Release>) {
    (release != Release::default(), Reverse(release))
}

/// How unlike a profile's handshake is to its release's own. Lower is closer. No stock release has
/// version 1 or 2, and the closest to those is 5.1.
pub(super) type HandshakeDistance = (bool, bool, u8);

pub(super) fn handshake_distance(profile: &Profile) -> HandshakeDistance {
    let stock = Profile::from(profile.release());
    let (spoken, own) = (profile.handshake(), stock.handshake());
    (
        spoken.version().is_some() != own.version().is_some(),
        profile.has_long_handshake_header() != stock.has_long_handshake_header(),
        (spoken as u8).abs_diff(own as u8),
    )
}

/// What the datagrams show of the handshake's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum HandshakeClue {
    #[default]
    None,
    /// There is no handshake packet, but data packets do or do not have ids.
    HasIds(bool),
    Format(HandshakeFormat),
}

/// Features that the evidence has fixed. Any release may supply the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Recipe {
    pub handshake: HandshakeClue,
    pub changes: Vec<Change>,
}

impl Recipe {
    pub fn with(&self, more: impl IntoIterator<Item = Change>) -> Self {
        let changes = self.changes.iter().copied().chain(more).collect();
        Self { handshake: self.handshake, changes }
    }

    pub fn apply(&self, stock: &Profile) -> Option<Profile> {
        let format = match (self.handshake, stock.handshake()) {
            // H1 has the packets of H2, less the ack.
            (HandshakeClue::Format(HandshakeFormat::H2), own @ HandshakeFormat::H1) => own,
            (HandshakeClue::Format(format), _) => format,
            (HandshakeClue::HasIds(true), own) if !own.has_ids() => HandshakeFormat::V4,
            (HandshakeClue::HasIds(false), own) if own.has_ids() => HandshakeFormat::H4,
            (_, own) => own,
        };
        stock.changed([Change::Handshake(format)].into_iter().chain(self.changes.iter().copied()))
    }

    /// The profiles that it makes of the releases nearest to it, best first. They have at most `slack`
    /// more changes than the nearest.
    pub fn profiles(&self, slack: usize) -> Vec<Profile> {
        let applied = STOCK.iter().filter_map(|stock| self.apply(stock));
        let mut counted: Vec<(usize, Profile)> =
            applied.map(|profile| (profile.change_count(), profile)).collect();
        counted.sort_by_key(|&(changes, _)| changes);
        let most = counted.first().map_or(0, |nearest| nearest.0 + slack);
        counted.into_iter().take_while(|it| it.0 <= most).map(|(_, profile)| profile).collect()
    }
}
