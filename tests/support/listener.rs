//! An HTTP server on loopback that records what it is sent.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{Value, wait_for};

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Listener {
    /// `http://127.0.0.1:PORT`
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    server: Arc<tiny_http::Server>,
}

impl Listener {
    /// Answers everything with 200.
    pub fn new() -> Self {
        Self::answering(|_| Answer::status(200))
    }

    /// Answers with the file of this directory that the path ends in.
    pub fn serving(dir: PathBuf) -> Self {
        Self::answering(move |request| {
            let name = request.path.rsplit('/').next().unwrap();
            std::fs::read(dir.join(name)).map_or(Answer::status(404), Answer::body)
        })
    }

    pub fn answering(mut answer: impl FnMut(&Received) -> Answer + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let url = format!("http://{}", server.server_addr());
        let received = Arc::new(Mutex::new(Vec::new()));
        let listener = Self { url, received: received.clone(), server: server.clone() };
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = Vec::new();
                let read = request.as_reader().read_to_end(&mut body);
                // The client was killed in mid-request.
                if read.is_err() || request.body_length().is_some_and(|length| length != body.len())
                {
                    continue;
                }
                let headers = request.headers().iter();
                let seen = Received {
                    method: request.method().to_string(),
                    path: request.url().into(),
                    headers: headers
                        .map(|one| (one.field.to_string(), one.value.to_string()))
                        .collect(),
                    body,
                };
                received.lock().unwrap().push(seen.clone());
                let Answer { status, headers, body } = answer(&seen);
                let mut response = tiny_http::Response::from_data(body).with_status_code(status);
                for (name, value) in headers {
                    response.add_header(tiny_http::Header::from_bytes(name, value).unwrap());
                }
                let _ = request.respond(response);
            }
        });
        listener
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The body of every POST and PUT.
    pub fn signals(&self) -> Vec<Value> {
        self.signals_for("")
    }

    /// The same, of those with `part` in their path.
    pub fn signals_for(&self, part: &str) -> Vec<Value> {
        let received = self.received.lock().unwrap();
        let sent = received.iter().filter(|one| ["POST", "PUT"].contains(&one.method.as_str()));
        sent.filter(|one| one.path.contains(part)).map(Received::json).collect()
    }

    #[track_caller]
    pub fn wait_for_signal(&self, part: &str) -> Value {
        wait_for(&format!("a signal for {part}"), || self.signals_for(part).pop())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(field, _)| field.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn body(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
