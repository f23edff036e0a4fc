//! WASI preview 1 for core modules, on the context and with the checks that components have.
//!
//! An adapter could make a component of a module instead. But it grows the module's memory for its
//! own state, and a runtime such as Go's takes all of that memory for its heap.

use std::mem;

use wasmtime::component::Resource;
use wasmtime::error::Context;
use wasmtime::{AsContextMut, Caller, Engine, Extern, Linker, Result};
use wasmtime_wasi::filesystem::WasiFilesystemView;
use wasmtime_wasi::p1::types::{Errno, Filestat, Filetype};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as calls, WasiSnapshotPreview1};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::FsError;
use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::{I32Exit, WasiCtx, WasiView};
use wiggle::{GuestMemory, GuestPtr};

use super::State;
use super::filesystem::{self, Attempt};
use crate::capability::files::Refusal;

/// What such a module imports from.
pub const PREVIEW1: &str = "wasi_snapshot_preview1";

const FIRST_DIRECTORY: u32 = 3;
const CREATE_OR_TRUNCATE: i32 = 1 | 8;
const RIGHT_TO_WRITE: i64 = 1 << 6;

/// Notes which descriptors the module will find its directories at.
pub(super) fn number_directories(state: &mut State) -> Result<()> {
    for (number, (fd, path)) in (FIRST_DIRECTORY..).zip(state.filesystem().get_directories()?) {
        state.table.delete(fd)?;
        state.mounts.note_preopened(number, &path);
    }
    Ok(())
}

/// At its first call, a module takes over the context and table that were made for a component.
fn context(state: &mut State) -> &mut WasiP1Ctx {
    state.preview1.get_or_insert_with(|| {
        let mut preview1 = WasiCtx::builder().build_p1();
        mem::swap(preview1.ctx().ctx, &mut state.wasi);
        mem::swap(preview1.ctx().table, &mut state.table);
        preview1
    })
}

fn memory_and_state<'a>(
    caller: &'a mut Caller<'_, State>,
) -> Result<(&'a mut [u8], &'a mut State)> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let fuel = caller.as_context_mut().hostcall_fuel();
    let (bytes, state) = memory.context("it exports no memory")?.data_and_store_mut(caller);
    context(state).set_hostcall_fuel(fuel);
    Ok((bytes, state))
}

fn bytes_at(memory: &[u8], address: i32, length: i32) -> Result<&[u8]> {
    let rest = memory.get(address as u32 as usize..);
    rest.and_then(|rest| rest.get(..length as u32 as usize)).context("it passed a bad address")
}

fn text_at(memory: &[u8], address: i32, length: i32) -> Result<String> {
    Ok(String::from_utf8_lossy(bytes_at(memory, address, length)?).into())
}

fn attempt(state: &State, fd: i32, path: &str, kind: fn(String) -> Refusal) -> Attempt {
    state.mounts.attempt(&Resource::new_borrow(fd as u32), path, kind)
}

fn errno(code: ErrorCode) -> i32 {
    Errno::from(code) as i32
}

/// [`filesystem::observed`], for a call that returns an error's number.
async fn observed(attempts: &[Attempt], call: impl Future<Output = Result<i32>>) -> Result<i32> {
    let call = async {
        let number = call.await.map_err(FsError::trap)?;
        let mut telling = [ErrorCode::NotPermitted, ErrorCode::NoEntry].into_iter();
        telling.find(|code| errno(*code) == number).map_or(Ok(number), |code| Err(code.into()))
    };
    Ok(filesystem::observed(attempts, call).await?.0.unwrap_or_else(errno))
}

/// Replaces a function with one that passes through [`observed`]. What follows `;` may fail it
/// first.
macro_rules! wrap {
    (@type $arg:ident) => { i32 };
    ($linker:ident, $name:ident($($arg:ident),*), $($kind:ident($fd:ident, $path:ident, $length:ident)),* $(; $instead:expr)?) => {
        $linker.func_wrap_async(
            PREVIEW1,
            stringify!($name),
            |mut caller: Caller<'_, State>, ($($arg,)*): ($(wrap!(@type $arg),)*)| {
                Box::new(async move {
                    let (memory, state) = memory_and_state(&mut caller)?;
                    let attempts =
                        [$(attempt(state, $fd, &text_at(memory, $path, $length)?, Refusal::$kind)),*];
                    $(if let Some(code) = attempts.first().and_then($instead) {
                        return Ok(errno(code));
                    })?
                    let memory = &mut GuestMemory::Unshared(memory);
                    observed(&attempts, calls::$name(context(state), memory, $($arg),*)).await
                })
            },
        )?
    };
}

pub(super) fn linker(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    p1::add_to_linker_async(&mut linker, context)?;
    linker.allow_shadowing(true);
    // Wasmtime's own takes no status above 125, and 194 asks for a reboot.
    linker.func_wrap(PREVIEW1, "proc_exit", |status: i32| -> Result<()> {
        Err(I32Exit(status).into())
    })?;
    linker.func_wrap_async(PREVIEW1, "path_open", |caller, arguments| {
        Box::new(open(caller, arguments))
    })?;
    linker.func_wrap_async(PREVIEW1, "fd_renumber", |caller, arguments| {
        Box::new(renumber(caller, arguments))
    })?;
    linker.func_wrap(PREVIEW1, "path_symlink", symlink)?;
    linker.func_wrap_async(PREVIEW1, "path_filestat_get", |caller, arguments| {
        Box::new(stat(caller, arguments))
    })?;
    wrap!(linker, path_readlink(fd, path, length, buffer, room, used), Read(fd, path, length);
        Attempt::as_no_link);
    wrap!(linker, path_unlink_file(fd, path, length), Write(fd, path, length));
    wrap!(linker, path_remove_directory(fd, path, length), Write(fd, path, length));
    wrap!(linker, path_create_directory(fd, path, length), WriteDir(fd, path, length);
        Attempt::as_existing);
    wrap!(
        linker,
        path_rename(fd, old, old_length, to, new, length),
        Write(fd, old, old_length),
        Write(to, new, length)
    );
    wrap!(
        linker,
        path_link(fd, flags, old, old_length, to, new, length),
        Write(fd, old, old_length),
        Write(to, new, length)
    );
    Ok(linker)
}

type OpenArguments = (i32, i32, i32, i32, i32, i64, i64, i32, i32);

async fn open(mut caller: Caller<'_, State>, arguments: OpenArguments) -> Result<i32> {
    let (fd, lookup, path, length, how, rights, inherited, flags, answer) = arguments;
    let (memory, state) = memory_and_state(&mut caller)?;
    let writes = rights & RIGHT_TO_WRITE != 0 || how & CREATE_OR_TRUNCATE != 0;
    let kind = if writes { Refusal::Write } else { Refusal::Read };
    let attempts = [attempt(state, fd, &text_at(memory, path, length)?, kind)];
    let guest = &mut GuestMemory::Unshared(memory);
    let call = calls::path_open(
        context(state),
        guest,
        fd,
        lookup,
        path,
        length,
        how,
        rights,
        inherited,
        flags,
        answer,
    );
    let number = observed(&attempts, call).await?;
    if let (0, [attempt]) = (number, attempts) {
        let opened = u32::from_le_bytes(bytes_at(memory, answer, 4)?.try_into()?);
        state.mounts.note_opened(opened, attempt);
    }
    Ok(number)
}

async fn stat(mut caller: Caller<'_, State>, arguments: (i32, i32, i32, i32, i32)) -> Result<i32> {
    let (fd, lookup, path, length, answer) = arguments;
    let (memory, state) = memory_and_state(&mut caller)?;
    let attempt = attempt(state, fd, &text_at(memory, path, length)?, Refusal::Read);
    let guest = &mut GuestMemory::Unshared(memory);
    let Some(ino) = attempt.made_up() else {
        let call =
            calls::path_filestat_get(context(state), guest, fd, lookup, path, length, answer);
        return observed(&[attempt], call).await;
    };
    let filetype = Filetype::Directory;
    let made_up = Filestat { dev: 1, ino, filetype, nlink: 1, size: 0, atim: 0, mtim: 0, ctim: 0 };
    guest.write(GuestPtr::new(answer as u32), made_up)?;
    Ok(0)
}

async fn renumber(mut caller: Caller<'_, State>, (from, to): (i32, i32)) -> Result<i32> {
    let (memory, state) = memory_and_state(&mut caller)?;
    let moved = attempt(state, from, "", Refusal::Read);
    let number =
        calls::fd_renumber(context(state), &mut GuestMemory::Unshared(memory), from, to).await?;
    if number == 0 {
        state.mounts.note_opened(to as u32, moved);
    }
    Ok(number)
}

fn symlink(
    mut caller: Caller<'_, State>,
    target: i32,
    target_length: i32,
    fd: i32,
    path: i32,
    length: i32,
) -> Result<i32> {
    let (memory, state) = memory_and_state(&mut caller)?;
    let (target, path) = (text_at(memory, target, target_length)?, text_at(memory, path, length)?);
    let (made,) = filesystem::symlink_at(state, (Resource::new_borrow(fd as u32), target, path))?;
    Ok(made.map_or_else(errno, |()| 0))
}
