//! The decoder of `uewire-capture` as a Lua module, which `unreal.lua` registers with Wireshark.
//!
//! The module never calls Wireshark, whose exceptions would jump over Rust's frames. It gives the
//! script plain values, and the script builds the tree.

mod capture;
mod fields;
mod frame;
mod layout;
mod preferences;
mod store;

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use mlua::{BorrowedBytes, ExternalResult, IntoLua, Lua, Result, Table, UserData, UserDataMethods};
use uewire_capture::{Captured, Recognition, Route};

use capture::{Capture, DatagramId};
use fields::{EXPERTS, Own};
use frame::{Head, Value};

/// The module has `fields`, `experts`, and `open`. That gives a capture, an iterator over the items of
/// the frame that it was last asked for, and what is wrong with the preferences.
#[mlua::lua_module]
fn uewire(lua: &Lua) -> Result<Table> {
    let fields = lua.create_table()?;
    for (id, &(label, name, kind)) in fields::all().enumerate() {
        let (ftype, base) = kind.wireshark_names();
        let label = fields::label(label);
        let field = lua.create_table_from([
            ("label", &*label),
            ("name", name),
            ("type", ftype),
            ("base", base),
        ])?;
        field.set("is_generated", Own::GENERATED.contains(&id))?;
        fields.push(field)?;
    }
    let open = |lua: &Lua, (engine, schema, key): (String, String, String)| {
        let mut problems = Vec::new();
        let options = preferences::options(&engine, &key, &mut problems);
        let capture = Capture::new(options, preferences::schemas(&schema, &mut problems));
        let capture = Rc::new(RefCell::new(capture));
        let file = File(capture.clone());
        let next_item =
            lua.create_function(move |lua, ()| next_item(lua, &mut capture.borrow_mut()))?;
        Ok((file, next_item, problems))
    };
    let module = lua.create_table()?;
    module.set("fields", fields)?;
    module.set("experts", EXPERTS)?;
    module.set("open", lua.create_function(open)?)?;
    Ok(module)
}

/// The script numbers the hosts, since Wireshark gives it names in place of addresses.
fn address(host: u32, port: u16) -> SocketAddr {
    (Ipv4Addr::from_bits(host), port).into()
}

/// The frame, the payload, whether that is cut, the time, the sender's host and port, the
/// receiver's, and whether "Decode As" names the protocol.
type Datagram = (u64, BorrowedBytes, bool, f64, u32, u16, u32, u16, bool);

/// A capture, as the script holds it.
struct File(Rc<RefCell<Capture>>);

impl UserData for File {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("push", |_, file, datagram: Datagram| {
            let (frame, payload, is_cut, time, from, from_port, to, to_port, is_declared) =
                datagram;
            let route = Route::Between(address(from, from_port), address(to, to_port));
            let time = Duration::try_from_secs_f64(time).ok();
            let mut captured = Captured::new(frame, time, route, payload.to_vec());
            captured.is_cut = is_cut;
            let recognition =
                if is_declared { Recognition::Declared } else { Recognition::Automatic };
            file.0.borrow_mut().push(captured, recognition).into_lua_err()
        });
        methods.add_method("frame", |lua, file, (frame, payload): (u64, BorrowedBytes)| {
            let head = file.0.borrow_mut().open_frame(DatagramId::new(frame, &payload));
            head.into_lua_err()?.map_or(Ok((None, None, None)), |head| head_to_lua(lua, head))
        });
    }
}

/// The Info column, the expert info and the tabs. A list that would be empty is nil. Ids count from 1.
fn head_to_lua(lua: &Lua, head: Head) -> Result<(Option<String>, Option<Table>, Option<Table>)> {
    let (mut experts, mut tabs) = (Vec::new(), Vec::new());
    for (expert, text) in head.experts {
        experts.push([(expert as u8 + 1).into_lua(lua)?, text.into_lua(lua)?]);
    }
    for (title, bytes) in head.tabs {
        tabs.push([title.into_lua(lua)?, hex_string(lua, &bytes)?]);
    }
    let list = |pairs: Vec<_>| (!pairs.is_empty()).then(|| lua.create_sequence_from(pairs));
    Ok((Some(head.info), list(experts).transpose()?, list(tabs).transpose()?))
}

/// An item's field, depth, tab, first byte, length, value and text. The field is nil after the last.
type LuaItem = (Option<u16>, u8, usize, usize, usize, mlua::Value, mlua::Value);

fn next_item(lua: &Lua, capture: &mut Capture) -> Result<LuaItem> {
    let Some((item, pool)) = capture.next_item().into_lua_err()? else {
        return Ok((None, 0, 0, 0, 0, mlua::Nil, mlua::Nil));
    };
    let value = value_to_lua(lua, item.value, pool)?;
    let text = value_to_lua(lua, item.text.map_or(Value::None, Value::Text), pool)?;
    let (start, len) = (item.bytes.start, item.bytes.len());
    Ok((Some(item.field.0 + 1), item.depth, item.tab, start, len, value, text))
}

fn value_to_lua(lua: &Lua, value: Value, pool: &[u8]) -> Result<mlua::Value> {
    match value {
        Value::None => Ok(mlua::Nil),
        Value::Integer(number) => number.into_lua(lua),
        Value::Float(number) => number.into_lua(lua),
        Value::Text(span) => lua.create_string(span.of(pool)).map(mlua::Value::String),
        Value::Bytes(span) => hex_string(lua, span.of(pool)),
    }
}

fn hex_string(lua: &Lua, bytes: &[u8]) -> Result<mlua::Value> {
    let mut digits = vec![0; 2 * bytes.len()];
    hex::encode_to_slice(bytes, &mut digits).into_lua_err()?;
    lua.create_string(digits).map(mlua::Value::String)
}
