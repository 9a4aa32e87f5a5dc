//! One open capture: the decoder, and what it has made of each frame.
//!
//! Wireshark dissects the frames once in order, and later again in any order. A single pass has to
//! show a frame before it has read the next. So each datagram is decoded once, from those before it
//! alone, and every later look gets the stored result.

use std::convert::Infallible;
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use uewire_capture::actors::{Interpreter, Schemas};
use uewire_capture::{Captured, Decoder, Options, Output, Recognition};

use crate::frame::{Frame, Head, Item};
use crate::layout::lay_out;
use crate::store::{Place, Store};

/// A frame's number, and a hash of a datagram in it. The number is not enough: a tunnel puts two
/// datagrams in one frame, and a read filter gives the number of a dropped frame to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DatagramId(u64, u64);

impl DatagramId {
    pub fn new(frame: u64, payload: &[u8]) -> Self {
        Self(frame, FixedState::default().hash_one(payload))
    }
}

#[derive(Debug)]
pub struct Capture {
    decoder: Decoder,
    interpreter: Interpreter,
    /// The frames that are Unreal's.
    frames: HashMap<DatagramId, Place>,
    store: Store,
    /// The frame that is being made.
    draft: Frame,
    latest: Option<(DatagramId, Option<Duration>)>,
}

impl Capture {
    pub fn new(options: Options, schemas: Schemas) -> Self {
        Self {
            decoder: Decoder::new(options),
            interpreter: Interpreter::new(schemas),
            frames: HashMap::default(),
            store: Store::default(),
            draft: Frame::default(),
            latest: None,
        }
    }

    /// Takes the next datagram of the first pass.
    pub fn push(&mut self, captured: Captured, recognition: Recognition) -> postcard::Result<()> {
        let number = captured.frame;
        let id = DatagramId::new(number, &captured.bytes);
        // Wireshark offers a datagram to the heuristic after the conversation's dissector has declined it.
        let visit = Some((id, captured.time));
        if std::mem::replace(&mut self.latest, visit) == visit {
            return Ok(());
        }
        // Each row's frame and Info. Only the last can be this datagram's, and that stays in the draft.
        let mut rows: Vec<(u64, String)> = Vec::new();
        let Ok(()) = self.decoder.push_now(captured, recognition, &mut |output| {
            match output {
                Output::Row(row) => {
                    lay_out(row, &self.interpreter.read(row), &mut self.draft);
                    rows.push((row.captured.frame, self.draft.head.info.clone()));
                }
                Output::Ended(conversation) => self.interpreter.end(conversation.id),
                _ => {}
            }
            Ok::<(), Infallible>(())
        });
        if rows.pop_if(|row| row.0 == number).is_none() {
            if recognition != Recognition::Declared {
                self.frames.remove(&id);
                return Ok(());
            }
            self.draft.reset(Head::unrecognized());
        }
        rows.iter().for_each(|(earlier, info)| self.draft.add_earlier(*earlier, info));
        self.frames.insert(id, self.store.add(&self.draft)?);
        Ok(())
    }

    /// What the first pass made of a datagram, if it took it for Unreal's.
    pub fn open_frame(&mut self, id: DatagramId) -> postcard::Result<Option<Head>> {
        self.frames.get(&id).map(|place| self.store.open(place.clone())).transpose()
    }

    /// The next item of the frame that was opened last, and that frame's pool.
    pub fn next_item(&mut self) -> postcard::Result<Option<(Item, &[u8])>> {
        self.store.next_item()
    }
}
