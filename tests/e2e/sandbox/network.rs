//! `http` grants. Ranges other than loopback are tested in the classifier, and never dialled.

use super::assert_refused;
use crate::support::*;

fn get(url: &str) -> Value {
    probe(&[&["http", &format!("{url}/path")]])
}

#[test]
fn a_granted_origin_is_reached_and_recorded() {
    let server = Listener::answering(|request| Answer::body([b"got ", &request.body[..]].concat()));
    let node = Node::with_probe(&format!("http = ['{}']", server.url));
    let post = probe(&[&["http", &format!("{}/path?key=secret", server.url), "hello"]]);
    assert_eq!(node.deploy(post).complete()["result"], "200 got hello");
    assert_eq!(node.status()["deployments"][0]["audit"]["hosts"], json!([server.url]));
}

#[test]
fn scheme_host_and_port_must_all_be_granted() {
    let (granted, other) = (Listener::new(), Listener::new());
    let node = Node::with_probe(&format!("http = ['{}']", granted.url));
    let wanted = format!("http = [\"{}\", \"{}\"]", granted.url, other.url);
    let cases = vec![
        (get(&other.url), wanted.as_str()),
        (get(&granted.url.replace("http:", "https:")), "does not let the hook reach"),
        (get(&granted.url.replace("127.0.0.1", "localhost")), "does not let the hook reach"),
        (
            get(&format!("{}@{}", granted.url, &other.url["http://".len()..])),
            "does not let the hook reach",
        ),
        (probe(&[&["connect", &granted.url["http://".len()..]]]), "denied"),
    ];
    assert_refused(&node, cases);
    assert!(granted.received().is_empty() && other.received().is_empty());
}

#[test]
fn a_redirect_is_not_followed() {
    let other = Listener::new();
    let elsewhere = other.url.clone();
    let server = Listener::answering(move |_| Answer::status(302).header("Location", &elsewhere));
    let node = Node::with_probe(&format!("http = ['{}']", server.url));
    assert_eq!(node.deploy(get(&server.url)).complete()["result"], "302 ");
    assert!(other.received().is_empty());
}

#[test]
fn a_name_that_leads_to_loopback_needs_that_address_granted() {
    let server = Listener::new();
    let by_name = server.url.replace("127.0.0.1", "localhost");
    assert_refused(
        &Node::with_probe(&format!("http = ['{by_name}']")),
        vec![(get(&by_name), &server.url)],
    );
    assert!(server.received().is_empty());
    let node = Node::with_probe(&format!("http = ['{by_name}', '{}']", server.url));
    assert_eq!(node.deploy(get(&by_name)).complete()["result"], "200 ");
}
