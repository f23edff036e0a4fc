use super::fake::Host;
use crate::support::*;

const FILE: &str = "var/cache/heat-cfntools/last_metadata";

#[test]
fn an_object_or_its_text_becomes_the_cached_metadata() {
    let host = Host::granting("cfn-init");
    host.fake("cfn-init", &format!("cat {}", host.at(FILE)));
    for config in [json!({"config": {"a": 1}}), json!("\u{feff}{\"config\":\r\n{\"a\":1}}\r\n")] {
        let applied = host.deploy(&deployment("cfn-init", config));
        let expected = r#"{"AWS::CloudFormation::Init": {"config": {"a": 1}}}"#;
        assert_eq!(applied.complete()["deploy_stdout"], expected);
        assert_eq!(host.calls(), ["cfn-init"]);
    }
    assert_eq!(host.mode(FILE), 0o700);
}

#[test]
fn a_bad_config_leaves_the_cache_alone() {
    let host = Host::granting("cfn-init");
    host.fake("cfn-init", "");
    host.deploy(&deployment("cfn-init", "{\n\"config\": }")).failed_with("line 2 column 11");
    host.deploy(&deployment("cfn-init", "[]")).failed_with("must be an object");
    assert!(!host.path(FILE).exists());
}
