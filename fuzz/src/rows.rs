//! The rows of the state tables, as coverage. They are data, so a fuzzer would neither seek them nor
//! keep them when it minimises a corpus; here each gets a function of its own.

use std::hint::black_box;

use uewire_sim::tables;

type Mark = fn();

#[inline(never)]
fn mark<const TABLE: usize, const ROW: usize>() {
    black_box((TABLE, ROW));
}

const fn marks<const TABLE: usize>() -> [Mark; 32] {
    macro_rules! rows {
        ($($row:literal)*) => { [$(mark::<TABLE, $row>),*] };
    }
    rows!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
}

static MARKS: [[Mark; 32]; 7] = [
    marks::<0>(),
    marks::<1>(),
    marks::<2>(),
    marks::<3>(),
    marks::<4>(),
    marks::<5>(),
    marks::<6>(),
];

/// Runs the function of this row of the table with this name.
pub fn cover(&(name, row): &(&str, usize)) {
    let table = tables::ALL.iter().position(|table| table.name == name).expect("a table's name");
    MARKS[table][row]();
}
