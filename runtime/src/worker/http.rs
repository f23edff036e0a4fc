//! wasi:http and our own `http`. A worker has no sockets, so each request goes whole to the pass,
//! which decides.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::link::bindings::heatshield::hook::http::{self as wit, Cause, Header, SendError};
use super::{State, ask};
use crate::capability::Request;
use crate::capability::http::{BODY_LIMIT, Error as HttpError, Reply, Request as HttpRequest};

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

#[derive(Default)]
pub struct Relay {
    context: WasiHttpCtx,
    sender: Sender,
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Relay { context, sender } = &mut self.http;
        WasiHttpCtxView { hooks: sender, table: &mut self.table, ctx: context }
    }
}

#[derive(Default)]
struct Sender;

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        Box::new(async move {
            let no_connection: Pending<()> = Box::new(async { Ok(()) });
            Ok((relay(request, options).await?, no_connection))
        })
    }
}

async fn relay(
    request: http::Request<WasiBody>,
    options: Option<RequestOptions>,
) -> Result<http::Response<WasiBody>, Error> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, BODY_LIMIT).collect().await;
    let body = body.map_err(|_| Error::HttpRequestBodySize(Some(BODY_LIMIT as u64)))?;
    let timeout = options.and_then(|set| set.first_byte_timeout.max(set.connect_timeout));
    let headers = head.headers.iter();
    let request = Request::Http(HttpRequest {
        method: head.method.to_string(),
        url: head.uri.to_string(),
        headers: headers.map(|(name, value)| (name.to_string(), value.as_bytes().into())).collect(),
        body: body.to_bytes().into(),
        timeout_ms: timeout.map(|timeout| timeout.as_millis() as u64),
    });

    let reply: Result<Reply, HttpError> = ask(request).map_err(internal)?;
    let reply = reply.map_err(|error| match error {
        HttpError::Denied(_) => Error::HttpRequestDenied,
        HttpError::Dns => Error::DnsError { rcode: None, info_code: None },
        HttpError::Connect => Error::ConnectionRefused,
        HttpError::Tls => Error::TlsCertificateError,
        HttpError::Timeout => Error::ConnectionTimeout,
        HttpError::Other(message) => internal(message),
    })?;
    let mut response = http::Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let body = Full::new(Bytes::from(reply.body)).map_err(|never| match never {});
    response.body(body.boxed_unsync()).map_err(internal)
}

fn internal(error: impl ToString) -> Error {
    Error::InternalError(Some(error.to_string()))
}

impl wit::Host for State {
    fn send(
        &mut self,
        request: wit::Request,
    ) -> wasmtime::Result<Result<wit::Response, SendError>> {
        let wit::Request { method, url, headers, body, timeout_ms } = request;
        if body.len() > BODY_LIMIT {
            let excess =
                format!("the request's body is over the limit of {} MiB", BODY_LIMIT >> 20);
            return Ok(Err(explain(HttpError::Other(excess))));
        }
        let headers = headers.into_iter().map(|Header { name, value }| (name, value)).collect();
        let reply: Result<Reply, HttpError> =
            ask(Request::Http(HttpRequest { method, url, headers, body, timeout_ms }))?;
        Ok(reply.map_err(explain).map(|Reply { status, headers, body }| {
            let headers = headers.into_iter().map(|(name, value)| Header { name, value }).collect();
            wit::Response { status, headers, body }
        }))
    }
}

fn explain(error: HttpError) -> SendError {
    let (cause, message) = match &error {
        HttpError::Denied(_) => (Cause::Denied, "policy does not grant this origin in `http`"),
        HttpError::Dns => (Cause::Dns, "the server has no address in DNS"),
        HttpError::Connect => (Cause::Connection, "the server cannot be reached, or it hung up"),
        HttpError::Tls => (
            Cause::Tls,
            "the TLS handshake failed; heatshield always checks the certificate, and a private CA \
             goes in the system's store or the agent's `ca_file`",
        ),
        HttpError::Timeout => (Cause::TimedOut, "the server did not answer in time"),
        HttpError::Other(message) => (Cause::Other, message.as_str()),
    };
    SendError { cause, message: message.into() }
}
