//! A server and a client as someone else might write them: on the codec alone, with none of our
//! state machines, and no more than the musts ask for. Each can be given one [`Fault`].

mod client;
mod fault;
mod link;
mod server;
mod settings;

pub use client::PlainClient;
pub use server::PlainServer;
pub use settings::Settings;
#[allow(unused_imports, reason = "only the tests and the fuzz target use them")]
pub use {fault::Fault, settings::VERSION};
