//! `hook push` and `hook install` against a registry that has faults. `tests/live` has a real one.

mod logins;
mod transfers;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use heatshield::model::Digest;

use crate::sandbox::component_starting_with;
use crate::support::*;

const PASSWORD: &str = "open: sesame";

fn hook() -> Vec<u8> {
    component_starting_with("", "")
}

fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(format!("ada:{password}"))
}

/// A registry that has `motd:1`, and stores what is pushed. `fault` may answer in its place.
fn registry(mut fault: impl FnMut(&Received) -> Option<Answer> + Send + 'static) -> Listener {
    let digest = format!("sha256:{}", Digest::of(&hook()));
    let manifest = json!({"layers": [{"mediaType": "application/wasm", "digest": digest}]});
    let mut stored = HashMap::from([
        ("/v2/motd/manifests/1".to_owned(), manifest.to_string().into_bytes()),
        (format!("/v2/motd/blobs/{digest}"), hook()),
    ]);
    Listener::answering(move |request| {
        fault(request).unwrap_or_else(|| match request.method.as_str() {
            "POST" => Answer::status(202).header("Location", "1?state=a"),
            "PUT" => {
                let path = request.path.replace("uploads/1?state=a&digest=sha256%3A", "sha256:");
                stored.insert(path, request.body.clone());
                Answer::status(201)
            }
            _ => stored.get(&request.path).map_or(Answer::status(404), |it| Answer::body(&**it)),
        })
    })
}

fn host(server: &Listener) -> &str {
    server.url.trim_start_matches("http://")
}

impl Node {
    fn docker_config(&self, config: Value) {
        self.write(".docker/config.json", config.to_string());
    }

    fn log_in(&self, registry: &Listener, password: &str) {
        self.docker_config(json!({"auths": {host(registry): {"auth": encoded(password)}}}));
    }
}

/// Runs a command with the node's own programs on its `PATH`. It must print no secret.
#[track_caller]
fn run(node: &Node, args: &[&str]) -> Ran {
    // Otherwise an earlier install would have left nothing to fetch.
    let _ = std::fs::remove_dir_all(node.path("var/lib/heatshield/components"));
    let ran = Ran::of(node.command(args).env("PATH", format!("{}:/usr/bin:/bin", node.at("bin"))));
    for secret in ["sesame", &encoded(PASSWORD)] {
        assert!(!ran.stdout.contains(secret) && !ran.stderr.contains(secret), "{ran:?}");
    }
    ran
}

#[track_caller]
fn install_from(node: &Node, source: &str) -> Ran {
    let digest = Digest::of(&hook()).to_string();
    run(node, &["hook", "install", source, "--sha256", &digest, "--group", "motd"])
}

#[track_caller]
fn install(node: &Node, registry: &Listener) -> Ran {
    install_from(node, &format!("oci://{}/motd:1", host(registry)))
}

#[track_caller]
fn push(node: &Node, registry: &Listener) -> Ran {
    let file = node.write("motd.wasm", hook());
    run(node, &["hook", "push", &file, &format!("oci://{}/pushed:2", host(registry))])
}

#[track_caller]
fn assert_fails(ran: Ran, cause: &str) {
    assert_eq!(ran.code, 2, "{ran:?}");
    assert_contains(ran.stderr, cause);
}
