//! The ids by which the two ends of a connection know objects.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::iter::successors;

use uewire_codec::actor::{Exports, ObjectRef};
use uewire_codec::primitive::NetGuid;
use uewire_codec::{Context, EncodeError};

use super::PlayerError;
use crate::channel::Export;
use crate::{CallError, WholeBunch};

/// The most names in a path, as in an object reference.
const MAX_NAMES: usize = 16;
/// The longest path. Without a limit, a peer could have a few bits stand for megabytes of text.
const MAX_PATH_BYTES: usize = 1024;
const SEPARATORS: [char; 2] = ['.', ':'];
/// What an entry costs beside its name, in a tree whose nodes may be half empty.
const ENTRY_BYTES: usize = 112;
/// The bits of an export piece before its first object: a flag and a count.
const PIECE_HEADER_BITS: usize = 33;
/// The outer of a package.
const NO_OUTER: NetGuid = NetGuid(0);
/// Ids 0 and 1 mean none and unassigned.
const FIRST_ID: u64 = 2;

#[derive(Clone, Debug)]
struct Entry {
    outer: NetGuid,
    name: Box<str>,
    peer_has_it: bool,
}

/// Object ids and their paths, within a limit on memory.
///
/// A [`PlayerServer`](super::PlayerServer) assigns ids and exports their paths. A client or an
/// observer [learns](Self::learn) them. Names are text from the wire, not escaped.
#[derive(Clone, Debug)]
#[doc(alias("UPackageMap", "FNetGUIDCache"))]
pub struct PackageMap {
    entries: BTreeMap<NetGuid, Entry>,
    /// The ids that we have assigned, by outer and name.
    assigned: BTreeMap<(NetGuid, Box<str>), NetGuid>,
    bytes: usize,
    max_bytes: usize,
}

impl PackageMap {
    /// An empty map that holds at most `max_bytes`.
    pub const fn new(max_bytes: usize) -> Self {
        Self { entries: BTreeMap::new(), assigned: BTreeMap::new(), bytes: 0, max_bytes }
    }

    /// Checks that a text has the form of an object's path, such as `/Script/Engine.Pawn`.
    pub fn check_path(path: &str) -> Result<(), PlayerError> {
        let mut names = path.split(SEPARATORS);
        let fits = path.len() <= MAX_PATH_BYTES && names.clone().count() <= MAX_NAMES;
        let is_sound = path.starts_with('/') && fits && !names.any(str::is_empty);
        if is_sound { Ok(()) } else { Err(PlayerError::InvalidPath) }
    }

    /// How many bytes count against the limit.
    pub const fn bytes(&self) -> usize {
        self.bytes
    }

    /// An object's own name, such as `Default__Pawn`.
    pub fn name(&self, id: NetGuid) -> Option<&str> {
        self.entries.get(&id).map(|entry| &*entry.name)
    }

    /// An object's whole path, such as `/Script/Engine.Default__Pawn`; `None` if it or one of its
    /// outers is not known, or if it has over 16 names or 1,024 bytes.
    pub fn path(&self, object: &ObjectRef) -> Option<String> {
        let mut names = Vec::new();
        let mut object = object;
        while let Some(path) = &object.path {
            names.push(path.name.text());
            object = &path.outer;
        }
        let mut id = object.guid;
        while id != NO_OUTER {
            // A peer can make the outers run in a circle.
            let entry = self.entries.get(&id).filter(|_| names.len() < MAX_NAMES)?;
            names.push(String::from(&*entry.name));
            id = entry.outer;
        }
        let mut path = names.pop()?;
        for (depth, name) in names.iter().rev().enumerate() {
            // The engine puts a colon after the object that a package holds directly.
            path.push(if depth == 1 { ':' } else { '.' });
            path.push_str(name);
        }
        (path.len() <= MAX_PATH_BYTES).then_some(path)
    }

    /// Takes the exports of a bunch from the server. Those that do not read are left out.
    ///
    /// An id keeps its first path, and past the limit no more are learnt (P3).
    pub fn learn(&mut self, bunch: &WholeBunch, cx: &Context) {
        bunch.exported_objects(cx).for_each(|object| self.learn_object(&object));
    }

    fn learn_object(&mut self, object: &ObjectRef) {
        let Some(path) = &object.path else { return };
        self.learn_object(&path.outer);
        if object.guid.0 < FIRST_ID || self.entries.contains_key(&object.guid) {
            return;
        }
        let name = path.name.text().into_boxed_str();
        if name.len() <= MAX_PATH_BYTES && self.reserve(ENTRY_BYTES + name.len()) {
            let entry = Entry { outer: path.outer.guid, name, peer_has_it: true };
            self.entries.insert(object.guid, entry);
        }
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.max_bytes - self.bytes;
        if fits {
            self.bytes += bytes;
        }
        fits
    }

    /// The id of the static object at `path`. The first time, it and its outers get odd ids.
    ///
    /// Each name must fit an export piece of `piece_bits`. After an error nothing has changed.
    pub(super) fn assign(
        &mut self,
        path: &str,
        piece_bits: usize,
        cx: &Context,
    ) -> Result<NetGuid, PlayerError> {
        Self::check_path(path)?;
        let mut id = NO_OUTER;
        let mut added = Vec::new();
        for name in path.split(SEPARATORS) {
            let outer = id;
            let key = (outer, Box::from(name));
            if let Some(&known) = self.assigned.get(&key) {
                id = known;
                continue;
            }
            id = NetGuid(FIRST_ID + 1 + 2 * (self.assigned.len() + added.len()) as u64);
            if Exports::new(vec![export(id, outer, name)]).encode(cx)?.len() > piece_bits {
                return Err(CallError::TooLarge.into());
            }
            added.push((key, id));
        }
        // An assigned name is kept in both directions.
        let bytes = added.iter().map(|((_, name), _)| 2 * (ENTRY_BYTES + name.len())).sum();
        if !self.reserve(bytes) {
            return Err(PlayerError::MapFull);
        }
        for ((outer, name), id) in added {
            self.entries.insert(id, Entry { outer, name: name.clone(), peer_has_it: false });
            self.assigned.insert((outer, name), id);
        }
        Ok(id)
    }

    /// This assigned id and its outers, less those that the peer is known to have.
    pub(super) fn unconfirmed(&self, id: NetGuid) -> impl Iterator<Item = NetGuid> {
        let chain = successors(Some(id), |id| self.entries.get(id).map(|entry| entry.outer));
        chain.filter(|id| self.entries.get(id).is_some_and(|entry| !entry.peer_has_it))
    }

    /// The export pieces for these assigned ids, each of at most `piece_bits`. An outer has a lower
    /// id than what it holds, so it comes first.
    pub(super) fn exports(
        &self,
        ids: &BTreeSet<NetGuid>,
        piece_bits: usize,
        cx: &Context,
    ) -> Result<Vec<Export>, EncodeError> {
        let mut pieces: Vec<Vec<ObjectRef>> = Vec::new();
        let mut room = 0;
        for (&id, entry) in ids.iter().filter_map(|id| self.entries.get_key_value(id)) {
            let object = export(id, entry.outer, &entry.name);
            let bits = Exports::new(vec![object.clone()]).encode(cx)?.len() - PIECE_HEADER_BITS;
            match pieces.last_mut().filter(|_| bits <= room) {
                Some(piece) => piece.push(object),
                None => {
                    pieces.push(vec![object]);
                    room = piece_bits.saturating_sub(PIECE_HEADER_BITS);
                }
            }
            room = room.saturating_sub(bits);
        }
        pieces.into_iter().map(|piece| Exports::new(piece).encode(cx).map(Export::new)).collect()
    }

    /// Notes that a bunch has arrived with the export of this id, which is then never sent again.
    pub(super) fn confirm(&mut self, id: NetGuid) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.peer_has_it = true;
        }
    }
}

/// One name, inside an outer that has been exported before it.
fn export(id: NetGuid, outer: NetGuid, name: &str) -> ObjectRef {
    let outer = ObjectRef { guid: outer, flags: (outer != NO_OUTER).then_some(0), path: None };
    ObjectRef::with_path(id, outer, name)
}
