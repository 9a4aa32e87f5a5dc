//! Making a failing scenario as small as will still fail.

use uewire_proto::codec::Profile;

use super::{Scenario, Start, Step};

/// How many smaller scenarios are tried at most.
const MOST_TRIES: usize = 1000;

struct Search<F> {
    best: Scenario,
    fails: F,
    tries: usize,
}

impl<F: FnMut(&Scenario) -> bool> Search<F> {
    /// Keeps a change if the scenario then still fails, and says whether it did.
    fn try_change(&mut self, change: impl FnOnce(&mut Scenario)) -> bool {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        if candidate == self.best || self.tries == MOST_TRIES {
            return false;
        }
        self.tries += 1;
        let fails = (self.fails)(&candidate);
        if fails {
            self.best = candidate;
        }
        fails
    }

    /// Deletes runs of steps: long ones first, and at last each step alone.
    fn delete_steps(&mut self) {
        let mut run = self.best.steps.len().next_power_of_two();
        while run > 0 {
            let mut end = self.best.steps.len();
            while end > 0 {
                let start = end.saturating_sub(run);
                self.try_change(|scenario| _ = scenario.steps.drain(start..end));
                end = start;
            }
            run /= 2;
        }
    }

    fn simplify_setup(&mut self) {
        for switch in self.best.setup.switches.clone() {
            self.try_change(|scenario| scenario.setup.switches.retain(|&kept| kept != switch));
        }
        self.try_change(|scenario| scenario.setup.other_clients = 0);
        self.try_change(|scenario| scenario.setup.seed = 0);
        self.try_change(|scenario| scenario.setup.start = Start::Joined);
        if !self.try_change(|scenario| scenario.setup.profile = Profile::default()) {
            self.try_change(|it| it.setup.profile = it.setup.profile.release().into());
        }
    }

    /// Halves each count of repeats for as long as that will do.
    fn shorten_steps(&mut self) {
        for index in 0..self.best.steps.len() {
            for count in 0..2 {
                let halve = |scenario: &mut Scenario| {
                    if let Some(repeats) = counts(&mut scenario.steps[index]).into_iter().nth(count)
                    {
                        *repeats /= 2;
                    }
                };
                while self.try_change(halve) {}
            }
        }
    }
}

fn counts(step: &mut Step) -> Vec<&mut u16> {
    match step {
        Step::Send(it) => vec![&mut it.repeat.more, &mut it.repeat.more_channels],
        Step::ForgePacket(it) => vec![&mut it.repeat.more, &mut it.repeat.more_channels],
        Step::ForgeHandshake(it) => vec![&mut it.more],
        Step::Game(it) => vec![&mut it.more],
        _ => Vec::new(),
    }
}

impl Scenario {
    /// The smallest scenario that could be found for which `fails` still holds.
    #[doc(hidden)]
    pub fn shrunk(self, fails: impl FnMut(&Self) -> bool) -> Self {
        let mut search = Search { best: self, fails, tries: 0 };
        search.delete_steps();
        search.simplify_setup();
        search.shorten_steps();
        search.delete_steps();
        search.best
    }
}
