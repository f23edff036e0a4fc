//! `heatshield agent`, against a Heat that tests can make fail.
//!
//! A test named `fault_N` shows that we lack fault N of the list in `docs/compatibility.md`.

mod adopting;
mod answers;
mod approving;
mod bad_values;
mod cancelling;
mod cleaning;
mod collecting;
mod connecting;
mod crash;
mod doubt;
mod explaining;
mod first_boot;
mod http;
mod merging;
mod monitoring;
mod redirects;
mod settings;
mod signalling;
mod snapshots;
mod surviving;
mod trimming;

use crate::support::*;

/// A node that runs scripts as its own user, and the Heat that it polls.
fn node_and_heat() -> (Node, MockHeat) {
    let node = Node::with_policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    (node, heat)
}

/// A script that notes each run in `runs`, and ends only when the file `go` exists.
fn gated(node: &Node) -> Value {
    script(&format!(
        "echo waiting; echo run >> {}; until [ -e {} ]; do sleep 0.02; done",
        node.at("runs"),
        node.at("go")
    ))
}

fn stderr_of(signal: Value) -> String {
    assert_ne!(signal["deploy_status_code"], 0);
    signal["deploy_stderr"].as_str().unwrap().into()
}

/// Keystone with one service at `/service`, whose requests go to `service`.
fn keystone(
    kind: &'static str,
    mut service: impl FnMut(&Received) -> Answer + Send + 'static,
) -> Listener {
    let mut logins = 0;
    Listener::answering(move |request| {
        if request.path != "/v3/auth/tokens" {
            return service(request);
        } else if request.json()["auth"]["identity"]["password"]["user"]["password"] != "pa$$ word"
        {
            return Answer::status(401);
        }
        let endpoint = |(region, interface): (&str, &str)| {
            let url =
                format!("http://{}/service/{region}/{interface}", request.header("Host").unwrap());
            json!({"region_id": region, "interface": interface, "url": url})
        };
        let endpoints =
            [("one", "internal"), ("one", "public"), ("two", "public"), ("two", "internal")];
        let catalog = json!([{"type": kind, "endpoints": endpoints.map(endpoint)}]);
        logins += 1;
        Answer::body(json!({"token": {"catalog": catalog}}).to_string())
            .header("X-Subject-Token", &format!("token-{logins}"))
    })
}

/// The settings that log in to [`keystone`].
fn login(section: &str, keystone: &Listener) -> String {
    format!(
        "[{section}]\nauth_url = {}/v2.0\nuser_id = u\npassword = pa$$$$ word\nproject_id = p\n\
         stack_id = name/id\nresource_name = server\nqueue_id = q\n",
        keystone.url
    )
}
