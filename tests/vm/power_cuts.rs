//! The power fails while a commit is under way.

use std::collections::BTreeSet;

use crate::guest::{Disks, Guest, guest};
use crate::support::*;

/// Of each kind: replaced, removed and added. With a separate /var, they span two file systems.
const FILES: usize = 60;
const DIRS: &str = "/etc/cut /var/lib/cut";
const RECORD: &str = "/var/lib/heatshield/changes/open/*";

/// It shows the files as the services of a boot find them, before the agent could mend anything.
const WITNESS: &str = "[Unit]
Before=heatshield.service
[Service]
Type=oneshot
ExecStart=sh -c 'grep -r ^ /etc/cut /var/lib/cut >/run/files-at-boot'
[Install]
WantedBy=multi-user.target
";

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Staging,
    IntentStored,
    HalfSwapped,
    /// The file system has just happened to write the mixture to the disk.
    HalfSwappedOnDisk,
    AllSwapped,
    ResultWritten,
    HeatAnswered,
}

#[derive(Debug, PartialEq)]
enum Files {
    Old,
    New,
    Mixed,
}

/// Otherwise the tests below would pass with no `fsync` in the product.
#[test]
fn a_cut_loses_what_the_disk_was_not_told_to_flush() {
    let mut guest = guest(Disks::One);
    let write = |word: &str, flags: &str| {
        format!("yes {word} | dd of=/root/block bs=4k count=1 iflag=fullblock {flags}")
    };
    guest.sh(&format!("{}; sync", write("old", ""))).ok();
    // A commit of ext4's journal would flush the disk, and the new mtime causes one within 5 s.
    guest.sh("mount -o remount,commit=600 /").ok();
    guest.sh(&write("new", "oflag=direct conv=notrunc")).ok();
    guest.cut_power();
    guest.boot();
    assert_eq!(guest.sh("head -1 /root/block").ok(), "old\n");
}

#[test]
fn the_files_are_all_old_or_all_new_and_heat_is_told_which() {
    use Moment::*;
    let mut guest = guest(Disks::One);
    for moment in [
        Staging,
        IntentStored,
        HalfSwapped,
        HalfSwappedOnDisk,
        AllSwapped,
        ResultWritten,
        HeatAnswered,
    ] {
        cut_at(moment, &mut guest);
    }
}

pub fn cut_at(moment: Moment, guest: &mut Guest) {
    guest.isolate_scripts(r#"write = ["/etc/cut", "/var/lib/cut"]"#);
    guest.write("/etc/systemd/system/witness.service", WITNESS);
    guest.sh("systemctl --no-reload enable witness").ok();
    let fill = fill("old", &["removed", "replaced"]);
    guest.sh(&format!("rm -rf {DIRS}; mkdir {DIRS}\n{fill}\nsync")).ok();

    let change = script(&format!(
        "set -e\nrm /etc/cut/removed* /var/lib/cut/removed*\n{}",
        self::fill("new", &["added", "replaced"])
    ));
    run_until(moment, &change, guest);
    guest.cut_power();
    guest.boot();

    let files = Files::of(&guest.sh("cat /run/files-at-boot").ok());
    let answer = guest.answer_to(&change);
    eprintln!("{moment:?}: {files:?}, {} {:?}", answer.status(), answer.text("deploy_stderr"));
    match (&files, moment) {
        (Files::New, Moment::AllSwapped | Moment::ResultWritten | Moment::HeatAnswered) => {
            answer.complete();
        }
        (Files::Old, moment) if !matches!(moment, Moment::HeatAnswered) => {
            answer.failed_with("interrupted");
        }
        _ => panic!("the files are {files:?} after a cut at {moment:?}"),
    }

    // A later pass changes neither the files nor the answer, and leaves nothing half done.
    guest.heat.wait_for_polls(2);
    assert_eq!(Files::now(guest), files);
    for signal in guest.heat.signals_for(&change) {
        assert_eq!(signal["deploy_status_code"], answer.signal()["deploy_status_code"]);
    }
    guest.wait_until(&format!("! compgen -G '{RECORD}'"));
}

/// Returns with the agent and its pass frozen at that moment.
fn run_until(moment: Moment, change: &Value, guest: &Guest) {
    let is_new = |file: &str| format!("read -r word <{file} && [[ $word == new ]]");
    let condition = match moment {
        Moment::Staging => format!("compgen -G '{RECORD}/0.10'"),
        Moment::IntentStored => format!("compgen -G '{RECORD}/0.json'"),
        Moment::HalfSwapped | Moment::HalfSwappedOnDisk => is_new("/etc/cut/replaced1"),
        Moment::AllSwapped => is_new("/var/lib/cut/replaced9"),
        Moment::ResultWritten => {
            format!("compgen -G '/var/lib/heatshield/changes/*/*{}/result.json'", change.id())
        }
        Moment::HeatAnswered => {
            guest.deploy(change).complete();
            return;
        }
    };
    // With real-time priority and no forks, it gets in between two of the commit's steps.
    let watch = format!(
        "chrt --fifo --pid 50 $$
        exec 3<> <(:)
        until {condition}; do ((SECONDS < 600)); read -rt 0.02 -u 3 || true; done
        echo 1 >/sys/fs/cgroup/system.slice/heatshield.service/cgroup.freeze"
    );
    let mut watcher = guest.shell(&format!("exec >/dev/null; touch /run/watching\n{watch}"));
    let mut watcher = Background(watcher.spawn().unwrap());
    guest.wait_until("test -e /run/watching");
    guest.heat.list(&[change]);
    assert!(watcher.0.wait().unwrap().success(), "{moment:?} never came");

    if matches!(moment, Moment::HalfSwapped | Moment::HalfSwappedOnDisk) {
        assert_eq!(Files::now(guest), Files::Mixed, "the commit was not caught halfway");
    }
    if matches!(moment, Moment::HalfSwappedOnDisk) {
        guest.sh("sync").ok();
    }
}

fn fill(word: &str, kinds: &[&str]) -> String {
    let kinds = kinds.join(" ");
    format!(
        "for dir in {DIRS}; do for kind in {kinds}; do for number in $(seq {FILES}); do
            echo {word} >$dir/$kind$number
        done; done; done"
    )
}

impl Files {
    fn now(guest: &Guest) -> Self {
        Self::of(&guest.sh(&format!("grep -r ^ {DIRS}")).ok())
    }

    /// `listing` has a line `PATH:CONTENT` for each file.
    fn of(listing: &str) -> Self {
        let found = BTreeSet::from_iter(listing.lines().map(String::from));
        let all = |word: &str, kinds: [&str; 2]| {
            let mut all = BTreeSet::new();
            for dir in DIRS.split(' ') {
                for kind in kinds {
                    all.extend((1..=FILES).map(|number| format!("{dir}/{kind}{number}:{word}")));
                }
            }
            all
        };
        if found == all("old", ["removed", "replaced"]) {
            Self::Old
        } else if found == all("new", ["added", "replaced"]) {
            Self::New
        } else {
            Self::Mixed
        }
    }
}
