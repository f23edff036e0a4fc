use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Reply, retry, tls};

/// Why talking to a service failed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    #[serde(skip)]
    pub status: Option<StatusCode>,
    /// How long the server asked us to wait before trying again, cut to ten minutes.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// A refusal that an outage would explain as well as wrong credentials, so that it is worth
    /// asking again, but not for ever.
    #[serde(skip)]
    pub is_in_doubt: bool,
}

/// The classes that call for different repairs. `status --json` prints these names.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Dns,
    Connect,
    Tls,
    Timeout,
    Auth,
    /// Keystone lists no such endpoint.
    Catalog,
    /// Any other HTTP error.
    Status,
    /// A reply or a file that cannot be understood.
    Reply,
    TooLarge,
    /// Our own settings or policy are in the way.
    Settings,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None, is_in_doubt: false }
    }

    /// Names only the origin: a signed URL's path and query are secrets.
    pub fn about(url: &Url, kind: Kind, what: &str) -> Self {
        Self::new(kind, format!("{} {what}", url.origin().ascii_serialization()))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self.status {
            // Swift throttles with 498, and older services with a 413 that says when to come back.
            Some(status) => {
                status.is_server_error()
                    || matches!(status.as_u16(), 408 | 409 | 429 | 498)
                    || status == StatusCode::PAYLOAD_TOO_LARGE && self.retry_after.is_some()
            }
            None => self.kind != Kind::Settings,
        }
    }

    pub(super) fn of_status(reply: &Reply) -> Self {
        let status = reply.status;
        let error = match status.as_u16() {
            401 | 403 => reply.error(Kind::Auth, &format!("refused the credentials ({status})")),
            _ => reply.error(Kind::Status, &format!("answered {status}")),
        };
        Self { status: Some(status), retry_after: retry::asked_pause(reply), ..error }
    }

    pub(super) fn of_setup(error: reqwest::Error) -> Self {
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        Self::new(Kind::Tls, format!("failed to set up TLS: {cause}"))
    }

    pub(super) fn of_exchange(
        url: &Url,
        proxy: Option<&Url>,
        error: &(dyn std::error::Error + 'static),
    ) -> Self {
        let timed_out = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref().is_some_and(reqwest::Error::is_timeout)
        };
        // Only reqwest's own layer prints the URL.
        let root = causes(error).filter(|cause| !cause.is::<reqwest::Error>()).last();
        let root = root.map(ToString::to_string).unwrap_or_default();
        let (kind, what) = if causes(error).any(timed_out) {
            (Kind::Timeout, "did not answer in time".into())
        } else if let Some(refusal) = causes(error).find_map(|cause| cause.downcast_ref()) {
            (Kind::Tls, format!("failed the TLS handshake: {}", tls::cause_and_fix(refusal)))
        } else if causes(error).any(|cause| cause.to_string() == "dns error") {
            (Kind::Dns, format!("has no address in DNS: {root}"))
        } else {
            (Kind::Connect, format!("failed to connect or hung up: {root}"))
        };
        match proxy {
            Some(proxy) => Self::of_proxy(url, proxy, kind, &what),
            None => Self::about(url, kind, &what),
        }
    }

    pub(super) fn of_proxy(url: &Url, proxy: &Url, kind: Kind, what: &str) -> Self {
        let proxy = name_of_proxy(proxy);
        let what = match kind {
            Kind::Dns | Kind::Connect => format!(
                "was not reached: the proxy {proxy} {what}; mend that, or add the host to `no_proxy`"
            ),
            _ => format!("{what} (through the proxy {proxy})"),
        };
        Self::about(url, kind, &what)
    }
}

/// An origin has no password in it.
pub(super) fn name_of_proxy(proxy: &Url) -> String {
    proxy.origin().ascii_serialization()
}

/// The error and all beneath it. `io::Error` leaves the error that it wraps out of `source`.
fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| {
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => error.source(),
        }
    })
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
