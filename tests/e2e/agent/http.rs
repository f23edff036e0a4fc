//! Replies that HTTP allows and the Python agent takes, and those that must not pass for whole.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::{keystone, login};
use crate::support::*;

const DOCUMENT: &[u8] = r#"{"word": "café"}"#.as_bytes();

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    read_all(GzEncoder::new(bytes, Compression::default()))
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    read_all(ZlibEncoder::new(bytes, Compression::default()))
}

/// A server that answers one request with exactly these bytes, and hangs up.
fn replying(head: &str, body: &[u8]) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let reply = [head.as_bytes(), b"\r\n\r\n", body].concat();
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        let _ = client.write_all(&reply);
    });
    url
}

fn with_header(header: &str, body: &[u8]) -> String {
    replying(&format!("HTTP/1.1 200 OK\r\n{header}\r\nContent-Length: {}", body.len()), body)
}

/// The `word` that one round collects from a source, or else its error.
fn collected(node: &Node, source: &str) -> Result<String, Value> {
    node.agent_once();
    let error = node.status()["sources"][0]["error"].clone();
    if !error.is_null() {
        return Err(error);
    }
    let cached = node.read(&format!("var/lib/os-collect-config/{source}.json"));
    Ok(serde_json::from_str::<Value>(&cached).unwrap()["word"].as_str().unwrap().into())
}

fn polled(url: &str) -> Result<String, Value> {
    let node = Node::new();
    node.poll(url);
    collected(&node, "request")
}

#[track_caller]
fn assert_fails(url: &str, kind: &str, cause: &str) {
    let error = polled(url).unwrap_err();
    assert_eq!(error["kind"], kind, "{error}");
    assert_contains(error["message"].as_str().unwrap(), cause);
}

#[test]
fn metadata_is_read_in_any_content_encoding_and_charset() {
    let utf16 = "\u{feff}{\"word\": \"café\"}".encode_utf16().flat_map(u16::to_le_bytes);
    for (header, body) in [
        ("Content-Encoding: gzip", gzip(DOCUMENT)),
        ("Content-Encoding: X-GZIP", [gzip(&DOCUMENT[..5]), gzip(&DOCUMENT[5..])].concat()),
        ("Content-Encoding: deflate", zlib(DOCUMENT)),
        ("Content-Encoding: deflate", read_all(DeflateEncoder::new(DOCUMENT, Compression::best()))),
        ("Content-Encoding: deflate, gzip", gzip(&zlib(DOCUMENT))),
        ("Content-Encoding: gzip", gzip(&["\u{feff}".as_bytes(), DOCUMENT].concat())),
        ("Content-Encoding: utf-8", DOCUMENT.into()),
        ("Content-Type: text/plain", DOCUMENT.into()),
        ("Content-Type: text/plain; Charset=\"ISO-8859-1\"", b"{\"word\": \"caf\xe9\"}".into()),
        ("Content-Type: application/json", utf16.collect()),
    ] {
        assert_eq!(polled(&with_header(header, &body)), Ok("café".into()), "{header}");
    }
}

#[test]
fn metadata_is_read_however_the_reply_is_framed() {
    let chunks = "4;note=1\r\n{\"wo\r\nD\r\nrd\": \"café\"}\r\n0\r\nTrailer: 1\r\n\r\n";
    for (head, body) in [
        ("HTTP/1.0 200 OK", DOCUMENT),
        ("HTTP/1.1 200", DOCUMENT),
        ("HTTP/1.1 203 Copied\nServer: bare line feeds", DOCUMENT),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked", chunks.as_bytes()),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK", DOCUMENT),
        ("HTTP/1.1 200 OK\r\nX-Folded: one\r\n two", DOCUMENT),
        ("HTTP/1.1 200 OK\r\nX-Spaced : one", DOCUMENT),
        ("HTTP/1.1 200 OK\r\nX-Object-Meta-(odd): one", DOCUMENT),
    ] {
        assert_eq!(polled(&replying(head, body)), Ok("café".into()), "{head}");
    }
}

#[test]
fn a_reply_that_is_cut_or_damaged_is_an_error_even_if_what_came_is_json() {
    assert_fails(&replying("HTTP/1.1 200 OK\r\nContent-Length: 9", b"{}"), "connect", "hung up");
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked";
    assert_fails(&replying(chunked, b"2\r\n{}\r\n"), "connect", "hung up");
    for (coding, packed) in [("gzip", gzip(DOCUMENT)), ("deflate", zlib(DOCUMENT))] {
        let url = with_header(&format!("Content-Encoding: {coding}"), &packed[..packed.len() - 2]);
        assert_fails(&url, "reply", &format!("{coding} that cannot be read"));
    }
    assert_fails(&with_header("Content-Encoding: br", b"?"), "reply", "use gzip");
    let stacked = format!("Content-Encoding: {}", ["gzip"; 6].join(","));
    assert_fails(&with_header(&stacked, b"?"), "reply", "more than 5 content encodings");
    assert_fails(&with_header("Server: latin", b"{\"word\": \"caf\xe9\"}"), "reply", "bad JSON");
    assert_fails(&replying("HTTP/1.1 204 No Content", b""), "reply", "sent");
    assert_fails(&replying("HTTP/1.1 503 Busy\r\nContent-Encoding: gzip", b"?"), "status", "503");
}

#[test]
fn the_size_limit_counts_unpacked_bytes() {
    let bomb = [gzip(DOCUMENT), gzip(&[b' '; 1 << 20]).repeat(129)].concat();
    assert_fails(&with_header("Content-Encoding: gzip", &bomb), "too-large", "134217728 bytes");
}

#[test]
fn replies_of_openstack_services_are_unpacked_too() {
    let cloud = keystone("orchestration", |_| {
        Answer::body(gzip(br#"{"metadata": {"word": "packed"}}"#))
            .header("Content-Encoding", "gzip")
    });
    let node = Node::new();
    node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
    assert_eq!(collected(&node, "heat"), Ok("packed".into()));
}

#[test]
fn a_hook_and_a_download_get_the_bytes_as_they_were_sent() {
    let component = std::fs::read(repository("tests/hooks/probe.wasm")).unwrap();
    let digest = heatshield::model::Digest::of(&component);
    let source = with_header("Content-Encoding: gzip", &component);
    let url = with_header("Content-Encoding: gzip", "\u{feff}as sent".as_bytes()) + "/";
    let node = Node::with_policy(&format!(
        "[hook.probe]\nsource = '{source}/probe.wasm'\nsha256 = '{digest}'\nhttp = ['{url}']"
    ));
    assert_eq!(node.deploy(probe(&[&["http", &url]])).complete()["result"], "200 \u{feff}as sent");
}

#[test]
fn a_poll_follows_each_kind_of_redirect_and_of_location() {
    let server = Listener::answering(|request| {
        let to = |status, location: &str| Answer::status(status).header("Location", location);
        match request.path.as_str() {
            "/a/start" => to(301, "next"),
            "/a/next" => to(302, "../b/two words#fragment"),
            "/b/two%20words" => to(303, "?query"),
            "/b/two%20words?query" => to(307, &format!("//{}/0", request.header("Host").unwrap())),
            "/25" => Answer::body(DOCUMENT).header("Location", "/unwanted"),
            "/loop" => to(302, "/loop"),
            "/file" => to(302, "file:///etc/hostname"),
            "/choice" => to(300, "/25"),
            hop => to(308, &format!("/{}", hop[1..].parse::<u32>().unwrap() + 1)),
        }
    });
    assert_eq!(polled(&format!("{}/a/start", server.url)), Ok("café".into()));
    assert_fails(&format!("{}/loop", server.url), "reply", "more than 30 times");
    assert_fails(&format!("{}/file", server.url), "reply", "no http or https URL");
    assert_fails(&format!("{}/choice", server.url), "status", "300");

    let accented =
        replying(&format!("HTTP/1.1 302 Found\r\nLocation: {}/é/../25", server.url), b"");
    assert_eq!(polled(&accented), Ok("café".into()));
}

#[test]
fn a_password_in_a_url_goes_to_its_own_server_only() {
    let other = Listener::answering(|_| Answer::body(DOCUMENT));
    let elsewhere = other.url.clone();
    let server = Listener::answering(move |request| {
        let again = format!("http://{}/again", request.header("Host").unwrap());
        let next = if request.path == "/" { &again } else { &elsewhere };
        Answer::status(302).header("Location", next)
    });
    assert_eq!(polled(&server.url.replace("//", "//me:p%40ss@")), Ok("café".into()));
    let logins = |server: &Listener| -> Vec<Option<String>> {
        server.received().iter().map(|one| one.header("Authorization").map(Into::into)).collect()
    };
    assert_eq!(logins(&server)[..2], vec![Some("Basic bWU6cEBzcw==".into()); 2]);
    assert!(logins(&other).iter().all(Option::is_none));
}

#[test]
fn one_timeout_covers_a_request_and_all_its_redirects() {
    let server = Listener::answering(|request| {
        std::thread::sleep(Duration::from_millis(600));
        match request.path.as_str() {
            "/" => Answer::status(302).header("Location", "/last"),
            _ => Answer::body(DOCUMENT),
        }
    });
    assert_fails(&format!("{}\ntimeout = 1", server.url), "timeout", "in time");
}
