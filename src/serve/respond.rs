//! From a request to its response: methods, ranges, statuses and headers.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::access::AccessRules;
use super::chunks::{Chunks, Part, Pieces, blocking};
use super::views::{self, Resource};
use crate::Result;
use crate::read::Reader;

const METHODS: &str = "GET, HEAD, OPTIONS";
/// The page has all its code inside it, and talks to this server alone.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; frame-ancestors 'none'";

type Response = hyper::Response<Either<Full<Bytes>, Pieces>>;

/// All that a server's connections share.
pub(super) struct Site {
    pub(super) reader: Arc<Reader>,
    pub(super) access: AccessRules,
    pub(super) chunks: Arc<Chunks>,
}

fn whole(bytes: impl Into<Bytes>) -> Either<Full<Bytes>, Pieces> {
    Either::Left(Full::new(bytes.into()))
}

fn with(mut response: Response, name: header::HeaderName, value: &str) -> Response {
    response.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    response
}

fn message(status: StatusCode, text: &str) -> Response {
    let mut response = Response::new(whole(format!("{text}\n")));
    *response.status_mut() = status;
    with(response, header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

/// The bytes that a Range header asks for, which are none if they lie past the end.
///
/// `None` if it is not one valid range, in which case RFC 9110 lets the whole be sent.
fn range(header: &str, length: usize) -> Option<Range<usize>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), Ok(last)) if first <= last => Some(first..length.min(last.saturating_add(1))),
        (Ok(first), _) if last.is_empty() => Some(first..length),
        (_, Ok(suffix)) if first.is_empty() => Some(length.saturating_sub(suffix)..length),
        _ => None,
    }
}

impl Site {
    pub(super) async fn respond(&self, request: Parts) -> Response {
        if !self.access.admits(&request.headers) {
            return message(
                StatusCode::FORBIDDEN,
                "This host name is not allowed. Use localhost, or add it with --allow-host.",
            );
        }
        let mut response = match request.method {
            Method::GET | Method::HEAD => self.get(&request).await.unwrap_or_else(|error| {
                (self.chunks.log)(&error);
                // Never 404, which clients would read as NaN. The file's name stays in the log.
                message(StatusCode::INTERNAL_SERVER_ERROR, error.cause())
            }),
            Method::OPTIONS => with(Response::new(whole("")), header::ALLOW, METHODS),
            _ => with(
                message(StatusCode::METHOD_NOT_ALLOWED, "The store is read-only."),
                header::ALLOW,
                METHODS,
            ),
        };
        let headers = response.headers_mut();
        self.access.mark(&request.headers, headers);
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // The next server on this port may have other data under the same keys.
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }

    async fn get(&self, request: &Parts) -> Result<Response> {
        // Clients that join a URL and a key may double a slash.
        let path = percent_decode_str(request.uri.path()).decode_utf8_lossy().replace("//", "/");
        let reader = Arc::clone(&self.reader);
        let Some(resource) = blocking(move || views::find(&reader, path.trim_start_matches('/'))).await?
        else {
            return Ok(message(StatusCode::NOT_FOUND, "There is no such key."));
        };
        let (length, media_type) = match &resource {
            Resource::Page(page) => (page.len(), "text/html; charset=utf-8"),
            Resource::Json(text) => (text.len(), "application/json"),
            Resource::Chunk(.., length) => (*length, "application/octet-stream"),
        };
        let asked = request.headers.get(header::RANGE).filter(|_| request.method == Method::GET);
        let asked = asked.and_then(|header| range(header.to_str().ok()?, length));
        let bytes = asked.clone().unwrap_or(0..length);
        if bytes.is_empty() {
            let refusal = message(StatusCode::RANGE_NOT_SATISFIABLE, "The range is past the end.");
            return Ok(with(refusal, header::CONTENT_RANGE, &format!("bytes */{length}")));
        }
        let mut response = Response::new(match resource {
            _ if request.method == Method::HEAD => whole(""),
            Resource::Page(page) => whole(&page.as_bytes()[bytes.clone()]),
            Resource::Json(text) => whole(Bytes::from(text).slice(bytes.clone())),
            Resource::Chunk(array, chunk, _) => {
                Either::Right(self.chunks.send(Part { array, chunk, bytes: bytes.clone() }).await?)
            }
        });
        if asked.is_some() {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            response = with(
                response,
                header::CONTENT_RANGE,
                &format!("bytes {}-{}/{length}", bytes.start, bytes.end - 1),
            );
        }
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_LENGTH, bytes.len().into());
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        Ok(response)
    }
}
