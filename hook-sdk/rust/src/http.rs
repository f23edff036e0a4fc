//! HTTP requests, to the origins that the hook's policy lists under `http`.
//!
//! ```
//! use heatshield_hook::http::{self, Request, Response};
//!
//! // Natively, nothing is sent: a test says what the server answers.
//! http::respond_with(|request| Ok(Response::new(200, request.body.clone())));
//!
//! let reply = Request::post("https://api.example.org/echo").json(&[1, 2])?.send()?.ok()?;
//! assert_eq!(reply.json::<Vec<u8>>()?, [1, 2]);
//! # Ok::<(), heatshield_hook::Error>(())
//! ```

use std::fmt::{self, Display};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Result, bail};

#[cfg(not(target_family = "wasm"))]
#[path = "host/native_http.rs"]
mod host;
#[cfg(target_family = "wasm")]
#[path = "host/wasm_http.rs"]
mod host;

#[cfg(not(target_family = "wasm"))]
pub use host::respond_with;

/// A request. Bodies are at most 16 MiB either way, and a redirect is returned, not followed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// Starts with `http://` or `https://`. Percent-encode what you put in its path or query.
    pub url: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
    /// For the whole exchange. The host's default is 60 seconds.
    pub timeout: Option<Duration>,
}

/// A server's answer, whatever its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// All of it.
    pub body: Vec<u8>,
}

/// Why a request got no answer. None holds the URL, which may be signed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SendError {
    /// Policy does not grant this origin.
    Denied,
    /// The name is unknown, or nothing listens there.
    Unreachable,
    /// It outlasted [`Request::timeout`].
    TimedOut,
    /// Anything else, such as a bad URL or certificate.
    Failed(String),
}

/// Sends a `GET`.
pub fn get(url: impl Into<String>) -> Result<Response, SendError> {
    Request::get(url).send()
}

impl Request {
    /// A request with any method.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (method, url) = (method.into(), url.into());
        Self { method, url, headers: Vec::new(), body: Vec::new(), timeout: None }
    }

    /// A `GET`.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A `POST`.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the body to JSON, and says so in `Content-Type`.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("Content-Type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Gives up after this long.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Sends it and waits for the whole answer.
    pub fn send(&self) -> Result<Response, SendError> {
        host::send(self)
    }
}

impl Response {
    /// An answer without headers, for tests.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// Fails unless the status is 2xx.
    pub fn ok(self) -> Result<Self> {
        if !(200..300).contains(&self.status) {
            bail!("the server answered with status {}", self.status);
        }
        Ok(self)
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(field, _)| field.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The body as text, with bad UTF-8 replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).context("the answer is not the expected JSON")
    }
}

impl Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Denied => "policy does not let the hook reach the server",
            Self::Unreachable => "the server cannot be reached",
            Self::TimedOut => "the server did not answer in time",
            Self::Failed(why) => why,
        })
    }
}

impl std::error::Error for SendError {}
