//! What a refresh undoes when Heat no longer lists a deployment of docker's.

use std::os::unix::process::CommandExt;

use super::docker_compose::{DIR, project};
use super::fake::Host;
use crate::support::*;

/// Runs the clean-up part alone, and returns its log.
fn clean_up(host: &Host, group: &str, list: Value) -> String {
    host.write("var/run/heat-config/heat-config", list.to_string());
    let ran = host.run(host.command(&[]).arg0(format!("50-heat-config-{group}")));
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stderr
}

fn refresh(host: &Host, list: Value) {
    let metadata = host.write("collected.json", json!({"deployments": list}).to_string());
    host.run(host.command(&[]).arg0("os-refresh-config").env("OS_CONFIG_FILES", metadata)).ok();
}

fn kills(host: &Host) -> usize {
    host.calls().iter().filter(|call| *call == "docker-compose kill").count()
}

#[test]
fn containers_of_unlisted_deployments_go_and_free_names_are_taken_back() {
    let host = Host::granting("docker-cmd");
    host.fake(
        "docker",
        r#"case "$*" in
            *'"config_id"}}') printf 'old\nkept\nold\n' ;;
            *config_id=old) printf 'c1\nc2\n' ;;
            *'"container_name"}}')
                printf 'web-b web\nweb-a web\ndb-a db\ndb db\nplain \nodd --help\napi-a api\n' ;;
            'rm -f c1') echo busy >&2; exit 1 ;;
        esac"#,
    );
    let kept = deployment("docker-cmd", json!({})).with("id", "kept");
    let log = clean_up(&host, "docker-cmd", json!([kept, script("").with("id", "old")]));
    let expected = [
        r#"docker ps -a --filter label=managed_by=docker-cmd --format <{{.Label "config_id"}}>"#,
        "docker ps -q -a --filter label=managed_by=docker-cmd --filter label=config_id=old",
        "docker rm -f c1",
        "docker rm -f c2",
        r#"docker ps -a --format <{{.Names}} {{.Label "container_name"}}>"#,
        "docker rename api-a api",
        "docker rename web-a web",
    ];
    assert_eq!(host.calls(), expected);
    assert_contains(log, "`docker rm -f c1` failed: busy");
}

#[test]
fn labels_are_read_as_podman_has_them_where_dockers_way_fails() {
    let host = Host::granting("docker-cmd");
    host.fake(
        "docker",
        r#"case "$*" in
            *'{{.Label '*) echo "can't evaluate field Label" >&2; exit 125 ;;
            *'{{index .Labels "config_id"}}') echo old ;;
            *config_id=old) echo c1 ;;
            *'{{.Names}} {{index .Labels "container_name"}}') echo web-a web ;;
        esac"#,
    );
    let log = clean_up(&host, "docker-cmd", json!([]));
    let changes = host.calls().into_iter().filter(|call| !call.starts_with("docker ps"));
    assert_eq!(Vec::from_iter(changes), ["docker rm -f c1", "docker rename web-a web"]);
    assert!(!log.contains("evaluate"), "{log}");
}

#[test]
fn the_compose_part_needs_only_a_name_and_a_config() {
    let host = Host::granting("docker-compose");
    let bare = |name: &str| json!({"name": name, "group": "docker-compose", "config": {"a": {}}});
    let list = json!([
        bare("a").with("inputs", json!({})),
        bare("b").with("id", "not/an id"),
        bare("c").with("inputs", json!([{"name": "no value"}])).with("options", 1),
        bare("other").with("group", "script"),
    ]);
    clean_up(&host, "docker-compose", list);
    for name in ["a", "b", "c"] {
        assert_eq!(host.read(&format!("{DIR}/{name}/docker-compose.yml")), "a: {}\n");
    }
    assert!(!host.path(&format!("{DIR}/other")).exists());

    host.policy(&format!("[hook.docker-compose]\nexec = 'host'\n{SIGNED_BY_LAB}"));
    host.new_key("lab");
    clean_up(&host, "docker-compose", json!([bare("unsigned")]));
    assert!(!host.path(&format!("{DIR}/unsigned")).exists());
}

#[test]
fn a_missing_docker_is_only_a_warning() {
    let log = clean_up(&Host::granting("docker-cmd"), "docker-cmd", json!([]));
    assert_contains(log, "docker is not installed");
}

#[test]
fn a_project_is_killed_once_when_it_leaves_the_list() {
    let host = Host::granting("docker-compose");
    host.fake("docker-compose", &format!(r#"echo "in ${{PWD##*/}}" >> {}"#, host.at("calls")));
    let (shop, blog) = (project("shop", "a: {}"), project("blog", "b: {}"));
    refresh(&host, json!([shop, blog]));
    let up = "docker-compose up -d --no-build";
    assert_eq!(host.calls(), [up, "in shop", up, "in blog"]);

    refresh(&host, json!([blog]));
    let config = "docker-compose config";
    assert_eq!(
        host.calls(),
        [config, "in blog", config, "in shop", "docker-compose kill", "in shop"]
    );
    refresh(&host, json!([blog]));
    assert_eq!(host.calls(), [""; 0]);
}

#[test]
fn a_failed_kill_is_tried_again_and_a_bad_name_stops_no_other_project() {
    let host = Host::granting("docker-compose");
    host.fake("docker-compose", "echo no daemon >&2; exit 1");
    host.write(&format!("{DIR}/old/docker-compose.yml"), "a: {}");
    let list = json!([project("a/b", "a: {}"), project("new", json!({"b": {}}))]);
    let log = clean_up(&host, "docker-compose", list);
    assert_contains(&log, "no daemon");
    assert_contains(&log, "\"a/b\"");
    assert_eq!(host.read(&format!("{DIR}/new/docker-compose.yml")), "b: {}\n");

    host.fake("docker-compose", "");
    clean_up(&host, "docker-compose", json!([project("new", "b: {}")]));
    assert_eq!(kills(&host), 2);
    assert!(!host.path(&format!("{DIR}/old/docker-compose.yml")).exists());
}

#[test]
fn a_kill_that_is_tried_again_spares_the_successor() {
    let host = Host::granting("docker-compose");
    host.fake("docker-compose", "test $1 != kill");
    let [old, new] = ["v1", "v2"].map(|name| project(name, "name: shop"));
    refresh(&host, json!([old]));
    refresh(&host, json!([new]));
    assert_eq!(kills(&host), 1);
    refresh(&host, json!([new]));
    assert_eq!(kills(&host), 0);
    assert!(!host.path(&format!("{DIR}/v1/docker-compose.yml")).exists());
}

#[test]
fn a_project_that_a_listed_deployment_has_is_known_by_the_name_that_compose_gives_it() {
    for (old, file, text, expected) in [
        ("v1", "printed", "name: shop", 0),
        ("v1", "printed", "name: blog", 1),
        ("v1", ".env", "A=1\nCOMPOSE_PROJECT_NAME='shop' # Ours.", 0),
        ("v1", ".env", "#COMPOSE_PROJECT_NAME=shop", 1),
        ("Sh.op", "printed", "services: {}", 0),
    ] {
        let host = Host::granting("docker-compose");
        host.fake("docker-compose", "test $1 = kill || cat printed");
        host.write(&format!("{DIR}/{old}/{file}"), text);
        for name in [old, "shop"] {
            host.write(&format!("{DIR}/{name}/docker-compose.yml"), "a: {}");
        }
        clean_up(&host, "docker-compose", json!([project("shop", "a: {}")]));
        assert_eq!(kills(&host), expected, "{old}: {text}");
    }
}

#[test]
fn a_project_is_not_touched_for_an_update_that_nobody_has_approved() {
    let host = Host::granting("docker-compose");
    host.fake("docker-compose", "");
    let refresh = |list: Value| {
        let metadata = host.write("collected.json", json!({"deployments": list}).to_string());
        host.run(host.command(&[]).arg0("os-refresh-config").env("OS_CONFIG_FILES", metadata)).code
    };
    refresh(json!([project("shop", "a: {}"), project("blog", "b: {}")]));
    host.calls();
    host.policy("[hook.docker-compose]\nexec = 'host'\napproval = true");
    let update = project("shop", "unwanted: {}");
    assert_eq!((refresh(json!([update])), host.calls()), (76, vec![]));

    host.run(&mut host.command(&["cancel", &update.id()])).ok();
    assert_eq!((refresh(json!([update])), kills(&host)), (0, 1));
    assert_eq!(host.read(&format!("{DIR}/shop/docker-compose.yml")), "a: {}");
}

#[test]
fn a_clean_up_leaves_what_the_same_hook_made_for_another_group() {
    let host = Host::granting("docker-cmd");
    host.policy("[hook.'team-*']\nsource = 'builtin:docker-cmd'\nexec = 'host'");
    host.fake("docker", r#"case "$*" in *'"config_id"}}') printf 'old\nteams\n' ;; esac"#);
    clean_up(&host, "docker-cmd", json!([deployment("team-1", json!({})).with("id", "teams")]));
    let calls = host.calls().join("\n");
    assert!(calls.contains("config_id=old") && !calls.contains("config_id=teams"), "{calls}");
}

#[test]
fn a_clean_up_neither_writes_nor_kills_an_unsigned_project() {
    let host = Host::granting("docker-compose");
    host.policy(&format!("[hook.docker-compose]\nexec = 'host'\n{SIGNED_BY_LAB}"));
    host.new_key("lab");
    host.fake("docker-compose", "");
    host.write(&format!("{DIR}/shop/docker-compose.yml"), "a: {}");
    let signed = host.signed("lab", project("blog", "b: {}"), &[]);
    clean_up(&host, "docker-compose", json!([project("shop", "unwanted: {}"), signed]));
    assert_eq!(host.read(&format!("{DIR}/shop/docker-compose.yml")), "a: {}");
    assert_eq!(host.read(&format!("{DIR}/blog/docker-compose.yml")), "b: {}");
    assert_eq!(host.calls(), [""; 0]);
}
