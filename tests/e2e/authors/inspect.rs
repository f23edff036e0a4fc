use std::io::Cursor;

use heatshield::model::Digest;

use super::frozen;
use crate::support::*;

#[test]
fn it_shows_what_a_component_is() {
    let (node, bytes) = (Node::new(), std::fs::read(frozen()).unwrap());
    let facts = node.run(&["hook", "inspect", &frozen(), "--json"]).json();
    assert_eq!(facts["interface"], "1.0.0");
    assert_eq!(facts["manifest"]["name"], "conformance");
    assert_eq!(facts["size"], bytes.len());
    assert_eq!(facts["sha256"], Digest::of(&bytes).to_string());
    assert_eq!(facts["signer"], Value::Null);
    assert_eq!(facts["exports"].as_array().unwrap().len(), 2);

    let shown = node.run(&["hook", "inspect", &frozen()]).ok();
    for part in ["@1.0.0 (pruning-hook)", "prune = true", "heatshield:hook/process@1.0.0"] {
        assert_contains(&shown, part);
    }
}

#[test]
fn a_signer_is_only_claimed_until_a_key_proves_it() {
    let (node, bytes) = (Node::new(), std::fs::read(frozen()).unwrap());
    let pair = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
    let key = node.write("key.pub", pair.pk.to_base64());
    let file = node.write("signed.wasm", &bytes);
    let verify = || node.run(&["hook", "inspect", &file, "--key", &key]);
    assert_contains(verify().stderr, "unsigned");

    let sign = |bytes: &[u8]| {
        let signature = minisign::sign(None, &pair.sk, Cursor::new(bytes), None, None).unwrap();
        node.write("signed.wasm.minisig", signature.into_string());
    };
    sign(&bytes);
    assert_contains(node.run(&["hook", "inspect", &file]).ok(), "(unverified");
    assert_contains(verify().ok(), "(verified)");
    sign(b"something else");
    assert_contains(verify().stderr, "does not match");
}

#[test]
fn what_is_no_hook_for_this_host_is_explained() {
    let node = Node::new();
    let exporting =
        |name: &str| format!("(component (instance $i) (export {name:?} (instance $i)))");
    for (source, cause) in [
        (exporting("wasi:http/incoming-handler@0.2.0"), "for another world"),
        (exporting("heatshield:hook/handler@1.10.0"), "newer than"),
        ("(module)".into(), "core WebAssembly module"),
    ] {
        let file = node.write("other.wasm", wat::parse_str(source).unwrap());
        let ran = node.run(&["hook", "inspect", &file]);
        assert_eq!(ran.code, 2);
        assert_contains(ran.stderr, cause);
    }
}
