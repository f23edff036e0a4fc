//! Calls that set up the kernel. It refuses all of them to a copy's programs.

use std::fs;

use super::files::path_in;
use super::{Recorder, descriptor, text_at};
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
            _ => return None,
        };
        self.unseen(kind, &object);
        result
    }
}

fn is_device(mode: u64) -> bool {
    matches!(mode as u32 & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK)
}
