//! One exchange over wasi:http.

use std::io::{Read, Write};

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions,
    Scheme,
};

use super::{Request, Response, SendError};

pub fn send(request: &Request) -> Result<Response, SendError> {
    let head = head(request)?;
    let body = head.body().map_err(broken)?;
    let options = RequestOptions::new();
    let timeout = request.timeout.map(|limit| limit.as_nanos().try_into().unwrap_or(u64::MAX));
    options.set_first_byte_timeout(timeout).map_err(broken)?;

    let pending = outgoing_handler::handle(head, Some(options)).map_err(explain)?;
    let mut stream = body.write().map_err(broken)?;
    // If the host stops reading, the answer below says why.
    let _ = stream.write_all(&request.body).and_then(|()| Write::flush(&mut stream));
    drop(stream);
    let _ = OutgoingBody::finish(body, None);

    pending.subscribe().block();
    let answer = pending.get().unwrap_or(Err(())).map_err(broken)?;
    read(answer.map_err(explain)?)
}

fn head(request: &Request) -> Result<OutgoingRequest, SendError> {
    let failed = |why: &str| SendError::Failed(why.into());
    let headers = Fields::new();
    for (name, value) in &request.headers {
        let refused = |_| failed(&format!("the header {name:?} cannot be sent"));
        headers.append(name, value.as_bytes()).map_err(refused)?;
    }
    let url = request.url.split('#').next().unwrap_or_default();
    let (scheme, rest) = match url.split_once("://") {
        Some(("http", rest)) => (Scheme::Http, rest),
        Some(("https", rest)) => (Scheme::Https, rest),
        _ => return Err(failed("the URL must start with http:// or https://")),
    };
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));

    let head = OutgoingRequest::new(headers);
    (head.set_method(&Method::Other(request.method.clone())))
        .map_err(|()| failed("the method is not valid"))?;
    (head.set_scheme(Some(&scheme)))
        .and(head.set_authority(Some(authority)))
        .and(head.set_path_with_query(Some(&target)))
        .map_err(|()| failed("the URL is not valid"))?;
    Ok(head)
}

fn read(answer: IncomingResponse) -> Result<Response, SendError> {
    let text = |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into());
    let headers = answer.headers().entries().into_iter().map(text).collect();
    let mut body = Vec::new();
    let incoming = answer.consume().map_err(broken)?;
    incoming.stream().map_err(broken)?.read_to_end(&mut body).map_err(broken)?;
    Ok(Response { status: answer.status(), headers, body })
}

fn broken<E>(_: E) -> SendError {
    SendError::Failed("the exchange broke off".into())
}

fn explain(code: ErrorCode) -> SendError {
    match code {
        ErrorCode::HttpRequestDenied => SendError::Denied,
        ErrorCode::DnsError(_) | ErrorCode::ConnectionRefused => SendError::Unreachable,
        ErrorCode::ConnectionTimeout => SendError::TimedOut,
        ErrorCode::TlsCertificateError => {
            SendError::Failed("the server's certificate is not trusted".into())
        }
        ErrorCode::HttpRequestBodySize(_) => {
            SendError::Failed("the request's body is over the limit of 16 MiB".into())
        }
        ErrorCode::InternalError(Some(why)) => SendError::Failed(why),
        other => SendError::Failed(format!("the request failed: {other}")),
    }
}
