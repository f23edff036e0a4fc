//! Outside the sandbox, requests go to the test's own function instead of the network.

use std::cell::RefCell;

use super::{Request, Response, SendError};

type Server = Box<dyn FnMut(&Request) -> Result<Response, SendError>>;

thread_local! {
    static SERVER: RefCell<Server> = RefCell::new(Box::new(|_| {
        Err(SendError::Failed("a native test must call http::respond_with first".into()))
    }));
}

/// For native unit tests: answers every later request of this thread.
pub fn respond_with(server: impl FnMut(&Request) -> Result<Response, SendError> + 'static) {
    SERVER.set(Box::new(server));
}

pub fn send(request: &Request) -> Result<Response, SendError> {
    SERVER.with_borrow_mut(|server| server(request))
}
