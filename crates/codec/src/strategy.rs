//! The [generators](crate::generate) as proptest strategies.
//!
//! A strategy draws a string of choices and hands it to a generator. Shrinking shortens the string
//! and lowers its bytes, and every generator turns zeros into its simplest value.
//!
//! ```
//! use proptest::prelude::*;
//! use uewire_codec::{laws, strategy};
//!
//! proptest!(|((cx, datagram) in strategy::datagram(strategy::profile()))| {
//!     laws::datagram_survives(&datagram, &cx);
//! });
//! ```

use core::fmt::Debug;

use arbitrary::Unstructured;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::message::Messages;
use crate::url::Url;
use crate::{Context, Datagram, Profile, Side, generate};

/// A configuration that repeats itself: a fixed seed and `cases` cases, unless `PROPTEST_RNG_SEED`
/// or `PROPTEST_CASES` say otherwise.
#[doc(hidden)]
pub fn seeded(cases: u32) -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(195);
    }
    config
}

/// The values of any generator.
pub fn from_generator<T: Debug>(
    generator: impl Fn(&mut Unstructured<'_>) -> T,
) -> impl Strategy<Value = T> {
    prop::collection::vec(any::<u8>(), 0..512)
        .prop_map(move |choices| generator(&mut Unstructured::new(&choices)))
}

/// The values of a generator that needs a context, from either side. Pass `Just(profile)` for one dialect.
pub fn in_context<T: Debug>(
    profiles: impl Strategy<Value = Profile>,
    generator: impl Fn(&mut Unstructured<'_>, &Context) -> T,
) -> impl Strategy<Value = (Context, T)> {
    let choices = prop::collection::vec(any::<u8>(), 0..512);
    (profiles, prop_oneof![Just(Side::Client), Just(Side::Server)], choices).prop_map(
        move |(profile, sender, choices)| {
            let cx = Context::new(profile, sender);
            (cx, generator(&mut Unstructured::new(&choices), &cx))
        },
    )
}

/// Stock and changed profiles.
pub fn profile() -> impl Strategy<Value = Profile> {
    from_generator(generate::profile)
}

/// Datagrams of every kind.
pub fn datagram(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, Datagram<'static>)> {
    in_context(profiles, generate::datagram)
}

/// Payloads of the control channel.
pub fn messages(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, Messages)> {
    in_context(profiles, generate::messages)
}

/// URLs.
pub fn url() -> impl Strategy<Value = Url> {
    from_generator(generate::url)
}
