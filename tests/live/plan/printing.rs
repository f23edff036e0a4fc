//! The diff on a terminal.

use super::*;

#[test]
fn it_shows_lines_modes_and_owners_and_summarises_the_rest() {
    let lines =
        "sed -i s/two/2/ conf; chown 5:6 conf; printf '\\0' > binary; yes | head -c 2000000 > huge
                 systemctl reload app";
    let text = run_plan(&Node::new(), "printf 'one\\ntwo\\n' > /srv/conf", step(lines), &[]).ok();
    let expected = "added /srv/binary (file, 0644, 0:0)
  binary or too large to show: 0 -> 1 bytes
modified /srv/conf (file, 0644, 0:0 -> file, 0644, 5:6)
--- /srv/conf
+++ /srv/conf
@@ -1,2 +1,2 @@
 one
-two
+2
added /srv/huge (file, 0644, 0:0)
  binary or too large to show: 0 -> 2000000 bytes
systemctl reload app.service

1 would complete, 0 would fail, 0 skipped; nothing was changed
";
    assert!(text.ends_with(expected), "{text}");
}

#[test]
fn a_failure_after_a_unit_was_started_says_that_it_was_not() {
    for (lines, is_said) in [("systemctl start app; false", true), ("false", false)] {
        let text = run_plan(&Node::new(), "", step(lines), &[]).stdout;
        assert_eq!(text.contains("no unit really starts in a plan"), is_said, "{text}");
    }
}

#[test]
fn names_and_contents_stay_inert_in_every_form_of_output() {
    let lines = r#"evil=$(printf 'a\033[2J\nexec = "host"\r\302\233\377'); mkdir dir
                   printf 'b\033[2J\r\n' > "dir/$evil"; ln -s "$evil" "dir/link"; echo "$evil"
                   cat "/dev/$evil" || mount -t tmpfs "$evil" dir || true"#;
    let hostile = step(lines).with("name", "\x1b[2J\n[hook.x]");
    for flags in [&[][..], &["--json"], &["--suggest-policy"]] {
        let text = run_plan(&Node::new(), "mkdir /srv/other", hostile.clone(), flags).ok();
        assert_contains(&text, "[2J");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        assert!(!text.contains("\nexec = \"host\"") && !text.contains("\n[hook.x]"), "{text}");
    }
}

#[test]
fn a_byte_and_the_characters_that_spell_it_look_different() {
    let names = step(r#"touch "$(printf '\377')" '\xff'"#);
    let text = run_plan(&Node::new(), "", names.clone(), &[]).ok();
    assert_contains(&text, r"added /srv/\xff (");
    assert_contains(&text, r"added /srv/\\xff (");
    let plain = json!({"path": r"/srv/\xff", "kind": "added"});
    let both = json!([plain.clone(), plain.with("escaped", true)]);
    assert_eq!(plan(&Node::new(), "", names)[0].0["changes"], both);
}

#[test]
fn the_source_of_a_hard_link_is_no_change_but_is_granted() {
    let (setup, link) = ("echo x > /srv/a", step("ln a b"));
    assert_eq!(changes(&plan(&Node::new(), setup, link.clone())[0]), ["added /srv/b"]);
    let policy = run_plan(&Node::new(), setup, link, &["--suggest-policy"]).ok();
    assert!(policy.starts_with("# Checked: "), "{policy}");
    assert_contains(&policy, "write = [\"/srv/a\", \"/srv/b\"]");
}

#[test]
fn a_terminal_gets_colour_unless_it_is_not_wanted() {
    let node = Node::new();
    let file =
        node.write("metadata.json", script(&format!("echo new > {}", node.at("a"))).to_string());
    let on_terminal = |no_color: &str| {
        let mut command = node.program("script");
        command.args(["-qec", &format!("{BINARY} plan {file}"), "/dev/null"]);
        Ran::of(command.env("NO_COLOR", no_color).env("TERM", "xterm")).ok()
    };
    assert_contains(on_terminal(""), "\x1b[32m+new\x1b[0m");
    assert!(!on_terminal("1").contains('\x1b'));
}
