//! Makes enums for the model and text for `spec/` from one list of rows.

use std::fmt::Debug;

use super::Table;

/// A row of a table, as the model reads it.
#[derive(Debug)]
pub(crate) struct Transition<S: Machine> {
    pub from: &'static [S],
    pub input: S::Input,
    /// `None` keeps the state.
    pub to: Option<S>,
    pub actions: &'static [S::Action],
    pub rule: &'static str,
}

/// The states of a machine that has a table.
pub(crate) trait Machine: Copy + Debug + Eq + 'static {
    type Input: Copy + Debug + Eq;
    type Action: Copy + Debug + Eq;

    const ROWS: &'static [Transition<Self>];

    /// The same rows as text.
    fn table() -> &'static Table;

    /// The name of the state, which is also that of the product's.
    fn name(self) -> &'static str;
}

/// Texts with commas between them, put together at compile time.
pub(super) struct CommaList {
    bytes: [u8; 64],
    len: usize,
}

impl CommaList {
    pub const fn new(mut texts: &[&str]) -> Self {
        let mut list = Self { bytes: [0; 64], len: 0 };
        while let [text, rest @ ..] = texts {
            list.push(text);
            list.push(if rest.is_empty() { "" } else { ", " });
            texts = rest;
        }
        list
    }

    const fn push(&mut self, text: &str) {
        let free = self.bytes.split_at_mut(self.len).1;
        free.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        self.len += text.len();
    }

    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => panic!("the parts are text"),
        }
    }
}

macro_rules! machines {
    (@to _) => { None };
    (@to $state:ident) => { Some(State::$state) };
    (@name _) => { "=" };
    (@name $state:ident) => { stringify!($state) };
    (@enum $name:ident { $($variant:ident $text:literal)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($variant),* }

        impl $name {
            pub const fn text(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }
    };
    ($(
        $(#[$doc:meta])*
        $table:ident $name:literal in $module:ident {
            states { $($state:ident)* }
            inputs $inputs:tt
            actions $actions:tt
            rows { $([$first:ident $($from:ident)*] $input:ident => $to:tt [$($action:ident)*] $rule:ident;)* }
        }
    )*) => {
        $(
            $(#[$doc])*
            pub static $table: super::Table = super::Table { name: $name, rows: $module::TEXT };

            pub(crate) mod $module {
                use crate::tables::define::{CommaList, machines};
                use crate::tables::{Machine, Row, Table, Transition};

                #[derive(Clone, Copy, Debug, PartialEq, Eq)]
                pub(crate) enum State { $($state),* }

                machines!(@enum Input $inputs);
                machines!(@enum Action $actions);

                pub(super) const TEXT: &[Row] = &[$(Row {
                    from: concat!(stringify!($first) $(, " ", stringify!($from))*),
                    input: Input::$input.text(),
                    to: machines!(@name $to),
                    does: {
                        const DOES: &CommaList = &CommaList::new(&[$(Action::$action.text()),*]);
                        DOES.as_str()
                    },
                    rule: stringify!($rule),
                }),*];

                impl Machine for State {
                    type Input = Input;
                    type Action = Action;

                    const ROWS: &'static [Transition<Self>] = &[$(Transition {
                        from: &[Self::$first $(, Self::$from)*],
                        input: Input::$input,
                        to: machines!(@to $to),
                        actions: &[$(Action::$action),*],
                        rule: stringify!($rule),
                    }),*];

                    fn table() -> &'static Table {
                        &super::$table
                    }

                    fn name(self) -> &'static str {
                        match self { $(Self::$state => stringify!($state)),* }
                    }
                }
            }
        )*

        /// Every table.
        pub static ALL: &[&super::Table] = &[$(&$table),*];
    };
}
pub(super) use machines;
