//! The Python agent's programs, chosen by the name that this binary is called under.

pub mod os_collect_config;

/// `None` if the name is not one of them.
pub fn dispatch() -> Option<std::process::ExitCode> {
    None
}
