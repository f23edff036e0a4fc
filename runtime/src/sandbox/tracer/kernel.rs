//! Calls that set up the kernel or signal the machine's processes. None of them works in a copy.

use std::fs;

use super::files::path_in;
use super::{Recorder, about, descriptor, text_at};
use crate::confine::trace::Call;

const SUCCESS: Option<i64> = Some(0);

impl Recorder {
    /// Gives the result with which root of the machine would go on, if that can be feigned.
    pub(super) fn kernel_call(&mut self, call: &Call) -> Option<i64> {
        let text = |index: usize| text_at(call, call.arguments[index]);
        // A mount's options and a module's parameters are left out, since they may hold passwords.
        let (kind, object, result) = match call.number {
            libc::SYS_mount => ("mount", format!("{} on {}", text(0), text(1)), SUCCESS),
            libc::SYS_umount2 => ("mount", format!("unmount {}", text(0)), SUCCESS),
            // With this error, `mount` falls back on the older call.
            libc::SYS_fsopen => ("mount", text(0), Some(-i64::from(libc::ENOSYS))),
            libc::SYS_chroot => ("mount", format!("chroot {}", text(0)), None),
            libc::SYS_swapon => ("device", format!("swap on {}", text(0)), SUCCESS),
            libc::SYS_swapoff => ("device", format!("swap off {}", text(0)), SUCCESS),
            libc::SYS_mknodat if is_device(call.arguments[2]) => {
                ("device", format!("make {}", path_in(call, 1)?.display()), None)
            }
            libc::SYS_finit_module => {
                let file = fs::read_link(descriptor(call)).unwrap_or_default();
                ("module", format!("load {}", file.display()), SUCCESS)
            }
            libc::SYS_init_module => ("module", "load one from memory".into(), SUCCESS),
            libc::SYS_delete_module => ("module", format!("unload {}", text(0)), SUCCESS),
            libc::SYS_sethostname => ("sysctl", "kernel.hostname".into(), SUCCESS),
            libc::SYS_setdomainname => ("sysctl", "kernel.domainname".into(), SUCCESS),
            libc::SYS_settimeofday | libc::SYS_clock_settime => {
                ("device", "set the clock".into(), SUCCESS)
            }
            libc::SYS_kill if is_of_machine(call, call.arguments[0] as i32) => {
                ("process", format!("a signal to {}", call.arguments[0] as i32), None)
            }
            _ => return None,
        };
        self.unseen(kind, &object);
        result
    }
}

/// Whether the machine has a program with this pid, and the copy has none.
fn is_of_machine(call: &Call, pid: i32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
        && !about(call, &format!("root/proc/{pid}")).exists()
}

fn is_device(mode: u64) -> bool {
    matches!(mode as u32 & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK)
}
