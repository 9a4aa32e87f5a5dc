//! The guides whose Rust runs as doc tests. The programs of the others are this crate's binaries.

#[cfg(doctest)]
#[doc = include_str!("../capture.md")]
mod capture {}

#[cfg(doctest)]
#[doc = include_str!("../testing.md")]
mod testing {}
