//! Workspaces on a disk that has less room than their bounds add up to.

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

const HOME: &str = "var/lib/heatshield/workspaces";
const SHORT: &str = "the machine's disk is nearly full, so its workspace cannot grow";

/// A file system of 100 MiB that holds a class's workspaces, and that only the class can see.
struct SmallDisk {
    path: PathBuf,
    _holder: Background,
}

impl SmallDisk {
    fn under(class: &mut Class) -> Self {
        let lines = format!(
            "mkdir {HOME}; mount -t tmpfs -o size=100m,mode=700 none {HOME}
            echo yes >mounted; exec sleep 600"
        );
        let holder =
            class.node.start(class.node.program("unshare").args(["--mount", "sh", "-ec", &lines]));
        class.node.wait_for_file("mounted");
        class.mounts_of = Some(holder.0.id());
        let path = format!("/proc/{}/root{}", holder.0.id(), class.node.at(HOME)).into();
        Self { path, _holder: holder }
    }

    fn free(&self) -> u64 {
        let found = rustix::fs::statvfs(&self.path).unwrap();
        found.f_bavail * found.f_frsize
    }

    /// Takes all but `left` bytes, as a program of the machine's might.
    fn fill(&self, left: u64) {
        fs::write(self.path.join(".filler"), vec![1; (self.free() - left) as usize]).unwrap();
    }
}

/// Does `lines` in a run that was under way before `meanwhile`, and returns the run's stderr.
fn failure_after(class: &Class, meanwhile: impl FnOnce(), lines: &str) -> String {
    let mut apply = class.start("a", &format!("trap '{lines}; exit 0' EXIT"));
    meanwhile();
    let is_asleep = |pid: &Pid| {
        let name = fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_pid()));
        name.is_ok_and(|name| name == "sleep\n")
    };
    let sleeper = wait_for("the script's sleep", || {
        let all = heatshield::confine::tree::descendants(Pid::from_child(&apply.0));
        all.iter().map(|process| process.pid).find(is_asleep)
    });
    kill_process(sleeper, Signal::KILL).unwrap();
    assert_eq!(wait_for("the run to end", || apply.0.try_wait().unwrap()).code(), Some(1));
    let results = heatshield::files::list(&class.node.path("var/lib/heat-config/deployed"));
    let result = results.unwrap().into_iter().find(|it| it.to_str().unwrap().contains(".notify"));
    fs::read_to_string(result.unwrap()).unwrap()
}

#[test]
fn tenants_leave_the_machine_a_reserve_and_can_still_delete() {
    let mut class = Class::new(Storage::Image, "disk = '1GiB'");
    let disk = SmallDisk::under(&mut class);
    class.printed("a", "head -c 30M /dev/zero >/srv/data");
    class.deploy("b", "head -c 200M /dev/zero >/srv/data || true").failed_with(SHORT);
    assert!(disk.free() > 8 << 20, "{}", disk.free());
    class.deploy("c", "true").failed_with(SHORT);
    assert!(class.listed("c")["storage"].is_null());

    // There is no room for the copy that a larger image takes.
    class.policy("", "disk = '2GiB'");
    class.printed("b", "rm /srv/data");
    assert_eq!(class.printed("a", "wc -c </srv/data"), format!("{}\n", 30 << 20));
}

#[test]
fn a_run_that_grows_is_ended_when_others_have_taken_the_room() {
    for storage in BOTH {
        let mut class = Class::new(storage, "disk = '32MiB'");
        let disk = SmallDisk::under(&mut class);
        let growing = "head -c 4M /dev/zero >/srv/data; sleep 600";
        assert_contains(failure_after(&class, || disk.fill(12 << 20), growing), SHORT);
    }
}

#[test]
fn success_is_not_reported_if_the_machines_disk_cannot_take_the_changes() {
    let mut class = Class::new(Storage::Image, "disk = '32MiB'");
    let disk = SmallDisk::under(&mut class);
    let failure = failure_after(&class, || disk.fill(0), "head -c 512K /dev/zero >/srv/data");
    assert_contains(failure, "failed to save the workspace");
}

#[test]
fn a_repair_is_told_and_what_a_killed_growth_left_is_removed() {
    let class = Class::new(Storage::Image, "disk = '16MiB'");
    class.printed("a", "echo kept >/srv/file");
    wait_until("its loop device to be freed", || class.loop_devices() == 0);
    let image = class.node.path(&format!("{HOME}/student-a/image"));
    fs::write(image.with_extension("new"), "").unwrap();
    // This is how the kernel marks a file system in which it has met an error.
    Ran::of(Command::new("debugfs").args(["-w", "-R", "ssv state 3"]).arg(&image)).ok();

    let repaired = class.deploy("a", "cat /srv/file");
    assert_eq!(repaired.complete()["deploy_stdout"], "kept\n");
    assert_contains(repaired.text("deploy_stderr"), "has been repaired, so files may be missing");
    assert_eq!(class.deploy("a", "true").complete()["deploy_stderr"], "");
    assert!(!image.with_extension("new").exists());
}
