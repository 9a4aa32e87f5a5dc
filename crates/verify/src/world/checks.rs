//! The checks that a server and a client have in common.

use std::fmt::Debug;
use std::io::Write;

use uewire_proto::codec::{Context, Datagram};
use uewire_proto::{CallError, ConnectionInfo, DropCounters, Instant, SendId, WholeBunch};
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::scenario::Call;

use super::ledger::{EndId, Ledgers};
use crate::model::ConnectionModel;

/// Checks that a state's `Debug` form is this name. It runs often, so it allocates nothing.
pub(super) fn check_state(rule: &'static str, name: &str, state: impl Debug) -> Checked {
    const LONGEST: usize = 24;
    let mut buffer = [0; LONGEST];
    let mut rest = &mut buffer[..];
    let len = write!(rest, "{state:?}").map_or(0, |()| LONGEST - rest.len());
    require!(rule, buffer[..len] == *name.as_bytes(), "the state {name}", "{state:?}");
    Ok(())
}

/// Checks what an endpoint says of a connection, which it must know just until that has drained.
pub(super) fn check_connection(
    model: Option<&ConnectionModel>,
    info: Option<&ConnectionInfo<impl Debug>>,
    drops: Option<DropCounters>,
) -> Checked {
    let model = model.filter(|model| !model.is_drained());
    require_eq!("E1", "a connection:", model.is_some(), info.is_some());
    let Some((model, info)) = model.zip(info) else { return Ok(()) };
    check_state("S2", model.login.state_name(), &info.login)?;
    model.check_drops(drops)?;
    model.check_info(info)
}

/// Checks that an endpoint's counters include those of one of its connections.
pub(super) fn check_total_drops(total: DropCounters, part: Option<DropCounters>) -> Checked {
    let is_included =
        part.unwrap_or_default().iter().all(|(reason, count)| count <= total.get(reason));
    require!("D1", is_included, "totals that include {part:?}", "{total:?}");
    Ok(())
}

/// With nothing left to poll, an endpoint that has a connection must sleep, and must wake again.
pub(super) fn check_timer(due: Option<Instant>, has_connection: bool, now: Instant) -> Checked {
    let moves_on = due.map_or(!has_connection, |due| due > now);
    require!("poll_timeout", moves_on, "a time after {now:?}", "{due:?}");
    Ok(())
}

/// Checks that an application that slept until `due` would not have missed what a poll then gave.
pub(super) fn announced<T>(
    due: Option<Instant>,
    now: Instant,
    polled: Option<T>,
) -> Checked<Option<T>> {
    let is_announced = polled.is_none() || due.is_some_and(|due| due <= now);
    require!("poll_timeout", is_announced, "now, since there is something to poll", "{due:?}");
    Ok(polled)
}

pub(super) fn decode_sent<'a>(bytes: &'a [u8], cx: &Context) -> Checked<Datagram<'a>> {
    let (len, most) = (bytes.len(), cx.profile.max_packet());
    require!("L9", len <= most, "a datagram of {most} bytes at most", "{len}");
    Datagram::decode(bytes, cx).map_err(|error| broken!("E7", "a datagram that decodes", "{error}"))
}

/// The rule that decides a call, whether it allows the call, and what the endpoint answered.
pub(super) type Verdict = (&'static str, bool, Result<(), CallError>);

pub(super) fn check_call(call: Call, (rule, is_allowed, result): Verdict) -> Checked {
    let verdict = if is_allowed { "succeed" } else { "fail" };
    require!(rule, result.is_ok() == is_allowed, "{call:?} to {verdict}", "{result:?}");
    Ok(())
}

/// Checks an endpoint's answer to a send, and gives it without its receipt.
pub(super) fn check_send(
    (end, model): (EndId, Option<&mut ConnectionModel>),
    bunch: &WholeBunch,
    result: Result<Option<SendId>, CallError>,
    ledgers: &mut Ledgers,
) -> Checked<Result<(), CallError>> {
    if let Ok(Some(id)) = result {
        ledgers.check_new_id(end, id)?;
    }
    match model.filter(|model| !model.is_drained()) {
        Some(model) => {
            if let Some(digest) = model.check_send(bunch, result)? {
                ledgers.note_sent(end, digest, result.unwrap_or_default());
            }
        }
        None => require_eq!("E1", "the send to give", Err(CallError::Closed), result),
    }
    Ok(result.map(drop))
}
