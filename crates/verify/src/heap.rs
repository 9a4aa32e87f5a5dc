//! The heap that a value takes, counted by the allocator.

use std::ops::Deref;

/// Runs `work`, and gives by how much the heap grew. Without the feature `heap` that is 0.
pub(crate) fn measure<T>(work: impl FnOnce() -> T) -> (T, i64) {
    #[cfg(feature = "heap")]
    {
        let mut result = None;
        let grown = allocation_counter::measure(|| result = Some(work())).bytes_current;
        (result.expect("measure runs the closure"), grown)
    }
    #[cfg(not(feature = "heap"))]
    (work(), 0)
}

/// A value, and the heap that it has taken since it was made.
#[derive(Debug)]
pub(crate) struct Metered<T> {
    value: T,
    bytes: i64,
    /// Whether it has been polled dry and checked since the last call.
    pub is_settled: bool,
}

impl<T> Metered<T> {
    pub fn new(value: T) -> Self {
        Self { value, bytes: 0, is_settled: false }
    }

    /// Makes a call. What it returns counts until that is dropped in another such call.
    pub fn with<R>(&mut self, call: impl FnOnce(&mut T) -> R) -> R {
        let (result, grown) = measure(|| call(&mut self.value));
        self.bytes += grown;
        self.is_settled = false;
        result
    }

    pub fn bytes(&self) -> usize {
        self.bytes.try_into().unwrap_or(0)
    }
}

impl<T> Deref for Metered<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
