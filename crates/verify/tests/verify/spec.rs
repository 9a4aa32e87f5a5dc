//! `spec/` against the tests, the tables and the corpus.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use uewire_sim::scenario::{Focus, Scenario};
use uewire_verify::Run;
use uewire_verify::tables::{self, Table};

use crate::files::{entries, path, source_under};

fn files(folder: &str) -> Vec<PathBuf> {
    entries(folder).into_iter().filter(|path| path.is_file()).collect()
}

fn texts(folder: &str) -> String {
    files(folder).iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn rules_in(spec: &str) -> BTreeSet<&str> {
    let rules = spec.lines().filter_map(|line| line.strip_prefix("- **")?.split_once(".**"));
    rules.map(|rule| rule.0).collect()
}

/// A check names its rule at the start of a string, and a row of a table in its last column.
#[test]
fn every_rule_has_a_check_that_a_fuzzer_runs_or_a_reason_why_not() {
    let spec = texts("spec");
    let rules = rules_in(&spec);
    let folders = ["model", "world"];
    let mut judges: String =
        folders.map(|it| source_under(&path(&format!("crates/verify/src/{it}")))).concat();
    judges += &texts("crates/sim/src/monitor");
    judges += concat!(include_str!("../../src/observer.rs"), include_str!("../../src/fuzz.rs"));
    let is_checked = |rule: &str| {
        let mut rows = tables::ALL.iter().flat_map(|table| table.rows);
        let is_named = ['"', ':'].iter().any(|end| judges.contains(&format!("\"{rule}{end}")));
        is_named || rows.any(|row| row.rule == rule)
    };
    let unchecked: BTreeSet<_> = rules.iter().copied().filter(|rule| !is_checked(rule)).collect();

    let manual = include_str!("../../../../fuzz/README.md");
    let section = manual.split("## ").find(|section| section.starts_with("Rules")).unwrap();
    let first_cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" |"));
    let listed: BTreeSet<_> = first_cells.skip(1).flat_map(|cell| cell.0.split(", ")).collect();
    assert_eq!(unchecked, listed, "the rules with no check, and those that fuzz/README.md lists");
}

#[test]
fn every_rule_has_a_test_and_every_citation_a_rule() {
    let spec = texts("spec");
    let crates = entries("crates").into_iter();
    let tests: String = crates.map(|folder| source_under(&folder.join("tests"))).collect();
    let rules = rules_in(&spec);
    let citations = tests
        .lines()
        .zip(tests.lines().skip(1))
        .filter(|(_, next)| *next == "#[test]")
        .filter_map(|(line, _)| line.strip_prefix("// Rules: "));
    let cited: BTreeSet<_> = citations.flat_map(str::split_whitespace).collect();
    assert_eq!(
        rules.symmetric_difference(&cited).collect::<Vec<_>>(),
        [&""; 0],
        "untested rules, or citations of none"
    );
    assert!(tables::ALL.iter().flat_map(|table| table.rows).all(|row| rules.contains(row.rule)));
}

fn rendered(table: &Table) -> String {
    let mut text = String::from("| In | On | To | Does | Rule |\n|---|---|---|---|---|\n");
    let mut edges = std::collections::BTreeMap::<_, Vec<_>>::new();
    for row in table.rows {
        text += &format!(
            "| {} | {} | {} | {} | {} |\n",
            row.from.replace(' ', ", "),
            row.input,
            row.to,
            row.does,
            row.rule
        );
        // What can happen in any state would hide the rest.
        for from in row
            .from
            .split(' ')
            .filter(|from| row.to != "=" && row.to != *from && row.from.split(' ').count() < 4)
        {
            edges.entry((from, row.to)).or_default().push(row.input);
        }
    }
    text += "\n```mermaid\nstateDiagram-v2\n";
    edges.iter().for_each(|((from, to), inputs)| {
        text += &format!("    {from} --> {to}: {}\n", inputs.join(" / "))
    });
    text + "```\n"
}

/// With `UPDATE_SPEC=1`, this writes them.
#[test]
fn the_tables_and_diagrams_are_the_models() {
    for table in tables::ALL {
        let marker = format!("<!-- table: {} -->\n", table.name);
        let (path, text) = files("spec")
            .into_iter()
            .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
            .find(|page| page.1.contains(&marker))
            .unwrap();
        let (before, rest) = text.split_once(&marker).unwrap();
        let fresh = format!(
            "{before}{marker}{}{}",
            rendered(table),
            &rest[rest.find("<!-- end -->").unwrap()..]
        );
        if std::env::var_os("UPDATE_SPEC").is_some() {
            fs::write(&path, &fresh).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == fresh,
            "{} is stale; run this test with UPDATE_SPEC=1",
            path.display()
        );
    }
}

#[test]
fn the_corpus_alone_takes_every_row_of_every_table() {
    let mut taken = BTreeSet::new();
    for &focus in Focus::ALL {
        for path in files(&format!("corpus/{focus:?}").to_lowercase()) {
            let outcome = Scenario::from_bytes(&fs::read(&path).unwrap(), focus).run();
            taken.extend(
                outcome.unwrap_or_else(|failure| panic!("{}\n{failure}", path.display())).rows,
            );
        }
    }
    let all = tables::ALL.iter().flat_map(|table| {
        table.rows.iter().enumerate().map(|(index, row)| ((table.name, index), row))
    });
    assert_eq!(
        all.filter(|(key, _)| !taken.contains(key)).map(|(_, row)| row).collect::<Vec<_>>(),
        Vec::<&tables::Row>::new()
    );
}

#[test]
fn each_input_of_each_table_has_a_guard() {
    let spec = texts("spec");
    for table in tables::ALL {
        let (_, after) = spec.split_once(&format!("<!-- table: {} -->", table.name)).unwrap();
        let (_, guards) = after.split_once("| Input | When |").unwrap();
        let lines =
            guards.lines().skip(2).map_while(|line| line.strip_prefix("| `")?.split_once('`'));
        let defined = std::collections::BTreeSet::from_iter(lines.map(|(input, _)| input));
        assert_eq!(defined, table.rows.iter().map(|row| row.input).collect(), "{}", table.name);
    }
}
