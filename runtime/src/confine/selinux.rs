//! What little we ask of SELinux. heatshield brings no policy, and runs in the domain that it is given.

use std::io::{self, Write};
use std::process::{Command, Output};
use std::{fs, thread};

const MODE: &str = "/sys/fs/selinux/enforce";

pub fn is_enforcing() -> bool {
    fs::read_to_string(MODE).is_ok_and(|mode| mode.trim() == "1")
}

/// Runs a system tool in our own domain, if the policy allows that. The tool's own, such as that of
/// mke2fs, has no right to our state.
pub fn output_in_our_domain(command: &mut Command) -> io::Result<Output> {
    if !is_enforcing() {
        return command.output();
    }
    // The request holds for all that its thread starts.
    let run = || {
        let ours = fs::read("/proc/thread-self/attr/current");
        // Opening it so that it could be created would be logged as a denial.
        let next = fs::File::options().write(true).open("/proc/thread-self/attr/exec");
        let _ = ours.and_then(|ours| next?.write_all(&ours));
        command.output()
    };
    let ran = thread::scope(|scope| scope.spawn(run).join());
    ran.unwrap_or_else(|_| Err(io::Error::other("starting it crashed")))
}
