//! Range requests to web servers (RFC 9110).
//!
//! These go through `reqwest`, since `object_store` fails on the replies that need handling here:
//! a whole file or a shorter range than was asked for, or no size.

use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use url::Url;

use super::failure::{Failure, Setback, retry_after};
use super::network::{self, Reply};
use super::options::StorageOptions;

const MAX_REDIRECTS: usize = 10;
/// In a validator, what separates a weak or absent entity tag from the time of last change.
const DATED: char = '\t';
/// What is shorter than this, where a longer file has been read, is taken for a web page.
const LONGEST_PAGE: u64 = 256 << 10;
/// Words in the address of a page that asks for a login.
const LOGIN_WORDS: [&str; 6] = ["login", "logon", "signin", "sign_in", "oauth", "saml"];

/// A request for a range of one file, with its credentials.
pub(super) struct WebRequest<'a> {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) options: &'a StorageOptions,
    pub(super) range: &'a Range<u64>,
    pub(super) validator: &'a str,
    /// Whether the file may well be absent, so that a redirect to a page need not be throttling.
    pub(super) may_be_absent: bool,
}

enum Answer {
    File(Reply),
    Redirect { target: Url, is_found: bool },
}

impl WebRequest<'_> {
    /// Makes the request, and follows redirects.
    pub(super) async fn send(&self) -> Result<Reply, Failure> {
        let own_host = network::host(&self.url.origin().ascii_serialization());
        // From a host that has served files or has a known limit, a redirect to a page is throttling.
        let is_known =
            own_host.measured_latency().is_some() || own_host.spacing(&self.options.limits).is_some();
        let (mut url, mut may_be_page) = (self.url.clone(), false);
        for _ in 0..=MAX_REDIRECTS {
            let host = network::host(&url.origin().ascii_serialization());
            let turn = host.turn(&self.options.limits, self.options.retries.timeout).await?;
            let answer = match self.send_to(&url, may_be_page).await {
                Err(Failure::Transient(Setback::Diverted, cause)) if is_known && !self.may_be_absent => {
                    Err(Failure::Transient(
                        Setback::Throttled { wait: Duration::ZERO, is_rate_limit: true },
                        cause,
                    ))
                }
                answer => answer,
            };
            match answer {
                // A 302 to another name may be a signed link to the file, or NOMADS's page.
                Ok(Answer::Redirect { target, is_found }) => {
                    may_be_page = (may_be_page || is_found) && file_name(&target) != file_name(&self.url);
                    url = target;
                }
                Ok(Answer::File(reply)) => {
                    host.note(&turn, None);
                    return Ok(Reply { turn: Some(turn), ..reply });
                }
                Err(failure) => {
                    if may_be_page { own_host } else { host }.note(&turn, Some(&failure));
                    return Err(failure);
                }
            }
        }
        Err(Failure::Fatal("the server redirects in a loop".into()))
    }

    async fn send_to(&self, url: &Url, may_be_page: bool) -> Result<Answer, Failure> {
        let mut request = network::client(&self.options.connections, url.scheme())?.get(url.clone());
        // Credentials go only to the same server, or to its secure twin.
        if url.host() == self.url.host() && url.port() == self.url.port() {
            request = request.headers(self.headers.clone());
        }
        // A page would refuse the file's precondition. The reply's validator is compared in any case.
        let precondition = precondition(self.validator).filter(|_| !may_be_page);
        let request = request
            .header(header::RANGE, format!("bytes={}-{}", self.range.start, self.range.end - 1))
            .header(header::ACCEPT_ENCODING, "identity")
            .headers(precondition.into_iter().collect());
        let response = request.send().await.map_err(|error| match Failure::of_connection(&error) {
            Failure::Transient(Setback::Unreachable, cause) if may_be_page => {
                Failure::Transient(Setback::Diverted, format!("the server's redirect (302) fails: {cause}"))
            }
            failure => failure,
        })?;
        if response.status().is_redirection() {
            return redirect(url, &response);
        }
        let is_html = text(&response, header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
        let looks_like_page = match (response.status().as_u16(), content_range(&response)) {
            (416, Some((_, Some(size)))) => size <= LONGEST_PAGE && !self.validator.is_empty(),
            (200 | 206 | 403, _) => is_html,
            _ => false,
        };
        if may_be_page && looks_like_page {
            return Err(diverted(url));
        }
        let mut reply = reply(response)?;
        if may_be_page && reply.start.unwrap_or(0) == 0 {
            let first = reply.body.try_next().await?.unwrap_or_default();
            if first.trim_ascii_start().starts_with(b"<") {
                return Err(diverted(url));
            }
            reply.body = stream::iter([Ok(first)]).chain(reply.body).boxed();
        }
        Ok(Answer::File(reply))
    }
}

fn file_name(url: &Url) -> &str {
    url.path().rsplit('/').next().unwrap_or_default()
}

fn redirect(from: &Url, response: &Response) -> Result<Answer, Failure> {
    let (is_found, wait) = (response.status() == StatusCode::FOUND, retry_after(response.headers()));
    let answer = format!("the server answers {}", response.status());
    let target = match text(response, header::LOCATION).filter(|target| !target.is_empty()) {
        Some(target) => from.join(target).ok(),
        None if is_found => {
            return Err(Failure::Transient(Setback::Throttled { wait, is_rate_limit: true }, answer));
        }
        None => return Err(Failure::Fatal(answer)),
    };
    let is_page = |target: &Url| matches!(file_name(target).rsplit_once('.'), Some((_, "html" | "htm")));
    match target {
        Some(target) if is_found && is_page(&target) && wait.is_zero() => Err(diverted(&target)),
        Some(target) if is_found && is_page(&target) => {
            Err(Failure::Transient(Setback::Throttled { wait, is_rate_limit: true }, answer))
        }
        Some(target) if ["https", from.scheme()].contains(&target.scheme()) => {
            Ok(Answer::Redirect { target, is_found })
        }
        _ => Err(Failure::Fatal("the server redirects to a malformed or insecure URL".into())),
    }
}

/// The failure of a request that was redirected to the web page at `page`.
fn diverted(page: &Url) -> Failure {
    let address = page[..url::Position::AfterPath].to_ascii_lowercase();
    if LOGIN_WORDS.iter().any(|word| address.contains(word)) {
        return Failure::Refused("the server redirects to a login page".into());
    }
    Failure::Transient(Setback::Diverted, "the server redirects (302) to a web page".into())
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
        (status, _) => {
            let busy = Failure::of_busy_server(status, response.headers());
            return Err(busy.unwrap_or_else(|| Failure::Fatal(answer())));
        }
    };
    let validator = validator_of(&response);
    let body = response.bytes_stream().map_err(|error| Failure::of_connection(&error)).boxed();
    Ok(Reply { start, size, validator, generation: None, body, turn: None })
}
