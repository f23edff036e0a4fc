//! A copy acts only as itself, or not at all.

use super::*;

#[test]
fn a_copy_is_a_new_server_and_what_was_the_originals_is_set_aside() {
    let ((node, original, unsent), copy) = (used_disk(), Server::new());
    // This would run though no Heat lists it, as nobody waits for its signal.
    let queued = copy.noting(&node, "queued");
    let queue = format!("var/lib/heatshield/queue/1-0-{}", queued.id());
    node.write(&queue, queued.to_string());
    node.write("var/lib/os-collect-config/local-data/image", "{}");
    copy.boot(&node);
    assert_contains(acts_only_as(&copy, &node, &original), "this is a new server");

    assert_eq!(recorded(&node), 1);
    assert!(!node.path(&queue).exists());
    assert_contains(node.read(SETTINGS), "min_polling_interval");
    assert_eq!(node.read("var/lib/os-collect-config/local-data/image"), "{}");
    assert_eq!(node.mode(ASIDE), 0o700);
    let aside = heatshield::files::list(&node.path(ASIDE)).unwrap();
    assert!(aside[0].join(format!("var/lib/heat-config/deployed/{}.json", unsent.id())).exists());
    assert_contains(fs::read_to_string(aside[0].join(SETTINGS)).unwrap(), &original.url());
    assert!(!node.read(RECORD).contains("sesame"));
    assert!(!node.agent_once().contains("new server"));
}

#[test]
fn a_copy_without_new_boot_data_waits_for_it_and_no_command_speaks_for_the_original() {
    let ((node, original, unsent), copy) = (used_disk(), Server::new());
    copy.write_id(&node);
    does_nothing(&node, &original, "may be a copy");
    let before = original.requests();
    assert_contains(node.run(&["retry", &unsent.id()]).stderr, "may be a copy");
    assert_contains(node.run(&["doctor"]).stdout, "may be a copy");
    for (name, flags) in [("os-refresh-config", &[][..]), ("os-collect-config", &["--print"])] {
        assert_contains(Ran::of(node.command(flags).arg0(name)).stderr, "may be a copy");
    }

    let _agent = node.agent();
    assert_contains(node.wait_for_file("agent.log"), "may be a copy");
    assert_eq!(node.run(&["status", "--wait"]).code, 2);
    let own = copy.noting(&node, "copy");
    copy.heat.list(&[&own]);
    copy.write_boot_data(&node);
    copy.heat.result_of(&own);
    assert_eq!((original.requests(), node.read("runs")), (before, "original\ncopy\n".into()));
}

#[test]
fn other_boot_data_under_the_same_id_moves_the_connection_and_keeps_the_journal() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    copy.write_boot_data(&node);
    acts_only_as(&copy, &node, &original);
    assert_eq!(recorded(&node), 2);
}

#[test]
fn a_copy_that_is_given_settings_of_its_own_needs_no_boot_data() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    copy.write_id(&node);
    node.poll(&copy.url());
    acts_only_as(&copy, &node, &original);
}

#[test]
fn settings_that_heat_gave_the_original_last_are_not_taken_for_a_copys_own() {
    let ((node, original, _), moved) = (used_disk(), Server::new());
    let record = node.read(RECORD);
    original
        .heat
        .serve(json!({"deployments": [], "os-collect-config": moved.settings()}).to_string());
    moved.heat.answer_polls_with(503);
    node.agent_once();
    // The snapshot was taken before the agent had noted them.
    node.write(RECORD, record);
    Server::new().write_id(&node);
    does_nothing(&node, &moved, "may be a copy");
}

#[test]
fn the_firmware_tells_what_cloud_init_cannot() {
    let (node, original, unsent) = used_disk();
    node.write(FIRMWARE, original.id.to_uppercase());
    goes_on_as(&original, &node, &unsent);
    // A copy on which cloud-init is disabled.
    node.write(FIRMWARE, Server::new().id);
    does_nothing(&node, &original, "the machine's UUID has changed");
    // The original again, on a day when only EC2's form of the metadata answers.
    node.write(FIRMWARE, &original.id);
    node.write(INSTANCE_ID, "i-0000002a");
    node.agent_once();
    assert_eq!(recorded(&node), 2);
}

#[test]
fn a_copy_whose_settings_are_right_already_does_not_keep_the_originals_cache() {
    let first_boot_data = ["", ".orig", ".last"].map(|end| format!("{CACHE}/heat_local.json{end}"));
    let [latest, first, last] = first_boot_data.each_ref().map(String::as_str);
    for lost in [&[][..], &[RECORD], &[RECORD, latest, first, last]] {
        let ((node, original, _), copy) = (used_disk(), Server::new());
        lose(&node, lost);
        if !lost.is_empty() {
            copy.write_id(&node);
        }
        copy.write_boot_data(&node);
        give_settings(&node, &copy);
        outlasts_an_outage_as(&copy, &node, &original);
        assert_eq!(recorded(&node), 2, "{lost:?}");
    }
}

#[test]
fn with_no_cache_the_record_says_whose_the_queue_is() {
    let ((node, original, _), copy) = (used_disk(), Server::new());
    lose(&node, &[CACHE, BACKUP]);
    let queued = original.noting(&node, "queued");
    let queue = format!("var/lib/heatshield/queue/1-0-{}", queued.id());
    node.write(&queue, queued.to_string());
    copy.write_boot_data(&node);
    give_settings(&node, &copy);
    assert_contains(acts_only_as(&copy, &node, &original), "this is a new server");
    assert!(!node.path(&queue).exists());
}

#[test]
fn an_image_that_was_cleaned_by_hand_does_not_keep_the_originals_cache() {
    for (has_new_id, lost) in [(true, &[][..]), (false, &[]), (true, &[RECORD])] {
        let ((node, original, _), copy) = (used_disk(), Server::new());
        clean_by_hand(&node);
        lose(&node, lost);
        if has_new_id {
            copy.write_id(&node);
        }
        node.agent_once();
        give_settings(&node, &copy);
        outlasts_an_outage_as(&copy, &node, &original);
        assert_eq!(recorded(&node), 2);
    }
}

#[test]
fn metadata_that_a_cleaning_by_hand_missed_is_not_adopted() {
    let missed = "var/cache/heat-cfntools/last_metadata";
    for lost in [&[CACHE, BACKUP][..], &[RECORD]] {
        let ((node, original, _), copy) = (used_disk(), Server::new());
        node.write(missed, node.read(BOOT_DATA));
        clean_by_hand(&node);
        lose(&node, lost);
        node.write("var/lib/cloud/data/previous-instance-id", &original.id);
        copy.write_id(&node);
        // Its own settings come through the `local` source.
        node.write(LOCAL, json!({"os-collect-config": copy.settings()}).to_string());
        acts_only_as(&copy, &node, &original);
        assert!(!node.path(missed).exists());
    }
}

#[test]
fn the_record_remembers_settings_that_were_removed() {
    let (node, server) = (Node::new(), Server::new());
    server.write_id(&node);
    give_settings(&node, &server);
    node.agent_once();
    node.settings("collectors = local");
    node.agent_once();
    Server::new().write_id(&node);
    assert_contains(node.agent_once(), "this is a new server");
}

#[test]
fn a_run_without_heats_collector_settles_no_doubt() {
    let (node, original, _) = used_disk();
    lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    Server::new().write_id(&node);
    let ran = Ran::of(node.command(&["--one-time", "local"]).arg0("os-collect-config"));
    assert_contains(ran.stderr, "may be a copy");
    does_nothing(&node, &original, "may be a copy");
}

#[test]
fn a_cache_alone_gives_no_server_its_settings() {
    for lost in [&[][..], &[RECORD]] {
        let (node, original, unsent) = used_disk();
        let settings = node.read(SETTINGS);
        lose(&node, &[&[BOOT_DATA, CLOUD_BOOT_DATA], lost].concat());
        node.settings("command = os-refresh-config\ncollectors = request, local");
        does_nothing(&node, &original, "put its settings back");
        assert_eq!(node.run(&["same-server"]).code, 2);
        node.write(SETTINGS, settings);
        goes_on_as(&original, &node, &unsent);
    }
}
