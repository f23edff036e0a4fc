//! The README's three commands give the output that it shows.

use std::fs;
use std::path::Path;

use super::*;

#[test]
fn the_three_commands_lead_from_the_template_to_the_policy() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let section = readme.split("\n## ").find(|one| one.starts_with("From a template")).unwrap();
    let blocks = section.split("```").skip(1).step_by(2).map(|one| one.split_once('\n').unwrap().1);
    let [commands, diff, policy] = Vec::from_iter(blocks)[..] else { panic!("{section}") };

    let node = Node::new();
    node.write("examples/app.yaml", fs::read(repository("examples/app.yaml")).unwrap());
    let path =
        format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", Path::new(BINARY).parent().unwrap().display());
    let run = |line| Ran::of(node.program("sh").args(["-c", line]).env("PATH", &path)).ok();
    let [first, second, third] = &Vec::from_iter(commands.lines().map(run))[..] else { panic!() };

    assert_eq!(second, policy);
    for printed in [first, third] {
        let mut rest = printed.as_str();
        for part in diff.split("…\n") {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} is not in:\n{rest}")).1;
        }
    }
}
