//! The run worker: one call into one hook.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use wasmtime::component::{Component, InstancePre, ResourceTable, ResourceTableError};
use wasmtime::{Engine, Module, Precompiled, Result, Store, Trap};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxBuilder};

use super::link::bindings::exports::heatshield::hook::{handler, pruner};
use super::link::{Code, Linked};
use super::permissions::Readable;
use super::protocol::{Call, Ending, Job, REQUEST_LIMIT, Request};
use super::{
    State, engine, files, filesystem, host, http, import, interrupt, link, listen, memory, place,
    tell, wit,
};
use crate::confine::{self, Enforced};
use crate::policy::Limit;
use crate::trust::{self, Writers};

/// `when_ready` is called once all that does not depend on the job is done.
pub fn main(when_ready: fn() -> io::Result<()>) -> Result<()> {
    let engine = engine::new()?;
    let linker = link::linker(&engine)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;

    when_ready()?;

    let mut job: Job = listen()?;
    let artifact = trust::open(&job.artifact, Writers::Agent).map_err(import)?;
    let mut wasi = WasiCtx::builder();
    let mut store = Store::new(&engine, state(&job, &mut wasi)?);
    store.limiter(|state| &mut state.memory);
    store.set_epoch_deadline(1);
    // A file that the hook writes may be as large as its memory. The pass has its own limit.
    let most = job.memory.unwrap_or(u32::MAX.into()).try_into().unwrap_or(usize::MAX);
    store.set_hostcall_fuel(REQUEST_LIMIT.max(most));
    job.wall.code = Some(job.artifact.clone());
    if confine::worker(&job.wall).map_err(import)? == Enforced::InPart {
        tell(&Request::PartlyConfined)?;
    }

    // By its descriptor, since the cache's directory is closed to the worker's user.
    let path = format!("/proc/self/fd/{}", artifact.as_raw_fd());
    #[allow(unsafe_code)]
    // SAFETY: the file is the compile worker's output, from a directory that the pass has found
    // to be writable by its own user alone. Were that worker subverted, the wall is up by now.
    let code = unsafe {
        let kind = Engine::detect_precompiled_file(&path);
        let is_module = matches!(kind, Ok(Some(Precompiled::Module)));
        let mapped = match is_module {
            true => Module::deserialize_file(&engine, &path).map(Code::Module),
            false => Component::deserialize_file(&engine, &path).map(Code::Component),
        };
        // A file system that is mounted noexec lets no file be mapped as code, but a copy can be.
        mapped.or_else(|_| match is_module {
            true => Module::deserialize(&engine, fs::read(&path)?).map(Code::Module),
            false => Component::deserialize(&engine, fs::read(&path)?).map(Code::Component),
        })
    };
    let ending = match &code {
        Ok(code) => {
            let linked = link::link(&linker, code)?;
            // WASI writes files from a second thread. Starting it costs nothing while we wait.
            runtime.spawn_blocking(|| ());
            // Where no thread can be had, a timeout only goes without its place.
            let _ = interrupt::listen(&engine);
            // No guest code runs until the pass has its journal on disk.
            listen::<()>()?;
            match runtime.block_on(start(&mut store, &linked, wasi, job)) {
                Ok(ending) => ending,
                Err(error) => {
                    tell(&Request::Place(place::describe(error.downcast_ref())))?;
                    explain(error)
                }
            }
        }
        Err(error) => Ending::Unloadable(format!("{error:#}")),
    };
    let _ = io::stdout().flush();
    tell(&Request::Done(ending))?;
    // The pass measures this process, then kills it. After a timeout it has hung up already.
    listen().or(Ok(()))
}

/// The grants go into `wasi`, which is built once we know whether the code is a program.
fn state(job: &Job, wasi: &mut WasiCtxBuilder) -> Result<State> {
    wasi.inherit_stdout().inherit_stderr().envs(&job.env).arg("hook");
    // A timeout is a kill from outside, so a blocked thread holds nothing up.
    wasi.allow_blocking_current_thread(true).max_random_size(1 << 20);
    let mounts = filesystem::Mounts::open(&job.mounts, &job.wall, wasi)?;
    let mut table = ResourceTable::new();
    table.set_max_capacity(job.handles as usize);
    Ok(State {
        wasi: WasiCtx::default(),
        table,
        preview1: None,
        memory: memory::Budget::new(job.memory),
        mounts,
        writable: files::Writable::open(&job.mounts, &job.wall)?,
        readable: Readable::open(&job.mounts, &job.wall)?,
        http: http::Relay::default(),
        document: String::new(),
        keys: HashMap::new(),
    })
}

async fn start(
    store: &mut Store<State>,
    linked: &Linked,
    mut wasi: WasiCtxBuilder,
    job: Job,
) -> Result<Ending> {
    match linked {
        Linked::Program(program) => program.run(store, wasi, job).await,
        Linked::Hook(hook) => {
            store.data_mut().wasi = wasi.build();
            call(store, hook, job.call).await
        }
    }
}

async fn call(store: &mut Store<State>, linked: &InstancePre<State>, call: Call) -> Result<Ending> {
    let instance = linked.instantiate_async(&mut *store).await?;
    let returned = match call {
        Call::Apply { deployment, document } => {
            store.data_mut().document = document;
            store.data_mut().keys = host::keys(std::slice::from_ref(&*deployment));
            let handler = handler::GuestIndices::new(linked)?.load(&mut *store, &instance)?;
            handler.call_apply(store, &deployment).await?
        }
        Call::Prune { config_dir, current } => {
            store.data_mut().keys = host::keys(&current);
            let pruner = pruner::GuestIndices::new(linked)?.load(&mut *store, &instance)?;
            let pruned = pruner.call_prune(store, &config_dir, &current).await?;
            pruned.map(|()| Vec::new()).map_err(|error_output| wit::Failure {
                error_output,
                status_code: 1,
                outputs: Vec::new(),
            })
        }
    };
    Ok(Ending::Returned(returned))
}

fn explain(error: wasmtime::Error) -> Ending {
    if error.is::<memory::Exhausted>() {
        Ending::Breach(Limit::Memory)
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        Ending::Breach(Limit::Handles)
    } else if let Some(I32Exit(status)) = error.downcast_ref() {
        Ending::Failed(format!("the hook exited with status {status} instead of returning"))
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        Ending::Failed(format!("the hook crashed: {trap}"))
    } else {
        Ending::Failed(format!("the hook crashed: {}", error.root_cause()))
    }
}
