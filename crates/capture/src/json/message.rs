//! A control message's keys, both ways.
//!
//! A string is always a JSON string. If an engine would have spelled it differently, the spelling
//! stands beside it under `NAME_form`.

use serde_json::{Map, Value};
use uewire_codec::message::{ControlMessage, Login, Message};
use uewire_codec::primitive::Encoding;
use uewire_codec::{Context, Profile};

use super::Refusal;

const FORM: &str = "_form";

/// `place` is the bunch of the row that holds the message whole.
pub(super) fn to_keys(message: &ControlMessage, place: Option<usize>) -> Map<String, Value> {
    let mut keys = Map::new();
    let Ok(Value::Object(fields)) = serde_json::to_value(&message.body) else { return keys };
    for (key, value) in fields {
        match value {
            Value::Object(mut form) if form.contains_key("encoding") => {
                keys.insert(key.clone(), form.shift_remove("text").unwrap_or_default());
                keys.insert(key + FORM, form.into());
            }
            plain => _ = keys.insert(key, plain),
        }
    }
    if !message.extra.is_empty() {
        keys.insert("extra".into(), serde_json::to_value(&message.extra).unwrap_or_default());
    }
    keys.insert("bunch".into(), place.into());
    keys
}

/// The message, and its `bunch` key: absent, null, or a place.
pub(super) fn from_keys(
    mut keys: Map<String, Value>,
    profile: &Profile,
) -> Result<(ControlMessage, Option<Option<usize>>), Refusal> {
    let place = keys.remove("bunch").map(serde_json::from_value).transpose()?;
    let extra = keys.remove("extra").map(serde_json::from_value).transpose()?.unwrap_or_default();
    for name in
        keys.keys().filter_map(|key| key.strip_suffix(FORM)).map(String::from).collect::<Vec<_>>()
    {
        let (Some(Value::Object(mut form)), Some(text)) =
            (keys.remove(&format!("{name}{FORM}")), keys.remove(&name))
        else {
            return Err(format!("`{name}{FORM}` must be an object beside `{name}`").into());
        };
        form.insert("text".into(), text);
        keys.insert(name, form.into());
    }
    let mut body = serde_json::from_value(keys.into())?;
    // Plain JSON text that is not ASCII reads as UTF-16, which these releases do not use for the URL.
    if let Message::Login(login) = &mut body
        && profile.has_login_url_bytes()
        && login.url.encoding() == Encoding::Utf16
    {
        login.url = Login::new(&login.url.text(), profile).url;
    }
    Ok((ControlMessage { body, extra }, place))
}

/// One checksum over these messages; `None` if there are none.
pub(super) fn checksum<'a>(
    messages: impl IntoIterator<Item = &'a ControlMessage>,
    cx: &Context,
) -> Option<u32> {
    let each = messages
        .into_iter()
        .map(|message| message.encode(cx).map_or(0, |bits| super::bunch::checksum(&bits)));
    each.reduce(|sum, next| {
        crc32fast::hash(&(u64::from(sum) << 32 | u64::from(next)).to_le_bytes())
    })
}
