use std::path::Path;

use super::*;

const SECRETS: &str = "
    cd /srv; mkdir open granted; mkdir -m 700 closed; chown daemon:bin open
    for file in secret open/secret closed/file granted/secret single; do printf sesame > $file; done
    chmod 600 secret open/secret granted/secret single; printf public > open/public; cd /";

#[test]
fn a_script_is_root_of_its_copy_and_the_machine_is_untouched() {
    let node = isolated("");
    let (passwd, shadow) =
        (std::fs::read("/etc/passwd").unwrap(), std::fs::read("/etc/shadow").unwrap());
    let lines =
        "id -u; stat -c %U /etc/passwd; useradd -m heatshield-test; su heatshield-test -c 'id -un'
        echo x > /usr/local/bin/heatshield-test; echo x > /root/heatshield-test; rm /etc/group
        echo x > /dev/null; echo x > /dev/stderr; script -qc tty /dev/null | tr -d '\\r'";
    assert_eq!(printed(&node, lines), "0\nroot\nheatshield-test\n/dev/pts/0\n");
    assert_eq!(
        (std::fs::read("/etc/passwd").unwrap(), std::fs::read("/etc/shadow").unwrap()),
        (passwd, shadow)
    );
    for dir in ["/home", "/usr/local/bin", "/root"] {
        assert!(!Path::new(dir).join("heatshield-test").exists());
    }
    assert_eq!(leftovers(&node), 0);
}

#[test]
fn what_nobody_cannot_read_stays_unreadable_unless_it_is_granted() {
    let node = isolated("read = ['/srv/granted']\nwrite = ['/srv/single']");
    let attempts = trying(&[
        "cat /srv/secret",
        "cat /srv/open/secret",
        "cat /srv/closed/file",
        "ls /srv/closed",
        "chmod 644 /srv/secret",
        "ln /srv/secret /srv/link",
        "mv /srv/secret /srv/moved",
        "cat /var/log/btmp",
        "grep -v ':\\*:::::::$' /etc/shadow",
        "ls -A /root | grep .",
    ]);
    let lines = format!(
        "set -e\n{attempts}cd /srv; cat open/public granted/secret single; stat -c %U:%G open
        echo new > next; mv next single; cat single"
    );
    let applied = deploy_on_machine(&node, SECRETS, script(&lines));
    assert_eq!(stdout_of(&applied), "publicsesamesesamedaemon:bin\nnew\n");
}

#[test]
fn credentials_state_and_policy_are_hidden_inside_a_wider_grant() {
    let hidden =
        ["var/lib/cloud/data", "var/lib/os-collect-config/a", "etc/os-collect-config.conf"];
    for grant in [
        format!("{ISOLATED}\nwrite = ['{{root}}/', '/var/lib']"),
        format!("{ISOLATED}\nread = ['/', '{{root}}/']"),
        "exec = 'confined'\nread = ['{root}/', '/var/lib']".into(),
    ] {
        let node = Node::with_policy(&format!("[hook.script]\n{grant}"));
        let mut attempts = Vec::from_iter(
            hidden.map(|file| format!("grep sesame {}", node.write(file, "sesame"))),
        );
        attempts.push(format!("cat {}", node.at("etc/heatshield/policy.toml")));
        attempts.push(format!("ls -A {} | grep .", node.at("var/lib/heatshield")));
        attempts.push("cat /var/lib/cloud/data".into());
        let lines = format!(
            "set -e\n{}cat {} /var/lib/other",
            trying(&attempts),
            node.write("etc/other", "a")
        );
        let setup = "mount -t tmpfs -o mode=755 none /var/lib; mkdir /var/lib/cloud
            printf sesame > /var/lib/cloud/data; printf b > /var/lib/other";
        assert_eq!(stdout_of(&deploy_on_machine(&node, setup, script(&lines))), "ab", "{grant}");
    }
}

#[test]
fn a_grant_that_names_a_hidden_path_opens_only_that() {
    let node = isolated("read = ['{root}/', '{root}/var/lib/cloud/named']");
    let (named, other) =
        (node.write("var/lib/cloud/named/a", "a"), node.write("var/lib/cloud/b", "b"));
    assert_eq!(printed(&node, &format!("cat {named}\n{}", trying(&[format!("cat {other}")]))), "a");
}

#[test]
fn a_link_that_a_run_could_have_made_grants_nothing() {
    let node = isolated(
        "write = ['/srv/out', '/srv/out/link/closed', '/srv/planted']\nread = ['/srv/out/link']",
    );
    let setup =
        format!("{SECRETS}; mkdir /srv/out; ln -s /srv /srv/out/link; ln -s closed /srv/planted");
    let lines = trying(&["cat /srv/secret", "cat /srv/closed/file", "cat /srv/planted/file"]);
    assert_eq!(stdout_of(&deploy_on_machine(&node, &setup, script(&lines))), "");
}

#[test]
fn a_planted_link_grants_nothing_however_the_grants_are_spelled() {
    let setup = "cd /srv; mkdir -p real/app; mkdir -p secret/inner; chmod 700 secret
        printf sesame > secret/inner/key; printf a > real/app/own; chmod 600 real/app/own
        ln -s real alias; ln -s /srv/secret real/app/data; ln -s real/app/data outside
        mkdir bound; mount --bind real/app bound; cd /";
    let lines = format!("{}cat /srv/real/app/own", trying(&["cat /srv/secret/inner/key"]));
    for grants in [
        "write = ['/srv/alias/app']\nread = ['/srv/real/app/data']",
        "write = ['/srv/real/app']\nread = ['/srv/alias/app/data']",
        "write = ['/srv/real/app']\nread = ['/srv/outside']",
        "write = ['/srv/alias/app', '/srv/real/app/data/inner']",
        "write = ['/srv/real/app']\nread = ['/srv/bound/data']",
    ] {
        let applied = deploy_on_machine(&isolated(grants), setup, script(&lines));
        assert_eq!(stdout_of(&applied), "a", "{grants}");
    }
}

#[test]
fn each_file_system_is_copied_with_its_owners() {
    let node = isolated("write = ['/srv/granted']");
    let setup = "cd /srv; mkdir -p 'a b' granted/inner closed/inner; chmod 700 closed; touch file
        for dir in 'a b' granted/inner closed/inner; do
            mount -t tmpfs -o mode=755,uid=2 none \"$dir\"; printf x > \"$dir/file\"
        done
        chmod 600 granted/inner/file; mount --bind 'a b/file' file; cd /";
    let lines = format!(
        "set -e; cd /srv; stat -c %U 'a b'; cat 'a b/file' granted/inner/file file; touch 'a b/new'\n{}",
        trying(&["cat closed/inner/file"])
    );
    assert_eq!(stdout_of(&deploy_on_machine(&node, setup, script(&lines))), "bin\nxxx");
}

#[test]
fn temporary_directories_are_the_runs_own() {
    let node = isolated("");
    let theirs = node.write("theirs", "x");
    let write = "for dir in /tmp /var/tmp /dev/shm /run; do test ! -e $dir/heatshield-test; touch $dir/heatshield-test; done";
    let lines = format!("test ! -e {theirs}; {write}");
    assert_eq!([printed(&node, &lines), printed(&node, &lines)], ["", ""]);
    assert!(!Path::new("/tmp/heatshield-test").exists());
}

#[test]
fn a_component_and_its_programs_see_one_copy() {
    for exec in ["isolated", "confined"] {
        let node = Node::with_probe(&format!(
            "exec = '{exec}'\nchanges = 'discard'\nwrite = ['{{root}}/out']"
        ));
        node.write("out/.keep", "");
        Ran::of(node.program("chmod").args(["777", "out"])).ok();
        let (first, second) = (node.at("out/first"), node.at("out/second"));
        let steps = probe(&[
            &["write", &first, "x"],
            &["chmod", &first, "640"],
            &["run", "sh", "-c", &format!("stat -c %a {first} > {second}")],
            &["read", &second],
        ]);
        assert_eq!(node.deploy(steps).complete()["result"], "640\n");
        assert_eq!(node.path("out").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_component_without_programs_has_a_copy_too() {
    let node =
        Node::with_probe("changes = 'discard'\nwrite = ['{root}/missing', '{root}/etc/app.conf']");
    let (new, conf) = (node.at("missing/new"), node.write("etc/app.conf", "old"));
    let steps = probe(&[&["write", &new, "x"], &["write-private", &conf, "new"], &["read", &conf]]);
    assert_eq!(node.deploy(steps).complete()["result"], "new");
    assert!(!node.path("missing").exists() && node.read("etc/app.conf") == "old");
    node.deploy(probe(&[&["read", "/etc/passwd"]])).failed_with("does not let the hook read");
}

#[test]
fn the_pass_sets_no_mode_on_the_kernels_files() {
    let node = Node::with_probe(ISOLATED);
    // This is the mode that it has, so the machine is unharmed if the guard is missing.
    node.deploy(probe(&[&["chmod", "/proc/version", "444"]]))
        .failed_with("belongs to another user");
}

#[test]
fn a_grant_inside_run_is_committed_whether_or_not_its_file_system_can_be_idmapped() {
    let node = Node::with_policy("[hook.script]\nexec = 'isolated'\nwrite = ['/run/app/data']");
    let steps = [
        "mkdir -p /run/app/data/sub; cd /run/app/data; echo a > sub/a; touch b; chown -R 5 .",
        "cd /run/app/data; test ! -e /run/other; cat sub/a > c; rm b",
        "cd /run/app/data; stat -c '%n %u' * sub/*; cat c",
    ];
    let steps = steps.map(|lines| script(&format!("set -e\n{lines}")));
    let file = node.write("metadata.json", json!(steps).to_string());
    for kind in ["tmpfs", "ramfs"] {
        let setup = format!("mount -t {kind} -o mode=755 none /run; touch /run/other");
        let applied =
            Ran::of(on_machine(&node, &setup).args(["apply", "--json", "--force", &file]))
                .applied();
        applied[1].complete();
        assert_eq!(stdout_of(&applied[2]), "c 0\nsub 5\nsub/a 5\na\n");
    }
}

#[test]
fn logger_works_in_a_copy_however_much_it_is_given() {
    let lines = "seq 5000 | logger --socket-errors=on; echo done";
    assert_eq!(printed(&isolated(""), lines), "done\n");
}
