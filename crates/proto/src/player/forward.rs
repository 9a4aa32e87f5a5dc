//! How a player endpoint offers the calls of the endpoint that it owns.
//!
//! It lends that endpoint only for reading, since an event that was polled there would be lost to it.

/// Defines each call as that of the endpoint in `$field`, under another name where `as` gives one.
macro_rules! forward {
    ($endpoint:ident in $field:ident: $(
        $inner:ident $(as $name:ident)? ($($argument:ident: $type:ty),*) $(-> $result:ty)?;
    )*) => {$(
        forward!(@one $endpoint $field $inner [$($name)? $inner] ($($argument: $type),*) $($result)?);
    )*};
    (@one $endpoint:ident $field:ident $inner:ident [$name:ident $($unused:ident)?]
        ($($argument:ident: $type:ty),*) $($result:ty)?
    ) => {
        #[doc = concat!("As [`", stringify!($endpoint), "::", stringify!($inner), "`].")]
        #[inline]
        pub fn $name(&mut self, $($argument: $type),*) $(-> $result)? {
            self.$field.$inner($($argument),*)
        }
    };
}

pub(super) use forward;
