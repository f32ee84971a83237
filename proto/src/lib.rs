//! The gRPC protocols, and conversions between their messages and the model's types.

mod conversions;
pub mod frame;
mod repeats;
mod wire;

use drover_model::Refusal;
pub use repeats::{PageWriter, read_page};
use tonic::{Code, Status};
pub use wire::{Malformed, Message, Wire};

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("drover.v1");
}

/// Room for the largest script, arguments and environment together.
pub const MAX_MESSAGE: usize = 16 << 20;

/// Divides a list so that each part fits into a message, however large its items are.
pub fn pages<M: prost::Message>(items: impl IntoIterator<Item = M>) -> impl Iterator<Item = Vec<M>> {
    const PAGE_BYTES: usize = 128 << 10;
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let (mut page, mut bytes) = (Vec::new(), 0);
        while bytes < PAGE_BYTES
            && let Some(item) = items.next()
        {
            bytes += item.encoded_len().max(1);
            page.push(item);
        }
        (!page.is_empty()).then_some(page)
    })
}

pub fn refused(refusal: Refusal) -> Status {
    let code = match refusal {
        Refusal::UnknownJob => Code::NotFound,
        Refusal::AlreadyEnded => Code::FailedPrecondition,
        Refusal::Denied(_) => Code::PermissionDenied,
        Refusal::Busy => Code::ResourceExhausted,
        Refusal::Invalid(_) => Code::InvalidArgument,
    };
    Status::new(code, refusal.to_string())
}

impl From<Malformed> for Status {
    fn from(error: Malformed) -> Status {
        Status::invalid_argument(error.to_string())
    }
}
