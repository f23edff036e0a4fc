//! The manual's quick start: the Heat environment installs the agent on an image that lacks it.

use heatshield::model::Digest;

use super::guest::Guest;
use super::{in_checkout, released};
use crate::support::*;

/// The real client, which is what resolves the files that an environment names.
fn openstack(args: &str) -> Ran {
    let script = format!(r#"eval "$(tests/lab/heat-lab env)"; openstack {args}"#);
    Ran::of(in_checkout("bash").args(["-ec", &script]))
}

#[test]
fn the_heat_environment_installs_the_agent_at_boot() {
    let tarball = std::fs::read(released("heatshield-", ".tar.gz")).unwrap();
    let digest = Digest::of(&tarball).to_string();
    let mirror = Listener::answering(move |_| Answer::body(tarball.clone()));
    let policy = "# it's \"$(text)\" `all` @url@ \\\nstacks = ['''\nEND\n''', 'test-*']\n";

    let mut guest = Guest::new();
    let environment = json!({
        "parameter_defaults": {
            "image": "stock", "flavor": "small", "network": "private",
            "heatshield_url": format!("{}/heatshield.tar.gz?a=$1&b=[2]", mirror.url),
            "heatshield_sha256": digest,
            "heatshield_groups": "script",
            "heatshield_policy": policy,
        },
    });
    let environment = guest.write("root/environment.yaml", environment.to_string());
    let stand_in = repository("tests/live/packages/nova-server.yaml");
    let template = include_str!("../../../packaging/heat/example.yaml");
    let template = template.replace("OS::Nova::Server", stand_in.to_str().unwrap());
    let template = guest.write("root/example.yaml", template);
    let stack = format!("test-{}", uuid::Uuid::new_v4().simple());
    openstack(&format!(
        "stack create -t {template} -e packaging/heat/environment.yaml -e {environment} {stack}"
    ))
    .ok();
    let server = wait_for("the server", || {
        let shown = openstack(&format!("stack resource show -f json {stack} server"));
        (shown.code == 0)
            .then(|| shown.json())
            .filter(|one| one["resource_status"] == "CREATE_COMPLETE")
    });
    let user_data = server["attributes"]["user_data"].as_str().unwrap();
    guest.boot(&[&mirror]);
    let boot_data = json!({"os-collect-config": server["attributes"]["settings"]});
    guest.write("var/lib/heat-cfntools/cfn-init-data", boot_data.to_string());

    guest.write("root/user-data", user_data.replace(&digest, &"0".repeat(64)));
    assert_contains(guest.sh("sh /root/user-data").stderr, "does not match heatshield_sha256");
    assert!(!guest.path("usr/local/bin/heatshield").exists());

    guest.write("root/user-data", user_data);
    guest.sh("sh /root/user-data").ok();
    assert_eq!(guest.read("etc/heatshield/policy.toml").trim_end(), policy.trim_end());
    let shown = wait_for("the stack", || {
        let shown = openstack(&format!("stack show -f json {stack}")).json();
        (shown["stack_status"] != "CREATE_IN_PROGRESS").then_some(shown)
    });
    assert_eq!(shown["stack_status"], "CREATE_COMPLETE", "{shown}");
    assert_eq!(shown["outputs"][0]["output_value"], "Hello, Heat");
}
