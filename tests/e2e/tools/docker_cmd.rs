use super::fake::Host;
use crate::support::*;

/// `script` answers `run` and `exec`. The name `taken` is in use, and `db` runs as `db-x`.
fn host(script: &str) -> Host {
    let host = Host::granting("docker-cmd");
    let answers = r#"case "$*" in
        "inspect --format exists taken") echo exists; exit ;;
        inspect*) exit 1 ;;
        ps*container_name=db*) echo db-x; exit ;;
        ps*) exit ;;
    esac"#;
    host.fake("docker", &format!("{answers}\n{script}"));
    host
}

fn containers(config: impl Into<Value>) -> Value {
    deployment("docker-cmd", config)
}

#[test]
fn settings_become_flags_and_entries_run_in_order() {
    let host = host("");
    let config = json!({
        "check": {
            "action": "exec", "start_order": 10, "command": "db  ls -l", "user": "root",
            "privileged": false,
        },
        "db": {
            "start_order": 9, "image": "pg", "command": ["serve", "a b", 5], "user": 0,
            "volumes_from": ["data"], "volumes": ["/a:/b", ""], "restart": "always", "pid": "host",
            "privileged": true, "net": "host", "environment": ["A=1 2"], "env_file": "db.env",
        },
    });
    host.deploy(&containers(config).with("id", "one").with_input("deploy_stack_id", "s"))
        .complete();
    let expected = [
        "docker inspect --format exists db",
        "docker run --name db --label deploy_stack_id=s --label deploy_resource_name=None \
         --label config_id=one --label container_name=db --label managed_by=docker-cmd \
         --detach=true --env-file=db.env <--env=A=1 2> --net=host --pid=host --privileged=true \
         --restart=always --user=0 --volume=/a:/b --volumes-from=data pg serve <a b> 5",
        "docker ps -a --filter label=container_name=db --filter label=config_id=one \
         --format {{.Names}}",
        "docker exec --privileged=false --user=root db-x ls -l",
    ];
    assert_eq!(host.calls(), expected);
}

#[test]
fn yaml_text_is_read_as_people_write_it() {
    let host = host("");
    let config = "\u{feff}z: &base\r\n  image: one\r\n  detach: no\r\n  restart: no\r\n\r\n\
                  a:\r\n  <<: *base\r\n  environment: {A: 1}\r\n";
    host.deploy(&containers(config)).complete();
    let calls = host.calls();
    assert_contains(&calls[1], "container_name=z --label managed_by=docker-cmd --restart=no one");
    assert_contains(&calls[3], "managed_by=docker-cmd --env=A=1 --restart=no one");
}

#[test]
fn a_name_in_use_gets_a_suffix() {
    let host = host("");
    host.deploy(&containers(json!({"taken": {"image": "i"}}))).complete();
    let run =
        regex_lite::Regex::new("^docker run --name taken-[a-z0-9]{8} .*_name=taken ").unwrap();
    assert!(run.is_match(&host.calls()[2]));

    host.fake("docker", "echo exists");
    host.deploy(&containers(json!({"web": {"image": "i"}}))).failed_with("all taken");
}

#[test]
fn an_image_or_a_volume_does_not_take_a_containers_name() {
    let host = host("");
    for settings in [json!({"image": "taken"}), json!({"image": "i", "volumes": "taken:/data"})] {
        host.deploy(&containers(json!({"taken": settings}))).complete();
        let calls = host.calls();
        assert_eq!(calls[1], "docker inspect --type container --format exists taken");
        assert_contains(&calls[2], "docker run --name taken --label");
    }
}

#[test]
fn every_entry_runs_and_the_last_unexpected_status_is_the_result() {
    let host = host(r#"printf "$3"; exit "$4""#);
    let exec = |out: &str, code: i32| json!({"action": "exec", "command": ["c", out, code]});
    let config = json!({
        "a": exec("one", 3), "b": exec("", 4), "c": exec("three", 5).with("exit_codes", json!([5])),
    });
    let expected =
        json!({"deploy_stdout": "one\nthree", "deploy_stderr": "", "deploy_status_code": 4});
    assert_eq!(*host.deploy(&containers(config)).signal(), expected);

    let config = json!({"a": exec("", 0).with("exit_codes", json!([1]))});
    host.deploy(&containers(config)).failed_with("exited 0");
}

#[test]
fn a_mistake_in_one_entry_starts_no_container() {
    let host = host("");
    for (name, settings, reason) in [
        ("--help", json!({"image": "i"}), "the name must not"),
        ("b", json!({"image": "--privileged", "command": "i"}), "`image`"),
        ("b", json!({}), "`image`"),
        ("b", json!({"action": "exec", "command": "--privileged c"}), "first word of `command`"),
        ("b", json!({"action": "exec"}), "first word of `command`"),
        ("b", json!({"action": "stop"}), "`action`"),
        ("b", json!({"image": "i", "start_order": "last"}), "`start_order`"),
        ("b", json!({"image": "i", "exit_codes": ["any"]}), "`exit_codes`"),
        ("b", json!({"image": "i", "privileged": "maybe"}), "`privileged`"),
        ("b", json!("i"), "must be an object"),
    ] {
        let config = json!({"a": {"image": "i"}, name: settings});
        host.deploy(&containers(config)).failed_with(reason).failed_with(&format!("{name:?}"));
    }
    host.deploy(&containers("a:\n  image: [")).failed_with("not valid YAML");
    assert_eq!(host.calls(), [""; 0]);
}

#[test]
fn delete_runs_nothing() {
    let host = host("");
    let deployment = containers(json!({"a": {"image": "i"}}));
    host.deploy(&deployment.with_input("deploy_action", "DELETE")).complete();
    assert_eq!(host.calls(), [""; 0]);
}
