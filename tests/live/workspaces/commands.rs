//! `workspace list`, `diff` and `reset`, and what the other commands say of a workspace.

use super::*;

#[test]
fn list_says_when_a_kept_file_hides_an_update() {
    for storage in BOTH {
        let class = Class::new(storage, "disk = '32MiB'");
        assert_eq!(class.run(&["workspace", "list"]).ok(), "no tenant has run here\n");
        for name in ["edited", "removed", "untouched"] {
            class.node.write(&format!("srv/{name}"), "1");
        }
        class.printed("a", "echo 2 >/srv/edited; rm /srv/removed; head -c 3M /dev/zero >/srv/big");
        let listed = class.listed("a");
        assert_eq!((&listed["outdated"], &listed["disk"]), (&json!([]), &json!(32 << 20)));
        assert_eq!(listed["size"].as_u64().unwrap() >> 20, 3);

        for name in ["edited", "removed", "untouched"] {
            class.node.write(&format!("srv/{name}"), "3");
        }
        let note = "hides later updates of the machine: /srv/edited, /srv/removed\n";
        assert_contains(class.run(&["workspace", "list"]).ok(), note);
        // Replacing the kept file makes it newer than the update, which it still lacks.
        assert_eq!(class.printed("a", "sed -i s/2/4/ /srv/edited; cat /srv/untouched"), "3");
        assert_contains(class.run(&["workspace", "list"]).ok(), note);
    }
}

#[test]
fn diff_shows_the_changes_and_quotes_no_secret_of_the_machine() {
    let class = Class::new(Storage::Image, "read = ['/srv/granted']");
    class.node.write("srv/edited", "old\n");
    class.node.write("srv/dir/removed", "");
    let secret = class.node.write("srv/granted/secret", "sesame\n");
    Ran::of(Command::new("chmod").args(["600", &secret])).ok();
    let lines = "echo new >/srv/edited; rm -r /srv/dir; install -o 7 /dev/null /srv/added
        echo mine >/srv/granted/secret; touch /tmp/scratch";
    class.printed("a", lines);
    let shown = class.run(&["workspace", "diff", "student-a"]).ok();
    let headings = shown.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let paths = Vec::from_iter(headings.map(|line| line.split(' ').nth(1).unwrap())).join(" ");
    assert_eq!(paths, "/srv/added /srv/dir /srv/dir/removed /srv/edited /srv/granted/secret");
    assert_contains(&shown, "added /srv/added (file, 0755, 7:0)");
    assert_contains(&shown, "-old\n+new\n");
    assert!(!shown.contains("sesame"), "{shown}");
}

#[test]
fn hostile_names_links_and_depths_harm_no_command() {
    for storage in BOTH {
        let class = Class::new(storage, "");
        let outside = class.node.write("outside/file", "sesame");
        let odd = "srv/odd\x1b[2J\nname";
        class.node.write(odd, "1");
        let lines = format!(
            "cd /srv; printf '\\033]0;title\\007' >odd*; mkfifo fifo; truncate -s 1G sparse
            ln -s {outside} file; ln -s $(dirname {outside}) dir
            perl -e 'for (1 .. 3000) {{ mkdir q(d); chdir q(d) }}'; touch /srv/last"
        );
        class.printed("a", &lines.replace(">odd*", ">\"$(echo odd*)\""));
        class.node.write(odd, "2");

        let (diff, list) = (["workspace", "diff", "student-a"], ["workspace", "list"]);
        let (diff, list) = (class.run(&diff).ok(), class.run(&list).ok());
        for it in ["added /srv/last", "not listed /srv/d/d/", "title"] {
            assert_contains(&diff, it);
        }
        assert_contains(&list, "/srv/odd");
        let shown = diff + &list;
        assert!(!shown.contains(['\x1b', '\x07']) && !shown.contains("\nname"), "{shown}");
        assert!(!shown.contains("sesame"));
        class.run(&["workspace", "reset", "student-a"]).ok();
        assert_eq!(class.node.read("outside/file"), "sesame");
        assert_eq!(class.node.path("var/lib/heatshield/workspaces").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn reset_starts_one_tenant_afresh_but_not_while_it_runs() {
    let class = Class::new(Storage::Image, "");
    class.printed("b", "touch /srv/of-b");
    let running = class.start("a", "touch /srv/of-a");
    assert_eq!(class.listed("a")["running"], true);
    for verb in ["reset", "diff"] {
        let refused = class.run(&["workspace", verb, "student-a"]);
        assert_contains(refused.stderr, "student-a is running");
        assert_eq!(refused.code, 1);
    }
    drop(running);
    class.run(&["workspace", "reset", "student-a"]).ok();
    assert_contains(class.run(&["workspace", "reset", "student-a"]).stderr, "has no workspace");
    assert_eq!(class.run(&["workspace", "reset", "../logs"]).code, 2);
    assert_eq!(["a", "b"].map(|tenant| class.printed(tenant, "ls /srv")), ["", "of-b\n"]);
}

#[test]
fn reset_takes_patterns_and_goes_on_past_a_tenant_that_runs() {
    let class = Class::new(Storage::Image, "");
    let tenants = ["a", "b", "c1", "d1"];
    tenants.iter().for_each(|tenant| _ = class.printed(tenant, "true"));
    let _running = class.start("a", "");
    let refused = class.run(&["workspace", "reset", "student-d1", "pupil-*"]);
    assert_contains(refused.stderr, "no tenant matches pupil-*");
    let reset = class.run(&["workspace", "reset", "student-?", "student-c1", "student-b"]);
    assert_eq!((reset.code, reset.stderr.lines().count()), (1, 1), "{}", reset.stderr);
    assert_eq!(tenants.map(|tenant| class.listed(tenant).is_null()), [false, true, true, false]);
}

#[test]
fn other_commands_point_to_the_workspace() {
    let class = Class::new(Storage::Image, "");
    let applied = class.deploy("a", "touch /srv/file");
    for verb in ["diff", "undo"] {
        let refused = class.run(&[verb, applied.0["id"].as_str().unwrap()]);
        assert_contains(refused.stderr, "`heatshield workspace diff student-a`");
    }
    let explained = class.run(&["policy", "explain", "student-b"]).ok();
    for it in ["keep: they stay in its workspace", "no other tenant"] {
        assert_contains(&explained, it);
    }
    assert!(class.listed("b").is_null());
    class.policy("", "services = ['nginx']");
    class.deploy("a", "true").failed_with("changes = \"keep\" must not");
}

#[test]
fn list_has_the_last_use_of_a_tenant_that_keeps_nothing() {
    let class = Class::new(Storage::Image, "changes = 'discard'");
    class.printed("a", "true");
    let running = class.node.path("var/lib/heatshield/workspaces/student-a/running");
    fs::File::open(running).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let long_ago = class.listed("a")["last_use"].clone();
    assert_eq!(long_ago, "1970-01-01T00:00:00Z");
    class.printed("a", "true");
    assert_ne!(class.listed("a")["last_use"], long_ago);
}
