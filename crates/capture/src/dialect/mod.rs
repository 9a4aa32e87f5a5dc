//! Working out which dialect a conversation speaks.
//!
//! The search derives what it can and enumerates the rest, within a budget:
//!
//! 1. The handshake's landmarks give the magic header, prefixes and suffixes. The nearest releases
//!    are tried inside those; with no handshake, every stock release is.
//! 2. If none fits, sequence numbers that count give the start of the packet header. Most flows of
//!    other protocols end here.
//! 3. Keep-alives and Hello give the header's end, and the layouts of a bunch are tried from there.
//! 4. The best candidates are refined one change at a time.
//!
//! Every candidate is judged by the same score.

mod actors;
mod envelope;
mod evidence;
mod handshake;
mod layout;
mod position;
mod recipe;
mod refine;
mod score;

use std::cmp::Reverse;

use uewire_codec::Profile;
use uewire_codec::profile::Change;

pub(crate) use actors::ActorEvidence;
use evidence::Budget;
pub(crate) use evidence::Payload;
use handshake::Reading;
use layout::Pass;
use position::Position;
use recipe::{HandshakeDistance, Recipe, STOCK};
pub(crate) use refine::{neighbours, refine_messages};
use score::Score;

/// What the search tries, in words, for a program that has to say that nothing fits.
pub const TRIED: &str = "every release from 4.14 to 5.7, alone and with prefixes, suffixes, magic headers, handler flags, extra header and bunch bits, and other widths of sequence and length";

/// The most datagrams that one search looks at.
const MAX_PAYLOADS: usize = 128;
/// The most bytes of one that it looks at. Anything longer than the codec's limit fails as it is.
const MAX_PAYLOAD_BYTES: usize = 2049;
/// How many of the best candidates are refined after each pass.
const REFINED: usize = 3;
/// What a change must gain, in the score's points, to be worth making. A control message gains 15.
const CHANGE_COST: i64 = 6;

/// The work that is kept for the last step, which explains packets that nothing reads.
const RESERVE: u64 = 8000;

/// The units of work after which a search of this many datagrams starts on no new candidate.
fn work_limit(datagrams: usize) -> u64 {
    40_000 + 1500 * datagrams.min(MAX_PAYLOADS) as u64
}

/// The most work that a search of this many datagrams does. A candidate that is begun is finished.
pub(crate) fn work_bound(datagrams: usize) -> u64 {
    work_limit(datagrams) + RESERVE + 2000 + 100 * datagrams.min(MAX_PAYLOADS) as u64
}

/// The dialect that fits some datagrams best.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// The best profile.
    pub profile: Profile,
    /// Those that fit as well with no more changes, in order of preference.
    pub also: Vec<Profile>,
    /// Whether the datagrams marked as the client's are the server's.
    pub swapped: bool,
    /// Whether the evidence is thin, so that the profile may be wrong.
    pub guess: bool,
    /// Whether later datagrams can only refine it. If not, the search is worth repeating with them.
    pub is_conclusive: bool,
    /// How many things spoke against it.
    pub flaws: u32,
}

impl Dialect {
    /// A profile that the user has named.
    pub fn named(profile: Profile) -> Self {
        Self {
            profile,
            also: Vec::new(),
            swapped: false,
            guess: false,
            is_conclusive: true,
            flaws: 0,
        }
    }
}

#[derive(Clone, Debug)]
struct Candidate {
    profile: Profile,
    recipe: Recipe,
    swapped: bool,
    score: Score,
    changes: usize,
    handshake_distance: HandshakeDistance,
    is_refined: bool,
}

impl Candidate {
    /// Lower is better. Candidates that are equal in this fit equally well.
    fn fit(&self) -> (Reverse<i64>, usize, HandshakeDistance) {
        let points = self.score.points - CHANGE_COST * self.changes as i64;
        (Reverse(points), self.changes, self.handshake_distance)
    }

    /// Lower is better. Ties go to no framing, a power-of-two `max-packet`, the default release,
    /// then the newest.
    fn rank(&self) -> impl Ord + use<> {
        (
            self.fit(),
            self.profile.is_framed(),
            !self.profile.max_packet().is_power_of_two(),
            self.swapped,
            recipe::preference(self.profile.release()),
        )
    }

    fn is_convincing(&self) -> bool {
        self.score.is_convincing(&self.profile, self.changes)
    }

    fn is_flawless(&self) -> bool {
        self.score.flaws == 0 && self.is_convincing()
    }

    fn is_unread(&self) -> bool {
        self.score.cannot_read_data(&self.profile)
    }

    fn to_dialect(&self, also: Vec<Profile>) -> Dialect {
        let guess = self.score.is_thin(self.changes);
        Dialect {
            profile: self.profile,
            also,
            swapped: self.swapped,
            guess,
            is_conclusive: !guess && self.score.is_conclusive(&self.profile),
            flaws: self.score.flaws,
        }
    }
}

struct Search<'a> {
    /// The datagrams as they are marked, and with their senders swapped.
    payloads: [Vec<Payload<'a>>; 2],
    may_swap: bool,
    budget: Budget,
    /// Best first.
    candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    fn new(payloads: &[Payload<'a>], may_swap: bool) -> Self {
        let shortened = |payload: &Payload<'a>| {
            let bytes = &payload.bytes[..payload.bytes.len().min(MAX_PAYLOAD_BYTES)];
            Payload { bytes, ..*payload }
        };
        let marked: Vec<Payload<'a>> = payloads.iter().take(MAX_PAYLOADS).map(shortened).collect();
        let swapped = marked.iter().map(|payload| payload.swapped()).collect();
        let budget = Budget::new(work_limit(marked.len()));
        Self { payloads: [marked, swapped], may_swap, budget, candidates: Vec::new() }
    }

    fn payloads(&self, swapped: bool) -> &[Payload<'a>] {
        &self.payloads[usize::from(swapped)]
    }

    fn orientations(&self) -> &'static [bool] {
        if self.may_swap { &[false, true] } else { &[false] }
    }

    /// Scores a profile, unless that was done before. Gives the candidate if it is new.
    fn try_profile(
        &mut self,
        profile: Profile,
        recipe: &Recipe,
        swapped: bool,
    ) -> Option<Candidate> {
        let is_tried =
            self.candidates.iter().any(|it| (it.profile, it.swapped) == (profile, swapped));
        if is_tried || !self.budget.has_room() {
            return None;
        }
        let candidate = Candidate {
            profile,
            recipe: recipe.clone(),
            swapped,
            score: Score::of(&profile, self.payloads(swapped), &self.budget),
            changes: profile.change_count(),
            handshake_distance: recipe::handshake_distance(&profile),
            is_refined: false,
        };
        let place = self.candidates.partition_point(|other| other.rank() <= candidate.rank());
        self.candidates.insert(place, candidate.clone());
        Some(candidate)
    }

    /// Scores what a recipe makes of the releases nearest to it, and gives the best new candidate.
    fn try_releases(&mut self, recipe: &Recipe, swapped: bool, slack: usize) -> Option<Candidate> {
        let profiles = recipe.profiles(slack).into_iter();
        profiles.filter_map(|it| self.try_profile(it, recipe, swapped)).min_by_key(Candidate::rank)
    }

    fn try_stock(&mut self) {
        // A release that reads none of a few datagrams from all over the flow is not worth scoring.
        let step = self.payloads(false).len().div_ceil(8).max(1);
        for &swapped in self.orientations() {
            for stock in STOCK.iter() {
                let mut probes =
                    self.payloads(swapped).iter().filter(|it| !it.is_cut).step_by(step);
                if probes.any(|payload| payload.reads_under(stock, &self.budget)) {
                    self.try_profile(*stock, &Recipe::default(), swapped);
                }
            }
        }
    }

    fn best(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.is_convincing())
    }

    fn is_settled(&self) -> bool {
        // A keep-alive that is shifted by handler flags can decode without a flaw, under a false number.
        self.candidates.first().is_some_and(|best| best.is_flawless() && !best.is_unread())
    }

    /// Makes one change after another to the best candidates, for as long as that helps.
    fn refine(&mut self) {
        let best = self.candidates.iter_mut().take(REFINED).filter(|it| it.score.has_promise());
        let fresh = best
            .filter_map(|it| (!std::mem::replace(&mut it.is_refined, true)).then(|| it.clone()));
        for mut best in fresh.collect::<Vec<_>>() {
            // A flawless candidate can only be beaten by one that needs fewer changes.
            if self.is_settled() && best.changes >= self.candidates[0].changes {
                continue;
            }
            loop {
                // What is a change to this release may be stock in another.
                let sibling = self.try_releases(&best.recipe, best.swapped, 1);
                best = sibling.filter(|sibling| sibling.rank() < best.rank()).unwrap_or(best);
                if best.score.flaws == 0 || !self.budget.has_room() {
                    break;
                }
                let payloads = self.payloads(best.swapped);
                let suggestions =
                    refine::suggestions(&best.profile, &best.score, payloads, &self.budget);
                let changed = suggestions.into_iter().filter_map(|changes| {
                    let profile = best.profile.changed(changes.iter().copied())?;
                    self.try_profile(profile, &best.recipe.with(changes), best.swapped)
                });
                match changed.min_by_key(Candidate::rank) {
                    Some(better) if better.score.points > best.score.points => best = better,
                    _ => break,
                }
            }
        }
    }

    fn positions(&self, readings: &[Reading], has_hello: bool) -> Vec<Position<'a>> {
        let budget = &self.budget;
        if !readings.is_empty() {
            let behind = |reading: &Reading| {
                position::behind_handshake(
                    self.payloads(reading.swapped),
                    reading,
                    has_hello,
                    budget,
                )
            };
            return readings
                .iter()
                .take(4)
                .take_while(|_| budget.has_room())
                .flat_map(behind)
                .collect();
        }
        let offsets = position::counting_offsets(self.payloads(false), has_hello, budget);
        let mut positions = Vec::new();
        for &swapped in self.orientations().iter().take_while(|_| budget.has_room()) {
            let turned = |&[client, server]: &[usize; 2]| {
                if swapped { [server, client] } else { [client, server] }
            };
            let offsets: Vec<[usize; 2]> = offsets.iter().map(turned).collect();
            let payloads = self.payloads(swapped);
            positions.extend(position::without_handshake(
                payloads, &offsets, has_hello, swapped, budget,
            ));
        }
        positions
    }

    fn search_layouts(&mut self, readings: &[Reading], has_hello: bool) {
        let positions = self.positions(readings, has_hello);
        for pass in Pass::ALL {
            let reads_all = self.best().is_some_and(|best| best.score.reads_all());
            if self.is_settled()
                || (reads_all && pass != Pass::Usual && pass != Pass::UnusualBunches)
            {
                return;
            }
            for (recipe, swapped) in layout::search(&positions, pass, &self.budget) {
                if let Some(&nearest) = recipe.profiles(0).first() {
                    self.try_profile(nearest, &recipe, swapped);
                }
            }
            self.refine();
        }
    }

    fn run(&mut self) {
        let mut readings = handshake::readings(self.payloads(false), self.may_swap, &self.budget);
        // Several readings can be flawless: an initial packet's zeros fit both lengths of the header.
        for reading in &readings {
            self.try_releases(&reading.recipe, reading.swapped, 0);
        }
        if self.is_settled() {
            return;
        }
        let fits_stock_packets = self.candidates.first().is_some_and(Candidate::is_flawless);
        let has_handshake =
            self.best().is_some() || self.candidates.iter().any(|it| it.score.has_promise());
        let has_hello = position::has_hello(self.payloads(false), &self.budget);
        if has_handshake {
            // The readings whose packets score best are the likeliest to have the right suffixes.
            let place = |reading: &Reading| {
                self.candidates.iter().position(|it| it.recipe == reading.recipe)
            };
            readings.sort_by_cached_key(|reading| place(reading).unwrap_or(usize::MAX));
            self.search_layouts(&readings, has_hello);
        }
        if self.best().is_none() && (has_hello || self.payloads(false).len() >= 2) {
            self.try_stock();
            if !self.is_settled() {
                self.search_layouts(&[], has_hello);
            }
        }
        // Ties are listed from every release that the best candidate could have started from.
        if let Some(best) = self.best().cloned() {
            self.try_releases(&best.recipe, best.swapped, 0);
        }
        // Some games do not take their first numbers from the cookie, and their packets are clear all the same.
        if !fits_stock_packets {
            self.explain_unread_packets(&readings);
        }
    }

    /// Handles a handshake that is followed by packets that no candidate reads. They are either a
    /// handler's own packets, behind its flag, or in an unknown encryption.
    fn explain_unread_packets(&mut self, readings: &[Reading]) {
        let Some(best) = self.best().filter(|best| best.is_unread()).cloned() else { return };
        self.candidates.clear();
        self.budget.keep_room(RESERVE);
        let flagged = best.recipe.with([Change::HandlerBits(1)]);
        let trial = flagged.apply(&best.profile.release().into());
        let trial = trial.and_then(|profile| self.try_profile(profile, &flagged, best.swapped));
        if trial.is_some_and(|trial| trial.is_convincing() && !trial.is_unread()) {
            self.try_releases(&flagged, best.swapped, 0);
            return;
        }
        self.candidates.clear();
        for reading in readings.iter().take(4) {
            self.try_releases(&reading.recipe.with([Change::Opaque(true)]), reading.swapped, 0);
        }
    }

    fn dialect(&self) -> Option<Dialect> {
        let best = self.best()?;
        let is_tie = |other: &&Candidate| {
            (other.fit(), other.swapped) == (best.fit(), best.swapped)
                && other.profile != best.profile
        };
        Some(
            best.to_dialect(self.candidates.iter().filter(is_tie).map(|tie| tie.profile).collect()),
        )
    }
}

/// The dialect of the first datagrams of one flow, and the work that it took to find. It is `None` if
/// they are not Unreal's, or too few to tell. With `may_swap`, the senders may be the wrong way round.
pub(crate) fn search(payloads: &[Payload<'_>], may_swap: bool) -> (Option<Dialect>, u64) {
    let mut search = Search::new(payloads, may_swap);
    search.run();
    (search.dialect(), search.budget.spent())
}

/// Tests the dialect of a server's `earlier` conversation on a new one, which saves a search.
/// It passes if it has no more flaws here than it had there.
pub(crate) fn confirm(earlier: &Dialect, payloads: &[Payload<'_>]) -> Option<Dialect> {
    let mut search = Search::new(payloads, false);
    let candidate = search.try_profile(earlier.profile, &Recipe::default(), false)?;
    let score = &candidate.score;
    let is_no_worse = score.flaws <= earlier.flaws || score.reads_all();
    let dialect = candidate.to_dialect(earlier.also.clone());
    let guess = dialect.guess && earlier.guess;
    let is_conclusive = !guess && score.is_conclusive(&earlier.profile);
    // An opaque profile reads anything, so it cannot fail this test. A guess may hold needless changes.
    let is_testable = !earlier.profile.is_opaque() && (!earlier.guess || candidate.changes == 0);
    // The server is known to be Unreal's, so a few flawless datagrams are proof enough.
    let is_flawless = !earlier.guess && score.flaws == 0 && score.points > 0;
    (is_testable && is_no_worse && (candidate.is_convincing() || is_flawless)).then_some(Dialect {
        guess,
        is_conclusive,
        ..dialect
    })
}

/// Checks that these datagrams speak a profile that the user has named, and finds which way round.
pub(crate) fn check(profile: Profile, payloads: &[Payload<'_>], may_swap: bool) -> Option<Dialect> {
    let mut search = Search::new(payloads, may_swap);
    for &swapped in search.orientations() {
        search.try_profile(profile, &Recipe::default(), swapped);
    }
    let best = search.candidates.first().filter(|best| best.score.bears_out(&profile))?;
    Some(Dialect { swapped: best.swapped, ..Dialect::named(profile) })
}
