//! A distribution of times.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

const PERCENTILES: [(&str, usize); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];

/// Times cut to four digits and counted, so that a long run takes no more memory than a short one.
#[derive(Default)]
pub struct Samples {
    counts: BTreeMap<Duration, usize>,
    total: usize,
}

impl Samples {
    pub fn add(&mut self, time: Duration) {
        let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let unit = 10_u64.pow(micros.max(1).ilog10().saturating_sub(3));
        *self.counts.entry(Duration::from_micros(micros / unit * unit)).or_default() += 1;
        self.total += 1;
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// The least time that `percent` of the samples do not exceed, in milliseconds.
    pub fn percentile(&self, percent: usize) -> Option<f64> {
        let rank = (self.total * percent).div_ceil(100);
        let mut seen = 0;
        let (time, _) = self.counts.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some(time.as_micros() as f64 / 1e3)
    }

    pub fn to_json(&self) -> Value {
        PERCENTILES
            .into_iter()
            .map(|(name, percent)| (name, json!(self.percentile(percent))))
            .collect()
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = PERCENTILES.map(|(name, percent)| {
            format!("{name} {:.1} ms", self.percentile(percent).unwrap_or_default())
        });
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank_and_keep_four_digits() {
        let mut samples = Samples::default();
        assert_eq!(samples.percentile(50), None);
        (1..=199).for_each(|millis| samples.add(Duration::from_millis(millis)));
        samples.add(Duration::from_micros(1_234_567));
        assert_eq!(
            samples.to_json(),
            json!({"p50": 100.0, "p90": 180.0, "p99": 198.0, "max": 1234.0})
        );
    }
}
