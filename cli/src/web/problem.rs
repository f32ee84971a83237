//! How a request fails: with the status that fits, and the words that a command would print.

use drover_model::Refusal;
use drover_transport::web::Response;
use http::StatusCode;
use serde_json::json;
use tonic::{Code, Status};

use crate::client::CallError;

pub struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn bad(why: impl ToString) -> Problem {
        Problem(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub fn no_route() -> Problem {
        Problem(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them".into())
    }

    pub fn into_response(self) -> Response {
        super::respond(self.0, super::JSON, format!("{}\n", json!({ "error": self.1 })))
    }
}

impl From<Status> for Problem {
    fn from(status: Status) -> Problem {
        let code = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Problem(code, status.message().into())
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Problem {
        drover_proto::refused(refusal).into()
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Problem {
        match error {
            CallError::Refused(status) => status.into(),
            other => Problem(StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
        }
    }
}

impl From<(StatusCode, String)> for Problem {
    fn from((code, why): (StatusCode, String)) -> Problem {
        Problem(code, why)
    }
}
