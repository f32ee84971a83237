//! The conversion traits, their scalar cases, and the macros that derive the rest.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::binding::{CpuBind, GpuBind, MemBind};
use drover_model::constraint::Constraint;
use drover_model::insight::{Insight, Merits};
use drover_model::link::{Inventory, Launch};
use drover_model::sharing::{Billing, BillingWeights};
use drover_model::timeline::EntryKind;
use drover_model::{Attempt, Indices, JobId, JobSpec, Megabytes, NodeName, Timestamp};

use crate::v1;

/// A message from a peer that does not describe a valid value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed message: {0}")]
pub struct Malformed(pub String);

impl Malformed {
    pub(crate) fn new(cause: impl ToString) -> Malformed {
        Malformed(cause.to_string())
    }

    pub(crate) fn within(self, field: &str) -> Malformed {
        Malformed(format!("{field}: {}", self.0))
    }
}

/// A model type that travels as a `W`.
pub trait Wire<W>: Sized {
    fn into_wire(self) -> W;
    fn from_wire(wire: W) -> Result<Self, Malformed>;
}

/// A model type that has a protobuf message of its own.
pub trait Message: Wire<Self::Encoded> {
    type Encoded: prost::Message + Default;

    fn into_bytes(self) -> Vec<u8> {
        prost::Message::encode_to_vec(&self.into_wire())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        Self::from_wire(prost::Message::decode(bytes).map_err(Malformed::new)?)
    }
}

macro_rules! scalars {
    ($($model:ty => $wire:ty, $into:expr, $from:expr;)*) => {$(
        impl Wire<$wire> for $model {
            fn into_wire(self) -> $wire {
                let into: fn($model) -> $wire = $into;
                into(self)
            }

            fn from_wire(wire: $wire) -> Result<Self, Malformed> {
                let from: fn($wire) -> Result<$model, Malformed> = $from;
                from(wire)
            }
        }
    )*};
}

scalars! {
    bool => bool, |same| same, Ok;
    u32 => u32, |same| same, Ok;
    i32 => i32, |same| same, Ok;
    u64 => u64, |same| same, Ok;
    String => String, |same| same, Ok;
    f64 => f64, |same| same, Ok;
    Billing => u64, |billing| billing.0, |thousandths| Ok(Billing(thousandths));
    BillingWeights => String, |weights| weights.to_string(), |text| text.parse().map_err(Malformed::new);
    drover_model::accounts::Resource => String, String::from, |text| text.parse().map_err(Malformed::new);
    drover_model::accounts::Tres => String, |amounts| amounts.to_string(), |text| text.parse().map_err(Malformed::new);
    Vec<u8> => Vec<u8>, |same| same, Ok;
    u8 => u32, u32::from, |number| number.try_into().map_err(Malformed::new);
    u16 => u32, u32::from, |number| number.try_into().map_err(Malformed::new);
    Indices => String, String::from, |text| Indices::read_cheaply(&text).map_err(Malformed::new);
    Megabytes => u64, |amount| amount.0, |amount| Ok(Megabytes(amount));
    Timestamp => i64, |instant| instant.0, |millis| Ok(Timestamp(millis));
    Duration => u64, |span| span.as_millis().try_into().unwrap_or(u64::MAX), |millis| Ok(Duration::from_millis(millis));
    drover_model::lease::Uptime => u64, |at| at.0.into_wire(), |millis| Duration::from_wire(millis).map(drover_model::lease::Uptime);
    JobId => u64, |id| id.0, |id| i64::try_from(id).map(|_| JobId(id)).map_err(Malformed::new);
    NodeName => String, |name| name.to_string(), |text| text.parse().map_err(Malformed::new);
    Constraint => String, String::from, |text| text.parse().map_err(Malformed::new);
    EntryKind => String, |kind| kind.name().into(), |text| text.parse().map_err(Malformed::new);
    CpuBind => String, |kind| kind.to_string(), |text| text.parse().map_err(Malformed::new);
    GpuBind => String, |kind| kind.to_string(), |text| text.parse().map_err(Malformed::new);
    MemBind => String, |kind| kind.to_string(), |text| text.parse().map_err(Malformed::new);
    std::net::IpAddr => String, |address| address.to_string(), |text| text.parse().map_err(Malformed::new);
    SocketAddr => String, |address| address.to_string(), |text| text.parse().map_err(Malformed::new);
}

impl<W, T: Wire<W>> Wire<Option<W>> for Option<T> {
    fn into_wire(self) -> Option<W> {
        self.map(T::into_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, Malformed> {
        wire.map(T::from_wire).transpose()
    }
}

impl<W, T: Wire<W>> Wire<Vec<W>> for Vec<T> {
    fn into_wire(self) -> Vec<W> {
        self.into_iter().map(T::into_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<W, T: Wire<W>> Wire<W> for Box<T> {
    fn into_wire(self) -> W {
        T::into_wire(*self)
    }

    fn from_wire(wire: W) -> Result<Self, Malformed> {
        T::from_wire(wire).map(Box::new)
    }
}

impl<W, T: Wire<W> + Clone> Wire<W> for Arc<T> {
    fn into_wire(self) -> W {
        Arc::unwrap_or_clone(self).into_wire()
    }

    fn from_wire(wire: W) -> Result<Self, Malformed> {
        T::from_wire(wire).map(Arc::new)
    }
}

/// For the fields that `build.rs` puts in boxes.
macro_rules! boxed {
    ($($model:ty => $wire:ty),*) => {$(
        impl Wire<Box<$wire>> for $model {
            fn into_wire(self) -> Box<$wire> {
                Box::new(self.into_wire())
            }

            fn from_wire(wire: Box<$wire>) -> Result<Self, Malformed> {
                Self::from_wire(*wire)
            }
        }
    )*};
}

boxed!(JobSpec => v1::JobSpec, Attempt => v1::Attempt, Launch => v1::Launch, Inventory => v1::Inventory);
boxed!(Insight => v1::Insight, Merits => v1::Merits);

impl Wire<Option<Box<v1::JobSpec>>> for JobSpec {
    fn into_wire(self) -> Option<Box<v1::JobSpec>> {
        Some(self.into_wire())
    }

    fn from_wire(wire: Option<Box<v1::JobSpec>>) -> Result<Self, Malformed> {
        Self::from_wire(wire.map(|spec| *spec))
    }
}

/// Every message field is optional on the wire. Where the model needs a value, its absence is an error.
macro_rules! message {
    ($name:ident) => {
        impl Message for $name {
            type Encoded = v1::$name;
        }

        impl Wire<Option<v1::$name>> for $name {
            fn into_wire(self) -> Option<v1::$name> {
                Some(self.into_wire())
            }

            fn from_wire(wire: Option<v1::$name>) -> Result<Self, Malformed> {
                Self::from_wire(wire.ok_or_else(|| Malformed::new("missing"))?)
            }
        }
    };
}

/// Converts structs field by field. A field that is missing on either side does not compile.
macro_rules! structs {
    ($($name:ident { $($field:ident),* $(,)? })*) => {$(
        message!($name);

        impl Wire<v1::$name> for $name {
            fn into_wire(self) -> v1::$name {
                v1::$name { $($field: self.$field.into_wire()),* }
            }

            fn from_wire(wire: v1::$name) -> Result<Self, Malformed> {
                Ok($name {
                    $($field: Wire::from_wire(wire.$field).map_err(|error| error.within(stringify!($field)))?),*
                })
            }
        }
    )*};
}

/// Converts enums to messages that hold one `oneof kind`. Variants without data come after the semicolon.
macro_rules! oneofs {
    ($($name:ident in $module:ident { $($holder:ident),*; $($unit:ident),* })*) => {$(
        message!($name);

        impl Wire<v1::$name> for $name {
            fn into_wire(self) -> v1::$name {
                let kind = match self {
                    $($name::$holder(value) => v1::$module::Kind::$holder(value.into_wire()),)*
                    $($name::$unit => v1::$module::Kind::$unit(()),)*
                };
                v1::$name { kind: Some(kind) }
            }

            fn from_wire(wire: v1::$name) -> Result<Self, Malformed> {
                match wire.kind {
                    $(Some(v1::$module::Kind::$holder(value)) => Wire::from_wire(value).map($name::$holder),)*
                    $(Some(v1::$module::Kind::$unit(())) => Ok($name::$unit),)*
                    None => Err(Malformed::new(concat!("unknown kind of ", stringify!($name)))),
                }
            }
        }
    )*};
}

/// Converts enums to protobuf's enums. After the semicolon may come one variant whose data is added to its number.
macro_rules! enums {
    ($($name:ident { $($variant:ident),* $(,)? $(; $holder:ident($data:ident))? })*) => {$(
        impl Wire<i32> for $name {
            fn into_wire(self) -> i32 {
                match self {
                    $($name::$variant => v1::$name::$variant.into(),)*
                    $($name::$holder(data) => i32::from(v1::$name::$holder) + data.number(),)?
                }
            }

            fn from_wire(wire: i32) -> Result<Self, Malformed> {
                $(if let Some(data) = wire.checked_sub(v1::$name::$holder.into()).and_then($data::with_number) {
                    return Ok($name::$holder(data));
                })?
                match v1::$name::try_from(wire) {
                    $(Ok(v1::$name::$variant) => Ok($name::$variant),)*
                    _ => Err(Malformed::new(concat!("unknown ", stringify!($name)))),
                }
            }
        }
    )*};
}

pub(crate) use {enums, message, oneofs, structs};
