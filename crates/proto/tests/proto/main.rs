//! The behaviour of the machines. Each test names the numbered rules of `spec/` that it holds.

/// Whether an event is this variant with these values. Events cannot be built outside their crate.
macro_rules! is {
    ($event:expr, $type:ident::$variant:ident { $($field:ident: $value:expr),+ $(,)? }) => {{
        let event = &$event;
        $(matches!(event, $type::$variant { $field: actual, .. } if *actual == $value))&&+
    }};
}

/// Whether one of the events [`is`] this.
macro_rules! has {
    ($events:expr, $($expected:tt)+) => {
        $events.iter().any(|event| is!(*event, $($expected)+))
    };
}

/// Asserts that the events are just these, in order.
macro_rules! assert_events {
    ($events:expr, [$($type:ident::$variant:ident $fields:tt),+ $(,)?]) => {{
        let events = &$events;
        let mut rest = events.iter();
        $(assert!(rest.next().is_some_and(|event| is!(*event, $type::$variant $fields)), "{events:?}");)+
        assert_eq!(rest.next(), None);
    }};
}

mod api;
mod beacon;
mod channels;
mod cost;
mod defaults;
mod delivery;
mod drops;
mod encryption;
mod endings;
mod eviction;
mod handshake;
mod harness;
mod layers;
mod limits;
mod link;
mod login;
mod memory;
mod observer;
mod observer_limits;
mod pacing;
mod player;
#[allow(dead_code, reason = "the tests of uewire-verify use the rest")]
mod raw_peer;
mod recorded;
mod reordering;
mod replication;
mod scopes;
mod stateful;
mod texts;
mod travel;
mod wrapping;

use harness::*;
