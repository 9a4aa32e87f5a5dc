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
//!
//! A whole conversation gets past a handler's checks of order and of sequence numbers:
//!
//! ```
//! use proptest::prelude::*;
//! use uewire_codec::{Context, Datagram, Profile, strategy};
//!
//! let profile: Profile = "5.4".parse().unwrap();
//! proptest!(|(conversation in strategy::conversation(Just(profile)))| {
//!     for (sender, bytes) in &conversation.datagrams {
//!         prop_assert!(Datagram::decode(bytes, &Context::new(profile, *sender)).is_ok());
//!     }
//! });
//! ```

use core::fmt::Debug;

use arbitrary::Unstructured;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::generate::Conversation;
use crate::message::{ControlMessage, Login, Messages};
use crate::primitive::NetString;
use crate::url::Url;
use crate::{Context, Datagram, Profile, Side, generate};

/// A configuration that repeats itself: a fixed seed and `cases` cases, unless `PROPTEST_RNG_SEED`
/// or `PROPTEST_CASES` say otherwise.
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

/// Messages that the context's sender would send, with values such as a game would give them.
pub fn plausible_message(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, ControlMessage)> {
    in_context(profiles, generate::plausible_message)
}

/// Logins whose URL has a `Name`, each with the context of its client.
pub fn plausible_login(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, Login)> {
    in_context(profiles, |u, cx| generate::plausible_login(u, &cx.profile))
        .prop_map(|(cx, login)| (Context::new(cx.profile, Side::Client), login))
}

/// Logins that are [legal and awkward](generate::awkward_login), each with the context of its client.
/// A failing one shrinks to `?Name=Ann` with only the oddities that the failure needs.
pub fn awkward_login(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, Login)> {
    // An oddity takes four choices, so they are drawn and removed in fours.
    (profiles, prop::collection::vec(any::<[u8; 4]>(), 0..=6)).prop_map(|(profile, oddities)| {
        let u = &mut Unstructured::new(oddities.as_flattened());
        (Context::new(profile, Side::Client), generate::awkward_login(u, &profile))
    })
}

/// Messages that the context's sender may send, with awkward strings and extreme numbers.
pub fn awkward_message(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, ControlMessage)> {
    in_context(profiles, generate::awkward_message)
}

/// [Awkward strings](generate::awkward_string), for the parameters of a game's own RPCs.
pub fn awkward_string(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = (Context, NetString)> {
    in_context(profiles, generate::awkward_string)
}

/// Whole conversations, from the handshake to the end of the login.
pub fn conversation(
    profiles: impl Strategy<Value = Profile>,
) -> impl Strategy<Value = Conversation> {
    in_context(profiles, |u, cx| generate::conversation(u, &cx.profile))
        .prop_map(|(_, conversation)| conversation)
}

/// URLs.
pub fn url() -> impl Strategy<Value = Url> {
    from_generator(generate::url)
}
