//! `heatshield diff` and `heatshield undo`.

use super::*;

#[test]
fn diff_shows_what_a_deployment_changed_even_after_later_ones() {
    let server = Server::new();
    server.directly("seq 3 >conf; mkdir dir; printf old >dir/gone; echo same >mode");
    let applied = server.isolated(
        r"sed -i s/2/half/ conf; echo >passing; systemctl restart app; rm passing
        sed -i s/half/two/ conf; rm -r dir; chmod 600 mode; setfattr -n user.a mode
        ln -s conf link; printf '\0\1' >binary; seq 300000 >huge",
    );
    server.isolated("echo later >conf").complete();
    let shown = server.run(&["diff", id_of(&applied)]).ok().replace(&server.at("srv/"), "");
    let expected = "added binary (file, 0644, 0:0)
  binary or too large to show: 0 -> 2 bytes
modified conf
--- conf
+++ conf
@@ -1,3 +1,3 @@
 1
-2
+two
 3
removed dir (directory, 0755, 0:0)
removed dir/gone (file, 0644, 0:0)
--- dir/gone
+++ /dev/null
@@ -1 +0,0 @@
-old
\\ No newline at end of file
added huge (file, 0644, 0:0)
  binary or too large to show: 0 -> 1988895 bytes
added link (link to conf, 0:0)
modified mode (file, 0644, 0:0 -> file, 0600, 0:0)
  attribute user.a set
unit app.service: restart
";
    assert_eq!(shown, expected);
}

#[test]
fn hostile_names_and_contents_are_inert() {
    let server = Server::new();
    let name = r#""$(printf 'a\033[2J\nadded b\377')""#;
    let applied =
        server.isolated(&format!(r"printf 'x\033[2J\radded y\n' >{name}; ln -s {name} l"));
    let shown = server.run(&["diff", id_of(&applied)]).ok();
    assert_contains(&shown, r"a\u{1b}[2J\nadded b\xff (file");
    assert_contains(&shown, r"+x\u{1b}[2J\radded y");
    server.directly(&format!("echo later >{name}"));
    let refusal = server.run(&["undo", id_of(&applied)]).stderr;
    assert_contains(&refusal, r"a\u{1b}[2J\nadded b\xff");
    assert!(!(shown + &refusal).contains(['\x1b', '\r']));
    server.run(&["undo", "--force", id_of(&applied)]).ok();
    assert_eq!(server.directly("ls"), "");
}

#[test]
fn undo_refuses_a_path_that_has_changed_since_unless_forced() {
    for (since, path) in [
        ("touch -r conf ../time; echo wen >conf; touch -r ../time conf", "conf"),
        ("chmod 600 conf", "conf"),
        ("rm conf", "conf"),
        ("echo back >gone", "gone"),
        ("echo data >dir/data", "dir/data"),
    ] {
        let server = Server::new();
        server.directly("echo old >conf; echo old >gone");
        let first = server.tree();
        let applied = server.isolated("echo new >conf; rm gone; mkdir dir");
        server.directly(since);
        let (changed, refused) = (server.tree(), server.run(&["undo", id_of(&applied)]));
        assert_eq!(refused.code, 1, "{since}");
        assert_contains(refused.stderr, &format!("/srv/{path}\n"));
        assert_same(&server.tree(), &changed, since);
        server.run(&["undo", "--force", id_of(&applied)]).ok();
        assert_same(&server.tree(), &first, since);
    }
}

#[test]
fn deployments_are_undone_last_first_and_only_the_newest_are_kept() {
    let server = Server::new();
    let all = Vec::from_iter((0..52).map(|number| server.script(&format!("echo {number} >conf"))));
    server.deploy(&all.clone().into()).complete();
    assert_eq!(server.run(&["undo", &all[50].id()]).code, 1);
    for number in (2..52).rev() {
        server.run(&["undo", &all[number].id()]).ok();
        assert_eq!(server.read("srv/conf"), format!("{}\n", number - 1));
    }
    assert_contains(server.run(&["undo", &all[1].id()]).stderr, "the last 50 are kept");
    assert_eq!(server.deploy(&all[51]).status(), "skipped");
}
