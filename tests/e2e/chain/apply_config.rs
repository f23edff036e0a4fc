use super::*;

const SETTINGS: &str = "etc/os-collect-config.conf";

fn apply_config(node: &Node, metadata: Value, args: &[&str]) -> Ran {
    let metadata = node.write("metadata.json", metadata.to_string());
    Ran::of(node.called("os-apply-config").env("OS_CONFIG_FILES", metadata).args(args))
}

#[test]
fn every_default_location_is_under_the_root() {
    let node = Node::new();
    node.template("etc/both", "{{boot}} {{polled}}");
    node.write("var/lib/cloud/data/cfn-init-data", r#"{"boot": 1}"#);
    let polled = node.write("polled.json", r#"{"polled": 2}"#);
    node.write("var/lib/os-collect-config/os_config_files.json", json!([polled]).to_string());
    node.write("var/log/os-apply-config.log", "");
    Ran::of(&mut node.called("os-config-applier")).ok();
    assert_eq!(node.read("etc/both"), "1 2");
    assert_contains(node.read("var/log/os-apply-config.log"), "writing");
}

#[test]
fn metadata_cannot_set_the_agents_command_through_the_stock_template() {
    let settings = json!({"collectors": ["local"], "command": "from-metadata", "splay": 7});
    let metadata = json!({"os-collect-config": settings});
    for name in ["os-apply-config", "os-refresh-config"] {
        let node = Node::new();
        node.template(SETTINGS, "[DEFAULT]\ncommand = {{os-collect-config.command}}\n");
        let file = node.write("metadata.json", metadata.to_string());
        Ran::of(node.called(name).env("OS_CONFIG_FILES", file)).ok();
        assert!(!node.read(SETTINGS).contains("from-metadata"));
        assert_contains(node.read(SETTINGS), "splay = 7");
        assert_eq!(node.mode(SETTINGS), 0o600);
    }
}

#[test]
fn a_first_boot_that_fails_still_learns_where_to_poll() {
    let node = Node::new();
    node.part("pre-configure.d/10-check", "false");
    let metadata = json!({"os-collect-config": {"collectors": ["local"]}});
    assert_eq!(node.refresh(&metadata).code, 1);
    assert_contains(node.read(SETTINGS), "collectors = local");
}

#[test]
fn files_as_editors_save_them_render_like_clean_ones() {
    let node = Node::new();
    node.template("etc/file", "\u{feff}{{#a}}\r\n{{a}}\r\n{{/a}}\r\n");
    node.template("etc/file.oac", "\u{feff}\r\nmode: 0640  \r\n\r\n");
    let metadata = node.write("metadata.json", "\u{feff}{\"a\": 1}\r\n\r\n");
    Ran::of(node.called("os-apply-config").args(["-m", &metadata])).ok();
    assert_eq!((node.read("etc/file").as_str(), node.mode("etc/file")), ("1\n", 0o640));
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let cases = [
        ("mode: 644", "file.oac is not a valid control file: `mode` must be a number from 0000"),
        ("mdoe: 0644", "unknown key \"mdoe\""),
        ("owner: no-such-user", "owner \"no-such-user\" not found"),
        ("- mode", "must be a YAML mapping"),
    ];
    for (control, message) in cases {
        let node = Node::new();
        node.template("etc/file", "");
        node.template("etc/file.oac", control);
        let ran = apply_config(&node, json!({}), &[]);
        assert_eq!(ran.code, 1);
        assert_contains(ran.stderr, message);
    }
}

#[test]
fn a_value_of_the_wrong_type_stays_out_of_the_logs() {
    let node = Node::new();
    node.write("var/log/os-apply-config.log", "");
    let ran = apply_config(&node, json!({"password": "open sesame"}), &["--key", "password"]);
    for log in [ran.stderr, node.read("var/log/os-apply-config.log")] {
        assert!(log.contains("cannot interpret value") && !log.contains("sesame"), "{log}");
    }
}
