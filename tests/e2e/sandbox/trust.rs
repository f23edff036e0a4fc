//! Which bytes are allowed to become code.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use heatshield::model::Digest;
use minisign::KeyPair;

use super::{Canary, assert_refused, bringing, component_starting_with, inline};
use crate::support::*;

const SIGNED_ONLY: &str = "[hook.wasm]\naccept = 'signed'\nkeys = ['{root}/lab.pub']\n";

struct Signer(KeyPair);

impl Signer {
    fn new() -> Self {
        Self(KeyPair::generate_unencrypted_keypair().unwrap())
    }

    fn trusted_by(node: &Node) -> Self {
        let signer = Self::new();
        node.write("lab.pub", signer.0.pk.to_box().unwrap().into_string().replace('\n', "\r\n"));
        signer
    }

    fn sign(&self, bytes: &[u8]) -> String {
        minisign::sign(None, &self.0.sk, bytes, None, None).unwrap().into_string()
    }
}

fn small() -> Vec<u8> {
    component_starting_with("", "(data (i32.const 9000) \"original\")")
}

fn tampered() -> Vec<u8> {
    component_starting_with("", "(data (i32.const 9000) \"originaL\")")
}

#[test]
fn the_group_wasm_is_refused_until_policy_accepts_it() {
    for policy in ["", "[hook.wasm]\ntimeout = '1m'"] {
        assert_refused(
            &Node::with_policy(policy),
            vec![(bringing(inline(&small())), "accept = \"signed\"")],
        );
    }
    Node::with_policy("[hook.wasm]\naccept = 'any'").deploy(bringing(inline(&small()))).complete();
}

#[test]
fn only_a_component_signed_by_a_trusted_key_is_compiled() {
    let node = Node::with_own_cache();
    node.policy(SIGNED_ONLY);
    let signature = Signer::trusted_by(&node).sign(&small());
    let cases = vec![
        (bringing(inline(&small())), "is unsigned"),
        (
            bringing(inline(&small()).with("signature", Signer::new().sign(&small()))),
            "not among the trusted",
        ),
        (bringing(inline(&small()).with("signature", "junk")), "not the four lines"),
        (bringing(inline(&tampered()).with("signature", signature.as_str())), "does not match"),
        (
            bringing(inline(&tampered()).with("sha256", Digest::of(&small()).to_string())),
            "not the pinned",
        ),
        (bringing(json!({"base64": ""})), "must hold `sha256`"),
    ];
    assert_refused(&node, cases);
    assert_eq!(
        node.path("var/lib/heatshield/compiled").read_dir().unwrap().count(),
        1,
        "only json-file"
    );

    let signed = bringing(inline(&small()).with("signature", signature));
    node.deploy(signed.clone()).complete();
    let audit =
        node.run(&["status", "--json", &signed.id()]).json()["deployments"][0]["audit"].clone();
    assert_eq!(audit["digest"], Digest::of(&small()).to_string());
    assert_eq!(audit["signer"].as_str().unwrap().len(), 16);
}

#[test]
fn a_trusted_comment_counts_as_it_was_signed() {
    let node = Node::with_policy(SIGNED_ONLY);
    let signer = Signer::trusted_by(&node);
    let commented = |comment: &str| {
        minisign::sign(None, &signer.0.sk, &small()[..], Some(comment), None).unwrap().into_string()
    };
    let with = |signature: String| bringing(inline(&small()).with("signature", signature));
    for signature in [
        commented("release 1 "),
        commented("\trelease 1\t").replace('\n', "\r\n"),
        commented(""),
        commented("release 1").replace('\n', " \n\n  "),
    ] {
        node.deploy(with(signature)).complete();
    }
    let altered = commented("release 1 ").replace("release 1", "release 2");
    assert_refused(&node, vec![(with(altered), "does not match")]);
}

#[test]
fn what_is_not_a_hook_fails_with_the_reason() {
    let node = Node::with_policy("[hook.wasm]\naccept = 'any'");
    node.run(&["hook", "precompile", "json-file"]).ok();
    let compiled = heatshield::files::list(&node.path("var/lib/heatshield/compiled")).unwrap();
    let precompiled = compiled
        .iter()
        .filter(|file| file.extension().is_some())
        .min_by_key(|file| file.metadata().unwrap().len());
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let handler = |version| {
        wat(&format!(
            "(component (instance $i) (export \"heatshield:hook/handler@{version}\" (instance $i)))"
        ))
    };
    let cases = [
        (fs::read(precompiled.unwrap()).unwrap(), "native or precompiled code"),
        (b"#!/bin/sh".to_vec(), "not a WebAssembly component"),
        (wat("(module)"), "core WebAssembly module"),
        (small()[..100].to_vec(), "not a valid WebAssembly component"),
        (wat("(component)"), "for another world"),
        (handler("1.0.0"), "does not fit the world"),
        (handler("2.0.0"), "built for heatshield:hook@2.0.0"),
        (component_starting_with("unreachable", ""), "the hook crashed"),
    ];
    assert_refused(
        &node,
        cases.iter().map(|(bytes, reason)| (bringing(inline(bytes)), *reason)).collect(),
    );
}

#[test]
fn a_template_fetches_only_from_the_sources_and_then_works_offline() {
    let (node, elsewhere) = (Node::new(), Listener::new());
    let (signature, away) = (Signer::trusted_by(&node).sign(&small()), elsewhere.url.clone());
    let server = Listener::answering(move |request| match request.path.as_str() {
        "/hooks/a.wasm" => Answer::body(small()),
        "/hooks/a.wasm.minisig" => Answer::body(signature.clone()),
        "/hooks/unsigned.wasm" => Answer::body(small()),
        "/hooks/changed.wasm" => Answer::body(tampered()),
        "/hooks/huge.wasm" => Answer::body(vec![0; 2 << 20]),
        "/hooks/away.wasm" => Answer::status(302).header("Location", &away),
        _ => Answer::status(404),
    });
    let base = server.url.clone();
    node.policy(&format!("{SIGNED_ONLY}sources = ['{base}/hooks/']\ncomponent_size = '1MiB'"));
    let from = |url: String| bringing(json!({"url": url, "sha256": Digest::of(&small())}));
    let cases = vec![
        (from(format!("{}/hooks/a.wasm", elsewhere.url)), "does not let templates fetch"),
        (from(format!("{base}/hooks/../private")), "does not let templates fetch"),
        (from(node.write("local.wasm", small())), "must be at https:// or oci://"),
        (from("builtin:script".into()), "must be at https:// or oci://"),
        (from(format!("{base}/hooks/away.wasm")), "not a place that hooks may be fetched from"),
        (from(format!("{base}/hooks/unsigned.wasm")), "is unsigned"),
        (from(format!("{base}/hooks/changed.wasm")), "not the pinned"),
        (from(format!("{base}/hooks/huge.wasm")), "component_size = \"1MiB\""),
    ];
    assert_refused(&node, cases);
    assert!(elsewhere.received().is_empty());

    let fetching = || node.deploy(from(format!("{base}/hooks/a.wasm")));
    fetching().complete();
    let (cached, asked) = (
        format!("var/lib/heatshield/components/{}.wasm", Digest::of(&small())),
        server.received().len(),
    );
    fetching().complete();
    assert_eq!(server.received().len(), asked);
    node.write(&cached, tampered());
    fetching().complete();
    assert_eq!(fs::read(node.path(&cached)).unwrap(), small());
}

#[test]
fn an_operators_source_is_held_to_its_pin_and_its_keys() {
    let node = Node::new();
    node.write("a.wasm.minisig", Signer::trusted_by(&node).sign(&small()));
    let source = "source = '{root}/a.wasm'";
    node.policy(&format!("[hook.pinned]\n{source}\nsha256 = '{}'\n[hook.signed]\n{source}\nkeys = ['{{root}}/lab.pub']", Digest::of(&small())));
    node.write("a.wasm", small());
    node.apply(json!([deployment("pinned", ""), deployment("signed", "")]))
        .iter()
        .for_each(|one| _ = one.complete());
    node.write("a.wasm", tampered());
    assert_refused(
        &node,
        vec![
            (deployment("pinned", ""), "not the pinned"),
            (deployment("signed", ""), "does not match"),
        ],
    );
}

#[test]
fn a_registry_may_ask_for_a_token_but_not_redirect_to_a_private_address() {
    let store = Listener::answering(|_| Answer::body(small()));
    let blobs = store.url.clone();
    let layer = json!({"mediaType": "application/wasm", "digest": format!("sha256:{}", Digest::of(&small()))});
    let registry = Listener::answering(move |request| {
        match (request.path.as_str(), request.header("Authorization")) {
            ("/token?scope=pull", _) => Answer::body(r#"{"token": "pass"}"#),
            (_, None) => {
                let challenge = format!(
                    r#"Bearer realm="http://{}/token",scope="pull""#,
                    request.header("Host").unwrap()
                );
                Answer::status(401).header("WWW-Authenticate", &challenge)
            }
            (path, Some("Bearer pass")) if path.contains("/manifests/") => {
                Answer::body(json!({"layers": [layer]}).to_string())
            }
            (path, _) if path.starts_with("/v2/away/") => {
                Answer::status(307).header("Location", &blobs)
            }
            _ => Answer::body(small()),
        }
    });
    let base = registry.url.replace("http:", "oci:");
    let node = Node::with_policy(&format!("[hook.wasm]\naccept = 'any'\nsources = ['{base}']"));
    let from = |name: &str| {
        bringing(json!({"url": format!("{base}/{name}:1"), "sha256": Digest::of(&small())}))
    };
    assert_refused(&node, vec![(from("away"), "is not a public HTTPS server")]);
    assert!(store.received().is_empty());
    node.deploy(from("here")).complete();
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    let node = Node::with_own_cache();
    node.policy("[hook.wasm]\naccept = 'any'");
    let run = || node.deploy(bringing(inline(&small())));
    run().complete();
    let dir = node.path("var/lib/heatshield/compiled");
    let artifact = dir.read_dir().unwrap().next().unwrap().unwrap().path();
    for (path, mode) in
        [(&dir, 0o707), (&artifact, 0o664), (&node.path("var/lib/heatshield"), 0o777)]
    {
        let before = path.metadata().unwrap().permissions();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        run().failed_with("cannot be trusted");
        fs::set_permissions(path, before).unwrap();
    }
    fs::write(&artifact, "damaged").unwrap();
    run().complete();
}

#[test]
fn a_manifest_asks_and_only_policy_grants() {
    let node = Node::with_policy("[hook.wasm]\naccept = 'any'");
    let canary = Canary::new(&node, "outside");
    // It asks for exec = "host" and all of /.
    let greedy = bringing(inline(&fs::read(repository("tests/hooks/probe.wasm")).unwrap()));
    let doing =
        |id: &str, step: &[&str]| greedy.clone().with("id", id).with("config", json!([step]));
    node.deploy(doing("first", &["write", "note", "x"])).complete();
    let cases = vec![
        (doing("writes", &["write", &canary.file, "x"]), "[hook.wasm]\nwrite"),
        (doing("runs", &["run", "rm", &canary.file]), "[hook.wasm]\nexec = \"confined\""),
        (doing("snoops", &["read", "note"]), "No such file"),
    ];
    assert_refused(&node, cases);
    canary.assert_untouched();
}

#[test]
fn bad_policy_runs_nothing_and_heat_is_told() {
    for (group, policy, mode, reason) in [
        ("a", "[hook.a]\nexec = 'host'\ntimeuot = '1m'", 0o644, "line 3: unknown field `timeuot`"),
        (
            "wasm",
            "[hook.wasm]\naccept = 'any'\nexec = 'host'",
            0o644,
            "would make every template root",
        ),
        ("wasm", "[hook.wasm]\naccept = 'signed'", 0o644, "needs `keys`"),
        ("a", "[hook.a]\nsource = 'https://hooks.example.org/a.wasm'", 0o644, "needs `sha256`"),
        ("a", HOST_SCRIPTS, 0o666, "anyone can write"),
    ] {
        let node = Node::with_policy(policy);
        fs::set_permissions(node.path("etc/heatshield/policy.toml"), Permissions::from_mode(mode))
            .unwrap();
        node.write_program(
            &format!("var/lib/heat-config/hooks/{group}"),
            &format!("#!/bin/sh\ntouch {}", node.at("ran")),
        );
        let (heat, native) = (MockHeat::serving(&node), deployment(group, ""));
        heat.list(&[&native]);
        node.run(&["agent", "--once"]);
        assert_contains(heat.result_of(&native)["deploy_stderr"].as_str().unwrap(), reason);
        assert!(!node.path("ran").exists());
    }
}

#[test]
fn a_pin_is_never_passed_over_for_a_hook_that_it_cannot_verify() {
    let node = Node::with_policy(&format!(
        "[hook.motd]\nexec = 'host'\nsha256 = '{}'",
        Digest::of(&small())
    ));
    node.write_program("var/lib/heat-config/hooks/motd", "#!/bin/sh");
    assert_refused(&node, vec![(deployment("motd", ""), "which they cannot verify")]);
}
