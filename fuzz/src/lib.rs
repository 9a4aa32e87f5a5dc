//! What the targets that run scenarios share.

mod rows;

use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, Once};
use std::time::Instant;

use uewire_sim::scenario::{Focus, Scenario};
use uewire_verify::{Outcome, Run};

/// How many scenarios pass between two lines of the tally.
const TALLY_EVERY: u64 = 20_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static TALLY: Mutex<Tally> = Mutex::new(Tally { scenarios: 0, steps: 0, joins: 0 });

struct Tally {
    scenarios: u64,
    steps: u64,
    joins: u64,
}

/// Runs a scenario, and if it fails minimises it and panics with the report.
///
/// libFuzzer aborts at any panic. One inside the scenario must unwind instead, so that it can be
/// minimised like any other failure.
fn check(scenario: &Scenario) -> Outcome {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);
    static HOOK: Once = Once::new();
    static FIRST_PANIC: Once = Once::new();
    HOOK.call_once(|| {
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |info| match IS_INSIDE.load(Ordering::Relaxed) {
            true => FIRST_PANIC.call_once(|| eprintln!("{info}")),
            false => abort(info),
        }));
    });
    IS_INSIDE.store(true, Ordering::Relaxed);
    let result = scenario.run().map_err(|failure| {
        eprintln!("FOUND: {}; minimising the scenario", failure.rule);
        uewire_verify::fuzz::report(scenario, failure)
    });
    IS_INSIDE.store(false, Ordering::Relaxed);
    result.unwrap_or_else(|report| panic!("{report}"))
}

/// Checks the scenario that `data` chooses, and now and then says how the run is going.
pub fn run(data: &[u8], focus: Focus) {
    let start = *START;
    let scenario = Scenario::from_bytes(data, focus);
    let outcome = check(&scenario);
    outcome.rows.iter().for_each(rows::cover);
    let Tally { scenarios, steps, joins } = &mut *TALLY.lock().expect("a panic ends the run");
    *scenarios += 1;
    *steps += scenario.steps.len() as u64;
    *joins += u64::from(outcome.joined);
    if scenarios.is_multiple_of(TALLY_EVERY) {
        eprintln!(
            "{scenarios} scenarios: {:.0} steps a second, {:.1} steps each, {}% reach Join",
            *steps as f64 / start.elapsed().as_secs_f64(),
            *steps as f64 / *scenarios as f64,
            *joins * 100 / *scenarios
        );
    }
}

/// A target for the scenarios of one [`Focus`], mutated by whole steps.
#[macro_export]
macro_rules! scenario_target {
    ($focus:ident) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| {
            $crate::run(data, uewire_sim::scenario::Focus::$focus)
        });

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, _most: usize, seed: u32| {
            uewire_sim::fuzz::mutate(data, size, seed)
        });
    };
}
