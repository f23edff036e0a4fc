//! Components from elsewhere, with the real minisign, oras and docker-registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use heatshield::model::Digest;

use crate::lab::Stack;
use crate::support::*;
use crate::tls::make_certificates;

/// Leaves `hook.wasm`, and a key pair without a password.
pub fn author(node: &Node) -> Digest {
    let bytes = std::fs::read(repository("tests/hooks/probe.wasm")).unwrap();
    node.write("hook.wasm", &bytes);
    shell(node, "minisign -G -W -p lab.pub -s lab.key");
    Digest::of(&bytes)
}

#[track_caller]
pub fn shell(node: &Node, lines: &str) -> String {
    Ran::of(node.program("sh").args(["-ec", lines]).env("HOME", node.root())).ok()
}

#[test]
fn signatures_pass_both_ways_between_us_and_minisign() {
    let node = Node::new();
    author(&node);
    shell(&node, "printf 'word\\nword\\n' | minisign -G -p locked.pub -s locked.key");
    for key in ["lab", "locked"] {
        shell(
            &node,
            &format!(
                "echo word | {BINARY} hook sign hook.wasm --key {key}.key; minisign -V -m hook.wasm -p {key}.pub"
            ),
        );
    }
    assert_eq!(node.run(&["hook", "sign", "hook.wasm", "--key", "locked.key"]).code, 2);

    for flags in ["", "-l", "-t ' between spaces '"] {
        shell(&node, &format!("minisign -S {flags} -m hook.wasm -s lab.key"));
        let installed = node.run(&["hook", "install", "hook.wasm", "--key", "lab.pub"]).ok();
        let key_id =
            node.read("lab.pub").lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
        assert_contains(installed, &key_id);
        assert_contains(
            node.run(&["hook", "install", "hook.wasm", "--key", "locked.pub"]).stderr,
            "not among the trusted",
        );
    }
}

/// `tls` goes into the section `http` of its settings, and `auth` beside that.
pub fn start_registry(node: &Node, tls: &str, auth: &str) -> (String, Background) {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = node.at("registry");
    node.write("registry.yml", format!("{{version: 0.1, storage: {{filesystem: {{rootdirectory: {storage}}}}}, http: {{addr: '{address}', {tls}}}, {auth}}}"));
    let registry = node.start(node.program("docker-registry").args(["serve", "registry.yml"]));
    wait_until("the registry", || std::net::TcpStream::connect(address).is_ok());
    (address.to_string(), registry)
}

#[test]
fn a_hook_comes_from_a_registry_pinned_signed_and_kept_for_offline_use() {
    for (tls, flag) in [
        ("", "--plain-http"),
        ("tls: {certificate: server.pem, key: server.key}", "--plain-http=false --ca-file ca.pem"),
    ] {
        let node = Node::new();
        make_certificates(&node);
        node.settings(&format!("ca_file = {}", node.at("ca.pem")));
        let (digest, (address, registry)) = (author(&node), start_registry(&node, tls, ""));
        let push = |file: &str| {
            node.write("config.json", json!({"architecture": "wasm", "os": "wasip2"}).to_string());
            shell(
                &node,
                &format!(
                    "oras push {flag} {address}/hooks/probe:1 --config config.json:application/vnd.wasm.config.v0+json {file}:application/wasm"
                ),
            );
        };
        let source = format!("oci://{address}/hooks/probe:1");
        node.policy(&format!(
            "[hook.probe]\nsource = '{source}'\nsha256 = '{digest}'\nkeys = ['{{root}}/lab.pub']"
        ));

        push("lab.pub");
        node.deploy(probe(&[])).failed_with("the tag 1 has moved");
        push("hook.wasm");
        node.deploy(probe(&[])).failed_with("is unsigned");
        shell(
            &node,
            &format!(
                "minisign -S -m hook.wasm -s lab.key; oras push {flag} {address}/hooks/probe:sha256-{digest}.minisig hook.wasm.minisig"
            ),
        );
        node.run(&[
            "hook",
            "install",
            &source,
            "--sha256",
            &digest.to_string(),
            "--key",
            "lab.pub",
            "--group",
            "installed",
        ])
        .ok();
        drop(registry);
        node.deploy(probe(&[])).complete();
        node.deploy(probe(&[]).with("group", "installed")).complete();
    }
}

#[test]
fn a_stack_that_brings_its_own_signed_component_completes() {
    let node = Node::with_policy("[hook.wasm]\naccept = 'signed'\nkeys = ['{root}/lab.pub']");
    let digest = author(&node);
    node.run(&["hook", "sign", "hook.wasm", "--key", "lab.key"]).ok();
    let parameters = json!({
        "component": BASE64_STANDARD.encode(std::fs::read(node.path("hook.wasm")).unwrap()),
        "sha256": digest,
        "signature": node.read("hook.wasm.minisig"),
        "config": json!([["write", "note", "from a tenant"], ["read", "note"]]).to_string(),
    });
    let template = std::fs::read_to_string(repository("examples/own-component.yaml")).unwrap();
    let stack = Stack::create(&template, parameters);
    stack.boot(&node);
    let _agent = node.agent();
    stack.reaches("CREATE_COMPLETE");
    assert_eq!(stack.output("result"), "from a tenant");
}

#[test]
fn code_that_was_precompiled_here_suits_another_cpu_model() {
    let node = Node::with_own_cache();
    node.run(&["hook", "precompile", "script"]).ok();
    let emulator = format!("qemu-{}", std::env::consts::ARCH);
    let oldest = if cfg!(target_arch = "x86_64") { "core2duo" } else { "cortex-a53" };
    let elsewhere = Ran::of(node.program(emulator).args([
        "-cpu",
        oldest,
        BINARY,
        "hook",
        "precompile",
        "script",
    ]));
    assert_eq!(elsewhere.ok(), "script: already compiled\n");
}
