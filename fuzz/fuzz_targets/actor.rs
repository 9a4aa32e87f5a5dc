#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| uewire_codec::fuzz::actor(data));
