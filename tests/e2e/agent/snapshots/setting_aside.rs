//! Setting the original's state aside waits for what is in its way, and is finished later.

use super::*;

#[test]
fn a_copy_waits_while_settings_that_are_not_ours_to_change_name_the_original() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    let own = format!("[request]\nmetadata_url = {}", original.url());
    let file = node.write("etc/os-collect-config.conf.d/site.conf", own);
    let local = json!({"os-collect-config": original.settings()}).to_string();
    let local = node.write(LOCAL, local);
    copy.boot(&node);
    let before = original.requests();
    for (file, cause) in [(local, "local-data/site still says"), (file, "still sets [request]")] {
        assert_contains(node.run(&["agent", "--once"]).stderr, cause);
        fs::remove_file(file).unwrap();
    }
    assert_eq!(original.requests(), before);
    acts_only_as(&copy, &node, &original);
}

#[test]
fn a_copy_that_cannot_set_the_state_aside_waits_and_goes_on_later() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    fs::remove_file(node.path(RECORD)).unwrap();
    let obstacle = node.write(ASIDE, "");
    copy.boot(&node);
    assert_contains(node.run(&["agent", "--once"]).stderr, "earlier-servers");
    fs::remove_file(obstacle).unwrap();
    acts_only_as(&copy, &node, &original);
}

#[test]
fn settings_that_come_while_a_copy_waits_to_set_the_state_aside_are_its_own() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    clean_by_hand(&node);
    copy.write_id(&node);
    node.write(LOCAL, json!({"os-collect-config": original.settings()}).to_string());
    assert_contains(node.run(&["agent", "--once"]).stderr, "local-data/site still says");
    give_settings(&node, &copy);
    outlasts_an_outage_as(&copy, &node, &original);
}

#[test]
fn nothing_is_set_aside_while_a_deployment_runs() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    copy.boot(&node);
    fs::create_dir_all(node.path("var/lib/heatshield/queue")).unwrap();
    node.write("var/run/os-refresh-config.lock", "");
    let paths = node.paths();
    for held in [paths.refresh_lock(), paths.state("queue"), paths.deployed()] {
        let lock = fs::File::open(held).unwrap();
        lock.lock().unwrap();
        node.write("agent.log", "");
        let _agent = node.agent();
        assert_contains(node.wait_for_file("agent.log"), "a deployment is still running");
        assert!(!node.path(ASIDE).exists());
    }
    acts_only_as(&copy, &node, &original);
}

#[test]
fn a_copy_that_has_set_the_evidence_aside_still_knows_that_it_is_not_done() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    lose(&node, &[RECORD]);
    node.write(LOCAL, json!({"os-collect-config": original.settings()}).to_string());
    copy.boot(&node);
    let is_refused = || assert_contains(node.run(&["agent", "--once"]).stderr, "site still says");
    is_refused();
    is_refused();
    // Nor does it forget when the operator settles a later doubt.
    Server::new().write_id(&node);
    node.run(&["same-server"]).ok();
    is_refused();
    outlasts_an_outage_as(&copy, &node, &original);
}

#[test]
fn a_copy_with_no_settings_goes_on_setting_the_cache_aside() {
    let (node, _, _) = used_disk();
    lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    node.settings("command = os-refresh-config\ncollectors = request, local");
    let obstacle = node.write(ASIDE, "");
    Server::new().write_id(&node);
    assert_contains(node.run(&["agent", "--once"]).stderr, "earlier-servers");
    fs::remove_file(obstacle).unwrap();
    assert_contains(node.agent_once(), "this is a new server");
}
