//! Range requests to web servers (RFC 9110).
//!
//! These go through `reqwest`, since `object_store` fails on the replies that need handling here:
//! a whole file or a shorter range than was asked for, or no size.

use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use url::Url;

use super::network::{self, Failure, Reply, root_cause};
use super::options::Connections;

const MAX_REDIRECTS: usize = 10;
const LONGEST_RETRY_AFTER: u64 = 30;
/// In a validator, what separates a weak or absent entity tag from the time of last change.
const DATED: char = '\t';

/// One file's URL and headers, with their credentials.
#[derive(Clone)]
pub(super) struct Resource {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
}

impl Resource {
    pub(super) async fn get(
        &self,
        settings: &Connections,
        range: &Range<u64>,
        validator: &str,
    ) -> Result<Reply, Failure> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = network::client(settings, url.scheme() == "https")?.get(url.clone());
            if self.may_see_credentials(&url) {
                request = request.headers(self.headers.clone());
            }
            let request = request
                .header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1))
                .header(header::ACCEPT_ENCODING, "identity")
                .headers(precondition(validator).into_iter().collect());
            let response = request.send().await.map_err(|error| failure(&error))?;
            let Some(target) =
                text(&response, header::LOCATION).filter(|_| response.status().is_redirection())
            else {
                return reply(response);
            };
            let target =
                url.join(target).ok().filter(|target| ["https", url.scheme()].contains(&target.scheme()));
            url = target.ok_or_else(|| {
                Failure::Fatal("the server redirects to a malformed or insecure URL".into())
            })?;
        }
        Err(Failure::Fatal("the server redirects in a loop".into()))
    }

    /// Whether `url` is on the same server, or on its secure twin.
    fn may_see_credentials(&self, url: &Url) -> bool {
        url.host() == self.url.host() && url.port() == self.url.port()
    }
}

fn text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// A strong entity tag; or else, since a weak one never matches, what there is of tag and date.
fn validator_of(response: &Response) -> String {
    match (text(response, header::ETAG).unwrap_or_default(), text(response, header::LAST_MODIFIED)) {
        (tag, Some(date)) if tag.is_empty() || tag.starts_with("W/") => format!("{tag}{DATED}{date}"),
        (tag, _) => tag.to_owned(),
    }
}

fn precondition(validator: &str) -> Option<(HeaderName, HeaderValue)> {
    match validator.split_once(DATED) {
        Some((_, date)) => Some((header::IF_UNMODIFIED_SINCE, date.parse().ok()?)),
        None if validator.is_empty() || validator.starts_with("W/") => None,
        None => Some((header::IF_MATCH, validator.parse().ok()?)),
    }
}

/// The start and the file's size from `bytes 10-19/100`, where either may be `*`.
fn content_range(response: &Response) -> Option<(Option<u64>, Option<u64>)> {
    let (range, size) =
        text(response, header::CONTENT_RANGE)?.trim().strip_prefix("bytes")?.split_once('/')?;
    let start =
        range.trim_start_matches([' ', '=']).split_once('-').and_then(|(start, _)| start.parse().ok());
    Some((start, size.parse().ok()))
}

fn reply(response: Response) -> Result<Reply, Failure> {
    let answer = || format!("the server answers {}", response.status());
    let (start, size) = match (response.status(), content_range(&response)) {
        (StatusCode::OK | StatusCode::PARTIAL_CONTENT, Some((Some(start), size))) => (Some(start), size),
        (StatusCode::OK, _) => (None, response.content_length()),
        (StatusCode::PARTIAL_CONTENT, _) => {
            return Err(Failure::Fatal(answer() + " but does not say which part"));
        }
        (StatusCode::RANGE_NOT_SATISFIABLE, range) => {
            return Err(Failure::PastEnd(range.and_then(|(_, size)| size)));
        }
        (StatusCode::NOT_FOUND | StatusCode::GONE, _) => return Err(Failure::Absent),
        (StatusCode::PRECONDITION_FAILED, _) => return Err(Failure::Changed),
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => return Err(Failure::Refused(answer())),
        (status, _) if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
            let seconds = text(&response, header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
            let wait = Duration::from_secs(seconds.unwrap_or(0).min(LONGEST_RETRY_AFTER));
            return Err(Failure::Passing { cause: answer(), cost: 1, wait });
        }
        _ => return Err(Failure::Fatal(answer())),
    };
    let validator = validator_of(&response);
    Ok(Reply {
        start,
        size,
        validator,
        body: response.bytes_stream().map_err(|error| failure(&error)).boxed(),
    })
}

fn failure(error: &reqwest::Error) -> Failure {
    let cause = std::error::Error::source(error).map_or_else(|| "the request failed".to_owned(), root_cause);
    if error.is_timeout() {
        Failure::stalled()
    } else if error.is_builder() {
        Failure::Fatal(cause)
    } else {
        // A host that cannot be reached at all is more often mistyped than busy.
        Failure::passing(cause, if error.is_connect() { 2 } else { 1 })
    }
}
