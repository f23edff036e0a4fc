//! Which redirects are followed, and what a request takes along to the next server.

use std::time::Instant;

use url::Url;

use super::{Error, Kind, Reply, Request, Result};

/// As many as Python's requests follows.
const LIMIT: usize = 30;

/// Policy's `signal_hosts`, as a function that says why a URL is outside them.
pub type HostCheck<'a> = &'a dyn Fn(&Url) -> anyhow::Result<()>;

/// Where a redirect may take a request that carries a result or credentials.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// The server that was asked, or HTTPS on its host. Polls go no further.
    SameServer,
    /// The server that was asked, and those that `signal_hosts` allows.
    SignalHosts(HostCheck<'a>),
}

impl Reach<'_> {
    /// An error unless the request may go on from the server that sent `reply` to `next`.
    pub(super) fn check(self, reply: &Reply, next: &Url) -> Result<()> {
        let from = &reply.url;
        let refuse = |kind: Kind, reason: &str| {
            let what =
                format!("redirects to {}, but {reason}", next.origin().ascii_serialization());
            // With the status, the error counts as lasting: asking again would not help.
            Err(Error { status: Some(reply.status), ..reply.error(kind, &what) })
        };
        if next.origin() == from.origin() {
            return Ok(());
        }
        if from.scheme() == "https" && next.scheme() != "https" {
            let reason = "results and credentials never go from https to http; have that server, \
                          or the proxy before it, redirect to https";
            return refuse(Kind::Status, reason);
        }
        match self {
            Self::SameServer if is_upgrade(from, next) => Ok(()),
            Self::SameServer => refuse(
                Kind::Status,
                "a poll's credentials stay with the server that was asked; put the new address in \
                 `auth_url` or in Keystone's catalog",
            ),
            Self::SignalHosts(check) => {
                check(next).or_else(|refusal| refuse(Kind::Settings, &refusal.to_string()))
            }
        }
    }
}

/// Sends with `send` until the reply is no redirect, all within the first request's timeout.
pub fn follow(first: &Request, send: impl FnMut(&Request) -> Result<Reply>) -> Result<Reply> {
    follow_checked(first, send, |_, _| Ok(()))
}

/// Like [`follow`], but `check` sees each redirect and its target first, and may refuse it.
pub(super) fn follow_checked(
    first: &Request,
    mut send: impl FnMut(&Request) -> Result<Reply>,
    check: impl Fn(&Reply, &Url) -> Result<()>,
) -> Result<Reply> {
    let started = Instant::now();
    let mut request = first.clone();
    for _ in 0..=LIMIT {
        let reply = send(&request)?;
        let Some(next) = target(&reply)? else {
            return Ok(reply);
        };
        check(&reply, &next)?;
        move_to(&mut request, next);
        request.timeout = first.timeout.checked_sub(started.elapsed()).ok_or_else(|| {
            Error::about(&first.url, Kind::Timeout, "and its redirects did not answer in time")
        })?;
    }
    Err(Error::about(&first.url, Kind::Reply, &format!("redirects more than {LIMIT} times")))
}

/// Where a reply sends us, if it is a redirect. A 304 or a 201 may have a `Location` too.
fn target(reply: &Reply) -> Result<Option<Url>> {
    let is_redirect = matches!(reply.status.as_u16(), 301 | 302 | 303 | 307 | 308);
    let Some(location) = reply.headers.get("Location").filter(|_| is_redirect) else {
        return Ok(None);
    };
    // Servers put unescaped UTF-8 here, which `Reply::header` would not return.
    match reply.url.join(&String::from_utf8_lossy(location.as_bytes())) {
        Ok(next) if matches!(next.scheme(), "http" | "https") => Ok(Some(next)),
        _ => Err(reply.invalid("a redirect to something that is no http or https URL")),
    }
}

/// Authorization, in a header or in the URL, stays with the server that it was meant for.
fn move_to(request: &mut Request, mut next: Url) {
    let from = &request.url;
    let default_ports = from.port().is_none() && next.port().is_none();
    let same_server = next.origin() == from.origin() || is_upgrade(from, &next) && default_ports;
    if !same_server {
        request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("Authorization"));
    } else if next.username().is_empty() {
        // These fail only for a URL without a host, and an HTTP URL has one.
        let _ = next.set_username(from.username());
        let _ = next.set_password(from.password());
    }
    request.url = next;
}

fn is_upgrade(from: &Url, next: &Url) -> bool {
    next.host() == from.host() && (from.scheme(), next.scheme()) == ("http", "https")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::{Method, StatusCode};

    #[test]
    fn https_on_the_same_host_gets_a_poll_and_on_the_usual_ports_its_password() {
        for (from, next, is_polled, has_password) in [
            ("http://me:pw@heat.test", "https://heat.test", true, true),
            ("http://me:pw@heat.test", "https://heat.test:8443", true, false),
            ("http://me:pw@heat.test:8004", "https://heat.test", true, false),
            ("http://me:pw@heat.test", "https://other.test", false, false),
            ("https://me:pw@heat.test", "https://heat.test:8443", false, false),
        ] {
            let (url, next): (Url, Url) = (from.parse().unwrap(), next.parse().unwrap());
            let mut request = Request::new(Method::GET, url.clone()).header("authorization", "a");
            let (status, headers) = (StatusCode::FOUND, Default::default());
            let reply = Reply { status, headers, body: Vec::new(), url, proxy: None };
            assert_eq!(Reach::SameServer.check(&reply, &next).is_ok(), is_polled, "{from} {next}");
            move_to(&mut request, next);
            let kept = [request.url.password().is_some(), !request.headers.is_empty()];
            assert_eq!(kept, [has_password; 2], "{from} {}", request.url);
        }
    }
}
