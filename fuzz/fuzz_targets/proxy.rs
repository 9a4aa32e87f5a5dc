#![no_main]

#[path = "../../crates/sim/examples/proxy/joins.rs"]
mod joins;
#[path = "../../crates/sim/examples/proxy/fuzz.rs"]
mod proxy;

libfuzzer_sys::fuzz_target!(|data: &[u8]| proxy::check(data));
