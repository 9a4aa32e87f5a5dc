//! Generators of valid values, for fuzz targets and property tests.
//!
//! Each builds its value directly, so all that they return encodes in the context given, except from
//! [`any_messages`]. They never fail: when the input runs out, they go on with the simplest choices.
//! Which value a given input yields may change between releases.
//!
//! Most draw any value that the wire can hold, with plausible ones mixed in. To reach the code behind
//! a handler's first checks, use [`plausible_message`], [`plausible_login`] or a whole [`conversation`].
//! To find what it mishandles there, use [`awkward_message`] or [`awkward_login`].

mod actor;
mod awkward;
mod conversation;
mod datagram;
mod message;
mod plausible;
mod primitive;
mod profile;
mod schema;
mod url;
mod value;

use core::ops::RangeInclusive;

use arbitrary::{Arbitrary, Unstructured, unstructured::Int};

pub use actor::{actor_bunch, block, controller_rpc, exports, net_fields, object_ref};
pub use awkward::{awkward_login, awkward_string};
pub use conversation::{Conversation, conversation};
pub use datagram::{bunch, datagram, handshake, packet};
pub use message::{any_messages, awkward_message, message, message_of_kind, messages};
pub use plausible::{plausible_login, plausible_message};
pub use primitive::{bits, name, net_guid, player_id, string, text};
pub use profile::{clear_profile, context, neighbour, profile};
pub use schema::{parameters, property_value};
pub use url::url;
pub use value::{localized_text, movement, quantized, rotator, vector};

use crate::message::{ControlMessage, Login, Messages};
use crate::url::Url;
use crate::{Context, Datagram, Profile, Side};

/// A value and the context in which it encodes.
#[derive(Clone, Debug)]
pub struct InContext<T> {
    /// The context.
    pub cx: Context,
    /// The value.
    pub value: T,
}

fn in_context<T>(
    u: &mut Unstructured<'_>,
    generator: fn(&mut Unstructured<'_>, &Context) -> T,
) -> InContext<T> {
    let cx = context(u);
    InContext { value: generator(u, &cx), cx }
}

macro_rules! arbitrary {
    ($($(#[$doc:meta])* $ty:ty: $generator:expr;)*) => {$(
        $(#[$doc])*
        impl<'a> Arbitrary<'a> for $ty {
            fn arbitrary(u: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
                Ok($generator(u))
            }
        }
    )*};
}

arbitrary! {
    Profile: profile;
    Context: context;
    Url: url;
    InContext<Datagram<'static>>: |u| in_context(u, datagram);
    InContext<Messages>: |u| in_context(u, messages);
    /// A [plausible message](plausible_message).
    InContext<ControlMessage>: |u| in_context(u, plausible_message);
    /// A [plausible Login](plausible_login), from a client.
    InContext<Login>: |u: &mut Unstructured<'_>| {
        let cx = Context::new(profile(u), Side::Client);
        InContext { value: plausible_login(u, &cx.profile), cx }
    };
    /// A [`conversation`] in a dialect whose data packets can be read.
    Conversation: |u: &mut Unstructured<'_>| {
        let profile = clear_profile(u);
        conversation(u, &profile)
    };
}

fn any<'a, T: Arbitrary<'a> + Default>(u: &mut Unstructured<'a>) -> T {
    u.arbitrary().unwrap_or_default()
}

fn within<T: Int>(u: &mut Unstructured<'_>, range: RangeInclusive<T>) -> T {
    let lowest = *range.start();
    u.int_in_range(range).unwrap_or(lowest)
}

/// True once in `n` times, and never for input that has run out.
fn one_in(u: &mut Unstructured<'_>, n: u8) -> bool {
    within(u, 1..=n) == n
}

fn pick<T: Clone>(u: &mut Unstructured<'_>, items: &[T]) -> T {
    items[within(u, 0..=items.len() - 1)].clone()
}

/// A number of up to `width` bits, each length as likely as any other.
fn sized(u: &mut Unstructured<'_>, width: u32) -> u64 {
    let most = crate::bits::mask(within(u, 0..=width));
    within(u, 0..=most)
}
