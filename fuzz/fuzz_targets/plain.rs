#![no_main]

#[allow(unused, reason = "the example's tests use the rest")]
#[path = "../../crates/sim/examples/plain/endpoints/mod.rs"]
mod endpoints;
#[path = "../../crates/sim/examples/plain/fuzz.rs"]
mod plain;

libfuzzer_sys::fuzz_target!(|data: &[u8]| plain::check(data));
