//! Time as an argument, since nothing here reads a clock.

use core::ops::{Add, AddAssign, Sub};
use core::time::Duration;

/// A moment on the caller's clock, counted from any origin that the caller keeps to.
///
/// Arithmetic saturates, so `Duration::MAX` serves as "never".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanos: u64,
}

impl Instant {
    /// The clock's origin.
    pub const ZERO: Self = Self { nanos: 0 };

    /// The nanoseconds since an earlier moment; zero if that is later.
    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.nanos.saturating_sub(earlier.nanos)
    }

    #[inline]
    pub(crate) fn before(self, duration: Duration) -> Self {
        Self { nanos: self.nanos.saturating_sub(Self::from(duration).nanos) }
    }
}

impl From<Duration> for Instant {
    #[inline]
    fn from(since_origin: Duration) -> Self {
        Self { nanos: since_origin.as_nanos().try_into().unwrap_or(u64::MAX) }
    }
}

/// The time since the origin.
impl From<Instant> for Duration {
    #[inline]
    fn from(moment: Instant) -> Self {
        moment - Instant::ZERO
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self { nanos: self.nanos.saturating_add(Self::from(duration).nanos) }
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

/// The time since an earlier moment; zero if that is later.
impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

/// A timer that a call can set without knowing the time. The next call that has the time starts it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Deadline {
    Never,
    /// Set, and not yet started.
    After(Duration),
    At(Instant),
}

impl Deadline {
    pub fn after(wait: Option<Duration>) -> Self {
        wait.map_or(Self::Never, Self::After)
    }

    #[inline]
    pub fn start(&mut self, now: Instant) {
        if let Self::After(wait) = *self {
            *self = Self::At(now + wait);
        }
    }

    #[inline]
    pub fn instant(self) -> Option<Instant> {
        if let Self::At(instant) = self { Some(instant) } else { None }
    }

    #[inline]
    pub fn has_expired(self, now: Instant) -> bool {
        self.instant().is_some_and(|instant| now >= instant)
    }
}

/// The earlier of two moments, either of which may be "never".
#[inline]
pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
