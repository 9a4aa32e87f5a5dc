//! The branches for a whole actor bunch: its exports, its opening and its blocks.

use uewire_capture::{Call, Row};
use uewire_codec::Layer;
use uewire_codec::actor::{ActorBunch, Block, ControllerRpc, ObjectRef, RpcTable};
use uewire_codec::url::TravelType;
use uewire_proto::WholeBunch;

use super::{Branch, MESSAGE, gather};

pub(super) fn branches(bunch: &WholeBunch, row: &Row<'_>, table: Option<&RpcTable>) -> Vec<Branch> {
    let channel = bunch.channel;
    let mut branches = Vec::new();
    let mut exports = row.exports(bunch).peekable();
    if exports.peek().is_some() {
        let mut branch = Branch::titled(Layer::Actor, format!("exports on channel {channel}"));
        exports
            .for_each(|(id, path)| branch.add_leaf(format_args!("{:>11}  {}", id.0, shown(path))));
        branches.push(branch);
    }
    let content = match bunch.frame(&row.cx) {
        Ok(content) => content,
        Err(error) => {
            branches.push(Branch::titled(
                Layer::Actor,
                format!("channel {channel} stays raw: {error}"),
            ));
            return branches;
        }
    };

    let mut parts = Vec::new();
    _ = ActorBunch::dissect((&bunch.payload).into(), content.layout(), &row.cx, gather(&mut parts));
    for part in &mut parts {
        let block = (part.item as usize).checked_sub(1).and_then(|at| content.blocks.get(at));
        if let Some(block) = block {
            part.title = format!("{} on channel {channel}: {}", part.name(), target(block));
            let calls = row.calls(bunch, block, table).unwrap_or_default();
            calls.iter().for_each(|it| part.add_leaf(call(it)));
        } else if let Some(opening) = &content.opening {
            let object = opening.archetype.as_ref().unwrap_or(&opening.actor);
            let path = shown(row.names.package_map().path(object));
            let what = if content.player.is_some() { "player controller" } else { "actor" };
            part.title = format!("{MESSAGE}{what}{MESSAGE:#} opens on channel {channel}: {path}");
        } else {
            part.title = format!("start of the payload on channel {channel}");
        }
    }
    branches.extend(parts);
    branches
}

fn shown(path: Option<String>) -> String {
    path.map_or("(its path is not in the capture)".into(), |path| format!("{path:?}"))
}

fn target(block: &Block<'_>) -> String {
    match block.target.subobject() {
        None => "the actor".into(),
        Some(object) if block.target.has_payload() => format!("sub-object {object}"),
        Some(object) => format!("sub-object {object} is deleted"),
    }
}

fn call(call: &Call) -> String {
    let name = call.name.map_or(String::new(), |name| format!(": {MESSAGE}{name}{MESSAGE:#}"));
    let parameters =
        call.rpc.as_ref().map_or(String::new(), |rpc| format!("({})", parameters(rpc)));
    format!("{:>11}  {:<19} {}, {} bits{name}{parameters}", "", "field", call.index, call.bits)
}

fn parameters(rpc: &ControllerRpc) -> String {
    use ControllerRpc as R;
    let text = match rpc {
        R::ClientRestart { pawn } | R::ServerAcknowledgePossession { pawn } => {
            pawn.as_ref().map(ObjectRef::to_string)
        }
        R::ClientTravelInternal { url, travel_type, seamless, .. } => Some(format!(
            "{}, {:?}{}",
            url.clone().unwrap_or_default(),
            travel_type.unwrap_or(TravelType::Absolute),
            if *seamless { ", seamless" } else { "" }
        )),
        R::ServerNotifyLoadedWorld { world } => world.as_ref().map(ToString::to_string),
        R::ClientWasKicked { reason } | R::ClientReturnToMainMenuWithTextReason { reason } => {
            reason.as_ref().map(ToString::to_string)
        }
        _ => None,
    };
    text.unwrap_or_default()
}
