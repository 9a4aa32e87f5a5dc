//! One channel's two halves: reliable order, retransmission, fragmentation and reassembly. See
//! `spec/channel.md`.

mod pool;
mod reassembly;
mod receiver;
mod sender;
mod whole;

pub use crate::error::ChannelError;
pub use pool::Pool;
pub use reassembly::Arrival;
pub use receiver::ChannelReceiver;
pub use sender::ChannelSender;
pub use whole::{Export, WholeBunch};
pub(crate) use whole::{buffer_size, name_bytes};
