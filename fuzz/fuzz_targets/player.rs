#![no_main]

uewire_fuzz::scenario_target!(Player);
