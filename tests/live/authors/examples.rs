//! Each example, copied out of the checkout and run in the sandbox.

use std::os::unix::fs::MetadataExt;

use super::Project;
use crate::distribution::start_registry;
use crate::lab::Stack;
use crate::publishing::{by_password, log_in};
use crate::support::*;

/// Puts a `systemctl` that notes its calls in `calls` in front of the PATH, and returns that.
fn path_with_noting_systemctl(node: &Node) -> String {
    node.write_program("bin/systemctl", &format!("#!/bin/sh\necho \"$*\" >>{}", node.at("calls")));
    format!("{}:{}", node.at("bin"), std::env::var("PATH").unwrap())
}

/// The mode, owner and group. Debian's `www-data` is 33.
fn permissions(node: &Node, file: &str) -> (u32, u32, u32) {
    let found = node.path(file).metadata().unwrap();
    (node.mode(file), found.uid(), found.gid())
}

#[test]
fn nginx_allowlist_comes_from_a_private_registry_and_completes_its_stack() {
    let project = Project::example("nginx-allowlist");
    let (desk, server) = (&project.node, Node::new());
    let (address, _registry) = start_registry(desk, "", &by_password(desk));
    let source = format!("oci://{address}/hooks/nginx-allowlist:1");
    log_in(desk, &address, "--plain-http");
    let component = desk.at("nginx-allowlist/nginx-allowlist.wasm");
    let digest =
        desk.run(&["hook", "push", &component, &source, "--json"]).json()["sha256"].clone();

    let list =
        Listener::answering(|_| Answer::body("# Edge\r\n192.0.2.0/24\r\n\r\n2001:db8::/32\r\n"));
    server.policy(&format!(
        "[hook.nginx-allowlist]\nsource = '{source}'\nsha256 = {digest}\ncompile_timeout = '1h'
        write = ['{{root}}/etc/nginx/heat.d']\nhttp = [{:?}]\nservices = ['nginx.service']",
        list.url
    ));
    server.deploy(deployment("nginx-allowlist", "")).failed_with("has no login for");
    log_in(&server, &address, "--plain-http");

    let template = desk.read("nginx-allowlist/template.yaml");
    let stack =
        Stack::create(&template, json!({"url": list.url, "also": "10.0.0.0/8,172.16.0.0/12"}));
    let path = path_with_noting_systemctl(&server);
    stack.reaches_while("CREATE_COMPLETE", || {
        _ = Ran::of(server.apply_command(&stack.metadata()).env("PATH", &path)).ok()
    });
    let file = "etc/nginx/heat.d/shop.allow";
    assert_eq!(
        [stack.output("file"), stack.output("networks")],
        [json!(server.at(file)), json!(4)]
    );
    let allowed = ["192.0.2.0/24", "2001:db8::/32", "10.0.0.0/8", "172.16.0.0/12"];
    assert_contains(
        server.read(file),
        &format!("\nallow {};\ndeny all;\n", allowed.join(";\nallow ")),
    );
    assert_eq!(permissions(&server, file), (0o640, 0, 33));
    let calls = server.read("calls");
    assert!(calls.contains("reload") && calls.ends_with("nginx.service\n"), "{calls}");
}

#[test]
#[ignore = "slow: CONTRIBUTING.md has the command"]
fn haproxy_backend_lists_the_servers_of_its_inventory() {
    let project = Project::example("haproxy-backend");
    let node = &project.node;
    node.policy("[hook.haproxy-backend]\ncompile_timeout = '1h'");
    let inventory = Listener::answering(|request| match request.header("Authorization") {
        Some("Bearer list") => Answer::body("[]"),
        Some("Bearer map") => Answer::body("{}"),
        Some("Bearer sesame") => {
            Answer::body(r#"[{"address": "10.0.0.12"}, {"address": "10.0.0.5"}]"#)
        }
        _ => Answer::status(401),
    });
    let path = path_with_noting_systemctl(node);
    let run = |more: &str| {
        let line = format!(
            "hook run haproxy-backend --json --allow-manifest --allow-http {0} --input url={0} \
             --allow-services haproxy.service --input backend=shop --input group=www-data {more}",
            inventory.url
        );
        let args = Vec::from_iter(line.split_whitespace());
        Ran::of(node.command(&args).env("PATH", &path)).applied().remove(0)
    };
    run("").failed_with("the inventory answered 401 Unauthorized");
    let servers = run("--input token=sesame --input port=81").complete()["servers"].clone();
    assert_eq!(servers, json!(["10.0.0.5", "10.0.0.12"]));
    for empty in ["--input token=list", "--input token=map"] {
        run(empty).failed_with("the inventory lists no servers");
    }
    let file = "etc/haproxy/conf.d/shop.cfg";
    assert_contains(
        node.read(file),
        "\nbackend shop\n    balance roundrobin\n    server shop-1 10.0.0.5:81 check\n    server shop-2 10.0.0.12:81 check\n",
    );
    assert_eq!(permissions(node, file), (0o640, 0, 33));
    assert_contains(node.read("calls"), "haproxy.service");

    run("--action DELETE").complete();
    assert!(!node.path(file).exists());
}

#[test]
fn service_config_renders_its_file() {
    let project = Project::example("service-config");
    let run = ["run", "--allow-manifest", "--input", "bind=127.0.0.1", "--input", "port=6380"];
    assert_contains(project.hook(&run).ok(), "changed = true");
    assert_contains(project.hook(&run).ok(), "changed = false");
    assert_eq!(project.node.read("etc/redis/heat.d/heat.conf"), "port 6380\nbind 127.0.0.1\n");
    assert_eq!(project.node.mode("etc/redis/heat.d/heat.conf"), 0o640);
}

#[test]
fn authorized_keys_are_kept_and_then_revoked() {
    let project = Project::example("authorized-keys");
    let keys = "keys=ssh-ed25519 AAAA one, ssh-rsa BBBB";
    project.hook(&["run", "--allow-manifest", "--input", "user=deploy", "--input", keys]).ok();
    let file = "etc/ssh/heat-keys/deploy";
    assert_contains(project.node.read(file), "\nssh-ed25519 AAAA one\nssh-rsa BBBB\n");
    project.hook(&["run", "--allow-manifest", "--prune"]).ok();
    assert!(!project.node.path(file).exists());
}

#[test]
fn ready_waits_for_the_service() {
    let project = Project::example("ready");
    let mut statuses = [503, 200].into_iter();
    let service = Listener::answering(move |_| Answer::status(statuses.next().unwrap()));
    let url = format!("url={}?probe", service.url);
    let run = ["run", "--input", &url, "--input", "interval=0", "--allow-http", &service.url];
    assert_contains(project.hook(&run[..5]).stdout, &format!("--allow-http {}", service.url));
    assert_contains(project.hook(&run).ok(), "attempts = 2");
    let asked = &service.received()[0];
    assert_eq!((&*asked.method, &*asked.path), ("GET", "/?probe"));
}
