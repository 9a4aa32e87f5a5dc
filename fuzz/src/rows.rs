//! The rows of the state tables, as coverage. They are data, so a fuzzer would neither seek them nor
//! keep them when it minimises a corpus; here each gets a function of its own.

use std::hint::black_box;

use uewire_verify::tables;

type Mark = fn();

#[inline(never)]
fn mark<const HIGH: usize, const LOW: usize>() {
    black_box((HIGH, LOW));
}

macro_rules! sixteen {
    ($make:ident) => {
        $make!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
}

const fn marks<const HIGH: usize>() -> [Mark; 16] {
    macro_rules! functions {
        ($($low:literal)*) => { [$(mark::<HIGH, $low>),*] };
    }
    sixteen!(functions)
}

macro_rules! groups {
    ($($high:literal)*) => { [$(marks::<$high>()),*] };
}

/// A function for each of up to 256 rows, counted through all the tables.
static MARKS: [[Mark; 16]; 16] = sixteen!(groups);

/// Runs the function of this row of the table with this name.
pub fn cover(&(name, row): &(&str, usize)) {
    let earlier = tables::ALL.iter().take_while(|table| table.name != name);
    MARKS.as_flattened()[earlier.map(|table| table.rows.len()).sum::<usize>() + row]();
}
