//! Each example, copied out of the checkout and run in the sandbox.

use super::Project;
use crate::support::*;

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
