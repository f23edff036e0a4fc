//! A hook's HTTP requests. A redirect goes back to the hook, so following it is a new request.

use std::time::Duration;

use url::Url;

use crate::http::{self, Client, Kind, Request};
use crate::policy::{Grant, Origin, Refusal, is_public};
use crate::worker::BODY_LIMIT;
use crate::worker::protocol::{HttpError, HttpReply, HttpRequest};

const TIMEOUT: Duration = Duration::from_secs(60);

/// These would let a hook address another site on the same server, or split its request in two.
const OURS_TO_SET: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

pub fn relay(
    client: &Client,
    grant: &Grant,
    asked: HttpRequest,
    time_left: Option<Duration>,
    called: impl FnOnce(String),
) -> Result<Result<HttpReply, HttpError>, Refusal> {
    let (Ok(url), Ok(method)) = (Url::parse(&asked.url), asked.method.parse()) else {
        return Ok(Err(HttpError::Other("the request has a bad URL or method".into())));
    };
    let origin = Origin::of(&url);
    if !grant.http.contains(&origin) {
        return Err(Refusal::Http(origin.to_string()));
    }
    let asked_timeout = asked.timeout_ms.map(Duration::from_millis);
    let timeout = asked_timeout.unwrap_or(TIMEOUT).min(time_left.unwrap_or(Duration::MAX));

    // Looked up once and then pinned, so that the name cannot change between check and use.
    let Ok(found) = http::resolve(&url, timeout) else {
        return Ok(Err(HttpError::Dns));
    };
    let (allowed, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|address| {
        is_public(address.ip()) || grant.http.contains(&Origin::of_address(&url, *address))
    });
    if let ([], [first, ..]) = (&allowed[..], &others[..]) {
        return Err(Refusal::Http(Origin::of_address(&url, *first).to_string()));
    }

    called(origin.to_string());
    let mut headers = asked.headers;
    headers.retain(|(name, _)| !OURS_TO_SET.contains(&name.to_lowercase().as_str()));
    let size_limit = BODY_LIMIT as u64;
    let request = Request { method, url, headers, body: asked.body, timeout, size_limit };
    Ok(client.send_to(&allowed, &request).map(translate).map_err(|error| match error.kind {
        Kind::Connect => HttpError::Connect,
        Kind::Tls => HttpError::Tls,
        Kind::Timeout => HttpError::Timeout,
        _ => HttpError::Other(error.message),
    }))
}

fn translate(reply: http::Reply) -> HttpReply {
    let headers = reply.headers.iter();
    HttpReply {
        status: reply.status.as_u16(),
        headers: headers.map(|(name, value)| (name.to_string(), value.as_bytes().into())).collect(),
        body: reply.body,
    }
}
