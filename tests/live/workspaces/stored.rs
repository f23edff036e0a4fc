//! A workspace that a release has made opens in every later one. The fixture is never regenerated.

use super::*;

/// `student-image` and `student-directory` have each run this script:
///
/// ```sh
/// echo kept >/srv/file; chown 7:8 /srv/file; rm /srv/removed; rm -r /srv/dir; mkdir /srv/dir
/// ```
fn unpacked() -> Class {
    let class = Class::new(Storage::Image, "disk = '4MiB'");
    for name in ["removed", "dir/hidden", "shown"] {
        class.node.write(&format!("srv/{name}"), "");
    }
    let mut tar = class.node.program("tar");
    tar.args([
        "--numeric-owner",
        "--xattrs",
        "--xattrs-include=*",
        "-C",
        "var/lib/heatshield",
        "-xf",
    ]);
    Ran::of(tar.arg(repository("tests/fixtures/workspaces-1.tar.gz"))).ok();
    class
}

#[test]
fn workspaces_in_format_1_open() {
    let class = unpacked();
    for tenant in ["image", "directory"] {
        assert_eq!(class.listed(tenant)["storage"], tenant);
        let lines = "cat /srv/file; stat -c %u:%g /srv/file; echo /srv/* /srv/dir/*";
        let printed = "kept\n7:8\n/srv/dir /srv/file /srv/shown /srv/dir/*\n";
        assert_eq!(class.printed(tenant, lines), printed);
    }
}

#[test]
fn a_newer_format_is_left_alone_and_a_damaged_one_can_be_reset() {
    let class = unpacked();
    let record = "var/lib/heatshield/workspaces/student-image/tenant.json";
    class.node.write(record, class.node.read(record).replace("\"version\":1", "\"version\":2"));
    let refusal = "is in version 2 of the format, and this heatshield knows version 1";
    class.deploy("image", "true").failed_with(refusal);
    assert_contains(class.run(&["workspace", "reset", "student-image"]).stderr, refusal);
    assert_contains(class.run(&["workspace", "list"]).ok(), refusal);
    class.printed("directory", "true");

    // These ids would be the machine's own.
    for damaged in ["{", r#"{"version":1,"first_id":0}"#] {
        class.node.write(record, damaged);
        class.deploy("image", "true").failed_with("tenant.json is damaged");
    }
    class.run(&["workspace", "reset", "student-image"]).ok();
    class.printed("image", "test ! -e /srv/file");
}

#[test]
fn a_damaged_workspace_is_not_blamed_on_the_machine() {
    let class = Class::new(Storage::Directory, "");
    class.printed("a", "true");
    let tree = class.node.path("var/lib/heatshield/workspaces/student-a/volume/tree");
    fs::remove_dir_all(&tree).and_then(|()| fs::write(&tree, "")).unwrap();
    let failed = class.deploy("a", "true");
    failed.failed_with("its workspace cannot be used").failed_with("workspace reset student-a");
}
