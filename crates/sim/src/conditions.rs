use std::ops::RangeInclusive;
use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};

/// What the network does to each datagram. Chances run from 0 to 1; by default it does nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conditions {
    /// The chance that it is lost.
    pub loss: f64,
    /// The chance that it arrives twice.
    pub duplication: f64,
    /// The chance that it is held back by the longest delay, and a millisecond, once more.
    pub reordering: f64,
    /// The chance that one of its bits is flipped.
    pub corruption: f64,
    /// The chance that the client gets another port before it sends it.
    pub address_change: f64,
    /// How long it takes. Each datagram draws its own delay, so a range reorders too.
    pub delay: RangeInclusive<Duration>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            loss: 0.0,
            duplication: 0.0,
            reordering: 0.0,
            corruption: 0.0,
            address_change: 0.0,
            delay: Duration::ZERO..=Duration::ZERO,
        }
    }
}

impl Conditions {
    /// This much loss each way, 10% duplication, and a delay of 0 to 200 ms.
    pub fn lossy(loss: f64) -> Self {
        Self {
            loss,
            duplication: 0.1,
            delay: Duration::ZERO..=Duration::from_millis(200),
            ..Self::default()
        }
    }

    /// No fault, and this delay each way.
    pub fn delayed(delay: Duration) -> Self {
        Self { delay: delay..=delay, ..Self::default() }
    }
}

/// Up to half of the datagrams meet each fault, and delays reach half a second. Zeros are no fault.
impl<'a> Arbitrary<'a> for Conditions {
    fn arbitrary(u: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let [loss, duplication, reordering, corruption, address_change] =
            u.arbitrary::<[u8; 5]>()?.map(|byte| f64::from(byte.saturating_sub(127)) / 256.0);
        let [least, spread] =
            u.arbitrary::<[u8; 2]>()?.map(|millis| Duration::from_millis(millis.into()));
        Ok(Self {
            loss,
            duplication,
            reordering,
            corruption,
            address_change,
            delay: least..=least + spread,
        })
    }
}
