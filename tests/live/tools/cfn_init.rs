use super::granting;
use crate::offline::apply_offline;
use crate::support::*;

#[test]
fn cfn_init_writes_files_and_runs_commands() {
    let node = granting("cfn-init");
    let good = json!({"config": {
        "files": {node.at("motd"): {"content": "hello", "mode": "000640"}},
        "commands": {"copy": {"command": "cp motd copy", "cwd": node.root()}},
    }});
    let bad = json!({"config": {"commands": {"fail": {"command": "false"}}}});
    let list = json!([deployment("cfn-init", good), deployment("cfn-init", bad)]);
    let mut apply = apply_offline(&node, &list);
    // cfn-init knows no other place. Offline, /var is an overlay.
    apply.env("HEAT_CFN_INIT_LAST_METADATA_DIR", "/var/cache/heat-cfntools");
    let applied = Ran::of(&mut apply).applied();
    applied[0].complete();
    assert_eq!((node.read("copy"), node.mode("motd")), ("hello".into(), 0o640));
    assert_eq!(applied[1].signal()["deploy_status_code"], 1);
}
