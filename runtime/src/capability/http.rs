//! `http`: requests to the origins that policy names. A worker has no sockets, so the pass sends them.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{Capability, Remedy, listed, toml_line};
use crate::http::{self, Client, Kind};
use crate::paths::Paths;

/// The largest body, either way.
pub const BODY_LIMIT: usize = 16 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// These headers would let a hook address another site on the same server, or split its request.
const RESERVED_HEADERS: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

/// The origins that a hook may reach.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Origins(pub Vec<Origin>);

#[derive(Debug, Deserialize, Serialize)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Error {
    /// The hook learns only that it was refused. The pass keeps the reason for the audit record.
    Denied(Refusal),
    Dns,
    Connect,
    Tls,
    Timeout,
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Http(String),
}

/// A request that the grant allows, with the only addresses that it may go to.
pub struct Approved {
    request: http::Request,
    addresses: Vec<SocketAddr>,
}

impl Origins {
    /// The origins that both lists allow.
    pub fn common_with(&self, other: &Self) -> Self {
        let within = |narrow: &Self, wide: &Self| {
            let is_covered = |origin: &&Origin| wide.0.iter().any(|one| one.covers(origin));
            Vec::from_iter(narrow.0.iter().filter(is_covered).cloned())
        };
        let mut common = within(self, other);
        common.extend(within(other, self).into_iter().filter(|origin| !self.0.contains(origin)));
        Self(common)
    }

    /// The only addresses at which `url` may be reached. The name is looked up once, so that it
    /// cannot change between check and use.
    pub fn addresses_of(&self, url: &Url, timeout: Duration) -> Result<Vec<SocketAddr>, Error> {
        let denied = |origin: Origin| Error::Denied(Refusal::Http(origin.to_string()));
        if !self.0.iter().any(|granted| granted.covers(&Origin::of(url))) {
            return Err(denied(Origin::of(url)));
        }
        let found = http::resolve(url, timeout).map_err(|_| Error::Dns)?;
        let (addresses, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|address| {
            is_public(address.ip()) || self.0.contains(&Origin::of_address(url, *address))
        });
        match (&addresses[..], &others[..]) {
            ([], [first, ..]) => Err(denied(Origin::of_address(url, *first))),
            _ => Ok(addresses),
        }
    }

    pub fn check(&self, asked: Request) -> Result<Approved, Error> {
        let (Ok(url), Ok(method)) = (Url::parse(&asked.url), asked.method.parse()) else {
            return Err(Error::Other("the request has a bad URL or method".into()));
        };
        let timeout = asked.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let addresses = self.addresses_of(&url, timeout)?;
        let mut headers = asked.headers;
        headers.retain(|(name, _)| !RESERVED_HEADERS.contains(&name.to_lowercase().as_str()));
        let request = http::Request {
            headers,
            body: asked.body,
            size_limit: BODY_LIMIT as u64,
            ..http::Request::new(method, url).timeout(timeout)
        };
        Ok(Approved { request, addresses })
    }
}

impl Approved {
    pub fn origin(&self) -> Origin {
        Origin::of(&self.request.url)
    }

    /// A redirect goes back to the hook, so following it is a new request with a new check.
    pub fn send(&self, client: &Client) -> Result<Reply, Error> {
        let reply = client.send_to(&self.addresses, &self.request);
        let reply = reply.map_err(|error| match error.kind {
            Kind::Connect => Error::Connect,
            Kind::Tls => Error::Tls,
            Kind::Timeout => Error::Timeout,
            _ => Error::Other(error.message),
        })?;
        let headers = reply.headers.iter();
        let headers = headers.map(|(name, value)| (name.to_string(), value.as_bytes().into()));
        Ok(Reply { status: reply.status.as_u16(), headers: headers.collect(), body: reply.body })
    }
}

impl Capability for Origins {
    fn policy_lines(&self, _: &Paths) -> Vec<String> {
        Vec::from_iter((!self.0.is_empty()).then(|| toml_line("http", &self.0)))
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        vec![("http", listed(&self.0, "none"))]
    }
}

impl Refusal {
    pub fn remedy(&self, granted: &Origins) -> Remedy {
        let Self::Http(origin) = self;
        Remedy::adding("http", &granted.0, origin)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Http(origin) = self;
        write!(f, "reach {origin:?}")
    }
}

/// A scheme, a host and a port. In a grant, the host `*.NAME` stands for every name below NAME.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Origin(url::Origin);

impl Origin {
    pub fn of(url: &Url) -> Self {
        Self(url.origin())
    }

    fn covers(&self, asked: &Self) -> bool {
        use url::Origin::Tuple;
        match (&self.0, &asked.0) {
            (Tuple(scheme, Host::Domain(pattern), port), Tuple(to, Host::Domain(name), at))
                if pattern.starts_with("*.") =>
            {
                let labels = name.strip_suffix(&pattern[1..]).unwrap_or_default();
                (scheme, port) == (to, at) && !labels.is_empty()
            }
            _ => self == asked,
        }
    }

    /// The origin that reaches `address` with the scheme of `url`.
    pub fn of_address(url: &Url, address: SocketAddr) -> Self {
        let host = match address.ip().to_canonical() {
            IpAddr::V4(ip) => Host::Ipv4(ip),
            IpAddr::V6(ip) => Host::Ipv6(ip),
        };
        Self(url::Origin::Tuple(url.scheme().into(), host, address.port()))
    }
}

impl TryFrom<String> for Origin {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let form = || {
            format!(
                "{text:?} must be a scheme, a host and perhaps a port, such as \"https://api.example.org\""
            )
        };
        let url = Url::parse(&text).with_context(form)?;
        let bare = url.as_str() == format!("{}/", Self::of(&url));
        ensure!(bare && matches!(url.scheme(), "http" | "https"), form());
        let host = url.host_str().unwrap_or_default();
        let name = host.strip_prefix("*.").unwrap_or(host);
        ensure!(
            !name.is_empty() && !name.contains('*'),
            "{text:?} may have `*` only as its first label, as in \"https://*.example.org\""
        );
        Ok(Self::of(&url))
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.ascii_serialization())
    }
}

/// Whether the URL plainly names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether an address is on the internet at large, going by IANA's special-purpose registries.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 224.., ..]            // this network, multicast, reserved
        | [100, 64..=127, ..]      // carrier-grade NAT
        | [192, 0, 0, _]           // protocol assignments
        | [192, 88, 99, _]         // 6to4 relays
        | [198, 18..=19, ..] // benchmarking
    );
    let local = address.is_private() || address.is_loopback() || address.is_link_local();
    !(special || local || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4((address.to_bits() as u32).into()),
        // Protocol assignments with Teredo, documentation, and 6to4.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_ranges_are_not_public() {
        let special = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.2 169.254.169.254 172.31.0.1 \
            192.0.0.192 192.168.1.1 198.18.0.1 203.0.113.9 224.0.0.1 255.255.255.255 :: ::1 \
            ::127.0.0.1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2001::1 \
            2001:db8::1 2002:7f00:1:: fd00:ec2::254 fe80::a9fe:a9fe fec0::1 ff02::1";
        for address in special.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.1.1.1", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::101:101"]
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn an_origin_has_no_path_or_user_and_a_wildcard_only_in_front() {
        let origin = |text: &str| Origin::try_from(text.to_owned());
        assert_eq!(origin("https://A.example:443/").unwrap(), origin("https://a.example").unwrap());
        for text in [
            "a.example",
            "https://a.example/v1",
            "https://u@a.example",
            "https://*",
            "https://*.",
            "https://a*.example",
            "https://a.*.example",
            "ftp://a",
        ] {
            assert!(origin(text).is_err(), "{text}");
        }
        let pattern = origin("https://*.a.example").unwrap();
        for (text, is_covered) in [
            ("https://b.a.example", true),
            ("https://c.b.a.example", true),
            ("https://a.example", false),
            ("https://ba.example", false),
            ("https://b.a.example.org", false),
            ("https://b.a.example:444", false),
            ("http://b.a.example:443", false),
        ] {
            assert_eq!(pattern.covers(&origin(text).unwrap()), is_covered, "{text}");
        }
    }
}
