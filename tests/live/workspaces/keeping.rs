//! What lasts from one run to the next, whatever happens in between.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::*;

#[test]
fn changes_last_even_after_a_failure_and_the_machine_stays_as_it_was() {
    for storage in BOTH {
        let class = Class::new(storage, "");
        class.node.write("srv/edited", "old\n");
        class.node.write("srv/removed", "");
        let lines = "echo new >>/srv/edited; rm /srv/removed; echo a >/etc/of-a-tenant
            touch /root/own /tmp/scratch /var/tmp/scratch /run/scratch /dev/shm/scratch scratch";
        class.printed("a", lines);
        class.deploy("a", "echo b >>/etc/of-a-tenant; exit 3").failed_with("");
        let lines = "cat /srv/edited /etc/of-a-tenant; ls /srv; ls /root
            find /tmp /var/tmp /run /dev/shm . -name scratch";
        assert_eq!(class.printed("a", lines), "old\nnew\na\nb\n".to_owned() + "edited\nown\n");

        assert_eq!(class.node.read("srv/edited"), "old\n");
        assert!(class.node.path("srv/removed").exists() && !Path::new("/etc/of-a-tenant").exists());
        let kind = if storage == Storage::Image { "image" } else { "directory" };
        assert_eq!(class.listed("a")["storage"], kind);
        wait_until("its loop device to be freed", || class.loop_devices() == 0);
        assert_eq!(class.node.processes(), []);
    }
}

#[test]
fn grants_and_mounts_may_change_between_runs() {
    for storage in BOTH {
        let mut class = Class::new(storage, "write = ['/srv/b']");
        for dir in ["a", "b", "c,d:e"] {
            class.node.write(&format!("srv/{dir}/real"), "");
        }
        class.printed("a", "for dir in /srv/*; do echo $dir >$dir/kept; done");
        let all = "/srv/a\n/srv/b\n/srv/c,d:e\n";
        class.policy("", "write = ['/srv/a']\nread = ['/srv/c,d:e']");
        assert_eq!(class.printed("a", "cat /srv/*/kept; rm /srv/a/real"), all);
        class.policy("", "");
        class.mounts = "mount -t tmpfs -o mode=755 none /srv/b; touch /srv/b/mounted".into();
        let listing = class.printed("a", "cat /srv/*/kept; echo $(ls /srv/a) $(ls /srv/b)");
        assert_eq!(listing, format!("{all}kept kept mounted\n"));
    }
}

#[test]
fn a_directory_that_the_machine_closes_keeps_only_the_tenants_files() {
    let class = Class::new(Storage::Image, "");
    class.node.write("srv/app/secret", "");
    class.printed("a", "touch /srv/app/own");
    fs::set_permissions(class.node.path("srv/app"), fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!(class.printed("a", "touch /srv/app/more; ls /srv/app"), "more\nown\n");
}

#[test]
fn a_link_of_the_tenants_leads_no_later_grant_or_mount_to_the_machine() {
    let class = Class::new(Storage::Image, "");
    class.node.write("srv/app/data/real", "");
    let target = class.node.at("target");
    fs::create_dir(&target).unwrap();
    class
        .printed("a", &format!("rm -r /srv/app; ln -s {target} /srv/app; ln -s {target} /srv/new"));

    class.policy("", "write = ['/srv/app/data']");
    assert_eq!(class.printed("a", "readlink /srv/app"), format!("{target}\n"));
    class.policy("", "exec = 'confined'\nwrite = ['/srv/new', '/srv/app/made']");
    class.printed("a", "true");
    assert_eq!(fs::read_dir(&target).unwrap().count(), 0);
    assert_eq!(fs::metadata(&target).unwrap().uid(), 0);
}

#[test]
fn a_tenant_that_puts_something_in_the_way_of_a_mount_can_still_run() {
    let class = Class::new(Storage::Image, "");
    class.printed("a", "echo kept >/srv/work");
    let mut apply = class.taking("apply", &work("a", "pwd; cat /srv/work.*"));
    let applied = Ran::of(apply.env("HEAT_STUDENT_A_WORKING", "/srv/work/here")).applied();
    assert_eq!(applied[0].complete()["deploy_stdout"], "/srv/work/here\nkept\n");
}

#[test]
fn a_confined_tenant_keeps_its_grants_and_may_become_root_of_them() {
    let class = Class::new(Storage::Image, "exec = 'confined'\nwrite = ['/srv/class/{group}']");
    let id = class.printed("a", "id -u | tee /srv/class/student-a/id");
    assert_eq!(id.trim(), class.listed("a")["first_id"].to_string());
    assert_eq!(class.printed("a", "cat /srv/class/student-a/id"), id);
    assert!(!class.node.path("srv/class").exists());

    class.policy("", "");
    let lines = "touch /new /srv/class/new; stat -c %U /srv/class /srv/class/student-a/id";
    assert_eq!(class.printed("a", lines), "root\nroot\n");
}

#[test]
fn a_killed_run_keeps_its_changes_and_holds_nothing() {
    for storage in BOTH {
        let class = Class::new(storage, "");
        let writing = "touch /tmp/scratch; echo kept >/srv/file; while :; do : >/srv/busy; done &";
        drop(class.start("a", writing));
        assert_eq!(class.printed("a", "cat /srv/file; test ! -e /tmp/scratch"), "kept\n");
        wait_until("its loop device to be freed", || class.loop_devices() == 0);
    }
}

#[test]
fn a_workspace_is_not_opened_while_a_killed_runs_mounts_are_left() {
    for storage in BOTH {
        let class = Class::new(storage, "");
        let apply = class.start("a", "echo first >/srv/file");
        let processes =
            heatshield::confine::tree::descendants(rustix::process::Pid::from_child(&apply.0));
        let open = |pid: i32| {
            let file = fs::File::options().append(true).open(format!("/proc/{pid}/root/srv/file"));
            let kept = fs::read_to_string(format!("/proc/{pid}/root/srv/file"));
            file.ok().filter(|_| kept.is_ok())
        };
        // It stands for a program that is slow to die.
        let mut held = processes.iter().find_map(|one| open(one.pid.as_raw_pid())).unwrap();
        drop(apply);

        let mut next = class.taking("apply", &work("a", "cat /srv/file"));
        let next = std::thread::spawn(move || Ran::of(&mut next));
        wait_until("the next run to be admitted", || {
            heatshield::files::is_locked(
                &class.node.path("var/lib/heatshield/workspaces/student-a"),
            ) || next.is_finished()
        });
        // Another tenant's whole run gives the first time to go wrong.
        class.printed_meanwhile("b", "true");
        std::io::Write::write_all(&mut held, b"last\n").unwrap();
        drop(held);
        assert_eq!(next.join().unwrap().applied()[0].complete()["deploy_stdout"], "first\nlast\n");
    }
}

#[test]
fn a_plan_goes_on_from_the_workspace_and_leaves_it_as_it_was() {
    for storage in BOTH {
        let class = Class::new(storage, "");
        class.node.write("srv/old/file", "");
        class.printed("a", "echo real >/root/file; touch /srv/earlier; rm -r /srv/old");
        let steps = json!([
            work("a", "echo planned >>/root/file; touch /srv/new"),
            work("a", "cat /root/file"),
            work("b", "ls /root /srv"),
        ]);
        let planned = Ran::of(&mut class.taking("plan", &steps)).applied();
        let changes = planned[0].0["changes"].as_array().unwrap().iter();
        let paths = Vec::from_iter(changes.map(|change| change["path"].as_str().unwrap()));
        assert_eq!(paths, ["/root/file", "/srv/new"]);
        assert_eq!(planned[1].complete()["deploy_stdout"], "real\nplanned\n");
        assert_eq!(planned[2].complete()["deploy_stdout"], "/root:\n\n/srv:\nold\n");
        assert_eq!(class.printed("a", "cat /root/file; ls /srv"), "real\nearlier\n");
        assert!(class.listed("b").is_null());
    }
}

#[test]
fn a_workspace_opens_again_for_a_hook_that_had_to_be_compiled_again() {
    let mut class = Class::new(Storage::Image, "");
    class.node = Node::with_own_cache();
    fs::create_dir(class.node.path("srv")).unwrap();
    class.policy("", "");
    class.printed("a", "touch /srv/file");
    // The checksum is right, so only the worker finds that this is no code.
    let cache = heatshield::files::list(&class.node.path("var/lib/heatshield/compiled")).unwrap();
    let artifact = cache.iter().find(|it| it.extension().is_some_and(|it| it == "cwasm")).unwrap();
    let covered = [artifact.file_name().unwrap().as_encoded_bytes(), b"no code"].concat();
    fs::write(artifact, [&b"no code"[..], &crc32fast::hash(&covered).to_le_bytes()].concat())
        .unwrap();
    assert_eq!(class.printed("a", "ls /srv"), "file\n");
}

#[test]
fn a_tenant_that_has_removed_its_shell_is_told_of_a_reset() {
    let class = Class::new(Storage::Image, "");
    // Apache's scripts ask for this many.
    class.printed("a", "ulimit -n 8192; rm /bin/sh");
    class.deploy("a", "true").failed_with("`heatshield workspace reset student-a` starts afresh");
}
