//! The modules at the top of each crate import each other without a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::files::{entries, source_under};

/// Source without its comments, whose links may point anywhere.
fn code(source: &str) -> String {
    Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join(" ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The first names of the paths that start with `crate::`.
fn imported_names(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|path| {
        let group = path.strip_prefix('{').and_then(|rest| rest.split(';').next());
        let paths = group.map_or(vec![path], |group| group.split(',').collect());
        paths.into_iter().filter_map(|path| words(path).next())
    })
}

/// Each module, with those that it imports from, by name or through the root's re-exports.
fn imports(src: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut sources = BTreeMap::<String, String>::new();
    for path in fs::read_dir(src).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        *sources.entry(name.into()).or_default() += &code(&source_under(&path));
    }
    let root = ["lib", "main"].map(|name| sources.remove(name).unwrap_or_default()).concat();
    let mut homes = BTreeMap::new();
    for statement in root.split(" use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let mut names = words(statement).skip_while(|&word| word == "crate");
        let home = names.next().filter(|&home| sources.contains_key(home));
        homes.extend(names.filter_map(|name| Some((name, home?))));
    }
    homes.extend(sources.keys().map(|name| (&**name, &**name)));
    let imports_of = |(module, code): (&String, &String)| {
        let used = imported_names(code).filter_map(|name| homes.get(name).copied());
        (module.clone(), used.filter(|home| home != module).map(String::from).collect())
    };
    sources.iter().map(imports_of).collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let mut cycles = Vec::new();
    for src in entries("crates").iter().map(|it| it.join("src")).filter(|src| src.is_dir()) {
        let mut left = imports(&src);
        // A module is in no cycle if it imports none of those left, or none of them imports it.
        while let Some(free) = left.keys().find(|&module| {
            left[module].iter().all(|used| !left.contains_key(used))
                || left.values().all(|used| !used.contains(module))
        }) {
            left.remove(&free.clone());
        }
        cycles.extend((!left.is_empty()).then_some((src, left)));
    }
    assert!(cycles.is_empty(), "{cycles:?}");
}
