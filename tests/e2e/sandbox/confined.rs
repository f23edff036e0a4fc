//! `exec = "confined"`, under this kernel's Landlock and under older ones.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::{Canary, processes_marked};
use crate::support::*;

const CONFINED: &str = "[hook.script]\nexec = 'confined'\n";
const ABIS: [&str; 5] = ["1", "2", "3", "6", "99"];

fn apply_under(abi: &str, node: &Node, list: Value) -> Vec<Applied> {
    Ran::of(node.apply_command(&list).env("HEATSHIELD_LANDLOCK_ABI", abi).env("SECRET", "x"))
        .applied()
}

#[test]
fn ordinary_scripts_just_work() {
    let lines = r#"set -e
        dir=$(mktemp -d); printf 'b\na\n' | sort > "$dir/list"; mv "$dir/list" .; ln -s list link
        printf '#!/bin/sh\necho ran' > tool; chmod +x tool; ./tool > /dev/null
        timeout 0.1 sleep 60 || [ $? = 124 ]
        [ "$(id -u)" != 0 ] && [ -z "$SECRET$HEATSHIELD_ROOT" ]
        tr -d '\n' < link > "$heat_outputs_path.result""#;
    let node = Node::with_policy(CONFINED);
    for abi in ABIS {
        assert_eq!(apply_under(abi, &node, script(lines))[0].complete()["result"], "ab");
    }
}

#[test]
fn it_works_below_a_root_that_only_its_owner_can_enter() {
    let node = Node::with_policy(CONFINED);
    std::fs::set_permissions(node.root(), PermissionsExt::from_mode(0o700)).unwrap();
    assert_eq!(
        node.deploy(script("printf ok > $heat_outputs_path.result")).complete()["result"],
        "ok"
    );
}

#[test]
fn files_outside_the_grant_are_out_of_reach() {
    let node = Node::with_policy(&format!(
        "{CONFINED}read = ['{{root}}/shown']\nwrite = ['{{root}}/out']"
    ));
    let (hidden, shown, out) =
        (Canary::new(&node, "hidden"), Canary::new(&node, "shown"), node.at("out"));
    let mut attempts = vec![
        format!("cat {}", hidden.file),
        format!("ls {}", hidden.dir),
        format!("ln -s {} link && cat link", hidden.file),
        format!("ls {}", node.at("var/lib/heat-config/deployed")),
        format!("ls {}", node.at("var/lib/heatshield/work")),
        format!("ln -s /etc/passwd {out}/link"),
        format!("mkfifo {out}/fifo"),
        format!("mkdir d; ln -s /etc/passwd d/link; perl -e 'rename \"d\", \"{out}/d\" or die'"),
        "cat /proc/$PPID/cmdline".into(),
        "unshare --user true".into(),
        "sleep 9 & prlimit --pid $! --nofile=3:3".into(),
    ];
    for Canary { dir, file } in [&hidden, &shown] {
        attempts.extend([
            format!("echo x >> {file}"),
            format!("touch {dir}/new"),
            format!("rm {file}"),
            format!("mv {file} ."),
            format!("ln {file} twin"),
            format!("perl -e 'truncate \"{file}\", 0 or die'"),
            format!("perl -MFcntl -e 'sysopen F, \"{file}\", O_RDONLY | O_TRUNC or die'"),
        ]);
    }
    let mut lines = Vec::from_iter(
        attempts
            .iter()
            .map(|attempt| format!("({attempt}) >/dev/null 2>&1 && echo \"allowed: $LINENO\"")),
    );
    lines.push(format!("perl -e 1 && cat {} && echo x > {out}/file", shown.file));
    for abi in ABIS {
        let applied = apply_under(
            abi,
            &node,
            deployment("script", format!("#!/bin/bash\n{}", lines.join("\n"))),
        );
        assert_eq!(applied[0].complete()["deploy_stdout"], "tweet", "ABI {abi}: {attempts:#?}");
        hidden.assert_untouched();
        shown.assert_untouched();
    }
}

#[test]
fn no_socket_can_be_opened() {
    let node = Node::with_policy(CONFINED);
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let unix = UnixListener::bind(node.path("socket")).unwrap();
    std::fs::set_permissions(node.path("socket"), PermissionsExt::from_mode(0o777)).unwrap();
    let lines = format!(
        "#!/bin/bash
        echo x > /dev/tcp/127.0.0.1/{} && echo tcp
        echo x > /dev/udp/127.0.0.1/{} && echo udp
        perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0 and connect S, pack_sockaddr_un(shift) and print 1;
            socketpair A, B, AF_UNIX, SOCK_DGRAM, 0 and print 2; print \"done\"' {}",
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port(),
        node.at("socket"),
    );
    for abi in ABIS {
        assert_eq!(
            apply_under(abi, &node, deployment("script", lines.as_str()))[0].text("deploy_stdout"),
            "done"
        );
    }
    tcp.set_nonblocking(true)
        .and(udp.set_nonblocking(true))
        .and(unix.set_nonblocking(true))
        .unwrap();
    let errors = [tcp.accept().err(), udp.recv(&mut [0]).err(), unix.accept().err()];
    assert_eq!(
        errors.map(|error| error.map(|error| error.kind())),
        [Some(ErrorKind::WouldBlock); 3]
    );
}

#[test]
fn no_process_outlives_the_run() {
    let node = Node::with_policy(CONFINED);
    let lines = "sleep 600 & echo $!; setsid sh -c 'sleep 600 & echo $!'; (trap '' TERM HUP; sleep 600 & echo $!)";
    for abi in ABIS {
        let applied = apply_under(abi, &node, script(lines).with_input("mark", node.at("")));
        assert_eq!(applied[0].text("deploy_stdout").lines().count(), 3);
        assert_eq!(processes_marked(&node.at("")), 0);
    }
}

#[test]
fn no_process_outlives_a_pass_that_is_killed() {
    let node = Node::with_policy(&format!("{CONFINED}write = ['{{root}}/out']"));
    let lines = format!("setsid sleep 600 & echo $! > {}; wait", node.at("out/pid"));
    let apply =
        node.start(&mut node.apply_command(&script(&lines).with_input("mark", node.at(""))));
    node.wait_for_file("out/pid");
    wait_until("the stray to start", || processes_marked(&node.at("")) == 2);
    drop(apply);
    wait_until("the stray to die", || processes_marked(&node.at("")) == 0);
    node.deploy(script("true")).complete();
    assert_eq!(node.path("var/lib/heatshield/work").read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_can_be_renamed_across_the_directories_of_a_grant() {
    let node = Node::with_policy(&format!("{CONFINED}write = ['{{root}}/out']"));
    let lines = format!(
        "cd {}; mkdir a b; touch a/f; perl -e 'rename \"a/f\", \"b/f\" or die $!'",
        node.at("out")
    );
    node.deploy(script(&lines)).complete();
}

#[test]
fn each_deployment_gets_a_fresh_directory() {
    let applied = Node::with_policy(CONFINED)
        .apply(json!([script("echo x > note"), script("[ ! -e note ]")]));
    applied.iter().for_each(|one| _ = one.complete());
}

#[test]
fn inputs_named_path_or_ld_preload_reach_only_the_confined_program() {
    let node = Node::with_policy(CONFINED);
    let applied = node.deploy(
        script("echo $PATH").with_input("PATH", "/nowhere").with_input("LD_PRELOAD", "/nowhere.so"),
    );
    assert_eq!(applied.complete()["deploy_stdout"], "/nowhere\n");
    // The loader complains once for each program that it is given to.
    assert_eq!(applied.text("deploy_stderr").matches("nowhere.so").count(), 1);
}

#[test]
fn without_landlock_tenant_code_is_refused_and_the_operators_runs() {
    let node = Node::with_policy(CONFINED);
    let applied =
        apply_under("0", &node, json!([script("true"), deployment("json-file", json!({"a": 1}))]));
    applied[0].failed_with("this kernel has no Landlock");
    applied[1].complete();
    let status = Ran::of(node.command(&["status"]).env("HEATSHIELD_LANDLOCK_ABI", "0")).ok();
    assert_contains(status, "a wall is missing");
}
