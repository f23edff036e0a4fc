//! What each kind of hook is given in a plan.

use base64::prelude::{BASE64_STANDARD, Engine};
use heatshield::model::Digest;

use super::*;

const SECRET: &str = "echo sesame > /srv/secret; chmod 600 /srv/secret";

#[test]
fn a_host_script_sees_what_root_sees_but_for_heats_credentials() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let settings = node.write("etc/os-collect-config.conf", "password");
    node.write("elsewhere/request.json", "password");
    std::os::unix::fs::symlink("../../elsewhere", node.path("var/lib/os-collect-config")).unwrap();
    let (link, target) = (node.at("var/lib/os-collect-config"), node.at("elsewhere/request.json"));
    let steps = json!([
        step(&format!("cat secret; cat {settings} || echo \"[$deploy_signal_id$OS_PASSWORD]\"; echo x > {settings}; rm {link}"))
            .signalling(&heat),
        step(&format!("cat {target} || echo hidden")),
    ]);
    let setup = format!("{SECRET}; export OS_PASSWORD=password");
    let planned = plan(&node, &setup, steps.clone());
    assert_eq!(printed(&planned[0]), "sesame\n[]\n");
    assert_eq!(planned[0].0["unseen"][0], format!("hidden: {}", node.at("elsewhere")));
    assert_eq!(printed(&planned[1]), "hidden\n");

    let text = run_plan(&node, &setup, steps, &[]).ok();
    assert_contains(&text, &format!("modified {settings}\n"));
    assert!(!text.contains("password"), "{text}");
}

#[test]
fn a_table_is_enforced_as_in_the_real_run() {
    let node = isolated("write = ['/srv/granted']\nservices = ['app']");
    let steps =
        ["cat secret", "touch granted other", "systemctl stop other || true", "touch granted"];
    let planned = plan(&node, SECRET, json!(steps.map(step)));
    planned[0].failed_with("Permission denied");
    planned[1].failed_with("write = [\"/srv/granted\", \"/srv/other\"]");
    planned[2].failed_with("services = [\"app.service\", \"other.service\"]");
    planned[3].complete();
    assert_eq!(changes(&planned[3]), ["added /srv/granted"]);
}

#[test]
fn a_confined_script_keeps_its_user_and_its_grants() {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'\nwrite = ['/srv/own']");
    let lines = "test $(id -u) != 0; echo x > own/a; cat secret || touch other || echo kept out";
    let planned = plan(&node, &format!("{SECRET}; mkdir -m 777 /srv/own"), step(lines));
    assert_eq!(printed(&planned[0]), "kept out\n");
    assert_eq!(changes(&planned[0]), ["added /srv/own/a"]);
}

#[test]
fn a_component_with_no_grant_gets_what_it_asks_for() {
    let planned = plan(&Node::new(), "", deployment("json-file", json!({"/srv/a.json": [1]})));
    planned[0].complete();
    assert_eq!(changes(&planned[0]), ["added /srv/a.json"]);
}

#[test]
fn a_templates_component_gets_only_its_table_whatever_it_asks_for() {
    let bytes = std::fs::read(repository("tests/hooks/probe.wasm")).unwrap();
    let component = json!({"base64": BASE64_STANDARD.encode(&bytes), "sha256": Digest::of(&bytes)});
    let reading = |path: &str| {
        deployment("wasm", json!([["read", path]])).with("options", json!({"component": component}))
    };
    let setup = "echo given > /srv/given; echo other > /srv/other";
    plan(&Node::new(), setup, reading("/srv/given"))[0].failed_with("does not accept components");
    let node = Node::with_policy("[hook.wasm]\naccept = 'any'");
    plan(&node, setup, reading("/srv/given"))[0].failed_with("does not let the hook read");

    let table = "[hook.wasm]\naccept = \"any\"\nread = [\"/srv/given\"]\n";
    node.policy(table);
    let steps = json!([reading("/srv/given"), reading("/srv/other")]);
    let planned = plan(&node, setup, steps.clone());
    assert_eq!(planned[0].complete()["result"], "given\n");
    assert_eq!(planned[1].status(), "failed");
    let suggested = run_plan(&node, setup, steps, &["--suggest-policy"]);
    assert!(suggested.code == 1 && suggested.stdout.ends_with(table), "{suggested:?}");
}

#[test]
fn a_native_hook_runs_in_the_copy() {
    let node = Node::new();
    let hook = "#!/bin/sh\ncp /srv/secret /srv/copy\necho '{\"result\": \"done\"}'\n";
    node.write_program("var/lib/heat-config/hooks/tool", hook);
    let planned = plan(&node, SECRET, deployment("tool", ""));
    assert_eq!(planned[0].complete()["result"], "done");
    assert_eq!(changes(&planned[0]), ["added /srv/copy"]);
}

#[test]
fn merged_configs_are_rendered_in_the_copy_before_any_hook() {
    let node = Node::new();
    let templates = "usr/libexec/os-apply-config/templates";
    node.write(&format!("{templates}/colour"), "{{colour}}");
    let program = format!("#!/bin/sh\ntouch {}\n", node.at("side-effect"));
    node.write_program(&format!("{templates}/program"), &program);
    let merged = deployment("os-apply-config", json!({"colour": "green"}));
    let planned = plan(&node, "", json!([step(&format!("cat {}", node.at("colour"))), merged]));
    assert_eq!(printed(&planned[0]), "green");
    planned[1].complete();
    let made = ["colour", "program", "side-effect"];
    assert_eq!(changes(&planned[1]), made.map(|name| format!("added {}", node.at(name))));
    assert!(made.iter().all(|name| !node.path(name).exists()));

    node.write(&format!("{templates}/etc/cfn/credentials"), "{{colour}}");
    node.write(&format!("{templates}/colour"), "{{deployments}}");
    let listed = json!({"deployments": [merged.clone().with_input("deploy_password", "sesame")]});
    let text = run_plan(&node, "", listed, &[]).ok();
    assert!(text.contains("etc/cfn/credentials") && !text.contains("green"), "{text}");
    assert!(!text.contains("sesame"), "{text}");

    node.write_program(&format!("{templates}/program"), "#!/bin/sh\necho broken >&2; exit 1\n");
    plan(&node, "", merged)[0].failed_with("broken");
}

#[test]
fn a_held_deployment_is_planned_by_its_name_and_stays_held() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}approval = true"));
    let made = node.at("made");
    node.apply(script(&format!("touch {made}")).with("name", "site"));
    let planned = node.run(&["plan", "site", "--json"]).applied();
    assert_eq!(changes(&planned[0]), [format!("added {made}")]);
    assert_contains(node.run(&["status"]).stdout, "held");
    assert!(!node.path("made").exists());

    let missing = node.run(&["plan", "other"]);
    assert_eq!(missing.code, 2);
    assert_contains(missing.stderr, "there is no file \"other\": there is no deployment");
}

#[test]
fn one_bad_deployment_does_not_stop_the_others() {
    let steps = json!([deployment("absent", ""), script("true").with("inputs", 1), script("true")]);
    let planned = plan(&Node::new(), "", steps);
    planned[0].failed_with("there is no hook for the group absent");
    planned[1].failed_with("`inputs` must be a list");
    planned[2].complete();
}
