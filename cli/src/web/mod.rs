//! The dashboard, its JSON API and the metrics. They run in the controller's process, on a thread of their own.
//!
//! A visitor's token is sent in a header and never in a cookie, so no other site or port can borrow it.

mod api;
mod files;
mod problem;
mod query;
mod submitting;
mod usage;

use std::io;

use drover_controller::Desk;
use drover_transport::web::{Request, Response, WebPort};
use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use problem::Problem;
pub use submitting::prepare;

const JSON: &str = "application/json";

/// Should a user's text ever reach a page as markup, it still runs nothing and loads nothing.
const GUARDS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn start(port: WebPort, desk: Desk) -> io::Result<()> {
    tracing::info!("the dashboard is at {}", port.url()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = move || {
        let serving = port.serve(async move |request| answer(&desk, request).await);
        let Err(error) = tokio::task::LocalSet::new().block_on(&runtime, serving);
        tracing::error!("the dashboard has stopped: {error}");
    };
    std::thread::Builder::new().name("web".into()).spawn(serve).map(drop)
}

async fn answer(desk: &Desk, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    let outcome = match (request.method(), path.strip_prefix("/api/v1/"), files::find(&path)) {
        (&Method::GET | &Method::HEAD, _, Some((kind, text))) => Ok(respond(StatusCode::OK, kind, text.into())),
        (&Method::GET, ..) if path == "/metrics" => metrics(desk, &request).await,
        (_, Some(route), _) => {
            api::answer(desk, route, request).await.map(|(status, body)| respond(status, JSON, format!("{body}\n")))
        }
        _ => Err(Problem::no_route()),
    };
    outcome.unwrap_or_else(Problem::into_response)
}

async fn metrics(desk: &Desk, request: &Request) -> Result<Response, Problem> {
    Ok(respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", desk.metrics(token_of(request)?).await?))
}

fn token_of(request: &Request) -> Result<&str, Problem> {
    let words = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let advice = "send `Authorization: Bearer TOKEN`, with a token from `drover web token`";
    token.ok_or_else(|| Problem(StatusCode::UNAUTHORIZED, advice.into()))
}

fn respond(status: StatusCode, kind: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let headers = GUARDS.into_iter().chain([(header::CONTENT_TYPE, kind)]).chain(challenge);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
