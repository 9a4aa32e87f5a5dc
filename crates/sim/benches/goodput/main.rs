//! `cargo bench -p uewire-sim`: the goodput of a 2 MB transfer, and the bytes sent for each useful
//! one. The clock is virtual and the seed fixed, so the figures are the same on any machine.

mod transfer;

use std::num::NonZeroU32;

use transfer::{Settings, path, transfer};
use uewire_proto::Pacing;

fn main() {
    let profile = "5.3".parse().expect("a profile");
    let paced = Pacing::Rate(NonZeroU32::new(1_000_000).expect("a rate"));
    println!("| Delay | Loss | Defaults | Paced to 1,000 kB/s | Not paced |");
    println!("|---|---|---|---|---|");
    for (delay, least, most) in [("75 ms", 75, 75), ("50 to 100 ms", 50, 100)] {
        for loss in [0, 1, 5, 20] {
            print!("| {delay} | {loss}% |");
            for pacing in [Pacing::default(), paced, Pacing::Off] {
                let conditions = path(f64::from(loss) / 100.0, least, most);
                let result = transfer(Settings { profile, pacing }, conditions, 2_000_000, 1);
                print!(" {:.0} kB/s, {:.2} |", result.goodput / 1000.0, result.overhead);
            }
            println!();
        }
    }
}
