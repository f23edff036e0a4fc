use super::fake::Host;
use crate::support::*;

pub const DIR: &str = "var/lib/heat-config/heat-config-docker-compose";

fn host() -> Host {
    let host = Host::granting("docker-compose");
    host.fake("docker-compose", "cat docker-compose.yml");
    host
}

pub fn project(name: &str, config: impl Into<Value>) -> Value {
    deployment("docker-compose", config).with("name", name)
}

#[test]
fn apply_alone_writes_the_compose_file_and_starts_the_project() {
    let host = host();
    let config = json!({"web": {"ports": ["22:22"], "image": "nginx"}});
    let applied = host.deploy(&project("shop", config));
    assert_eq!(
        applied.complete()["deploy_stdout"],
        "web:\n  image: nginx\n  ports:\n  - '22:22'\n"
    );
    assert_eq!(host.calls(), ["docker-compose up -d --no-build"]);
    assert_eq!(host.mode(&format!("{DIR}/shop/docker-compose.yml")), 0o600);
    assert_eq!(host.deploy(&project("shop", "a: {} # b")).complete()["deploy_stdout"], "a: {} # b");
}

#[test]
fn dockers_own_compose_is_used_only_where_no_other_is_installed_or_named() {
    let host = Host::granting("docker-compose");
    host.fake("docker", "echo no such command >&2; exit 1");
    host.deploy(&project("p", "a: {}"))
        .failed_with("Install either")
        .failed_with("no such command");
    assert_eq!(host.calls(), ["docker compose version"]);

    host.fake("docker", r#"[ "$2" = version ] || cat docker-compose.yml"#);
    assert_eq!(host.deploy(&project("p", "b: {}")).complete()["deploy_stdout"], "b: {}");
    assert_eq!(host.calls(), ["docker compose version", "docker compose up -d --no-build"]);

    let mut apply = host.apply_command(&project("p", "a: {}"));
    let applied = host.run(apply.env("HEAT_DOCKER_COMPOSE_CMD", "mine")).applied();
    applied[0].failed_with("mine is not installed");
    assert_eq!(host.calls(), [""; 0]);
}

#[test]
fn an_empty_object_counts_as_no_inputs() {
    let host = host();
    host.deploy(&project("p", "a: {}").with("inputs", json!({}))).complete();
    assert_eq!(host.calls(), ["docker-compose up -d --no-build"]);
}

#[test]
fn the_env_files_that_services_use_are_written() {
    let files = json!([
        {"file_name": "./a.env", "content": "A='1'\n"},
        {"file_name": "sub/b.env", "content": "B=é"},
        {"file_name": ".env", "content": "UNUSED=1"},
    ]);
    let python = r#"[{u'file_name': u'./a.env', u'content': u"A='1'\n"},
        {'file_name': 'sub/b.env', 'content': 'B=\xe9'}, {'file_name': '.env', 'content': ''}]"#;
    let first_format = json!({"web": {"env_file": ["./a.env"]}, "db": {"env_file": "sub/b.env"}});
    let later_format = "version: '3'\nservices:\n  web:\n    env_file: [a.env, {path: sub/b.env}]";
    for (input, config) in [
        (json!(files.to_string()), first_format.clone()),
        (json!(python), first_format),
        (files, json!(later_format)),
    ] {
        let host = host();
        host.write(&format!("{DIR}/p/a.env"), "a longer file from an earlier deployment");
        host.deploy(&project("p", config).with_input("env_files", input)).complete();
        assert_eq!(host.read(&format!("{DIR}/p/a.env")), "A='1'\n");
        assert_eq!(host.read(&format!("{DIR}/p/sub/b.env")), "B=é");
        assert_eq!(host.mode(&format!("{DIR}/p/a.env")), 0o600);
        assert!(!host.path(&format!("{DIR}/p/.env")).exists());
    }
}

#[test]
fn no_name_leaves_its_directory() {
    let host = host();
    for name in ["", ".", "a/../b"] {
        host.deploy(&project(name, "a: {}")).failed_with("deployment name");
    }
    for name in ["../q/a.env", &host.at(&format!("{DIR}/a.env")), "./docker-compose.yml", "."] {
        let files = json!([{"file_name": name, "content": ""}]);
        let deployment = project("p", json!({"web": {"env_file": name}}));
        host.deploy(&deployment.with_input("env_files", files)).failed_with("the env file");
    }
    assert_eq!(host.path(DIR).read_dir().unwrap().count(), 0);
    assert_eq!(host.calls(), [""; 0]);
}

#[test]
fn a_malformed_list_of_env_files_is_not_quoted() {
    let applied = host().deploy(&project("p", "a: {}").with_input("env_files", "[{'hunter2"));
    assert!(!applied.failed_with("`env_files`").text("deploy_stderr").contains("hunter2"));
}

#[test]
fn delete_runs_nothing() {
    let host = host();
    host.deploy(&project("p", "a: {}").with_input("deploy_action", "DELETE")).complete();
    assert_eq!(host.calls(), [""; 0]);
}
