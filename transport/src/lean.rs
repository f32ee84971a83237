//! A stream of replies that holds no memory between them.
//!
//! tonic encodes a stream into one buffer, which grows to the largest burst and never shrinks. With a stream to every
//! node, each would keep the room for the largest script and environment that it has ever carried.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use http::HeaderMap;
use http_body::Frame;
use prost::Message;
use prost::bytes::Bytes;
use tokio_stream::Stream;
use tonic::body::Body;
use tonic::codegen::BoxStream;
use tonic::{Response, Status};

/// Replies that are ready together share a frame, until it is this large.
const FULL_FRAME: usize = 32 << 10;

/// Carries the real body past tonic's encoder, as an extension of the response.
#[derive(Clone)]
struct Stowaway(Arc<Mutex<Option<Body>>>);

/// Only for a service behind [`crate::serve::over_tls`], which puts the replies in place.
pub fn respond<M: Message + 'static>(
    replies: impl Stream<Item = Result<M, Status>> + Send + 'static,
) -> Response<BoxStream<M>> {
    let body = Body::new(Frames { replies: Some(Box::pin(replies)), ending: None });
    let mut response = Response::new(Box::pin(tokio_stream::empty()) as BoxStream<M>);
    response.extensions_mut().insert(Stowaway(Arc::new(Mutex::new(Some(body)))));
    response
}

pub(crate) fn put_in_place(mut response: http::Response<Body>) -> http::Response<Body> {
    if let Some(body) = response.extensions_mut().remove::<Stowaway>().and_then(|it| it.0.lock().ok()?.take()) {
        *response.body_mut() = body;
    }
    response
}

struct Frames<M> {
    /// `None` once they have ended.
    replies: Option<BoxStream<M>>,
    /// How they ended, until that has been sent.
    ending: Option<Status>,
}

impl<M: Message> http_body::Body for Frames<M> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let mut data = Vec::new();
        while data.len() < FULL_FRAME
            && let Some(replies) = &mut self.replies
            && let Poll::Ready(next) = replies.as_mut().poll_next(context)
        {
            let written = next.unwrap_or_else(|| Err(Status::ok(""))).and_then(|reply| append(&reply, &mut data));
            if let Err(status) = written {
                (self.replies, self.ending) = (None, Some(status));
            }
        }
        match self.replies {
            _ if !data.is_empty() => Poll::Ready(Some(Ok(Frame::data(data.into())))),
            Some(_) => Poll::Pending,
            None => Poll::Ready(self.ending.take().map(trailers)),
        }
    }
}

/// gRPC puts before each message a byte that says whether it is compressed, and its length.
fn append(reply: &impl Message, data: &mut Vec<u8>) -> Result<(), Status> {
    let length = reply.encoded_len();
    let announced = u32::try_from(length).map_err(|_| Status::out_of_range("a reply is over 4 GiB"))?;
    data.reserve(1 + size_of_val(&announced) + length);
    data.push(0);
    data.extend(announced.to_be_bytes());
    reply.encode(data).map_err(|error| Status::internal(error.to_string()))
}

fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).map(|()| Frame::trailers(headers))
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use tokio::sync::mpsc;
    use tokio_stream::wrappers::UnboundedReceiverStream;
    use tonic::codec::EncodeBody;
    use tonic_prost::ProstEncoder;

    use super::*;

    type Reply = Result<Vec<u8>, Status>;

    fn body_of(replies: impl Stream<Item = Reply> + Send + 'static) -> Body {
        let mut response = http::Response::new(Body::empty());
        *response.extensions_mut() = respond(replies).into_parts().2;
        put_in_place(response).into_body()
    }

    fn on_the_wire(body: Body) -> (Option<HeaderMap>, Bytes) {
        let whole = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(body.collect()).unwrap();
        (whole.trailers().cloned(), whole.to_bytes())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn it_sends_what_tonic_would(sizes in prop::collection::vec(prop_oneof![0..300usize, 0..100_000usize], 0..12), fails: bool) {
            let mut replies = Vec::from_iter(sizes.iter().map(|&size| Ok(vec![size as u8; size])));
            replies.extend(fails.then(|| Err(crate::dismissed("nœud 100% gone".into()))));
            let stream = || tokio_stream::iter(replies.clone());
            let encoder = ProstEncoder::new(Default::default());
            let tonics = EncodeBody::new_server(encoder, stream(), None, Default::default(), None);
            prop_assert_eq!(on_the_wire(body_of(stream())), on_the_wire(Body::new(tonics)));
        }
    }

    #[tokio::test]
    async fn a_burst_leaves_in_bounded_frames_of_which_the_stream_keeps_nothing() {
        let (sender, replies) = mpsc::unbounded_channel();
        let mut body = body_of(UnboundedReceiverStream::new(replies));
        (0..5).for_each(|_| sender.send(Ok(vec![7; 20_000])).unwrap());
        for replies_in_it in [2, 2, 1] {
            let data = body.frame().await.unwrap().unwrap().into_data().unwrap();
            assert_eq!(data.len() / 20_000, replies_in_it);
            assert!(data.is_unique());
        }
        drop(body);
        assert!(sender.is_closed());
    }
}
