//! A server that boots from a copy of another's disk. This file has the disks and servers for that.

mod copies;
mod same_server;
mod setting_aside;
mod unrecorded;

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
