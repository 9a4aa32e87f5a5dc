#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    uewire_verify::replication::check(data);
});
