//! The HTTP proxy of a copy. It takes one request on each connection: `CONNECT` for an `https`
//! origin, or a plain request for an `http` one. Bodies are streamed, so their size has no limit.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;

use url::{Host, Position, Url};

use super::{CONNECT_TIMEOUT, PROXY, Shared, copy_to_end, relay};
use crate::capability::http::{Error, Origin, Refusal};
use crate::confine::namespaces::in_network;
use crate::policy::Changes;
use crate::text::clipped;

const HEAD_LIMIT: u64 = 64 << 10;
const HEADER_LIMIT: usize = 128;
/// Longer than any name in DNS, with its scheme and port.
const ORIGIN_LENGTH: usize = 300;
/// We write these ourselves, or they are meant for us. With its own `host`, a program could address
/// another site on the same server.
const NOT_FORWARDED: [&str; 7] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "proxy-connection",
    "proxy-authorization",
    "te",
];

struct Request {
    url: Url,
    /// `None` for `CONNECT`.
    forwarded: Option<(Vec<u8>, Body)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Body {
    Length(u64),
    Chunked,
}

/// A status, and words for whoever reads the program's output.
type Rejection = (&'static str, String);

pub(super) fn serve(shared: &Shared, mut inside: &TcpStream) -> io::Result<()> {
    let mut from = BufReader::new(inside);
    let malformed = ("400 Bad Request", "this is not a request that the proxy takes".into());
    let request = parse(&read_head(&mut from)?).ok_or(malformed);
    let opened =
        request.and_then(|request| Ok((connect(shared, &request.url)?, request.forwarded)));
    match opened {
        Ok((outside, None)) => {
            inside.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
            relay(inside, &outside, |to| copy_to_end(from, to))
        }
        Ok((outside, Some((head, body)))) => relay(inside, &outside, |mut to| {
            to.write_all(&head)?;
            forward_body(&mut from, to, body)?;
            // A second request has not been checked, so it is dropped. Its sender will try again.
            io::copy(&mut from, &mut io::sink())?;
            to.shutdown(std::net::Shutdown::Write)
        }),
        Err((status, why)) => {
            let text = format!("heatshield: {why}\n");
            let head =
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: text/plain");
            // The page ends a byte early. Without `--fail`, curl would take a whole one for the
            // server's, and the script would go on as if it had been answered.
            let length = text.len() + 1;
            copy_to_end(
                format!("{head}\r\nContent-Length: {length}\r\n\r\n{text}").as_bytes(),
                inside,
            )?;
            // Closing with a body unread would reset the connection, and the answer could be lost.
            io::copy(&mut from, &mut io::sink()).map(drop)
        }
    }
}

fn connect(shared: &Shared, url: &Url) -> Result<Arc<TcpStream>, Rejection> {
    let origin = clipped(&Origin::of(url).to_string(), ORIGIN_LENGTH);
    let failed = |cause: &dyn ToString| {
        ("502 Bad Gateway", format!("failed to reach {origin}: {}", cause.to_string()))
    };
    let reach = |to: &[SocketAddr]| shared.connect(to, CONNECT_TIMEOUT).map_err(|why| failed(&why));
    let literal = literal_addresses(url);
    let addresses = match shared.grant.http.addresses_of(url, CONNECT_TIMEOUT) {
        Ok(addresses) => addresses,
        Err(Error::Denied(Refusal::Http(lacking))) => {
            // Programs send every URL to the proxy, even one that they could reach without it.
            if let Some(granted) = literal.iter().find(|one| shared.grant.tcp.allows(**one)) {
                shared.reached(granted.to_string());
                return reach(&[*granted]);
            } else if let Ok(own) = connect_inside(shared, literal.clone()) {
                return Ok(own);
            }
            // A tenant means a server of its own, and the advice below would open the machine's.
            let is_own = literal.iter().any(|address| address.ip().is_loopback());
            if is_own && shared.grant.changes == Changes::Keep {
                return Err(failed(&"nothing listens there; servers end with their deployment"));
            }
            let refusal = Refusal::Http(clipped(&lacking, ORIGIN_LENGTH));
            let remedy = refusal.remedy(&shared.grant.http).line;
            let why = format!("policy does not let the hook {refusal}. This would: {remedy}");
            shared.refused(refusal);
            return Err(("403 Forbidden by heatshield's policy", why));
        }
        Err(_) => return Err(failed(&"it has no address in DNS")),
    };
    shared.reached(origin.clone());
    reach(&addresses)
}

/// Connects to a server that the run itself has started on its loopback.
fn connect_inside(shared: &Shared, mut addresses: Vec<SocketAddr>) -> io::Result<Arc<TcpStream>> {
    addresses.retain(|address| address.ip().is_loopback() && *address != PROXY.into());
    shared.track(in_network(shared.namespace.as_fd(), || TcpStream::connect(&addresses[..]))?)
}

/// What the URL names without DNS. A lookup would itself carry a name out of the copy.
fn literal_addresses(url: &Url) -> Vec<SocketAddr> {
    let port = url.port_or_known_default().unwrap_or_default();
    let machine = rustix::system::uname();
    let is_ours = |name: &str| machine.nodename().to_bytes().eq_ignore_ascii_case(name.as_bytes());
    match url.host() {
        Some(Host::Ipv4(ip)) => vec![(ip, port).into()],
        Some(Host::Ipv6(ip)) => vec![(ip, port).into()],
        Some(Host::Domain(name)) if name == "localhost" || is_ours(name) => {
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
        }
        _ => Vec::new(),
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut from) = (Vec::new(), from.take(HEAD_LIMIT));
    while !head.ends_with(b"\n\r\n")
        && !head.ends_with(b"\n\n")
        && from.read_until(b'\n', &mut head)? > 0
    {}
    Ok(head)
}

fn parse(head: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; HEADER_LIMIT];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok().filter(httparse::Status::is_complete)?;
    let (method, target, version) = (request.method?, request.path?, request.version?);
    if method == "CONNECT" {
        return Some(Request {
            url: Url::parse(&format!("https://{target}")).ok()?,
            forwarded: None,
        });
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
    let (path, host) = (
        &url[Position::BeforePath..Position::AfterQuery],
        &url[Position::BeforeHost..Position::AfterPort],
    );
    let mut head =
        format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\nConnection: close\r\n")
            .into_bytes();
    let mut body = None;
    for httparse::Header { name, value } in request.headers.iter() {
        let length = match name.to_ascii_lowercase().as_str() {
            name if NOT_FORWARDED.contains(&name) => continue,
            "content-length" => Some(Body::Length(str::from_utf8(value).ok()?.parse().ok()?)),
            "transfer-encoding" => {
                Some(value.eq_ignore_ascii_case(b"chunked").then_some(Body::Chunked)?)
            }
            _ => None,
        };
        // With two lengths, the server might find a second request where we see a body.
        if length.is_some() && std::mem::replace(&mut body, length).is_some() {
            return None;
        }
        head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    Some(Request { url, forwarded: Some((head, body.unwrap_or(Body::Length(0)))) })
}

fn forward_body(from: &mut impl BufRead, mut to: impl Write, body: Body) -> io::Result<()> {
    if let Body::Length(length) = body {
        return io::copy(&mut from.take(length), &mut to).map(drop);
    }
    loop {
        let mut line = Vec::new();
        from.take(HEAD_LIMIT).read_until(b'\n', &mut line)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(ErrorKind::InvalidData.into());
        };
        write!(to, "{size:x}\r\n")?;
        io::copy(&mut from.take(size), &mut to)?;
        to.write_all(b"\r\n")?;
        if size == 0 {
            return Ok(());
        }
        from.read_exact(&mut [0; 2])?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_to_the_host_of_its_url_and_ends_the_connection() {
        let sent = "POST http://u:p@a.example:81/x?y HTTP/1.1\r\nHost: b\r\nProxy-Connection: k\r\n\
                    Content-Length: 2\r\n\r\n";
        let (head, body) = parse(sent.as_bytes()).unwrap().forwarded.unwrap();
        let expected = "POST /x?y HTTP/1.1\r\nHost: a.example:81\r\nConnection: close\r\n\
                        Content-Length: 2\r\n\r\n";
        assert_eq!((str::from_utf8(&head), body), (Ok(expected), Body::Length(2)));
    }

    #[test]
    fn a_request_that_could_be_read_in_two_ways_is_refused() {
        for sent in [
            "GET /x HTTP/1.1\r\n\r\n",
            "GET https://a/ HTTP/1.1\r\n\r\n",
            "GET http://a/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
            "GET http://a/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            "GET http://a/ HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
            "GET http://a/ HTTP/1.1\r\nUnfinished: ",
        ] {
            assert!(parse(sent.as_bytes()).is_none(), "{sent:?}");
        }
    }

    #[test]
    fn a_body_ends_where_it_says() {
        for (sent, body, expected) in [
            ("abGET", Body::Length(2), "ab"),
            ("2;x=y\r\nab\r\n0\r\n\r\nGET", Body::Chunked, "2\r\nab\r\n0\r\n\r\n"),
        ] {
            let mut forwarded = Vec::new();
            forward_body(&mut sent.as_bytes(), &mut forwarded, body).unwrap();
            assert_eq!(forwarded, expected.as_bytes());
        }
    }
}
