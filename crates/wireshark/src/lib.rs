//! The decoder of `uewire-capture` as a Lua module, which `unreal.lua` registers with Wireshark.
//!
//! The module never calls Wireshark, whose exceptions would jump over Rust's frames. It gives the
//! script plain values, and the script builds the tree.

mod capture;
mod fields;
mod frame;
mod layout;
mod preferences;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use mlua::{
    BorrowedBytes, ExternalResult, IntoLua, IntoLuaMulti, Lua, MultiValue, Result, Table, UserData,
    UserDataMethods,
};
use uewire_capture::{Captured, Recognition, Route};

use capture::{Capture, DatagramId};
use fields::{EXPERTS, Own};
use frame::{Frame, Value};

/// The module has `fields`, `experts`, and `open`, which gives a capture and what is wrong with the
/// preferences.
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
    let open = |_: &Lua, (engine, schema, key): (String, String, String)| {
        let mut problems = Vec::new();
        let options = preferences::options(&engine, &key, &mut problems);
        Ok((Capture::new(options, preferences::schemas(&schema, &mut problems)), problems))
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

impl UserData for Capture {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("push", |_, capture, datagram: Datagram| {
            let (frame, payload, is_cut, time, from, from_port, to, to_port, is_declared) =
                datagram;
            let route = Route::Between(address(from, from_port), address(to, to_port));
            let time = Duration::try_from_secs_f64(time).ok();
            let mut captured = Captured::new(frame, time, route, payload.to_vec());
            captured.is_cut = is_cut;
            let recognition =
                if is_declared { Recognition::Declared } else { Recognition::Automatic };
            capture.push(captured, recognition).into_lua_err()
        });
        methods.add_method("frame", |lua, capture, (frame, payload): (u64, BorrowedBytes)| {
            match capture.frame(DatagramId::new(frame, &payload)).into_lua_err()? {
                Some(frame) => frame_to_lua(lua, frame),
                None => Ok(MultiValue::new()),
            }
        });
    }
}

/// The Info column, the expert info, the tabs, and an iterator over the items. Ids count from 1.
fn frame_to_lua(lua: &Lua, frame: Frame) -> Result<MultiValue> {
    let experts = lua.create_table()?;
    for (expert, text) in frame.experts {
        experts.push([(expert as u8 + 1).into_lua(lua)?, text.into_lua(lua)?])?;
    }
    let tabs = lua.create_table()?;
    for (title, bytes) in frame.tabs {
        tabs.push([title, hex::encode(bytes)])?;
    }
    let mut items = frame.items.into_iter();
    let next = lua.create_function_mut(move |_, ()| {
        Ok(match items.next() {
            Some(it) => (
                Some(it.field.0 + 1),
                it.depth,
                it.tab,
                it.bytes.start,
                it.bytes.len(),
                it.value,
                it.text,
            ),
            None => (None, 0, 0, 0, 0, Value::None, None),
        })
    })?;
    (frame.info, experts, tabs, next).into_lua_multi(lua)
}

impl IntoLua for Value {
    fn into_lua(self, lua: &Lua) -> Result<mlua::Value> {
        match self {
            Self::None => Ok(mlua::Nil),
            Self::Integer(number) => number.into_lua(lua),
            Self::Float(number) => number.into_lua(lua),
            Self::Text(text) => text.into_lua(lua),
            Self::Bytes(bytes) => hex::encode(bytes).into_lua(lua),
        }
    }
}
