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

fn missing_walls(node: &Node) -> String {
    node.status()["deployments"][0]["audit"]["missing_walls"].to_string()
}

#[test]
fn its_users_files_in_the_system_trees_can_be_read() {
    let node = confined("user = 'daemon'");
    let setup = "mount -t tmpfs -o mode=755 none /usr/local/src; cd /usr/local/src
        mkdir -m 750 app closed; printf a > app/conf; chown -R daemon:daemon app
        printf b > closed/file; printf c > secret; chmod 600 secret; cd /";
    let attempts = trying(&["cat secret", "cat closed/file", "touch app/new", "chmod 777 app"]);
    let lines = format!("set -e; cd /usr/local/src\n{attempts}cat app/conf");
    assert_eq!(stdout_of(&deploy_on_machine(&node, setup, script(&lines))), "a");
    assert!(!missing_walls(&node).contains("no private view"));
}

#[test]
fn a_grant_works_on_a_file_system_that_takes_no_overlay() {
    let node = confined(
        "read = ['/srv/o/data', '/srv/o/current', '/srv/o/single', '/srv/p/link']
        write = ['/srv/o/out']",
    );
    // The kernel stacks only two overlays, and a view needs both for itself.
    let setup = "cd /srv; mkdir -p lower/data lower/v1 far; mkdir -m 777 lower/out
        printf a > lower/data/f; printf b > lower/v1/f; printf c > lower/single; printf d > far/f
        printf x > lower/other; ln -s v1 lower/current; ln -s ../far lower/link
        for dir in o p; do
            mkdir $dir $dir.upper $dir.work
            mount -t overlay -o lowerdir=lower,upperdir=$dir.upper,workdir=$dir.work none $dir
        done; cd /";
    let lines = format!(
        "set -e; cd /srv/o\n{}printf e > out/f; cat data/f current/f single ../p/link/f out/f",
        trying(&["cat other", "touch new", "touch data/new"])
    );
    assert_eq!(stdout_of(&deploy_on_machine(&node, setup, script(&lines))), "abcde");
    assert!(!missing_walls(&node).contains("no private view"));
}

#[test]
fn a_grant_of_everything_shows_the_machines_kernel_files_and_the_record_says_so() {
    let node = confined("read = ['/']");
    let lines = "cat /proc/1/comm; LC_ALL=C ls /sys/class/net /dev";
    let on_the_machine = node.program("sh").args(["-c", lines]).output().unwrap().stdout;
    assert_eq!(printed(&node, lines), String::from_utf8(on_the_machine).unwrap());
    assert_contains(missing_walls(&node), "no private view (/ is granted)");
}

#[test]
fn a_grant_that_is_a_link_to_kernel_files_shows_the_machines_too() {
    let node = confined("read = ['/srv/kernel']");
    let applied = deploy_on_machine(&node, "ln -s /proc /srv/kernel", script("cat /proc/1/comm"));
    assert_eq!(stdout_of(&applied), std::fs::read_to_string("/proc/1/comm").unwrap());
    assert_contains(missing_walls(&node), "no private view (/srv/kernel is granted)");
}

#[test]
fn what_is_installed_on_a_file_system_that_no_view_shows_is_still_there() {
    let node = confined("");
    // A view leaves this kind out as it does NFS and FUSE, and it needs no server.
    let setup = "mount -t hugetlbfs -o mode=755 none /usr/local/src; mkdir /usr/local/src/app";
    assert_eq!(stdout_of(&deploy_on_machine(&node, setup, script("ls /usr/local/src"))), "app\n");
    assert_contains(missing_walls(&node), "no private view (the file system at /usr/local/src");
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
