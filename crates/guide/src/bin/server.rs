//! The program of `server.md`.

include!(concat!(env!("OUT_DIR"), "/server.rs"));
