//! State with no record of its server, as the Python agent leaves it.

use super::*;

#[test]
fn state_without_a_record_is_known_by_its_cache_or_its_journal() {
    for lost in [&[RECORD][..], &[RECORD, CACHE, BACKUP], &[RECORD, JOURNAL]] {
        let ((node, original, _), copy) = (used_disk(), Server::new());
        lose(&node, lost);
        node.write("var/lib/cloud/data/previous-instance-id", &original.id);
        copy.boot(&node);
        acts_only_as(&copy, &node, &original);
        assert_eq!(recorded(&node), 1, "{lost:?}");
    }
}

#[test]
fn state_without_a_record_stays_on_a_deployed_server_that_has_an_outer_stacks_boot_data() {
    let (node, deployed, _) = used_disk();
    lose(&node, &[RECORD, CACHE, BACKUP]);
    node.poll(&deployed.url());
    Server::new().boot(&node);
    node.agent_once();
    // Now the cache has Heat's replies, and they do not name the boot data's server.
    lose(&node, &[RECORD]);
    node.agent_once();
    assert_eq!((node.read("runs"), recorded(&node)), ("original\nlater\n".into(), 2));
    assert!(!node.path(ASIDE).exists());
}

#[test]
fn state_without_a_record_and_with_stale_boot_data_is_known_by_cloud_inits_files() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    fs::remove_file(node.path(RECORD)).unwrap();
    copy.write_id(&node);
    let user_data = |server: &Server, text: &str| {
        node.write(&format!("var/lib/cloud/instances/{}/user-data.txt.i", server.id), text);
    };
    user_data(&original, "filename=\"cfn-init-data\"");
    does_nothing(&node, &original, &original.id);

    lose(&node, &[JOURNAL]);
    user_data(&copy, "#cloud-config");
    does_nothing(&node, &original, &original.id);
    give_settings(&node, &copy);
    does_nothing(&node, &original, &original.id);
}

#[test]
fn state_without_a_record_stays_when_heat_has_changed_the_transport() {
    let ((node, original, unsent), moved) = (used_disk(), Server::new());
    original
        .heat
        .serve(json!({"deployments": [], "os-collect-config": moved.settings()}).to_string());
    moved
        .heat
        .serve(json!({"deployments": [unsent], "os-collect-config": moved.settings()}).to_string());
    node.agent_once();
    // The id of a server that Nova did not create is not the one that Heat names.
    Server::new().write_id(&node);
    fs::remove_file(node.path(RECORD)).unwrap();
    node.agent_once();
    assert_contains(node.read(SETTINGS), &moved.url());
    assert_eq!(node.read("runs"), "original\n");
}

#[test]
fn without_a_record_a_new_id_and_settings_that_the_cache_does_not_name_are_a_doubt() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    lose(&node, &[RECORD, JOURNAL]);
    node.write("var/lib/cloud/data/previous-instance-id", &original.id);
    copy.write_id(&node);
    // Every first boot from an image has an earlier id, so that alone is no doubt.
    assert!(!node.status()["problems"].to_string().contains("may be a copy"));
    give_settings(&node, &copy);
    does_nothing(&node, &original, "may be a copy");
    node.write("var/lib/cloud/data/previous-instance-id", "NO_PREVIOUS_INSTANCE_ID\n");
    assert!(!node.status()["problems"].to_string().contains("may be a copy"));
}

#[test]
fn a_new_id_and_settings_that_the_cache_does_not_name_are_a_doubt_without_boot_data_too() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    lose(&node, &[RECORD, JOURNAL, BOOT_DATA, CLOUD_BOOT_DATA]);
    lose(&node, &[&format!("{CACHE}/heat_local.json"), &format!("{CACHE}/heat_local.json.orig")]);
    node.write("var/lib/cloud/data/previous-instance-id", &original.id);
    copy.write_id(&node);
    give_settings(&node, &copy);
    does_nothing(&node, &original, "the instance id has changed");
}
