//! A WASI program as a hook. Like a native one, it reads the deployment and prints its result.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::value::RawValue;
use wasmtime::{InstancePre, Module, Result, Store, component, ensure, format_err};
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{I32Exit, WasiCtxBuilder};

use super::protocol::{Call, Ending, Job};
use super::{State, preview1, wit};
use crate::model::Outcome;
use crate::policy::Limit;
use crate::text;

/// What a `wasi:cli` command exports, up to its version.
pub const COMMAND_EXPORT: &str = "wasi:cli/run@";
/// What a core module exports.
pub const START: &str = "_start";
pub const NO_START: &str = "it is a core WebAssembly module that exports no `_start`; build it as a \
    program for wasip1 or, if it uses an SDK, with `heatshield hook build`";

/// Far more than Heat takes as a result.
const STDOUT_LIMIT: u64 = 16 << 20;

pub(super) enum Program {
    /// A component that exports `wasi:cli/run`.
    Command(CommandPre<State>),
    /// A core module for WASI preview 1.
    Module(InstancePre<State>),
}

impl Program {
    pub(super) fn command(
        linker: &component::Linker<State>,
        component: &component::Component,
    ) -> Result<Self> {
        let linked = linker.instantiate_pre(component).and_then(CommandPre::new);
        let misfit = |error| format_err!("the program does not fit WASI 0.2: {error:#}");
        linked.map(Self::Command).map_err(misfit)
    }

    pub(super) fn module(module: &Module) -> Result<Self> {
        ensure!(module.get_export(START).is_some(), "{NO_START}");
        let linked = preview1::linker(module.engine())?.instantiate_pre(module);
        let misfit = |error| format_err!("the program does not fit WASI preview 1: {error:#}");
        linked.map(Self::Module).map_err(misfit)
    }

    pub(super) async fn run(
        &self,
        store: &mut Store<State>,
        mut wasi: WasiCtxBuilder,
        job: Job,
    ) -> Result<Ending> {
        let Call::Apply { document, .. } = job.call else {
            let cause = "a WASI program cannot clean up; remove `prune` from its manifest";
            return Ok(Ending::Failed(cause.into()));
        };
        let limit = job.output.unwrap_or(STDOUT_LIMIT).min(STDOUT_LIMIT);
        // Stdout is held back, since a result is not for the log. With one byte more, what the pipe
        // cuts off shows as over the limit.
        let stdout = MemoryOutputPipe::new(limit as usize + 1);
        wasi.stdin(MemoryInputPipe::new(document)).stdout(stdout.clone());
        store.data_mut().wasi = wasi.build();

        let status = self.status(store).await.or_else(|error| match error.downcast_ref() {
            Some(I32Exit(status)) => Ok(*status),
            None => Err(error),
        });
        let printed = stdout.contents();
        if printed.len() as u64 > limit {
            return Ok(match limit {
                STDOUT_LIMIT => Ending::Failed(format!(
                    "the program printed more than {} MiB on stdout, which is for its result; \
                     print the rest on stderr",
                    STDOUT_LIMIT >> 20
                )),
                _ => Ending::Breach(Limit::Output),
            });
        }
        let (outputs, status_code) = match result_in(&printed).filter(|_| status.is_ok()) {
            Some((result, status)) => (vec![result], status),
            None => {
                io::stdout().write_all(&printed)?;
                (Vec::new(), status?)
            }
        };
        Ok(Ending::Returned(match status_code {
            0 => Ok(outputs),
            _ => Err(wit::Failure { error_output: String::new(), status_code, outputs }),
        }))
    }

    async fn status(&self, store: &mut Store<State>) -> Result<i32> {
        match self {
            Self::Command(linked) => {
                let command = linked.instantiate_async(&mut *store).await?;
                Ok(command.wasi_cli_run().call_run(store).await?.is_err().into())
            }
            Self::Module(linked) => {
                preview1::number_directories(store.data_mut())?;
                let instance = linked.instantiate_async(&mut *store).await?;
                let start = instance.get_typed_func::<(), ()>(&mut *store, START)?;
                start.call_async(store, ()).await.map(|()| 0)
            }
        }
    }
}

/// A JSON object as the whole result, and the status that it gives. The pass adds to a failure
/// what the program was refused.
fn result_in(printed: &[u8]) -> Option<(wit::Entry, i32)> {
    let value = text::decode(printed).text.into_owned();
    let members: HashMap<String, &RawValue> = serde_json::from_str(&value).ok()?;
    let status = members.get(Outcome::STATUS).and_then(|status| status.get().parse().ok());
    Some((wit::Entry { name: "deploy_signal_body".into(), value }, status.unwrap_or(0)))
}
