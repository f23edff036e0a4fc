//! The container hooks against the real docker, podman and compose.

use crate::guest::{Disks, Guest, Turn, guest};
use crate::support::*;

const PROJECTS: &str = "/var/lib/heat-config/heat-config-docker-compose";
const PLUGIN: &str = "/usr/local/lib/docker/cli-plugins/docker-compose";

/// As the first process of a container, a shell ends on a signal only if it has a trap.
const IDLE: &str = "trap exit TERM; sleep 9999 & wait";

/// A guest whose `docker` comes from `package`, and has the image `box`.
struct Engine(Turn);

impl Engine {
    fn from(package: &str) -> Self {
        let engine = Self(guest(Disks::One));
        let guest = &engine.0;
        guest.policy("[hook.docker-cmd]\nexec = 'host'\n[hook.docker-compose]\nexec = 'host'");
        install(guest, &format!("busybox-static {package}"));
        if package == "docker.io" {
            // Docker starts no container without its parser, on a kernel that has AppArmor.
            install(guest, "apparmor");
            // Other tests reboot this guest, and should not wait for docker.
            let units = "containerd.service docker.service docker.socket";
            guest.sh(&format!("systemctl disable apparmor {units}; systemctl start {units}")).ok();
        }
        let image = "mkdir -p /run/box/bin; cp /bin/busybox /run/box/bin
            ln -sf busybox /run/box/bin/sh
            tar -C /run/box -c . | docker import - box";
        guest.sh(image).ok();
        engine
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.0.sh(&format!(
            "rm -rf {PROJECTS}/* {PLUGIN}
            docker ps -qa | xargs -r docker rm -f
            systemctl stop docker.socket docker.service containerd.service"
        ));
    }
}

fn install(guest: &Guest, packages: &str) {
    let apt = "DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends";
    guest.sh(&format!("{apt} update; {apt} install {packages}")).ok();
}

/// The names of the containers that `docker ps` shows with these options, in order.
fn names(guest: &Guest, options: &str) -> Vec<String> {
    let listed = guest.sh(&format!("docker ps {options} --format '{{{{.Names}}}}'")).ok();
    let mut names = Vec::from_iter(listed.lines().map(String::from));
    names.sort();
    names
}

/// Has Heat list all of them, and returns the answer to the last.
fn deploy_all(guest: &Guest, list: &[&Value]) -> Applied {
    guest.heat.list(list);
    guest.answer_to(list[list.len() - 1])
}

/// The clean-up comes before a refresh's deployments, so the answer to an empty one follows it.
fn withdraw_all_but(guest: &Guest, kept: &[&Value]) {
    deploy_all(guest, &[kept, &[&deployment("docker-cmd", json!({}))]].concat()).complete();
}

#[test]
fn docker_runs_replaces_and_removes_containers() {
    life_of_containers(&Engine::from("docker.io").0);
}

#[test]
fn podman_runs_replaces_and_removes_containers() {
    life_of_containers(&Engine::from("podman-docker").0);
}

fn life_of_containers(guest: &Guest) {
    guest.sh(&format!("docker run -d --net none --name foreign box sh -c '{IDLE}'")).ok();
    guest.write("/run/box.env", "FROM_FILE=file\n");
    // The container is named as its image and its volume are.
    let release = |number: u32| {
        let report = "echo $RELEASE $FROM_FILE $(id -u)";
        let config = json!({
            "box": {
                "image": "box", "command": ["sh", "-c", IDLE], "net": "none", "restart": "always",
                "environment": {"RELEASE": number}, "env_file": "/run/box.env",
                "volumes": ["box:/data"], "privileged": false,
            },
            "report": {"action": "exec", "command": ["box", "sh", "-c", report], "user": 7},
        });
        deployment("docker-cmd", config)
    };
    let (first, second) = (release(1), release(2));
    assert_contains(guest.deploy(&first).complete()["deploy_stdout"].to_string(), "1 file 7");
    guest.sh("systemctl restart heatshield").ok();
    assert_eq!(names(guest, ""), ["box", "foreign"]);

    // While Heat lists both, the new container has another name, and `exec` finds it.
    let beside = deploy_all(guest, &[&first, &second]);
    assert_contains(beside.complete()["deploy_stdout"].to_string(), "2 file 7");
    let both = names(guest, "");
    assert!(both.len() == 3 && both[1].starts_with("box-"), "{both:?}");
    withdraw_all_but(guest, &[&second]);
    assert_eq!(names(guest, "-a"), ["box", "foreign"]);
    assert_eq!(guest.sh("docker exec box sh -c 'echo $RELEASE'").ok(), "2\n");

    let job = deployment(
        "docker-cmd",
        json!({"job": {
            "image": "box", "detach": false, "net": "host", "pid": "host", "volumes_from": "box",
            "command": ["sh", "-c", "ls -d /data; echo broken >&2; exit 3"],
        }}),
    );
    let failed = deploy_all(guest, &[&second, &job]);
    assert_eq!(failed.failed_with("broken").signal()["deploy_status_code"], 3);
    assert_eq!(failed.text("deploy_stdout"), "/data\n");
    let absent = deployment("docker-cmd", json!({"a": {"action": "exec", "command": "absent ls"}}));
    deploy_all(guest, &[&second, &job, &absent]).failed_with("absent");
    assert_eq!(names(guest, "-a"), ["box", "foreign", "job"]);

    withdraw_all_but(guest, &[]);
    assert_eq!(names(guest, "-a"), ["foreign"]);
}

#[test]
fn the_compose_plugin_starts_updates_and_ends_projects() {
    let guest = &Engine::from("docker.io").0;
    guest.sh("dpkg --remove docker-compose").ok();
    guest.deploy(&project("early", json!({}))).failed_with("`docker compose` does not work");
    let doctor = || guest.sh("heatshield doctor --offline").stdout;
    assert_contains(doctor(), "docker-compose is not installed");

    let fetch = format!(
        "read -r _ _ repository _ </etc/apt/sources.list
        curl --silent --show-error --fail --create-dirs -o {PLUGIN} $repository/compose-plugin
        chmod +x {PLUGIN}; rm -r {PROJECTS}/early"
    );
    guest.sh(&fetch).ok();
    assert_contains(doctor(), "docker-compose: builtin");
    life_of_projects(guest, '-');
}

#[test]
fn the_first_compose_starts_updates_and_ends_projects() {
    let guest = &Engine::from("docker.io").0;
    install(guest, "docker-compose");
    life_of_projects(guest, '_');
}

/// A project of one service, which has these settings too.
fn project(name: &str, mut settings: Value) -> Value {
    settings["image"] = "box".into();
    settings["command"] = json!(["sh", "-c", IDLE]);
    deployment("docker-compose", json!({"services": {"web": settings}})).with("name", name)
}

/// Each compose has its own `separator` in the names that it makes.
fn life_of_projects(guest: &Guest, separator: char) {
    let web = ["stack-shop", "web", "1"].join(&separator.to_string());
    let shop = |release: u32| {
        let files = json!([{"file_name": "./web.env", "content": format!("RELEASE={release}\n")}]);
        project("Stack-Shop", json!({"env_file": "./web.env"})).with_input("env_files", files)
    };
    let release = || guest.sh(&format!("docker exec {web} sh -c 'echo $RELEASE'")).ok();
    guest.deploy(&shop(1)).complete();
    assert_eq!(release(), "1\n");
    guest.deploy(&shop(2)).complete();
    assert_eq!(release(), "2\n");

    let lasting = project("lasting", json!({"network_mode": "none"}));
    guest.deploy(&lasting).complete();
    let broken = project("broken", json!({"entrypoint": "/absent", "network_mode": "none"}));
    deploy_all(guest, &[&lasting, &broken]).failed_with("/absent");

    withdraw_all_but(guest, &[]);
    assert_eq!(guest.sh(&format!("find {PROJECTS} -name '*.yml'")).ok(), "");
    assert_eq!(names(guest, ""), [""; 0]);
}
