//! Stops a hook that is out of time with a trap, whose stack says where it was.
//!
//! The pass asks for this by closing its side of the socket. It kills the worker soon afterwards
//! whatever happens here, so the limit on time does not depend on this.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::OnceLock;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use tokio::sync::Notify;
use wasmtime::component::{Linker, Resource};
use wasmtime::{Engine, Result, StoreContextMut, Trap};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll::{Host, HostPollable};

use super::filesystem::WASI;
use super::protocol::Request;
use super::{State, place, tell};

/// How long the hook's own thread has to trap, before this answers in its place.
const PATIENCE: Duration = Duration::from_millis(500);

static ENGINE: OnceLock<Engine> = OnceLock::new();
static REQUESTED: Notify = Notify::const_new();

/// Starts the thread that waits for the pass's word.
pub fn listen(engine: &Engine) -> io::Result<()> {
    ENGINE.get_or_init(|| engine.clone());
    let wait = || {
        let socket = io::stdin();
        let mut closed = [PollFd::new(&socket, PollFlags::RDHUP)];
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut closed, None)).is_err() {
            return;
        }
        request();
        thread::sleep(PATIENCE);
        let noted = place::describe(None);
        if !noted.is_empty() {
            let _ = tell(&Request::Place(noted));
        }
    };
    thread::Builder::new().stack_size(128 << 10).spawn(wait).map(drop)
}

/// Makes the hook trap at its next call, loop or wait.
pub fn request() {
    ENGINE.get().map(Engine::increment_epoch);
    REQUESTED.notify_one();
}

/// Replaces the two calls in which a hook sleeps with ones that [`request`] ends.
pub fn link(linker: &mut Linker<State>) -> Result<()> {
    let mut poll = linker.instance(&format!("wasi:io/poll@{WASI}"))?;
    poll.func_wrap_async(
        "poll",
        |mut store: StoreContextMut<'_, State>, (all,): (Vec<Resource<DynPollable>>,)| {
            Box::new(async move {
                Ok((interruptible(Host::poll(&mut store.data_mut().table, all)).await?,))
            })
        },
    )?;
    poll.func_wrap_async(
        "[method]pollable.block",
        |mut store: StoreContextMut<'_, State>, (one,): (Resource<DynPollable>,)| {
            Box::new(async move {
                interruptible(HostPollable::block(&mut store.data_mut().table, one)).await
            })
        },
    )
}

async fn interruptible<T>(wait: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut wait, mut requested) = (pin!(wait), pin!(REQUESTED.notified()));
    poll_fn(|context| match requested.as_mut().poll(context) {
        Poll::Ready(()) => Poll::Ready(Err(Trap::Interrupt.into())),
        Poll::Pending => wait.as_mut().poll(context),
    })
    .await
}
