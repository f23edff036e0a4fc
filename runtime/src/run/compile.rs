//! Compiles a component in a worker that can reach nothing else.

use std::fs::File;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};

use super::watch::{Halt, Watch};
use super::{Canceller, Stream};
use crate::confine::Wall;
use crate::policy::{self, Grant, Limit, Limits, Machine};
use crate::sandbox::Helper;
use crate::text::clipped;
use crate::worker::protocol::{self, Ending, Request};

/// Writes the machine code to `output`.
pub fn compile(component: &[u8], grant: &Grant, machine: &Machine, output: &File) -> Result<()> {
    let limits = &grant.limits;
    let wall = Wall {
        user: machine.dedicated_user(),
        landlock: policy::landlock_abi(grant, machine)?,
        data: Some(limits.compile_memory),
        file_size: Some(1 << 30),
        ..Wall::default()
    };
    let job = [protocol::encode(&wall)?, protocol::encode_bytes(component)?].concat();
    let mut worker = Helper::start("__compile", output.try_clone()?.into(), Stdio::piped())?;
    let timed = Limits { timeout: Some(limits.compile_timeout), ..limits.clone() };
    let mut ignore = |_: Stream, _: &[u8]| {};
    let mut watch = Watch::new(&mut worker, timed, Canceller::default(), &mut ignore)?;

    let said = watch.send(&mut worker, &job).and_then(|()| watch.receive(&mut worker));
    let limit = match said.map_err(|halt| halt.explained_by(&mut worker)) {
        Ok(Request::Done(Ending::Returned(_))) => return Ok(()),
        Ok(Request::Done(Ending::Failed(cause))) => bail!(clipped(&cause, 2000)),
        Ok(_) => bail!("the compile worker sent an unexpected message"),
        Err(Halt::Breach(Limit::Timeout)) => Limit::CompileTimeout,
        Err(Halt::Breach(Limit::Memory)) => Limit::CompileMemory,
        Err(halt) => {
            watch.collect_output();
            let [_, stderr] = watch.into_streams().map(|tail| tail.text());
            return Err(anyhow!("{halt} {}", stderr.trim())).context("failed to compile");
        }
    };
    bail!(grant.breach(limit))
}
