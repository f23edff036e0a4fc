//! The one HTTP client. Every request has a deadline and a size limit, and no error holds a query.

mod ca_files;
mod encoding;
mod error;
mod proxy;
mod redirect;
mod retry;
mod tls;

use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use reqwest::blocking::ClientBuilder;
use reqwest::header::HeaderMap;
pub use reqwest::{Method, StatusCode};
use serde_json::Value;
use url::Url;

pub use error::{Error, Kind};
pub use redirect::{HostCheck, Reach, follow};
pub use retry::{Backoff, jittered};

use crate::mutex::locked;
use crate::{files, paths};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Cheap to clone, and keeps its connections.
#[derive(Clone, Default)]
pub struct Client {
    ca_files: Vec<PathBuf>,
    /// Made on first use, for `http` and for `https`: loading the system's CAs is slow.
    made: Arc<[Mutex<Option<reqwest::blocking::Client>>; 2]>,
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    /// For all of it, from looking up the name to the last byte after the last redirect.
    pub timeout: Duration,
    pub size_limit: u64,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub url: Url,
    /// The proxy that may have answered in the server's place, as it can unless the URL is `https`.
    proxy: Option<Url>,
}

/// Parses an `http` or `https` URL, which `what` names in the error.
pub fn parse_url(what: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::new(Kind::Settings, format!("{what} is not an http or https URL")))
}

/// `base` with more path segments, each encoded.
pub fn below<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: Vec::new(),
            body: Vec::new(),
            timeout: Duration::from_secs(20),
            size_limit: files::DOCUMENT_LIMIT,
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn json(mut self, text: impl Into<Vec<u8>>) -> Self {
        self.body = text.into();
        self.header("Content-Type", "application/json")
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

impl Client {
    /// Trusts the system's CAs, those in `ca_files`, and those that Python's requests is told to.
    pub fn new(mut ca_files: Vec<PathBuf>) -> Self {
        // This one is set for other programs, which may need it only later.
        let for_curl = paths::from_env("CURL_CA_BUNDLE").filter(|path| path.exists());
        ca_files.extend(paths::from_env("REQUESTS_CA_BUNDLE").or(for_curl));
        Self { ca_files, made: Arc::default() }
    }

    /// One exchange, through the environment's proxy if it names one. Any status is a reply.
    pub fn send(&self, request: &Request) -> Result<Reply> {
        let proxy = proxy::for_url(&request.url)?;
        let is_proxy_secure = proxy.as_ref().is_some_and(|proxy| proxy.scheme() == "https");
        let scheme = if is_proxy_secure { "https" } else { request.url.scheme() };
        let sent = exchange(&self.shared(scheme)?, request, proxy.as_ref());
        // A CA may be installed after we have started, so the next request reads them again.
        if sent.as_ref().is_err_and(|error| error.kind == Kind::Tls) {
            *self.made_for(scheme) = None;
        }
        sent
    }

    /// Does now what would slow the first request, short of loading CAs.
    pub fn warm_up(&self) {
        let _ = self.shared("http");
    }

    fn made_for(&self, scheme: &str) -> MutexGuard<'_, Option<reqwest::blocking::Client>> {
        locked(&self.made[usize::from(scheme == "https")])
    }

    fn shared(&self, scheme: &str) -> Result<reqwest::blocking::Client> {
        let mut made = self.made_for(scheme);
        if let Some(client) = &*made {
            return Ok(client.clone());
        }
        let proxy = reqwest::Proxy::custom(|url| proxy::for_url(url).ok().flatten());
        let client = self.builder(scheme)?.proxy(proxy).build().map_err(Error::of_setup)?;
        Ok(made.insert(client).clone())
    }

    /// Like [`send`](Self::send), but straight to addresses that the caller has vetted.
    pub fn send_to(&self, addresses: &[SocketAddr], request: &Request) -> Result<Reply> {
        let host = request.url.host_str().unwrap_or_default();
        let builder =
            self.builder(request.url.scheme())?.no_proxy().resolve_to_addrs(host, addresses);
        exchange(&builder.build().map_err(Error::of_setup)?, request, None)
    }

    /// Fetches a document, following redirects. Only for requests without a body or a token.
    pub fn follow(&self, request: &Request) -> Result<Reply> {
        follow(request, |request| self.send(request))?.decoded(request.size_limit)
    }

    /// Calls an OpenStack API with credentials. As in OpenStack's own clients, any redirect
    /// repeats the whole request, but here only within `reach`.
    pub fn call_api(&self, request: &Request, reach: Reach<'_>) -> Result<Reply> {
        let check = |reply: &Reply, next: &Url| reach.check(reply, next);
        redirect::follow_checked(request, |request| self.send(request), check)?
            .decoded(request.size_limit)
    }

    /// Sends a result to a signed URL, and on through a 307 or 308 within `signal_hosts`. Any
    /// other redirect asks for a request without the body, which Heat would read as success.
    pub fn send_result(&self, request: &Request, hosts: HostCheck<'_>) -> Result<()> {
        let check = |reply: &Reply, next: &Url| match reply.status.as_u16() {
            307 | 308 => Reach::SignalHosts(hosts).check(reply, next),
            _ => Err(Error::of_status(reply)),
        };
        redirect::follow_checked(request, |request| self.send(request), check)?.ok().map(drop)
    }

    fn builder(&self, scheme: &str) -> Result<ClientBuilder> {
        let _ = tls::provider().install_default();
        let builder = ClientBuilder::new()
            .redirect(reqwest::redirect::Policy::none())
            // Old proxies write such headers, and the Python agent takes their replies.
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .user_agent(concat!("heatshield/", env!("CARGO_PKG_VERSION")));
        if scheme != "https" {
            return Ok(builder.tls_certs_only([]));
        }
        Ok(builder.tls_backend_preconfigured(tls::config(&self.ca_files)?))
    }
}

/// `proxy` is the one that `client` goes through, for the sake of errors.
fn exchange(
    client: &reqwest::blocking::Client,
    request: &Request,
    proxy: Option<&Url>,
) -> Result<Reply> {
    let url = &request.url;
    let mut builder = client.request(request.method.clone(), url.clone()).timeout(request.timeout);
    for (name, value) in &request.headers {
        builder = builder.header(name, value.as_slice());
    }
    if !request.body.is_empty() {
        builder = builder.body(request.body.clone());
    }
    let response = builder.send().map_err(|error| Error::of_exchange(url, proxy, &error))?;
    let (status, headers) = (response.status(), response.headers().clone());
    if let (Some(proxy), StatusCode::PROXY_AUTHENTICATION_REQUIRED) = (proxy, status) {
        return Err(Error::of_proxy(url, proxy, Kind::Connect, &format!("answered {status}")));
    }
    let mut body = Vec::new();
    let read = response.take(request.size_limit.saturating_add(1)).read_to_end(&mut body);
    read.map_err(|error| Error::of_exchange(url, proxy, &error))?;
    let proxy = proxy.filter(|_| url.scheme() == "http").cloned();
    let reply = Reply { status, headers, body, url: url.clone(), proxy };
    if reply.body.len() as u64 > request.size_limit {
        let excess = format!("sent more than the limit of {} bytes", request.size_limit);
        return Err(reply.error(Kind::TooLarge, &excess));
    }
    Ok(reply)
}

impl Reply {
    /// An error unless the status is a success.
    pub fn ok(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(Error::of_status(&self)) }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body of a reply that has been [`decoded`](Self::decoded).
    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body)
            .map_err(|error| self.invalid(&format!("bad JSON: {error}")))
    }

    /// The error for a reply that holds `what` instead of what was expected.
    pub fn invalid(&self, what: &str) -> Error {
        self.error(Kind::Reply, &format!("sent {what}"))
    }

    /// An error that says `what` the server did, unless it was the proxy.
    pub fn error(&self, kind: Kind, what: &str) -> Error {
        let Some(proxy) = self.proxy.as_ref().map(error::name_of_proxy) else {
            return Error::about(&self.url, kind, what);
        };
        let what = format!("{what} (through the proxy {proxy}, which may have answered for it)");
        Error::about(&self.url, kind, &what)
    }
}

/// Whether [`Client::send`] would go through a proxy.
pub fn is_proxied(url: &Url) -> bool {
    proxy::for_url(url).is_ok_and(|proxy| proxy.is_some())
}

/// The addresses of a URL's host, IPv4 first.
pub fn resolve(url: &Url, timeout: Duration) -> Result<Vec<SocketAddr>> {
    // The system's resolver has no deadline, so it gets a thread that can be left behind.
    let (answer, answered) = std::sync::mpsc::channel();
    let asked = url.clone();
    std::thread::spawn(move || answer.send(asked.socket_addrs(|| None)));
    match answered.recv_timeout(timeout) {
        Ok(Ok(mut addresses)) if !addresses.is_empty() => {
            addresses.sort();
            Ok(addresses)
        }
        _ => Err(Error::about(url, Kind::Dns, "has no address in DNS")),
    }
}
