//! One open capture: the decoder, and what it has made of each frame.
//!
//! Wireshark dissects the frames once in order, and later again in any order. A single pass has to
//! show a frame before it has read the next. So each datagram is decoded once, from those before it
//! alone, and every later look gets the stored result.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use uewire_capture::actors::{Interpreter, Schemas};
use uewire_capture::{Captured, Decoder, Options, Output, Recognition};

use crate::frame::Frame;
use crate::layout::frame_of;

/// A frame's number, and a hash of a datagram in it. The number is not enough: a tunnel puts two
/// datagrams in one frame, and a read filter gives the number of a dropped frame to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DatagramId(u64, u64);

impl DatagramId {
    pub fn new(frame: u64, payload: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        payload.hash(&mut hasher);
        Self(frame, hasher.finish())
    }
}

#[derive(Debug)]
pub struct Capture {
    decoder: Decoder,
    interpreter: Interpreter,
    /// The frames that are Unreal's. They are packed, since they stay until the file is closed.
    frames: HashMap<DatagramId, Box<[u8]>>,
    latest: Option<(DatagramId, Option<Duration>)>,
}

impl Capture {
    pub fn new(options: Options, schemas: Schemas) -> Self {
        Self {
            decoder: Decoder::new(options),
            interpreter: Interpreter::new(schemas),
            frames: HashMap::new(),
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
        let mut rows: Vec<(u64, Frame)> = Vec::new();
        let Ok(()) = self.decoder.push_now(captured, recognition, &mut |output| {
            match output {
                Output::Row(row) => {
                    rows.push((row.captured.frame, frame_of(row, &self.interpreter.read(row))))
                }
                Output::Ended(conversation) => self.interpreter.end(conversation.id),
                _ => {}
            }
            Ok::<(), Infallible>(())
        });
        let own = rows.pop_if(|row| row.0 == number).map(|row| row.1);
        let Some(mut frame) =
            own.or_else(|| (recognition == Recognition::Declared).then(Frame::unrecognized))
        else {
            self.frames.remove(&id);
            return Ok(());
        };
        frame.add_earlier(rows.into_iter().map(|(number, earlier)| (number, earlier.info)));
        self.frames.insert(id, postcard::to_allocvec(&frame)?.into());
        Ok(())
    }

    /// What the first pass made of a datagram, if it took it for Unreal's.
    pub fn frame(&self, id: DatagramId) -> postcard::Result<Option<Frame>> {
        self.frames.get(&id).map(|packed| postcard::from_bytes(packed)).transpose()
    }
}
