//! The program of `bot.md`.

include!(concat!(env!("OUT_DIR"), "/bot.rs"));
