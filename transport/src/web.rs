//! Serves HTTP to browsers and programs, with the site's own certificate or on loopback.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use drover_model::config::{WEB_PORT, WebEndpoint};
use http::StatusCode;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 512;
/// For a handshake, for a request's head and for its body, each.
const PATIENCE: Duration = Duration::from_secs(15);
/// So that a caller who reads no answer cannot keep a connection for ever.
const LONGEST_CONNECTION: Duration = Duration::from_secs(3600);

pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Vec<u8>>;

pub struct WebPort {
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
}

impl WebPort {
    pub fn open(endpoint: &WebEndpoint) -> io::Result<WebPort> {
        let tls = endpoint.certificate.as_deref().zip(endpoint.key.as_deref()).map(read_identity).transpose()?;
        let on_loopback = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = match endpoint.listen {
            Some(address) => TcpListener::bind(address).map_err(about(address))?,
            None => on_loopback(WEB_PORT).or_else(|_| on_loopback(0))?,
        };
        listener.set_nonblocking(true)?;
        Ok(WebPort { listener, tls })
    }

    pub fn url(&self) -> io::Result<String> {
        let (address, scheme) = (self.listener.local_addr()?, if self.tls.is_some() { "https" } else { "http" });
        Ok(match address.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", nix::unistd::gethostname()?.to_string_lossy(), address.port()),
            false => format!("{scheme}://{address}"),
        })
    }

    /// It needs a `LocalSet`.
    pub async fn serve(self, answer: impl AsyncFn(Request) -> Response + 'static) -> io::Result<Infallible> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let (answer, seats) = (Rc::new(answer), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        loop {
            let seat = seats.clone().acquire_owned().await;
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    crate::serve::pause_after(error).await;
                    continue;
                }
            };
            let (answer, tls) = (answer.clone(), self.tls.clone());
            tokio::task::spawn_local(async move {
                let _seat = seat;
                stream.set_nodelay(true).ok();
                let Some(tls) = tls else { return converse(stream, answer).await };
                if let Ok(Ok(stream)) = timeout(PATIENCE, TlsAcceptor::from(tls).accept(stream)).await {
                    converse(stream, answer).await
                }
            });
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, answer: Rc<impl AsyncFn(Request) -> Response>) {
    let service = hyper::service::service_fn(move |request| {
        let answer = answer.clone();
        async move { Ok::<_, Infallible>(answer(request).await.map(Full::<Bytes>::from)) }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    timeout(LONGEST_CONNECTION, server.serve_connection(TokioIo::new(stream), service)).await.ok();
}

pub async fn read_body(request: Request, limit: usize) -> Result<Vec<u8>, (StatusCode, String)> {
    let too_long = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is longer than the limit of {limit} bytes"));
    if request.body().size_hint().lower() > limit as u64 {
        return Err(too_long());
    }
    match timeout(PATIENCE, Limited::new(request.into_body(), limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes().into()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_long()),
        _ => Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole".into())),
    }
}

fn about<E: std::fmt::Display>(subject: impl std::fmt::Display) -> impl Fn(E) -> io::Error {
    move |error| io::Error::other(format!("{subject}: {error}"))
}

fn read_identity((certificate, key): (&str, &str)) -> io::Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).map_err(about(certificate))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(about(key))?;
    let builder = ServerConfig::builder_with_provider(crate::tls::provider_for_others());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_no_client_auth();
    builder.with_single_cert(chain, secret).map(Arc::new).map_err(about(format!("{certificate} and {key}")))
}
