//! `disk` and `files`, which bound a workspace over all its runs.

use super::*;

const FULL: &str = "its workspace is full (disk = \"16MiB\"); delete files in its next deployment";

fn writing(megabytes: u32, name: &str) -> String {
    format!("head -c {megabytes}M /dev/zero >/srv/{name}")
}

fn audit_of(applied: &Applied, class: &Class) -> Value {
    let status = class.run(&["status", "--json", applied.0["id"].as_str().unwrap()]);
    status.json()["deployments"][0]["audit"].clone()
}

#[test]
fn the_bound_holds_over_all_runs_and_a_tenant_who_is_over_can_delete() {
    for storage in BOTH {
        let class = Class::new(storage, "disk = '16MiB'");
        let first = class.deploy("a", &writing(10, "first"));
        first.complete();
        let audit = audit_of(&first, &class);
        assert_eq!(audit["used"]["disk"].as_u64().unwrap() >> 20, 10);
        // The script makes nothing of the error.
        class.deploy("a", &(writing(10, "second") + " || true")).failed_with(FULL);
        class.deploy("a", "true").failed_with(FULL);
        class.printed("b", &writing(10, "first"));
        class.printed("a", "rm /srv/second /etc/passwd");
        class.printed("a", &writing(3, "third"));
    }
}

#[test]
fn in_an_image_the_kernel_holds_the_bound_wherever_the_tenant_writes() {
    let class = Class::new(Storage::Image, "disk = '16MiB'");
    for (tenant, dir) in [("a", "/srv"), ("b", "/tmp"), ("c", "/dev/shm"), ("d", ".")] {
        let lines = format!("for n in 1 2 3 4; do head -c 15M /dev/zero >{dir}/$n & done; wait");
        let applied = class.deploy(tenant, &lines);
        applied.failed_with(FULL);
        let audit = audit_of(&applied, &class);
        // Ext4 may take a few blocks more for its own records.
        assert!(audit["used"]["disk"].as_u64().unwrap() <= (16 << 20) + (64 << 10), "{audit}");
    }
    assert_eq!(class.printed("b", "ls /tmp/1 2>/dev/null || echo gone"), "gone\n");
}

#[test]
fn a_tenant_who_has_used_every_inode_can_delete() {
    let class = Class::new(Storage::Image, "disk = '4MiB'");
    let filling = "mkdir /srv/many; perl -e '1 while open F, q(>), q(/srv/many/) . $n++'";
    class.deploy("a", filling).failed_with("its workspace is full");
    class.deploy("a", "cd /srv; touch $(seq 200) || true").failed_with("its workspace is full");
    class.printed("a", "rm -r /srv/many");
}

#[test]
fn files_counts_those_of_all_runs() {
    for storage in BOTH {
        let class = Class::new(storage, "files = 400");
        class.printed("a", "cd /srv; touch $(seq 250)");
        class.deploy("a", "cd /srv; touch $(seq 500)").failed_with("is full (files = 400)");
        class.printed("a", "rm /srv/*");
    }
}

#[test]
fn the_bound_may_be_raised_and_lowered() {
    let class = Class::new(Storage::Image, "disk = '16MiB'");
    class.printed("a", "echo kept >/srv/small");
    class.policy("", "disk = '128MiB'");
    class.printed("a", &writing(100, "large"));
    class.policy("", "disk = '16MiB'");
    class.deploy("a", "echo more >/srv/more").failed_with(FULL);
    assert_eq!(class.printed("a", "rm /srv/large; cat /srv/small"), "kept\n");
}

#[test]
fn a_write_that_finds_no_room_is_explained_even_if_it_leaves_nothing() {
    let class = Class::new(Storage::Image, "disk = '16MiB'");
    // This gives the same error, and no meter can see it.
    class.deploy("a", "head -c 1 /dev/zero >/dev/full").failed_with(FULL);
}

#[test]
fn doctor_says_when_the_bound_is_only_polled() {
    for storage in BOTH {
        let said = Class::new(storage, "").run(&["doctor", "--offline"]).stdout;
        assert_eq!(said.contains("`disk` is polled"), storage == Storage::Directory, "{said}");
    }
}
