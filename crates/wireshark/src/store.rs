//! The frames of a capture, packed, since they stay until the file is closed.
//!
//! They lie end to end in one buffer. With an allocation for each, they would settle between Lua's
//! short-lived objects and spread those over the whole heap, which slows a long file down.

use std::ops::Range;

use crate::frame::{Frame, Head, Item};

/// Where a frame lies: its pool, then its head and each of its items, encoded.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pool: usize,
    encoded: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Store {
    bytes: Vec<u8>,
    /// What is left of the frame that was opened last.
    unread: Place,
}

impl Store {
    pub fn add(&mut self, frame: &Frame) -> postcard::Result<Place> {
        let pool = self.bytes.len();
        self.bytes.extend_from_slice(frame.pool.bytes());
        let start = self.bytes.len();
        postcard::to_io(&frame.head, &mut self.bytes)?;
        for item in &frame.items {
            postcard::to_io(item, &mut self.bytes)?;
        }
        Ok(Place { pool, encoded: start..self.bytes.len() })
    }

    /// Gives a frame's head. Its items follow from [`next_item`](Self::next_item).
    pub fn open(&mut self, place: Place) -> postcard::Result<Head> {
        self.unread = place;
        self.take()
    }

    /// The next item, and the bytes in which its spans count.
    pub fn next_item(&mut self) -> postcard::Result<Option<(Item, &[u8])>> {
        if self.unread.encoded.is_empty() {
            return Ok(None);
        }
        Ok(Some((self.take()?, &self.bytes[self.unread.pool..])))
    }

    fn take<T: serde::de::DeserializeOwned>(&mut self) -> postcard::Result<T> {
        let encoded = &mut self.unread.encoded;
        let (value, rest) = postcard::take_from_bytes(&self.bytes[encoded.clone()])?;
        encoded.start = encoded.end - rest.len();
        Ok(value)
    }
}
