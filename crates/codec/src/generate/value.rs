use arbitrary::Unstructured;

use super::{any, one_in, sized, string, within};
use crate::Context;
use crate::value::{Movement, Quantized, Rotator, Text, TextHistory, Vector};

fn floats(u: &mut Unstructured<'_>, is_double: bool) -> Vector {
    if is_double { Vector::Double(any(u)) } else { Vector::Single(any(u)) }
}

/// A plain vector of any bits, NaNs included.
pub fn vector(u: &mut Unstructured<'_>, cx: &Context) -> Vector {
    floats(u, cx.profile.has_double_vectors())
}

/// A quantised vector in any form and width of the dialect.
pub fn quantized<const SCALE: u32, const LIMIT: u32>(
    u: &mut Unstructured<'_>,
    cx: &Context,
) -> Quantized<SCALE, LIMIT> {
    quantized_within(u, LIMIT, cx)
}

pub(super) fn quantized_within<const SCALE: u32, const LIMIT: u32>(
    u: &mut Unstructured<'_>,
    limit: u32,
    cx: &Context,
) -> Quantized<SCALE, LIMIT> {
    let values = |u: &mut Unstructured<'_>, width: u8| {
        let half = 1_i64 << (width - 1);
        [(); 3].map(|()| within(u, -half..=half - 1))
    };
    if !cx.profile.has_signed_quantization() {
        let width = within(u, 2..=limit as u8 + 1);
        Quantized::Offset { width, values: values(u, width) }
    } else if one_in(u, 8) {
        let is_double = any(u);
        Quantized::Floats(floats(u, is_double))
    } else {
        let width = within(u, 1..=63);
        Quantized::Signed { width, scaled: any(u), values: values(u, width) }
    }
}

/// A rotator, now and then with a zero that is spelled out.
pub fn rotator<const BITS: u32>(u: &mut Unstructured<'_>) -> Rotator<BITS> {
    Rotator([(); 3].map(|()| any::<bool>(u).then(|| sized(u, BITS) as u16)))
}

/// Text of any kind that the dialect has.
pub fn localized_text(u: &mut Unstructured<'_>, cx: &Context) -> Text {
    let history = match within(u, 0..=2_u8) {
        0 => TextHistory::Empty,
        1 if cx.profile.has_invariant_text() => TextHistory::Invariant(string(u, cx)),
        _ => TextHistory::Base {
            namespace: string(u, cx),
            key: string(u, cx),
            source: string(u, cx),
        },
    };
    Text { flags: any(u), history }
}

/// A character's replicated movement.
pub fn movement(u: &mut Unstructured<'_>, cx: &Context) -> Movement {
    let location = quantized(u, cx);
    let rotation = rotator(u);
    movement_of(u, location, rotation, |u| quantized(u, cx), cx)
}

pub(super) fn movement_of<L, R, V>(
    u: &mut Unstructured<'_>,
    location: L,
    rotation: R,
    rate: impl Fn(&mut Unstructured<'_>) -> V,
    cx: &Context,
) -> Movement<L, R, V> {
    let number = |u: &mut Unstructured<'_>| {
        (cx.profile.has_movement_frame() && any(u)).then(|| sized(u, 32) as u32)
    };
    Movement {
        asleep: any(u),
        angular_velocity: any::<bool>(u).then(|| rate(u)),
        frame: number(u),
        handle: number(u),
        acceleration: (cx.profile.has_movement_acceleration() && any(u)).then(|| rate(u)),
        ..Movement::new(location, rotation, rate(u))
    }
}
