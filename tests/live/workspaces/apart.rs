//! Each tenant's ids, and what one tenant can learn of another.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use super::*;

const FIRST_ID: &str = "awk '{ print $2 }' /proc/self/uid_map";

#[test]
fn each_tenant_has_ids_of_its_own_whatever_becomes_of_its_changes() {
    let class = Class::new(Storage::Image, "");
    let ids = ["a", "b"].map(|tenant| class.printed(tenant, FIRST_ID));
    assert_ne!(ids[0], ids[1]);
    assert_eq!(ids[0].trim(), class.listed("a")["first_id"].to_string());
    class.policy("", "changes = 'discard'");
    assert_eq!(class.printed("a", FIRST_ID), ids[0]);

    class.policy("", "exec = 'confined'\nchanges = 'direct'\nwrite = ['/srv/{group}']");
    class.printed("b", "touch /srv/student-b/file");
    let owner = class.node.path("srv/student-b/file").metadata().unwrap().uid();
    assert_eq!(owner.to_string(), ids[1].trim());

    class.policy("", "changes = 'commit'\nwrite = ['/srv/committed']");
    class.printed("b", "touch /srv/committed");
    assert_eq!(class.node.path("srv/committed").metadata().unwrap().uid(), 0);
}

#[test]
fn a_new_tenant_avoids_subordinate_ids_and_those_of_other_tenants() {
    let class = Class::new(Storage::Image, "changes = 'discard'");
    // These leave two ranges.
    let (first, second) = (0x7005_0000_u32, 0x7006_0000_u32);
    class.node.write("etc/subuid", format!("low:100000:{}\n", first - 100_000));
    class.node.write("etc/subgid", format!("high:{}:1000000000\n", second + 65_536));
    let id = |tenant| class.printed(tenant, FIRST_ID).trim().parse::<u32>().unwrap();
    let (a, b) = (id("a"), id("b"));
    assert_eq!(BTreeSet::from([a, b]), [first, second].into());
    class.deploy("c", "true").failed_with("narrow the ranges in /etc/subuid");
    class.run(&["workspace", "reset", "student-a"]).ok();
    assert_eq!(id("c"), a);
}

#[test]
fn one_tenant_too_many_fails_alone() {
    let class = Class::new(Storage::Image, "");
    class.policy("max_tenants = 1", "");
    class.printed("a", "true");
    let list = json!([work("b", "true"), work("a", "true")]);
    for verb in ["plan", "apply"] {
        let applied = Ran::of(&mut class.taking(verb, &list)).applied();
        let of = |tenant| applied.iter().find(|one| one.0["group"] == group(tenant)).unwrap();
        of("b").failed_with("student-b would be one tenant too many (max_tenants = 1)");
        of("a").complete();
    }
    class.run(&["workspace", "reset", "student-a"]).ok();
    class.printed("b", "true");
}

#[test]
fn a_tenant_finds_nothing_of_another_that_is_running() {
    for storage in BOTH {
        // Even this grant leaves heatshield's state and Heat's deployments hidden.
        let class = Class::new(storage, "read = ['{root}/var']");
        class.node.write("var/control", "classified");
        let _running =
            class.start("a", "echo classified | tee /srv/a /tmp/a /dev/shm/a a >/dev/null");
        let root = class.node.root().display();
        let lines = format!(
            "grep -rls 'classi[f]ied' /srv /tmp /dev/shm /run /proc/*/cwd/ || true
            find {root} -path '*student-a*'; grep -ls 'student-[a]' /proc/[0-9]*/cmdline || true"
        );
        assert_eq!(class.printed_meanwhile("b", &lines), format!("{root}/var/control\n"));
    }
}

#[test]
fn a_tenant_keeps_its_ids_under_a_table_of_its_own_and_the_operator_is_none() {
    let class = Class::new(Storage::Image, "");
    let table = "source = 'builtin:script'\nexec = 'confined'\nwrite = ['/srv/{group}']";
    let policy = format!("max_tenants = 1\n{HOST_SCRIPTS}\n[hook.'*']\n{table}\n");
    class.node.policy(&policy);
    let id = class.printed("a", "id -u | tee /srv/student-a/id");
    class.node.policy(&format!("{policy}[hook.student-a]\n{table}\ntimeout = '2h'"));
    assert_eq!(class.printed("a", "id -u | tee /srv/student-a/id"), id);
    class.node.deploy(script("true")).complete();
}
