//! Timing the round trip of a client that holds.

use std::time::Duration;

use uewire_codec::message::{ControlMessage, Message};
use uewire_proto::Instant;
use uewire_proto::player::PlayerClient;

use super::samples::Samples;

/// How long after joining the first probe is sent, and then how often.
const FIRST_PROBE: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_secs(1);

/// A server acks keep-alives at its leisure, so a probe repeats Netspeed, which is reliable and
/// changes nothing.
#[derive(Clone, Copy)]
pub enum Probe {
    Due(Instant),
    Sent(Instant),
}

impl Probe {
    pub fn first(joined: Instant) -> Self {
        Self::Due(joined + FIRST_PROBE)
    }

    pub fn send_if_due(&mut self, now: Instant, client: &mut PlayerClient) {
        if matches!(*self, Self::Due(at) if now >= at) {
            let config = client.client().config();
            let netspeed = Message::Netspeed { rate: config.rate };
            let is_sent =
                client.send_message(&ControlMessage::new(netspeed, &config.common.profile)).is_ok();
            *self = if is_sent { Self::Sent(now) } else { Self::Due(now + PERIOD) };
        }
    }

    /// Counts the wait for the probe that is out, and says whether there was one.
    pub fn finish(&mut self, now: Instant, samples: &mut Samples) -> bool {
        let Self::Sent(sent) = *self else { return false };
        samples.add(now - sent);
        // A stall holds back the probes behind this one. Without their waits it would be one sample,
        // however long it lasts, and no percentile would show it.
        let mut held_back = sent + PERIOD;
        while now - held_back >= PERIOD {
            samples.add(now - held_back);
            held_back += PERIOD;
        }
        *self = Self::Due(held_back);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_counts_once_for_each_probe_that_it_holds_back() {
        let mut samples = Samples::default();
        (0..592).for_each(|_| samples.add(Duration::from_millis(1)));
        assert!(Probe::Sent(Instant::ZERO).finish(Duration::from_secs(8).into(), &mut samples));
        assert_eq!((samples.total(), samples.percentile(99)), (600, Some(2000.0)));
    }
}
