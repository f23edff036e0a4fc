//! What a commit refuses. Each test fails if its guard is removed.

use super::*;

/// The run also makes a change that is allowed, and none of it may arrive.
#[track_caller]
fn refused(server: &Server, lines: &str, reason: &str) -> String {
    let before = server.tree();
    let applied = server.isolated(&format!("echo allowed >allowed\n{lines}"));
    applied.failed_with(reason);
    assert_same(&server.tree(), &before, lines);
    server.assert_settled();
    applied.text("deploy_stderr").into()
}

#[test]
fn a_change_outside_write_is_refused_with_the_policy_that_allows_it() {
    let read = "read = ['{root}/other']";
    let server = Server::granting(&format!("write = ['{{root}}/srv']\n{read}"));
    server.write("other/kept", "old");
    let lines = "echo new >../other/kept; mkdir -p ../other/dir/in";
    let said = refused(&server, lines, &format!("    {}\n", server.at("other/kept")));
    assert_eq!(server.read("other/kept"), "old");

    let suggested = said.lines().find(|line| line.starts_with("write = ")).unwrap();
    server.grant(&format!("{suggested}\n{read}"));
    server.isolated(lines).complete();
    assert_eq!(server.read("other/kept"), "new\n");
}

#[test]
fn a_link_that_leads_out_of_the_grant_is_replaced_and_never_followed() {
    let server = Server::new();
    server.write("outside/file", "old");
    server.directly("ln -s ../outside dir; ln -s ../outside/file file; ln -s ../outside gone");
    let lines = "rm dir file gone; mkdir dir; echo new >dir/file; echo new >file; chmod 600 file";
    server.isolated(&format!("{lines}; ln -s ../outside made; chown -h 33 made")).complete();
    assert_eq!(server.read("srv/dir/file"), "new\n");
    assert_eq!((server.read("outside/file"), server.mode("outside/file")), ("old".into(), 0o644));
    assert_eq!(server.path("outside").metadata().unwrap().uid(), 0);
}

#[test]
fn undo_follows_no_link_that_has_taken_a_directorys_place() {
    let server = Server::new();
    server.write("srv/dir/file", "first");
    server.write("outside/file", "outside");
    let applied = server.isolated("echo second >dir/file");
    server.directly("rm -r dir; ln -s ../outside dir");
    assert_eq!(server.run(&["undo", "--force", id_of(&applied)]).code, 1);
    assert_eq!(server.read("outside/file"), "outside");
}

#[test]
fn a_link_above_a_grant_is_refused() {
    let server = Server::granting("write = ['{root}/srv', '{root}/srv/app/data']");
    refused(&server, "ln -s ../outside app", "would move the grant");
}

#[test]
fn missing_directories_above_a_grant_are_made_only_if_they_are_roots_alone() {
    let server =
        Server::granting("write = ['{root}/srv/allowed', '{root}/srv/a/b']\nread = ['{root}/srv']");
    refused(&server, "mkdir -p a/b; chmod 777 a", &server.at("srv/a/\n"));
    server.isolated("mkdir -p a/b; echo new >a/b/file").complete();
    assert_eq!(server.read("srv/a/b/file"), "new\n");
}

#[test]
fn privileged_files_need_their_key() {
    let server = Server::new();
    let all = ["chmod 4755 tool", "chmod 2755 tool", "setcap cap_net_raw+p tool"];
    for lines in all {
        refused(&server, &format!("cp /bin/true tool; {lines}"), "privileged_files = true");
    }
    server.isolated("mkdir shared; chmod 2775 shared").complete();

    server.grant("write = ['{root}/srv']\nprivileged_files = true");
    server.isolated(&format!("cp /bin/true tool; {}; {}", all[0], all[2])).complete();
    assert_eq!(server.mode("srv/tool"), 0o4755);
    assert_eq!(server.directly("getcap -n tool"), "tool cap_net_raw=p\n");
}

#[test]
fn no_device_is_made() {
    let server = Server::new();
    // Root of a copy cannot make one, so this one is put into its upper layer from outside.
    let applied = server.pausing("echo new >marker", |_| {
        let find = "find ../var/lib/heatshield -name marker -execdir mknod null c 1 3 ';' -print";
        assert_contains(server.directly(find), "marker");
    });
    applied.failed_with("the hook made devices");
    assert_eq!(server.directly("ls"), "");
}

#[test]
fn hidden_paths_are_neither_made_nor_replaced_nor_lost() {
    let grant = "write = ['{root}/srv', '{root}/etc', '{root}/var']";
    let server = Server::granting(grant);
    server.write("var/lib/cloud/data/secret", "sesame");
    for lines in [
        "mkdir -p ../etc/heatshield; echo >../etc/heatshield/policy.toml",
        "echo command=evil >../etc/os-collect-config.conf",
        "mkdir -p ../var/lib/cloud",
        "ln -s /tmp ../var/lib/cloud",
    ] {
        let said = refused(&server, lines, "hidden from the hook");
        assert!(!said.contains("secret"), "{said}");
    }
    assert!(!server.path("etc/os-collect-config.conf").exists());

    let server = Server::granting("write = ['{root}/']");
    let policy = server.read("etc/heatshield/policy.toml");
    refused(&server, "rm -rf ../etc", "hidden from the hook");
    refused(&server, "rm -rf ../etc; mkdir ../etc", "hidden from the hook");
    assert_eq!(server.read("etc/heatshield/policy.toml"), policy);
}

#[test]
fn a_path_that_someone_else_changed_meanwhile_is_named() {
    for (in_copy, meanwhile, path) in [
        ("echo ours >dir/file", "echo theirs >dir/file", "dir/file"),
        ("echo ours >new", "echo theirs >new", "new"),
        ("echo ours >>dir/file", "rm dir/file", "dir/file"),
        ("rm -r dir", "echo theirs >dir/new", "dir/new"),
        ("chmod 700 dir", "chmod 750 dir", "dir/"),
    ] {
        let server = Server::new();
        server.write("srv/dir/file", "old");
        let mut theirs = Tree::new();
        let applied = server.pausing(in_copy, |_| {
            server.directly(meanwhile);
            theirs = server.tree();
        });
        applied.failed_with("someone else changed").failed_with(&format!("/srv/{path}\n"));
        assert_same(&server.tree(), &theirs, in_copy);
    }

    let server = Server::new();
    server.write("srv/dir/file", "old");
    let beside = |_: &str| _ = server.directly("echo theirs >dir/beside");
    server.pausing("echo ours >dir/file; chmod 700 dir", beside).complete();
    assert_eq!(server.directly("cat dir/*"), "theirs\nours\n");
}

#[test]
fn someone_elses_mode_or_owner_of_a_directory_is_not_reverted_after_a_new_entry() {
    for (in_copy, meanwhile) in [
        ("echo ours >dir/new", "chmod 700 dir; chown 33 dir"),
        ("echo ours >dir/new", "chmod 775 dir"),
        ("echo ours >>dir/file", "chmod 700 dir"),
        ("echo ours >>dir/file", "chown 33 dir"),
        ("echo ours >dir/new; systemctl start app; chmod 750 dir", "chmod 775 dir"),
    ] {
        let server = Server::new();
        server.directly("mkdir -m 755 dir; echo old >dir/file");
        let mut theirs = String::new();
        let applied = server.pausing(in_copy, |_| {
            server.directly(&format!("{meanwhile}; sleep 0.1; echo theirs >dir/secret"));
            theirs = server.directly("stat -c '%a %u' dir");
        });
        applied.failed_with("someone else changed").failed_with("/srv/dir/\n");
        assert_eq!(server.directly("stat -c '%a %u' dir"), theirs, "{in_copy}; {meanwhile}");
    }
}

#[test]
fn a_tree_that_is_too_deep_is_refused() {
    refused(&Server::new(), &format!("mkdir -p {}", "d/".repeat(127)), "128");
}
