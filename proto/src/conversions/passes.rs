//! The conversions of passes.

use drover_model::pass::*;

use crate::wire::{enums, message, structs};
use crate::{Malformed, Message, Wire, v1};

enums! {
    PassKind { SignIn, Api, Metrics }
}

structs! {
    PassRequest { kind, lifetime }
    IssuedPass { url, secret, expires }
}
