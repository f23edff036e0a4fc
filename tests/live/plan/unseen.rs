//! Attempts on the kernel, on the machine's sockets and on the network.

use std::os::unix::net::UnixListener;

use super::*;

#[test]
fn a_host_script_goes_on_after_attempts_on_the_kernel_and_each_is_listed() {
    // It writes what is there already, so that even a broken plan changes no setting.
    let rewrite =
        |file: &str| format!("value=$(cat /proc/sys/{file}); echo $value > /proc/sys/{file}");
    let lines = [
        "mount -t tmpfs none /srv/dir".into(),
        rewrite("vm/swappiness"),
        rewrite("net/ipv4/ip_forward"),
        rewrite("net/core/rmem_max"),
        "hostname $(hostname)".into(),
        "./modprobe absent password=sesame || true".into(),
        "cat /dev/heatshield-absent || true".into(),
        "systemctl set-environment PASSWORD=sesame".into(),
        "grep -c /srv/dir /proc/mounts || true".into(),
    ];
    let planned = plan(&Node::new(), "mkdir /srv/dir", step(&lines.join("\n")));
    assert_eq!(printed(&planned[0]), "0\n");
    let expected = [
        "mount: none on /srv/dir",
        "sysctl: vm.swappiness",
        "sysctl: net.ipv4.ip_forward",
        "sysctl: net.core.rmem_max",
        "sysctl: kernel.hostname",
        "module: ./modprobe absent password",
        "device: /dev/heatshield-absent",
        "systemd: set-environment PASSWORD",
    ];
    assert_eq!(planned[0].0["unseen"], json!(expected));
}

#[test]
fn daemons_signals_to_the_machine_and_inputs_for_signalling_are_listed() {
    let ours = std::process::id();
    let lines = format!(
        "kill -0 {ours} || true; : $deploy_signal_id; mkfifo up; sh -c 'echo > up; sleep 600; :' & cat up"
    );
    let unseen = plan(&Node::new(), "", step(&lines))[0].0["unseen"].to_string();
    assert_contains(&unseen, &format!("process: a signal to {ours}"));
    assert_contains(&unseen, "process: sh is left running");
    assert_contains(&unseen, "hidden: the input deploy_signal_id");
}

#[test]
fn for_an_isolated_script_they_fail_as_in_the_real_run() {
    let planned = plan(&isolated(""), "", step("mount -t tmpfs none /srv"));
    assert_eq!(planned[0].status(), "failed");
    assert_eq!(planned[0].0["unseen"], json!(["mount: none on /srv"]));
}

#[test]
fn hostnamectl_writes_its_file_where_systemd_runs() {
    let setup = "mount -t tmpfs none /run; mkdir -p /run/systemd/system";
    let planned = plan(&Node::new(), setup, step("hostnamectl set-hostname heatshield-planned"));
    planned[0].complete();
    assert!(changes(&planned[0])[0].ends_with(" /etc/hostname"));
    assert_eq!(
        planned[0].0["unseen"],
        json!(["systemd: hostnamectl set-hostname heatshield-planned"])
    );
}

#[test]
fn a_socket_of_the_machine_is_listed_and_not_reached_and_the_runs_own_are_not_listed() {
    let node = Node::new();
    let (path, socket) = (node.at("machine.sock"), UnixListener::bind(node.path("machine.sock")));
    let config = format!(
        "#!/usr/bin/python3
import socket
for family, address in [(socket.AF_UNIX, '/tmp/own.sock'), (socket.AF_INET, ('127.0.0.1', 80))]:
    server = socket.socket(family); server.bind(address); server.listen()
    socket.socket(family).connect(address)
print(socket.socket(socket.AF_UNIX).connect_ex({path:?}) != 0)"
    );
    let planned = plan(&node, "", deployment("script", config).with("id", "client"));
    assert_eq!(printed(&planned[0]), "True\n");
    assert_eq!(planned[0].0["unseen"], json!([format!("socket: {path}, by client")]));
    assert_eq!(planned[0].0["network"], json!([]));
    drop(socket);
}

#[test]
fn only_origins_that_both_the_flag_and_the_table_allow_are_reached() {
    let server = Listener::new();
    let (url, address) = (&server.url, &server.url["http://".len()..]);
    let fetch = step(&format!("curl -fs --noproxy '*' {url} || curl -fs {url}"));
    let granted = format!("http = [{url:?}]\ntcp = [{address:?}]");
    for (node, flags) in [
        (Node::new(), &["--json"][..]),
        (isolated(&granted), &["--json"]),
        (isolated(""), &["--json", "--allow-http", url]),
    ] {
        let planned = run_plan(&node, "", fetch.clone(), flags).applied();
        assert_eq!(planned[0].status(), "failed");
        assert_eq!(planned[0].0["network"], json!([url, address]));
    }
    assert_eq!(server.received().len(), 0);

    for node in [Node::new(), isolated(&granted)] {
        let ran = run_plan(&node, "", fetch.clone(), &["--json", "--allow-http", url]);
        ran.applied()[0].complete();
        assert_contains(ran.stderr, "warning");
    }
    assert_eq!(server.received().len(), 2);
}
