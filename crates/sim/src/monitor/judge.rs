//! Findings, and where they are collected.

use std::fmt;
use std::net::SocketAddr;

use uewire_proto::Instant;
use uewire_proto::codec::Context;

use crate::Rule;

/// A rule that was broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The rule.
    pub rule: Rule,
    /// The client's address.
    pub client: SocketAddr,
    /// What the rule asks for here.
    pub expected: &'static str,
    /// What was sent instead.
    pub got: String,
    /// The datagrams that show it, counted from 1 in the order in which the monitor took them. The
    /// last is the one that broke the rule.
    pub datagrams: Vec<u64>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, client, expected, got, datagrams } = self;
        write!(f, "{}: expected {expected}, got {got}", rule.id)?;
        write!(f, " (client {client}, datagrams {datagrams:?})")
    }
}

/// The datagram under judgement, and the place for what is wrong with it.
pub(super) struct Judge<'a> {
    pub cx: &'a Context,
    pub now: Instant,
    pub number: u64,
    pub is_complete: bool,
    pub client: SocketAddr,
    pub broken: &'a mut Vec<&'static str>,
    pub findings: &'a mut Vec<Finding>,
}

impl Judge<'_> {
    /// Reports that this datagram breaks a rule. `earlier` is another datagram that helps to show it.
    #[cold]
    pub fn report(
        &mut self,
        rule: &'static str,
        earlier: Option<u64>,
        expected: &'static str,
        got: impl fmt::Display,
    ) {
        if !self.broken.contains(&rule) {
            self.broken.push(rule);
            self.findings.push(Finding {
                rule: Rule::cited(rule),
                client: self.client,
                expected,
                got: got.to_string(),
                datagrams: earlier.into_iter().chain([self.number]).collect(),
            });
        }
    }
}
