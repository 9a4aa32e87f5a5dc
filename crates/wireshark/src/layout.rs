//! From the tree of a row to the items of a frame.

use std::fmt::{self, Write};
use std::ops::Range;

use serde::Serialize;
use uewire_capture::actors::{Call, TypedBunch, TypedProperty};
use uewire_capture::tree::{Branch, Node, Part, Within, shown_path};
use uewire_capture::{Row, Undecoded, json};
use uewire_codec::bits::{self, Bits, Writer};
use uewire_codec::{Datagram, Field, Layer, Side};

use crate::fields::{self, Expert, Kind, Own, capitalized};
use crate::frame::{Frame, Head, Item, Pool, Span, Value};

/// The bits that the present leaves count in, and where Wireshark shows them.
#[derive(Clone, Copy, Debug)]
struct Origin {
    tab: usize,
    first_bit: usize,
}

struct Layout<'r> {
    row: &'r Row<'r>,
    frame: &'r mut Frame,
    datagram: Origin,
    /// Where the payload of each of the packet's bunches lies in the datagram.
    payloads: Vec<Range<usize>>,
    /// The whole bunch that the leaves are in, by its address.
    whole: Option<usize>,
    origin: Origin,
    /// The place among the items of the branch that takes the leaves.
    branch: Option<usize>,
    scratch: String,
}

/// Makes `frame` all that Wireshark is to show of a row.
pub fn lay_out(row: &Row<'_>, actors: &[TypedBunch<'_>], frame: &mut Frame) {
    let way = if row.cx.sender == Side::Client { "C→S" } else { "S→C" };
    let info = format!("{way} {}", row.summary());
    frame.reset(Head { info, experts: experts(row), tabs: Vec::new() });
    add_context(frame, row);
    if row.captured.encryption.is_some() {
        frame.head.tabs.push(("Decrypted".into(), row.captured.bytes.clone()));
    }
    let header_len = row.captured.bytes.len() - row.payload().len();
    if header_len > 0 {
        frame
            .items
            .push(Item { bytes: 0..header_len, ..Item::new(Own::ProxyHeader, 0, Value::None) });
    }
    let datagram = Origin { tab: frame.head.tabs.len(), first_bit: header_len * 8 };
    let mut layout = Layout {
        row,
        frame,
        datagram,
        payloads: Vec::new(),
        whole: None,
        origin: datagram,
        branch: None,
        scratch: String::new(),
    };
    row.dissect(actors, |node| match node {
        Node::Branch(branch) => layout.add_branch(&branch),
        Node::Field(field) => layout.add_field(field),
        Node::Export(id, path) => layout.add_export(id.0, path),
        Node::Property(property) => layout.add_property(property),
        Node::Call(call) => layout.add_call(call),
    });
}

fn add_context(frame: &mut Frame, row: &Row<'_>) {
    let (pool, conversation, name) = (&mut frame.pool, row.conversation, row.engine);
    let mut engine = Item::new(Own::Engine, 0, Value::Text(pool.text(name)));
    if conversation.guess {
        engine.text =
            Some(pool.text(format_args!("Dialect: {name} (a guess: the evidence is thin)")));
    } else if !conversation.also.is_empty() {
        let others = conversation.also.len();
        engine.text =
            Some(pool.text(format_args!("Dialect: {name} (or {others} more that fit so far)")));
    }
    frame.items.extend([
        Item::new(Own::Conversation, 0, Value::Integer(conversation.id.0 as i64)),
        Item::new(Own::Sender, 0, Value::Text(pool.text(row.cx.sender))),
        engine,
    ]);
    let cipher = row.captured.encryption.as_ref().map(|it| pool.text(it.cipher.name()));
    frame.items.extend(cipher.map(|name| Item::new(Own::Cipher, 0, Value::Text(name))));
    let original = row.duplicate_of.map(|number| Value::Integer(number as i64));
    frame.items.extend(original.map(|number| Item::new(Own::DuplicateOf, 0, number)));
}

fn experts(row: &Row<'_>) -> Vec<(Expert, String)> {
    let is_cut = matches!(row.datagram, Err(Undecoded::Cut(_)));
    let errors = row.errors().map(|text| (if is_cut { Expert::Cut } else { Expert::Error }, text));
    let warnings = row.warnings().map(|text| (Expert::Warning, text));
    let duplicate =
        row.duplicate_of.map(|it| (Expert::Duplicate, format!("a duplicate of frame {it}")));
    let is_sealed = matches!(row.datagram, Ok(Datagram::Opaque(_))) && row.role.is_none();
    let wrong_key = (is_sealed && row.conversation.undecrypted > 0)
        .then(|| (Expert::WrongKey, "the key does not open this packet".into()));
    let all = errors.chain(warnings).chain(duplicate).chain(wrong_key);
    all.map(|(expert, text)| (expert, capitalized(text))).collect()
}

/// Text from the wire. It displays as the codec's does, less the quotes.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            true => f.write_str(self.0),
            false => f.write_str(unquoted(&format!("{:?}", self.0))),
        }
    }
}

/// A value as JSON, in which text from the wire is escaped.
fn json_text(value: &impl Serialize) -> String {
    let mut line = Vec::new();
    _ = json::write_line(value, &mut line);
    String::from_utf8_lossy(line.trim_ascii_end()).into()
}

/// The codec's text less its quotes, which a display filter should not have to spell.
fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

/// The value that the codec displays as `text`.
fn parse(kind: Kind, text: &str, pool: &mut Pool) -> Option<Value> {
    Some(match kind {
        Kind::Flag => Value::Integer(text.parse::<bool>().ok()?.into()),
        Kind::Unsigned | Kind::Mask => Value::Integer(match text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?.into(),
            None => text.parse::<u32>().ok()?.into(),
        }),
        Kind::Signed => Value::Integer(text.parse::<i32>().ok()?.into()),
        Kind::Float => Value::Float(text.parse().ok()?),
        _ => Value::Text(pool.text(unquoted(text))),
    })
}

impl Layout<'_> {
    fn text(&mut self, text: impl fmt::Display) -> Value {
        Value::Text(self.frame.pool.text(text))
    }

    fn bytes_of(&self, bits: &Range<usize>) -> Range<usize> {
        let first = (self.origin.first_bit + bits.start) / 8;
        first..if bits.is_empty() { first } else { (self.origin.first_bit + bits.end).div_ceil(8) }
    }

    /// Makes the leaves that follow count in the datagram, or in a whole bunch.
    fn enter(&mut self, within: Option<Within<'_>>) {
        let whole = within.map(|within| std::ptr::from_ref(within.bunch).addr());
        if std::mem::replace(&mut self.whole, whole) == whole {
            return;
        }
        let Some(Within { bunch, place, .. }) = within else { return self.origin = self.datagram };
        // A whole bunch's payload lacks the exports that lead it on the wire.
        let first_bit =
            place.and_then(|it| self.payloads.get(it)?.end.checked_sub(bunch.payload.len()));
        self.origin = match first_bit {
            Some(bit) => Origin { first_bit: self.datagram.first_bit + bit, ..self.datagram },
            None if bunch.payload.is_empty() => self.datagram,
            None => {
                let title = format!("Reassembled bunch of channel {}", bunch.channel);
                self.frame.head.tabs.push((title, bits::to_bytes(&bunch.payload)));
                Origin { tab: self.frame.head.tabs.len(), first_bit: 0 }
            }
        };
    }

    fn add_branch(&mut self, branch: &Branch<'_>) {
        self.enter(branch.within);
        let (field, value) = match (branch.part, &self.row.datagram) {
            // These few fields stand directly under the protocol.
            (Part::Layer(Layer::Datagram, _), _) => return self.branch = None,
            (Part::Layer(Layer::Handshake, _), Ok(Datagram::Handshake(packet))) => {
                (Own::Handshake, self.text(packet.step.name()))
            }
            (Part::Layer(Layer::Packet, _), _) => (Own::Packet, Value::None),
            (Part::Layer(Layer::Ack, _), _) => (Own::InlineAck, Value::None),
            (Part::Bunch { .. }, _) => (Own::Bunch, Value::None),
            (Part::Message(message), _) => (Own::Message, self.text(message.name())),
            (Part::Exports, _) => (Own::Exports, Value::None),
            (Part::Opening { path, .. }, _) => {
                (Own::Opening, self.text(Escaped(path.unwrap_or_default())))
            }
            (Part::Block(..), _) => (Own::Block, Value::None),
            _ => (Own::Other, Value::None),
        };
        let mut item = Item { tab: self.origin.tab, ..Item::new(field, 0, value) };
        if !matches!(field, Own::Handshake | Own::Packet | Own::Message) {
            item.text = Some(self.frame.pool.label(branch));
        }
        match (branch.part, branch.within) {
            (Part::Unframed(_), Some(within)) => {
                item.bytes = self.bytes_of(&(0..within.bunch.payload.len()))
            }
            (Part::Exports, Some(Within { place: Some(place), .. })) => {
                let start =
                    self.datagram.first_bit + self.payloads.get(place).map_or(0, |it| it.start);
                item.bytes = start / 8..self.origin.first_bit.max(start).div_ceil(8);
                item.tab = self.datagram.tab;
            }
            _ => {}
        }
        self.branch = Some(self.frame.items.len());
        self.frame.items.push(item);

        if let Part::Block(_, _, typed) = branch.part {
            let class = typed.class.map(|name| Item::new(Own::Class, 1, self.text(Escaped(name))));
            let unread = Item::new(Own::Unread, 1, Value::Integer(typed.unread as i64));
            self.frame.items.extend(class.into_iter().chain((typed.unread > 0).then_some(unread)));
        }
        if let Part::Bunch { number, channel, name, is_resent } = branch.part {
            let name = name.map(|name| Item::new(Own::ChannelName, 1, self.text(Escaped(name))));
            self.frame.items.extend(name);
            if is_resent {
                let text = format!("Bunch {number} on channel {channel} is a retransmission");
                self.frame.head.experts.push((Expert::Retransmission, text));
            }
        }
    }

    /// Adds a leaf for these bits, and stretches the branch over them.
    fn add_leaf(&mut self, item: Item, bits: &Range<usize>) {
        let bytes = self.bytes_of(bits);
        if let Some(Item { bytes: all, .. }) = self.branch.map(|at| &mut self.frame.items[at]) {
            let start = if Range::is_empty(all) { bytes.start } else { all.start.min(bytes.start) };
            *all = start..all.end.max(bytes.end);
        }
        self.frame.items.push(Item { tab: self.origin.tab, bytes, ..item });
    }

    fn add_field(&mut self, field: &Field<'_>) {
        if (field.layer, field.name) == (Layer::Bunch, "payload") {
            self.payloads.push(field.bits.clone());
        }
        let listed = fields::find(field.layer, field.name).and_then(|(id, kind)| {
            // The codec shows only the start of long bits.
            if kind == Kind::Bits {
                return Some((id, Value::Bytes(self.read_bits(&field.bits)?)));
            }
            self.scratch.clear();
            write!(self.scratch, "{}", field.value).ok()?;
            Some((id, parse(kind, &self.scratch, &mut self.frame.pool)?))
        });
        let (id, value) = listed.unwrap_or_else(|| {
            (Own::Unlisted.into(), self.text(format_args!("{}: {}", field.name, field.value)))
        });
        self.add_leaf(Item::new(id, self.branch.is_some().into(), value), &field.bits);
    }

    fn read_bits(&mut self, bits: &Range<usize>) -> Option<Span> {
        let Origin { tab, first_bit } = self.origin;
        let bytes =
            tab.checked_sub(1).map_or(&self.row.captured.bytes, |at| &self.frame.head.tabs[at].1);
        let part = Bits::from_slice(bytes).get(first_bit + bits.start..first_bit + bits.end)?;
        Some(self.frame.pool.add(|pool| Writer::new(pool).bits(part)))
    }

    fn add_export(&mut self, id: u64, path: Option<&str>) {
        let Some(at) = self.branch else { return };
        let text = self.frame.pool.text(format_args!("ID {id}: {}", shown_path(path)));
        let item = Item::new(Own::Export, 1, self.text(Escaped(path.unwrap_or_default())));
        let Item { tab, bytes, .. } = &self.frame.items[at];
        self.frame.items.push(Item { tab: *tab, bytes: bytes.clone(), ..item.with_text(text) });
    }

    fn add_property(&mut self, typed: &TypedProperty<'_>) {
        let TypedProperty { property, value, bits, .. } = typed;
        let (name, json) = (Escaped(&property.name), json_text(&typed.json()));
        let text = self.frame.pool.text(format_args!("Property: {name} = {json}"));
        let (name, json) = (self.text(name), self.text(unquoted(&json)));
        self.add_leaf(Item::new(Own::Property, 1, name).with_text(text), bits);
        self.add_leaf(
            Item::new(Own::PropertyHandle, 2, Value::Integer(property.handle.0.into())),
            bits,
        );
        self.add_leaf(Item::new(Own::PropertyValue, 2, json), bits);
        if let Some(number) = value.as_float() {
            self.add_leaf(Item::new(Own::PropertyNumber, 2, Value::Float(number)), bits);
        }
    }

    fn add_call(&mut self, call: &Call<'_>) {
        let index = call.field.index;
        let item = match call.rpc {
            Some(rpc) => Item::new(Own::Rpc, 1, self.text(Escaped(&rpc.name))),
            None => Item::new(Own::UnnamedRpc, 1, Value::None).with_text(
                self.frame.pool.text(format_args!("RPC {index}, which no schema names")),
            ),
        };
        self.add_leaf(item, &call.bits);
        self.add_leaf(Item::new(Own::RpcIndex, 2, Value::Integer(index.0.into())), &call.bits);
        if let Some(parameters) = call.json() {
            let parameters = self.text(json_text(&parameters));
            self.add_leaf(Item::new(Own::RpcParameters, 2, parameters), &call.bits);
        }
    }
}
