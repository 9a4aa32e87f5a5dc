//! From a row's keys to a handshake packet.

use uewire_codec::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use uewire_codec::{Ids, Profile};

use super::row::Line;
use super::{Refusal, required, unhex};

impl Line {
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
        let has_ticket_key =
            self.cookie.is_some() || self.timestamp.is_some() || self.secret_id.is_some();
        let has_original = matches!(packet.step, Step::RestartResponse { .. });
        if (has_ticket_key && packet.step.ticket().is_none())
            || (self.original_cookie.is_some() && !has_original)
        {
            return Err(
                "the row has a cookie, a timestamp or a secret id that its `step` does not send"
                    .into(),
            );
        }
        packet.ids = ids;
        packet.restart = self.restart.unwrap_or(packet.restart);
        if let Some(version) = self.version {
            let mut header = VersionHeader::new(
                required(self.min_version, "min_version")?,
                version,
                Default::default(),
                Default::default(),
                profile,
            );
            header.send_count = self.send_count.unwrap_or(0);
            header.network_version = self.network_version;
            header.features = self.features;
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
