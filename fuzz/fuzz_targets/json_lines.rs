#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| uewire_capture::fuzz::json_lines(data));
