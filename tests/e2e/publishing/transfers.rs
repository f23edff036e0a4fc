//! Busy servers, the two digests, and what is not pushed.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_busy_server_is_asked_again_when_it_says() {
    let (node, mut asked) = (Node::new(), Vec::new());
    let busy = registry(move |_| {
        asked.push(Instant::now());
        match asked[..] {
            [_] => Some(Answer::status(429).header("Retry-After", "1")),
            [first, second] if second - first < Duration::from_secs(1) => Some(Answer::status(403)),
            [_, _] => Some(Answer::status(503)),
            _ => None,
        }
    });
    install(&node, &busy).ok();

    let mut answers = vec![Answer::body(hook()), Answer::status(502)];
    let web = Listener::answering(move |_| answers.pop().unwrap());
    install_from(&node, &format!("{}/motd.wasm", web.url)).ok();
}

#[test]
fn an_upload_that_fails_starts_afresh() {
    let (node, mut has_failed) = (Node::new(), false);
    let registry = registry(move |request| {
        let fails = request.method == "PUT" && !std::mem::replace(&mut has_failed, true);
        fails.then(|| Answer::status(503))
    });
    push(&node, &registry).ok();
    let methods = Vec::from_iter(registry.received().into_iter().map(|request| request.method));
    assert_eq!(methods[..6], ["HEAD", "POST", "PUT", "HEAD", "POST", "PUT"]);
    install_from(&node, &format!("oci://{}/pushed:2", host(&registry))).ok();
}

#[test]
fn patience_has_its_limits() {
    let unknown = r#"{"errors": [{"code": "NAME_UNKNOWN"}]}"#;
    for (status, pause, requests, cause) in [
        (503, "0", 5, "answered 503 Service Unavailable"),
        (429, "3600", 1, "asks for a pause of over a minute"),
        (404, "0", 1, "answered 404 Not Found (NAME_UNKNOWN)"),
    ] {
        let registry = registry(move |_| {
            Some(Answer { status, ..Answer::body(unknown) }.header("Retry-After", pause))
        });
        assert_fails(install(&Node::new(), &registry), cause);
        assert_eq!(registry.received().len(), requests);
    }
}

#[test]
fn a_manifest_that_is_named_by_its_digest_must_have_that_digest() {
    let digest = format!("sha256:{}", Digest::of(&hook()));
    let forged = json!({"layers": [{"mediaType": "application/wasm", "digest": digest}]});
    let registry = registry(move |request| {
        request.path.contains("/manifests/").then(|| Answer::body(forged.to_string()))
    });
    let source = format!("oci://{}/motd@sha256:{}", host(&registry), Digest::of(b"the real one"));
    assert_fails(install_from(&Node::new(), &source), "sent another manifest");
}

#[test]
fn what_no_server_could_use_is_not_pushed() {
    let (node, registry) = (Node::new(), registry(|_| None));
    let target = format!("oci://{}/pushed", host(&registry));
    let pushing = |file: &str, target: &str| run(&node, &["hook", "push", file, target]);
    let other = node.write("other.wasm", wat::parse_str("(component)").unwrap());
    assert_fails(pushing(&other, &target), "for another world");
    let file = node.write("motd.wasm", component_starting_with("nop", ""));
    assert_fails(pushing(&file, &registry.url), "must look like oci://");
    assert_fails(pushing(&file, &target.replace("pushed", "Pushed")), "in lower case");
    assert_fails(pushing(&file, &format!("{target}@sha256:{}", Digest::of(b""))), "push to a tag");

    let pair = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
    let key = node.write("lab.key", pair.sk.to_box(None).unwrap().into_string());
    node.run(&["hook", "sign", &file, "--key", &key]).ok();
    assert_fails(push(&node, &registry), "motd.wasm.minisig: it is for another build");
    assert!(registry.received().is_empty());
}
