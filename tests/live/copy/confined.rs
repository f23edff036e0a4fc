//! Confined programs in a private view.

use super::*;

fn confined(lines: &str) -> Node {
    Node::with_policy(&format!("[hook.script]\nexec = 'confined'\n{lines}"))
}

#[test]
fn ordinary_tools_need_no_grant_for_their_own_files() {
    let lines = r#"git init -q repo; git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m git
        git -C repo log --format=%s
        python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1]), m.Manager().list([2]))'
        python3 -c 'import socket as s; l = s.create_server(("127.0.0.1", 0)); s.create_connection(l.getsockname())'
        script -qc tty /dev/null | tr -d '\r'
        echo 'class A { public static void main(String[] a) throws Exception {
            java.io.File.createTempFile("abc", null); System.out.println("java"); } }' > A.java
        java A.java"#;
    assert_eq!(printed(&confined(""), lines), "git\n[1] [2]\n/dev/pts/0\njava\n");
}

#[test]
fn puppet_applies_a_manifest() {
    let node = Node::with_policy("[hook.puppet]\nexec = 'confined'");
    let manifest = "file { \"${heat_outputs_path}.result\": content => $facts['os']['family'] }";
    // Facter must not find the metadata address, even if the view were to fail.
    let mut apply = node.program("unshare");
    let file = node.write("metadata.json", deployment("puppet", manifest).to_string());
    let applied = Ran::of(apply.args(["--net", BINARY, "apply", "--json", &file])).applied();
    assert_eq!(applied[0].complete()["result"], "Debian");
}

#[test]
fn outputs_are_where_a_host_script_has_them() {
    let node = Node::new();
    let places = ["host", "confined", "isolated"].map(|exec| {
        node.policy(&format!("[hook.script]\nexec = '{exec}'"));
        printed(&node, "dirname $heat_outputs_path; pwd")
    });
    assert!(places.iter().all(|one| *one == places[0]), "{places:?}");
}

#[test]
fn its_users_other_files_stay_out_of_reach() {
    let node = confined("user = 'daemon'");
    let setup = "cd /srv; printf a > public; printf b > private; printf c > anyones
        chown daemon public private; chmod 600 private; chmod 666 anyones; cd /";
    let attempts = trying(&[
        "cat /srv/private",
        "chmod 666 /srv/public",
        "touch /srv/public",
        "echo x > /srv/anyones",
        "python3 -c 'import os; os.setxattr(\"/srv/anyones\", \"user.a\", b\"\")'",
    ]);
    assert_eq!(
        stdout_of(&deploy_on_machine(&node, setup, script(&format!("{attempts}cat /srv/public")))),
        "a"
    );
}

#[test]
fn a_socket_in_a_grant_cannot_be_used() {
    let node = confined("read = ['{root}/shown']");
    node.write("shown/.keep", "");
    let _listening = std::os::unix::net::UnixListener::bind(node.path("shown/socket")).unwrap();
    Ran::of(node.program("chmod").args(["777", "shown/socket"])).ok();
    let lines = trying(&[format!(
        "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0 and connect S, pack_sockaddr_un(shift) or die' {}",
        node.at("shown/socket")
    )]);
    for abi in ["6", "99"] {
        let applied =
            Ran::of(node.apply_command(&script(&lines)).env("HEATSHIELD_LANDLOCK_ABI", abi))
                .applied();
        assert_eq!(stdout_of(&applied[0]), "", "ABI {abi}");
    }
}

#[test]
fn without_mounts_it_runs_behind_the_older_wall_and_the_record_says_so() {
    let node = confined("");
    let file = node
        .write("a.json", script(&trying(&["ls /var", "touch /tmp/heatshield-test"])).to_string());
    let without = ["--bounding-set", "-sys_admin", BINARY, "apply", "--json", &file];
    assert_eq!(stdout_of(&Ran::of(node.program("setpriv").args(without)).applied()[0]), "");
    assert_contains(
        node.status()["deployments"][0]["audit"]["missing_walls"].to_string(),
        "no private view",
    );
}
