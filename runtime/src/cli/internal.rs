//! The roles in which this binary starts itself. They are no interface.

use std::process::ExitCode;

use anyhow::Result;

use crate::{agent, confine, plan, refresh, run, sandbox, worker};

/// `None` if this process has no such role.
pub fn dispatch() -> Option<Result<ExitCode>> {
    let (name, role): (_, fn() -> Result<()>) = match std::env::args_os().nth(1)?.to_str()? {
        "__pass" => {
            let _ = rustix::thread::set_name(c"os-refresh-config");
            return Some(refresh::run_for_agent().map(ExitCode::from));
        }
        "__step" => (c"hs-step", refresh::steps::serve),
        "__parallel" => (c"hs-parallel", agent::parallel::main),
        "__worker" => (c"hs-worker", worker::run),
        "__fork_server" => (c"hs-worker", worker::fork_server),
        "__compile" => (c"hs-compile", worker::compile),
        "__init" => (c"hs-init", sandbox::init::main),
        "__tracer" => (c"hs-tracer", sandbox::tracer::main),
        "__render" => (c"hs-render", plan::render_in_copy),
        "__release_cgroup" => (c"hs-release", sandbox::cgroup::release),
        "__drain" => (c"hs-drain", || Ok(run::drain()?)),
        "__manual" => (c"hs-manual", super::manual::write),
        _ => return None,
    };
    // Without a name of its own, `ps` would call it "exe".
    let _ = rustix::thread::set_name(name);
    let closed = confine::close_inherited().map_err(Into::into);
    Some(closed.and_then(|()| role()).map(|()| ExitCode::SUCCESS))
}
