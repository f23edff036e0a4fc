//! `process`: the pass decides, and starts the program.

use wasmtime::Result;

use super::link::bindings::heatshield::hook::process::Host;
use super::wit::{Command, Finished, RunError};
use super::{State, ask};
use crate::capability::Request;
use crate::capability::programs::{self, Error, Output};

impl Host for State {
    fn run(&mut self, command: Command) -> Result<Result<Finished, RunError>> {
        let output = if command.capture { Output::Captured } else { Output::Shown };
        run(command, output)
    }

    fn tee(&mut self, command: Command) -> Result<Result<Finished, RunError>> {
        run(command, Output::Both)
    }
}

fn run(command: Command, output: Output) -> Result<Result<Finished, RunError>> {
    let Command { program, args, env, cwd, stdin, timeout_ms, .. } = command;
    let command = programs::Command { program, args, env, cwd, stdin, timeout_ms, output };
    Ok(match ask(Request::Run(command))? {
        Ok(programs::Finished { code, stdout, stderr }) => Ok(Finished { code, stdout, stderr }),
        Err(Error::Denied) => Err(RunError::Denied("the hook may not run programs".into())),
        Err(Error::NotFound(cause)) => Err(RunError::NotFound(cause)),
        Err(Error::TimedOut) => Err(RunError::TimedOut),
        Err(Error::Failed(cause)) => Err(RunError::Failed(cause)),
    })
}
