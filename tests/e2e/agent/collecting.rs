use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use heatshield::collect::stamp;
use heatshield::openstack::ec2::Keys;
use heatshield::settings::{Arguments, Settings};
use rustix::process::Signal;

use super::{keystone, login, node_and_heat};
use crate::support::*;

const CACHE: &str = "var/lib/os-collect-config";

fn cached(node: &Node, key: &str) -> Value {
    serde_json::from_str(&node.read(&format!("{CACHE}/{key}.json"))).unwrap()
}

#[test]
fn fault_14_the_agent_boots_from_cloud_inits_data_and_keeps_its_settings_private() {
    for place in ["var/lib/heat-cfntools/cfn-init-data", "var/lib/cloud/data/cfn-init-data"] {
        let (node, heat) = node_and_heat();
        std::fs::remove_file(node.path("etc/os-collect-config.conf")).unwrap();
        let settings = json!({"collectors": ["request", "local"], "request": {"metadata_url": heat.listener.url}});
        node.write(place, json!({"deployments": [], "os-collect-config": settings}).to_string());
        let first = script("echo booted");
        heat.list(&[&first]);
        node.agent_once();
        assert_eq!(heat.signals_for(&first)[0]["deploy_stdout"], "booted\n");
        assert_eq!(node.mode("etc/os-collect-config.conf"), 0o600);
    }
}

#[test]
fn only_the_machine_itself_would_ask_the_metadata_address() {
    let node = Node::new();
    let settings = || Settings::load(&node.paths(), &Arguments::default()).unwrap();
    assert!(settings().collectors.contains(&"ec2".into()) && settings().ec2.is_none());
    node.write(
        "var/lib/heat-cfntools/cfn-init-data",
        r#"{"os-collect-config": {"collectors": ["cfn"]}}"#,
    );
    assert!(!settings().collectors.contains(&"ec2".into()));
}

#[test]
fn fault_15_a_transport_change_is_followed_even_while_the_new_one_is_down() {
    let (node, old) = node_and_heat();
    let is_up = Arc::new(Mutex::new(false));
    let (later, seen_up) = (script("true").signalling(&old.listener), is_up.clone());
    let listed = json!({"metadata": {"deployments": [later]}}).to_string();
    let new = keystone("orchestration", move |_| match *seen_up.lock().unwrap() {
        true => Answer::body(listed.clone()),
        false => Answer::status(503),
    });
    let boot = json!({"collectors": ["request"], "request": {"metadata_url": old.listener.url}});
    node.write(
        "var/lib/heat-cfntools/cfn-init-data",
        json!({"os-collect-config": boot}).to_string(),
    );
    let heat = json!({"auth_url": new.url, "user_id": "u", "password": "pa$$ word", "project_id": "p", "stack_id": "$nonesuch/id", "resource_name": "server"});
    let change =
        json!({"collectors": ["heat", "local"], "heat": heat, "request": {"metadata_url": null}});
    old.serve(json!({"os-collect-config": change}).to_string());

    let _agent = node.agent();
    wait_until("polls of the new transport", || new.received().len() > 2);
    node.write(&format!("{CACHE}/local-data/other"), "{}");
    node.wait_for_file(&format!("{CACHE}/other.json.last"));
    assert!(!node.read("etc/os-collect-config.conf").contains("[request]"));
    *is_up.lock().unwrap() = true;
    assert_eq!(old.result_of(&later)["deploy_status_code"], 0);
    assert_contains(&new.received()[1].path, "/stacks/$nonesuch/id/");
}

#[test]
fn fault_16_a_source_that_is_down_keeps_its_last_good_data() {
    let (node, heat) = node_and_heat();
    node.write("etc/os-collect-config.conf.d/more.conf", "[DEFAULT]\ncollectors = local");
    let kept = script("true");
    heat.list(&[&kept]);
    node.agent_once();
    heat.answer_polls_with(503);
    node.write(&format!("{CACHE}/local-data/other"), "{}");
    node.agent_once();
    assert!(node.path(&format!("{CACHE}/other.json.last")).exists());
    assert_contains(node.read("var/run/heat-config/heat-config"), &kept.id());
}

#[test]
fn fault_17_no_name_escapes_or_crashes_the_cache() {
    let (node, heat) = node_and_heat();
    node.policy("merge_config = true");
    let names = ["../../up", "a/b", "a:b", "a\0b", "os_config_files", &"x".repeat(300)];
    let configs =
        names.map(|name| deployment("os-apply-config", json!({name: 1})).with("name", name));
    heat.serve(json!({"deployments": configs}).to_string());
    node.agent_once();
    let files: Vec<std::path::PathBuf> =
        serde_json::from_value(cached(&node, "os_config_files")).unwrap();
    assert_eq!(files.len(), 1 + names.len());
    assert!(files.iter().all(|file| file.is_file() && file.parent() == Some(&node.path(CACHE))));
}

#[test]
fn fault_20_a_corrupt_cache_or_reply_is_survived() {
    let (node, heat) = node_and_heat();
    let first = script("true");
    heat.list(&[&first]);
    node.agent_once();
    for file in ["request.json", "request.json.last", "request.json.orig", "os_config_files.json"] {
        node.write(&format!("{CACHE}/{file}"), "{\"trunc");
    }
    let _agent = node.agent();
    for (reply, complaint) in
        [("[]", "not a JSON object"), ("{\"deployments\": [{\"id", "bad JSON")]
    {
        heat.serve(reply);
        wait_until(complaint, || node.read("agent.log").contains(complaint));
    }
    let second = script("true");
    heat.list(&[&first, &second]);
    heat.result_of(&second);
    assert_eq!(heat.signals_for(&first).len(), 1);
}

fn cfn_settings(url: &str, paths: &[&str]) -> String {
    let paths: String = paths.iter().map(|path| format!("path = {path}\n")).collect();
    format!(
        "collectors = cfn\n[cfn]\nmetadata_url = {url}/v1/\nstack_name = my stack\naccess_key_id = AK\nsecret_access_key = SK\n{paths}"
    )
}

#[test]
fn fault_20_bad_cfn_replies_make_the_source_unavailable() {
    let whole =
        std::fs::read_to_string(repository("tests/fixtures/heat/cfn-describe-stack-resource.xml"))
            .unwrap();
    for (reply, path, complaint) in [
        (&whole[..500], "server.Metadata", "bad XML"),
        (&whole, "server.Other", "no Other"),
        (&whole, "server.Metadata.x", "no key x"),
    ] {
        let (node, reply) = (Node::new(), reply.to_owned());
        let cfn = Listener::answering(move |_| Answer::body(reply.clone()));
        node.settings(&cfn_settings(&cfn.url, &[path]));
        assert_contains(node.agent_once(), complaint);
    }
}

#[test]
fn fault_21_each_cfn_path_is_signed_afresh() {
    let reply = |json: &str| {
        format!(
            "<R><DescribeStackResourceResult><StackResourceDetail><Metadata>{json}</Metadata></StackResourceDetail></DescribeStackResourceResult></R>"
        )
    };
    let cfn =
        Listener::answering(move |request| match request.path.contains("LogicalResourceId=a") {
            true => Answer::body(reply(r#"{"x": 1, "y": "&amp;"}"#)),
            false => Answer::body(reply(r#"{"deep": {"x": 2}}"#)),
        });
    let node = Node::new();
    node.settings(&cfn_settings(&cfn.url, &["a.Metadata", "b.Metadata.deep"]));
    node.agent_once();
    assert_eq!(cached(&node, "cfn"), json!({"x": 2, "y": "&"}));

    let settings = Settings::load(&node.paths(), &Arguments::default()).unwrap().cfn.unwrap();
    for (request, resource) in cfn.received().iter().zip(["a", "b"]) {
        let query = [
            ("Action", "DescribeStackResource"),
            ("StackName", "my stack"),
            ("LogicalResourceId", resource),
        ];
        let signed = Keys::of(&settings).sign(
            &heatshield::http::Method::GET,
            &settings.endpoint.url,
            &query,
        );
        assert_eq!(request.path, signed[url::Position::BeforePath..]);
    }
}

#[test]
fn fault_22_an_idle_agent_asks_conditionally_and_writes_and_logs_nothing() {
    let swift = Listener::answering(|request| match request.header("If-None-Match") {
        Some("\"v1\"") => Answer::status(304),
        _ => Answer::body(r#"{"deployments": []}"#)
            .header("ETag", "\"v1\"")
            .header("Last-Modified", "odd"),
    });
    let node = Node::new();
    node.poll(&swift.url);
    let _agent = node.agent();
    node.wait_for_file(&format!("{CACHE}/request.json.last"));
    let polls = |more: usize| {
        let wanted = swift.received().len() + more;
        wait_until("more polls", || swift.received().len() >= wanted);
    };
    let stamps = || {
        let all = Ran::of(node.program("find").arg(node.root())).ok();
        Vec::from_iter(all.lines().map(|file| (file.to_owned(), stamp(file.as_ref()))))
    };
    polls(3);
    let before = stamps();
    polls(4);
    assert_eq!((stamps(), node.read("agent.log")), (before, String::new()));
    assert_eq!(swift.received().pop().unwrap().header("If-None-Match"), Some("\"v1\""));
    assert_eq!(node.mode(&format!("{CACHE}/request.json")), 0o600);
}

#[test]
fn fault_22_a_signal_is_followed_by_polls_at_once() {
    let (node, heat) = node_and_heat();
    // No wait in a test is as long as this interval, however it is reached.
    node.write(
        "etc/os-collect-config.conf.d/slow.conf",
        "[DEFAULT]\npolling_interval = 3600\nmin_polling_interval = 3600",
    );
    let (first, second) = (super::gated(&node), script("true"));
    heat.list(&[&first]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    heat.list(&[&first, &second]);
    node.write("go", "");
    heat.result_of(&second);
}

#[test]
fn fault_23_sighup_reloads_after_the_command_has_run_and_splay_may_be_a_fraction() {
    let (node, old) = node_and_heat();
    node.write("etc/os-collect-config.conf.d/splay.conf", "[DEFAULT]\nsplay = 0.25");
    let mut agent = node.agent();
    node.wait_for_file(&format!("{CACHE}/request.json.last"));
    old.wait_for_polls(2);
    let (new, listed) = (MockHeat::serving(&node), script("true"));
    new.list(&[&listed]);
    agent.signal(Signal::HUP);
    new.result_of(&listed);
    agent.signal(Signal::TERM);
    assert_eq!(agent.0.wait().unwrap().code(), Some(0));
}

#[test]
fn fault_23_local_files_are_keys_in_byte_order_unless_anyone_can_write_them() {
    let node = Node::new();
    node.settings("collectors = local");
    for name in ["b", "B", "a", ".hidden", "sub/c"] {
        node.write(&format!("{CACHE}/local-data/{name}"), "\u{feff}{}\r\n");
    }
    node.agent_once();
    assert_eq!(
        cached(&node, "os_config_files"),
        json!(["B", "a", "b"].map(|key| node.at(&format!("{CACHE}/{key}.json"))))
    );
    let loose = node.write(&format!("{CACHE}/local-data/loose"), "{}");
    std::fs::set_permissions(loose, PermissionsExt::from_mode(0o666)).unwrap();
    assert_contains(node.agent_once(), "anyone can write");
    assert!(!node.path(&format!("{CACHE}/loose.json")).exists());
}

#[test]
fn fault_24_a_token_is_reused_until_it_is_refused() {
    let mut polls = 0;
    let cloud = keystone("orchestration", move |request| {
        polls += 1;
        match request.header("X-Auth-Token") {
            Some("token-1") if polls > 3 => Answer::status(401),
            _ => Answer::body(r#"{"metadata": {}}"#),
        }
    });
    let node = Node::new();
    node.settings(&format!(
        "collectors = heat\ninterface = internal\n{}region_name = two",
        login("heat", &cloud)
    ));
    let _agent = node.agent();
    wait_until("ten requests", || cloud.received().len() >= 10);
    assert_eq!(cloud.signals_for("/v3/auth/tokens").len(), 2);
    assert_eq!(
        cloud.received()[1].path,
        "/service/two/internal/stacks/name/id/resources/server/metadata"
    );
    assert_eq!(node.read("agent.log"), "");
}

#[test]
fn zaqar_yields_its_newest_snapshot_and_an_empty_queue_keeps_it() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let [old, new] = [(); 2].map(|()| script("true").signalling(&heat));
    let mut queue = vec![new.clone(), old];
    let zaqar = keystone("messaging", move |_| {
        let messages =
            Vec::from_iter(queue.pop().map(|one| json!({"body": {"deployments": [one]}})));
        Answer::body(json!({"messages": messages}).to_string())
    });
    node.settings(&format!("collectors = zaqar\n{}use_websockets = True", login("zaqar", &zaqar)));
    node.agent_once();
    node.agent_once();
    assert_eq!((heat.signals().len(), heat.signals_for(&new.id()).len()), (1, 1));
    assert_eq!(node.status()["deployments"][0]["status"], "complete");
    let pop = &zaqar.received()[1];
    assert_eq!(
        (pop.method.as_str(), pop.path.as_str()),
        ("DELETE", "/service/one/public/v2/queues/q/messages?pop=1")
    );
}

#[test]
fn ec2_prefers_its_cache_then_the_config_drive_then_the_service() {
    let service = Listener::answering(|request| match request.path.as_str() {
        "/meta/" => Answer::body("instance-id\nplacement/\npublic-keys/"),
        "/meta/placement/" => Answer::body("zone"),
        "/meta/public-keys/" => Answer::body("0=mine"),
        "/meta/public-keys/0/" => Answer::body("openssh-key"),
        leaf => Answer::body(leaf),
    });
    for has_drive in [false, true] {
        let node = Node::new();
        node.settings(&format!("collectors = ec2\n[ec2]\nmetadata_url = {}/meta", service.url));
        let label = if has_drive { "config-2" } else { "other" };
        node.write_program("bin/blkid", &format!("#!/bin/sh\nprintf 'DEVNAME=/dev/a\\nTYPE=ext4\\n\\nDEVNAME=/dev/b\\nLABEL={label}\\nTYPE=iso9660\\n'"));
        node.write_program("bin/mount", "#!/bin/sh\nmkdir -p $2/ec2/latest; echo \"{\\\"mounted\\\": \\\"$1 $4\\\"}\" > $2/ec2/latest/meta-data.json");
        node.write_program(
            "bin/umount",
            "#!/bin/sh\nrm -r $1/ec2; touch $HEATSHIELD_ROOT/unmounted",
        );
        let once = || {
            Ran::of(
                node.command(&["agent", "--once"])
                    .env("PATH", format!("{}:/usr/bin:/bin", node.at("bin"))),
            )
            .ok()
        };
        once();
        let crawled = json!({"instance-id": "/meta/instance-id", "placement": {"zone": "/meta/placement/zone"},
            "public-keys": {"0": {"openssh-key": "/meta/public-keys/0/openssh-key"}}});
        assert_eq!(
            cached(&node, "ec2"),
            if has_drive { json!({"mounted": "/dev/b ro"}) } else { crawled }
        );
        assert_eq!(node.path("unmounted").exists(), has_drive);
        once();
        assert_eq!(service.received().len(), 7);
    }
}

#[test]
fn bad_settings_name_the_file_and_the_line() {
    let node = Node::new();
    for (lines, cause) in [
        ("splay = soon", "line 3: it must be a number"),
        ("collectors = ec3", "no collector \"ec3\""),
        ("oops", "line 3 must be"),
    ] {
        node.settings(lines);
        let ran = node.run(&["agent", "--once"]);
        assert_eq!(ran.code, 2);
        assert_contains(&ran.stderr, "etc/os-collect-config.conf");
        assert_contains(&ran.stderr, cause);
    }
}
