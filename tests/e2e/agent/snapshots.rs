//! A server that boots from a copy of another's disk.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::*;

pub const SETTINGS: &str = "etc/os-collect-config.conf";
pub const RECORD: &str = "var/lib/heatshield/instance.json";
const CACHE: &str = "var/lib/os-collect-config";
const BACKUP: &str = "var/run/os-collect-config";
const BOOT_DATA: &str = "var/lib/heat-cfntools/cfn-init-data";
const INSTANCE_ID: &str = "var/lib/cloud/data/instance-id";
const CLOUD_BOOT_DATA: &str = "var/lib/cloud/data/cfn-init-data";
const LOCAL: &str = "var/lib/os-collect-config/local-data/site";
const ASIDE: &str = "var/lib/heatshield/earlier-servers";
const JOURNAL: &str = "var/lib/heat-config";
const FIRMWARE: &str = "sys/class/dmi/id/product_uuid";

/// One server as Nova and Heat know it.
pub struct Server {
    pub id: String,
    pub heat: MockHeat,
}

impl Server {
    pub fn new() -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), heat: MockHeat::serving(&Node::new()) }
    }

    fn url(&self) -> String {
        format!("{}/metadata?temp_url_sig=sesame", self.heat.listener.url)
    }

    fn settings(&self) -> Value {
        let request = json!({"metadata_url": self.url()});
        json!({"collectors": ["request"], "polling_interval": 0.1, "request": request})
    }

    fn write_id(&self, node: &Node) {
        node.write(INSTANCE_ID, format!("{}\n", self.id));
    }

    fn write_boot_data(&self, node: &Node) {
        let data = json!({"deployments": [], "os-collect-config": self.settings()}).to_string();
        node.write(BOOT_DATA, &data);
        node.write(CLOUD_BOOT_DATA, &data);
    }

    /// Writes what cloud-init would.
    pub fn boot(&self, node: &Node) {
        self.write_id(node);
        self.write_boot_data(node);
    }

    /// A script that adds `name` to the file `runs`.
    pub fn noting(&self, node: &Node, name: &str) -> Value {
        script(&format!("echo {name} >> {}", node.at("runs")))
            .with_input("deploy_server_id", &*self.id)
    }

    /// Lists these beside the server's settings, as the real Heat does.
    fn offer(&self, settings: Value, deployments: &[&Value]) {
        let listed = deployments.iter().map(|one| (*one).clone().signalling(&self.heat.listener));
        let listed = Value::from_iter(listed);
        self.heat.serve(json!({"deployments": listed, "os-collect-config": settings}).to_string());
    }

    pub fn requests(&self) -> usize {
        self.heat.listener.received().len()
    }
}

/// A disk with a result that Heat has not taken, while Heat lists a deployment that has not run.
pub fn used_disk() -> (Node, Server, Value) {
    let (node, original) = (Node::with_policy(HOST_SCRIPTS), Server::new());
    node.write(SETTINGS, "[DEFAULT]\ncommand = os-refresh-config\nmin_polling_interval = 0.1\n");
    original.boot(&node);
    let unsent = original.noting(&node, "original");
    original.offer(original.settings(), &[&unsent]);
    original.heat.answer_signals_with(503);
    node.agent_once();
    assert_eq!(node.status()["deployments"][0]["status"], "undelivered");
    original.heat.answer_signals_with(200);
    original.offer(original.settings(), &[&unsent, &original.noting(&node, "later")]);
    (node, original, unsent)
}

/// Has the agent run one deployment of `copy`, and checks that the original's Heat hears nothing.
#[track_caller]
pub fn acts_only_as(copy: &Server, node: &Node, original: &Server) -> String {
    let (before, own) = (original.requests(), copy.noting(node, "copy"));
    copy.heat.list(&[&own]);
    let log = node.agent_once();
    assert_eq!(copy.heat.signals_for(&own).len(), 1, "{log}");
    assert_eq!((original.requests(), node.read("runs")), (before, "original\ncopy\n".into()));
    assert!(!node.read(SETTINGS).contains(&original.url()));
    log
}

#[track_caller]
fn goes_on_as(original: &Server, node: &Node, unsent: &Value) {
    let sent = original.heat.signals_for(unsent).len();
    let log = node.agent_once();
    assert_eq!(original.heat.signals_for(unsent).len(), sent + 1, "{log}");
    assert_eq!(node.read("runs"), "original\nlater\n");
}

#[track_caller]
fn does_nothing(node: &Node, original: &Server, cause: &str) {
    let (before, settings) = (original.requests(), node.read(SETTINGS));
    let refused = node.run(&["agent", "--once"]);
    assert_eq!(refused.code, 2, "{refused:?}");
    assert_contains(refused.stderr, cause);
    assert_contains(node.status()["problems"].to_string(), cause);
    assert_eq!((original.requests(), node.read(SETTINGS)), (before, settings));
}

/// While its own Heat is down, a cache that was the original's would stand in for the reply.
#[track_caller]
fn outlasts_an_outage_as(copy: &Server, node: &Node, original: &Server) {
    let before = original.requests();
    copy.heat.answer_polls_with(503);
    // New metadata starts a refresh, which adopts the settings in the cache.
    node.write(LOCAL, "{\"site\": 1}");
    node.run(&["agent", "--once"]);
    assert_eq!(original.requests(), before);
    copy.heat.answer_polls_with(200);
    acts_only_as(copy, node, original);
}

fn give_settings(node: &Node, server: &Server) {
    let lines = "command = os-refresh-config\ncollectors = heat_local, request, local";
    node.settings(&format!("{lines}\n[request]\nmetadata_url = {}", server.url()));
}

fn lose(node: &Node, paths: &[&str]) {
    paths.iter().for_each(|path| heatshield::files::remove_tree(&node.path(path)).unwrap());
}

/// Removes the boot data and the address, and forgets the cache.
fn clean_by_hand(node: &Node) {
    lose(node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    node.settings("command = os-refresh-config\ncollectors = heat_local, local");
}

fn recorded(node: &Node) -> usize {
    node.run(&["status", "--all", "--json"]).json()["deployments"].as_array().unwrap().len()
}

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
fn the_operator_may_say_that_it_is_the_same_server() {
    let (node, original, unsent) = used_disk();
    Server::new().write_id(&node);
    does_nothing(&node, &original, "heatshield same-server");
    node.run(&["same-server"]).ok();
    goes_on_as(&original, &node, &unsent);

    Server::new().boot(&node);
    assert_contains(node.run(&["same-server"]).stderr, "this is a new one");
}

#[test]
fn the_same_server_keeps_its_state_through_what_only_looks_like_a_copy() {
    let changes: [fn(&Node, &Server); 7] = [
        // A rebuild from its own snapshot, or `cloud-init clean` and a reboot.
        |node, server| server.boot(node),
        |node, _| _ = node.write(INSTANCE_ID, "iid-datasource-none\n"),
        |node, _| fs::remove_dir_all(node.path("var/lib/cloud")).unwrap(),
        |node, _| _ = node.write(BOOT_DATA, "{\"os-coll"),
        |node, _| _ = node.write(BOOT_DATA, node.read(BOOT_DATA).replace("sesame", "renewed")),
        |node, _| _ = node.write(RECORD, "\0\0"),
        |node, _| fs::remove_file(node.path(RECORD)).unwrap(),
    ];
    let (node, original, _) = used_disk();
    for change in changes {
        change(&node, &original);
        node.agent_once();
        assert_eq!((node.read("runs"), recorded(&node)), ("original\nlater\n".into(), 2));
    }
    assert!(!node.path(ASIDE).exists());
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
fn an_image_whose_builder_had_no_way_to_heat_is_in_no_doubt() {
    let (node, server) = (Node::new(), Server::new());
    Server::new().write_id(&node);
    node.agent_once();
    server.write_id(&node);
    node.poll(&server.url());
    node.agent_once();
    assert_eq!(server.requests(), 1);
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
fn a_server_that_heat_has_moved_keeps_all_through_a_rebuild_and_an_upgrade() {
    let (node, original, unsent) = used_disk();
    let moved = Server { id: original.id.clone(), ..Server::new() };
    // The journal is no evidence on a server whose id is not the one that Heat names.
    Server::new().write_id(&node);
    node.run(&["same-server"]).ok();
    original.offer(moved.settings(), &[&unsent]);
    moved.offer(moved.settings(), &[&unsent]);
    node.agent_once();
    let changes: [fn(&Node, &Server); 4] = [
        |node, moved| moved.write_boot_data(node),
        |node, _| lose(node, &[RECORD]),
        |node, _| lose(node, &[BOOT_DATA, CLOUD_BOOT_DATA]),
        |node, _| lose(node, &[RECORD]),
    ];
    for change in changes {
        change(&node, &moved);
        node.agent_once();
        assert!(!node.path(ASIDE).exists());
    }
    assert_contains(node.read(SETTINGS), &moved.url());
    assert_eq!((node.read("runs"), recorded(&node)), ("original\n".into(), 1));
}

#[test]
fn a_server_that_its_operator_points_at_a_proxy_keeps_all() {
    let ((node, original, unsent), proxy) = (used_disk(), Server::new());
    proxy.offer(original.settings(), &[&unsent]);
    let own = format!("[request]\nmetadata_url = {}", proxy.url());
    node.write("etc/os-collect-config.conf.d/proxy.conf", own);
    for lost in [&[][..], &[RECORD], &[BOOT_DATA, CLOUD_BOOT_DATA]] {
        lose(&node, lost);
        node.agent_once();
        assert!(!node.path(ASIDE).exists(), "{lost:?}");
    }
    assert_eq!((node.read("runs"), proxy.requests() > 0), ("original\n".into(), true));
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
fn a_run_without_heats_collector_settles_no_doubt() {
    let (node, original, _) = used_disk();
    lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    Server::new().write_id(&node);
    let ran = Ran::of(node.command(&["--one-time", "local"]).arg0("os-collect-config"));
    assert_contains(ran.stderr, "may be a copy");
    does_nothing(&node, &original, "may be a copy");
}

#[test]
fn a_new_address_makes_no_copy_of_a_server_that_had_no_boot_data_or_no_settings_from_heat() {
    for had_boot_data in [false, true] {
        let (node, server, proxy) = (Node::new(), Server::new(), Server::new());
        server.write_id(&node);
        if had_boot_data {
            server.write_boot_data(&node);
        } else {
            server.offer(server.settings(), &[]);
        }
        node.poll(&server.url());
        node.agent_once();
        lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
        node.poll(&proxy.url());
        node.agent_once();
        assert_eq!((proxy.requests(), node.path(ASIDE).exists()), (1, false));
    }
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

#[test]
fn a_local_file_may_say_whose_the_cache_is() {
    let (node, original, unsent) = used_disk();
    lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    node.settings("command = os-refresh-config\ncollectors = request, local");
    node.write(LOCAL, json!({"os-collect-config": original.settings()}).to_string());
    goes_on_as(&original, &node, &unsent);
}
