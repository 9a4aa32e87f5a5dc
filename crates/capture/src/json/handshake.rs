//! A handshake packet's keys, both ways.

use uewire_codec::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use uewire_codec::{Ids, Profile};

use super::row::Line;
use super::{Refusal, hex_of, required, unhex};

impl Line {
    pub fn set_handshake(&mut self, packet: &Handshake<'_>) {
        (self.step, self.restart) = (Some(packet.step.name().into()), Some(packet.restart));
        if let Some(header) = packet.header {
            (self.min_version, self.version, self.send_count) =
                (Some(header.min_version), Some(header.version), Some(header.send_count));
            (self.network_version, self.features) = (header.network_version, header.features);
            self.padding = Some(hex_of(&packet.padding));
            self.padding_bits = Some(packet.padding.len()).filter(|bits| !bits.is_multiple_of(8));
        }
        if let Some(ticket) = packet.step.ticket() {
            (self.secret_id, self.cookie) = (Some(ticket.secret_id.into()), Some(ticket.cookie));
            self.timestamp = Some(ticket.timestamp.seconds()).filter(|seconds| seconds.is_finite());
            self.timestamp_bits =
                self.timestamp.is_none().then(|| format!("{:x}", ticket.timestamp.to_bits()));
        }
        if let Step::RestartResponse { original, .. } = packet.step {
            self.original_cookie = Some(original);
        }
    }

    pub fn to_handshake(
        &self,
        ids: Option<Ids>,
        profile: &Profile,
    ) -> Result<Handshake<'static>, Refusal> {
        let mut packet = Handshake::new(match required(self.step.as_deref(), "step")? {
            "initial" => Step::Initial(self.ticket(profile)?),
            "challenge" => Step::Challenge(self.ticket(profile)?),
            "response" => Step::Response(self.ticket(profile)?),
            "ack" => Step::Ack(self.ticket(profile)?),
            "restart_request" => Step::RestartRequest,
            "restart_response" => Step::RestartResponse {
                ticket: self.ticket(profile)?,
                original: required(self.original_cookie, "original_cookie")?,
            },
            "version_upgrade" => Step::VersionUpgrade,
            other => return Err(format!("{other:?} is not a step of the handshake").into()),
        });
        (packet.ids, packet.restart) = (ids, self.restart.unwrap_or(packet.restart));
        if let Some(version) = self.version {
            let mut header = VersionHeader::new(
                required(self.min_version, "min_version")?,
                version,
                Default::default(),
                Default::default(),
                profile,
            );
            (header.send_count, header.network_version, header.features) =
                (self.send_count.unwrap_or(0), self.network_version, self.features);
            packet.header = Some(header);
        }
        packet.padding =
            unhex(self.padding.as_deref().unwrap_or(""), self.padding_bits, "padding")?.into();
        Ok(packet)
    }

    fn ticket(&self, profile: &Profile) -> Result<Ticket, Refusal> {
        let from_bits = || {
            Timestamp::from_bits(
                u64::from_str_radix(self.timestamp_bits.as_deref()?, 16).ok()?,
                profile,
            )
        };
        let timestamp = required(
            self.timestamp.map(|seconds| Timestamp::new(seconds, profile)).or_else(from_bits),
            "timestamp",
        )?;
        let secret_id = self.secret_id.unwrap_or(0);
        if secret_id > 1 {
            return Err("`secret_id` is 0 or 1".into());
        }
        Ok(Ticket {
            secret_id: secret_id == 1,
            timestamp,
            cookie: required(self.cookie, "cookie")?,
        })
    }
}
