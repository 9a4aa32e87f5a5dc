//! Working out which dialect a conversation speaks.
//!
//! The handshake gives the magic header and the prefix. Stock releases are tried behind those; if
//! none fits, the layout of data packets is searched on its own, and then what is left is mended
//! one change at a time. Every candidate is judged by the same score.

mod actors;
mod handshake;
mod layout;
mod refine;
mod score;

use std::cmp::Reverse;

use uewire_codec::profile::Release;
use uewire_codec::{Profile, Side};

pub(crate) use actors::ActorEvidence;
pub(crate) use refine::{mend_messages, neighbours};
use score::Score;
pub(crate) use score::{first_kind, is_plausible, reads_well};

/// What [`search`] tries, in words.
pub const TRIED: &str = "every release from 4.14 to 5.7, alone and with magic headers, handler flags, extra header and bunch bits, and other widths of sequence and length";

/// How many of the best candidates are mended.
const MENDED: usize = 4;

/// One datagram of a conversation.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Who is thought to have sent it, if anyone is.
    pub sender: Option<Side>,
    /// The datagram.
    pub bytes: &'a [u8],
}

/// The dialect that fits some datagrams best.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dialect {
    /// The best profile.
    pub profile: Profile,
    /// Those that fit as well with no more changes, in order of preference.
    pub also: Vec<Profile>,
    /// Whether the samples' clients are servers, and their servers clients.
    pub swapped: bool,
}

#[derive(Clone, Debug)]
struct Candidate {
    profile: Profile,
    swapped: bool,
    fit: Score,
    changes: usize,
    is_mended: bool,
}

impl Candidate {
    fn new(profile: Profile, swapped: bool, samples: &[Sample<'_>]) -> Self {
        let fit = Score::of(&profile, samples, swapped);
        // Most candidates fit nothing, and counting their changes would cost more than trying them.
        let changes = if fit.points > 0 { profile.changes().len() } else { usize::MAX };
        Self { profile, swapped, fit, changes, is_mended: false }
    }

    /// Lower is better. Ties go to the fewest changes, a power-of-two `max-packet`, the default
    /// release, then the newest.
    fn rank(&self) -> impl Ord + use<> {
        let release = self.profile.release();
        let odd_size = !self.profile.max_packet().is_power_of_two();
        (
            Reverse(self.fit.points),
            self.changes,
            odd_size,
            self.swapped,
            release != Release::default(),
            Reverse(release),
        )
    }
}

struct Search<'a> {
    samples: &'a [Sample<'a>],
    may_swap: bool,
    /// Best first.
    candidates: Vec<Candidate>,
}

impl Search<'_> {
    fn try_all(&mut self, profiles: impl IntoIterator<Item = Profile>) {
        for profile in profiles {
            let tried = [false, true].into_iter().filter(|&swapped| self.may_swap || !swapped);
            self.candidates
                .extend(tried.map(|swapped| Candidate::new(profile, swapped, self.samples)));
        }
        self.candidates.sort_by_key(Candidate::rank);
    }

    /// Tries every release with these changes.
    fn try_releases(&mut self, changes: impl Fn(Profile) -> String) {
        self.try_all(
            Release::all().map(Profile::from).flat_map(|stock| stock.with(&changes(stock))),
        );
    }

    fn is_settled(&self) -> bool {
        self.candidates
            .first()
            .is_some_and(|best| best.fit.flaws == 0 && best.fit.is_convincing(best.changes))
    }

    /// Makes one change after another to the best candidates, for as long as that helps.
    fn mend(&mut self) {
        let fresh = self.candidates.iter_mut().take(MENDED).filter_map(|best| {
            (!std::mem::replace(&mut best.is_mended, true)).then(|| best.clone())
        });
        for mut best in fresh.collect::<Vec<_>>() {
            while best.fit.flaws > 0 && !self.is_settled() {
                let changed = refine::changes(&best.profile, &best.fit, self.samples, best.swapped);
                let better = changed
                    .map(|profile| Candidate::new(profile, best.swapped, self.samples))
                    .min_by_key(Candidate::rank);
                let Some(better) = better.filter(|better| better.fit.points > best.fit.points)
                else {
                    break;
                };
                // Another release may have that change as stock.
                let changes = better.profile.changes().join(",");
                self.candidates.push(better.clone());
                self.try_releases(|_| changes.clone());
                best = better;
            }
        }
    }

    fn into_dialect(self) -> Option<Dialect> {
        let (best, others) = self
            .candidates
            .split_first()
            .filter(|(best, _)| best.fit.is_convincing(best.changes))?;
        let ties = others.iter().take_while(|other| {
            (other.fit.points, other.changes) == (best.fit.points, best.changes)
        });
        let mut also: Vec<Profile> = Vec::new();
        for other in
            ties.filter(|other| other.swapped == best.swapped && other.profile != best.profile)
        {
            also.extend((!also.contains(&other.profile)).then_some(other.profile));
        }
        Some(Dialect { profile: best.profile, also, swapped: best.swapped })
    }
}

/// The dialect of these datagrams, the first hundred or so of one conversation; `None` if they are
/// not Unreal's, or too few to tell. With `may_swap`, the senders may be the wrong way round.
pub fn search(samples: &[Sample<'_>], may_swap: bool) -> Option<Dialect> {
    let (prefixes, has_hello) = (
        handshake::of_handshake(samples),
        samples.iter().any(|sample| layout::ends_in_hello(sample.bytes)),
    );
    if prefixes.is_empty() && !has_hello && samples.len() < 2 {
        return None;
    }
    let mut search = Search { samples, may_swap, candidates: Vec::new() };
    if prefixes.is_empty() {
        search.try_all(Release::all().map(Profile::from));
    }
    for prefix in &prefixes {
        search.try_releases(|stock| prefix.changes(&stock));
    }
    let starts = if search.is_settled() {
        Vec::new()
    } else {
        layout::starts(samples, &prefixes, has_hello)
    };
    let knows_senders = !may_swap && samples.iter().all(|sample| sample.sender.is_some());
    for (has_header_bits, swapped) in [(false, false), (false, true), (true, false), (true, true)] {
        if search.is_settled() || (swapped && knows_senders) {
            continue;
        }
        for layout in layout::search(samples, &starts, layout::Pass { has_header_bits, swapped }) {
            search.try_releases(|stock| layout.changes(&stock));
        }
        search
            .candidates
            .retain(|candidate| candidate.fit.points > 0 || candidate.fit.handshake_is_done);
        search.mend();
    }
    if search
        .candidates
        .first()
        .is_some_and(|best| best.fit.handshake_is_done && best.fit.cannot_read_data())
    {
        search.candidates.clear();
        for prefix in &prefixes {
            search.try_releases(|stock| prefix.changes(&stock) + ",payload=opaque");
        }
    }
    search.into_dialect()
}

/// Whether a profile reads these datagrams, as they are marked, without a flaw.
pub(crate) fn is_settled_by(profile: Profile, samples: &[Sample<'_>]) -> bool {
    let mut search = Search { samples, may_swap: false, candidates: Vec::new() };
    search.try_all([profile]);
    search.is_settled()
}

/// As [`search`], for one profile that the user has named: do these datagrams speak it, and which
/// way round?
pub fn check(profile: Profile, samples: &[Sample<'_>], may_swap: bool) -> Option<Dialect> {
    let mut search = Search { samples, may_swap, candidates: Vec::new() };
    search.try_all([profile]);
    search.candidates.iter_mut().for_each(|candidate| candidate.changes = 0);
    search.into_dialect()
}
