//! Why a request failed, and whether and when to make it again.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::options::RetryOptions;

const USUAL_RETRIES: u32 = 7;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// How long to keep trying a server that has only ever redirected to a page. It may not be throttling.
const PATIENCE_WITH_PAGES: Duration = Duration::from_secs(30);

/// Why a request failed. No text holds credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// There is no such file.
    Absent,
    /// The file is not the version that was asked for.
    Changed,
    /// The range starts past the end of the file, whose size may be given.
    PastEnd(Option<u64>),
    /// The server wants other credentials.
    Refused(String),
    /// Another attempt may succeed.
    Transient(Setback, String),
    /// A server that ignores ranges sends more than can be kept.
    TooLarge,
    Fatal(String),
}

/// The kinds of failure that are worth another attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setback {
    /// The connection broke, or a gateway could not reach the server.
    Dropped,
    Unreachable,
    Stalled,
    /// Status 500, which some servers also give for a file that they lack.
    ServerError,
    /// Credentials are configured, but could not be loaded.
    NoCredentials,
    /// The server asks for fewer requests, and perhaps for a pause.
    Throttled {
        wait: Duration,
        /// Whether it counts our requests, as 429 and 302 say. A 503 may be due to anyone's.
        is_rate_limit: bool,
    },
    /// The host has been throttling, or has asked for a pause, for longer than the user will wait.
    OutOfTime,
    /// A redirect to a web page. NOMADS throttles in this way, and some servers say so that a file is absent.
    Diverted,
}

impl Failure {
    pub(super) fn stalled() -> Self {
        Self::Transient(Setback::Stalled, "the server stalled, and the request timed out".into())
    }

    /// Whether the status was 403, with which S3 and many others hide that a file is absent.
    pub(super) fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused(cause) if cause.contains(&StatusCode::FORBIDDEN.to_string()))
    }

    /// Gives up on a server that has been throttling for `spent`, and asks for a further `wait`.
    pub(super) fn out_of_time(cause: &str, spent: Duration, wait: Duration) -> Self {
        let asked = if wait.is_zero() {
            String::new()
        } else {
            format!(", and asks for a wait of {:.0} s", wait.as_secs_f64())
        };
        let remedy = "try later, or set the storage option requests_per_minute or retry_timeout";
        Self::Transient(
            Setback::OutOfTime,
            format!("{cause}{asked}; gave up after {} s; {remedy}", spent.as_secs()),
        )
    }

    /// The failure that a reply stands for, if its status says that the server is busy or broken.
    pub(super) fn of_busy_server(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let setback = match status.as_u16() {
            429 | 503 => Setback::Throttled { wait: retry_after(headers), is_rate_limit: status == 429 },
            500 => Setback::ServerError,
            408 | 502 | 504..=599 => Setback::Dropped,
            _ => return None,
        };
        Some(Self::Transient(setback, format!("the server answers {status}")))
    }

    /// The failure of a request that got no reply, or only a part of one.
    pub(super) fn of_connection(error: &reqwest::Error) -> Self {
        let cause = std::error::Error::source(error).map_or_else(|| "the request failed".into(), root_cause);
        if error.is_timeout() {
            Self::stalled()
        } else if error.is_builder() {
            Self::Fatal(cause)
        } else if cause.contains("UnknownIssuer") {
            let remedy = "name its authority's PEM file in the storage option ca_bundle";
            Self::Fatal(format!("the server's certificate is not from a known authority; {remedy}"))
        } else {
            Self::Transient(if error.is_connect() { Setback::Unreachable } else { Setback::Dropped }, cause)
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Absent => "there is no such file",
            Self::Changed | Self::PastEnd(_) => "the server no longer has that version",
            Self::TooLarge => "the server ignores range requests",
            Self::Refused(cause) | Self::Transient(_, cause) | Self::Fatal(cause) => cause,
        })
    }
}

/// This lets a failure pass through `object_store` unchanged.
impl std::error::Error for Failure {}

/// The innermost cause. Outer ones quote the URL, which may be signed, so no error keeps them.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The wait that a reply asks for, in seconds or until a date (RFC 9110, 10.2.3).
pub(super) fn retry_after(headers: &HeaderMap) -> Duration {
    let text = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).unwrap_or_default().trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        SystemTime::try_from(date).ok()?.duration_since(SystemTime::now()).ok()
    };
    let seconds = text.parse::<f32>().ok().and_then(|seconds| Duration::try_from_secs_f32(seconds).ok());
    // The bound keeps sums of times from overflowing.
    seconds.or_else(until_date).unwrap_or_default().min(Duration::from_secs(u32::MAX.into()))
}

/// The wait after `earlier + 1` failures in a row. It doubles, with jitter so that requests spread out.
pub(super) fn backoff(earlier: u32) -> Duration {
    let jitter = f64::from(RandomState::new().hash_one(earlier) as u8) / 512.0;
    (FIRST_BACKOFF * (1 << earlier.min(16))).min(LONGEST_BACKOFF).mul_f64(0.5 + jitter)
}

/// The failures of one request so far.
pub(super) struct Retries {
    options: RetryOptions,
    failures: u32,
    /// How many of `max_retries` are used up. A slow failure uses several.
    used: u32,
    first_failure: Option<Instant>,
}

impl Retries {
    pub(super) fn new(options: RetryOptions) -> Self {
        Self { options, failures: 0, used: 0, first_failure: None }
    }

    /// Repeats `request` until it succeeds, or fails for good.
    pub(super) async fn repeat<T>(
        mut self,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            match request().await {
                Ok(value) => return Ok(value),
                Err(failure) => tokio::time::sleep(self.wait_after(failure)?).await,
            }
        }
    }

    /// How long to wait before the request is made again, or the failure if it should not be.
    pub(super) fn wait_after(&mut self, failure: Failure) -> Result<Duration, Failure> {
        let Failure::Transient(setback, cause) = &failure else { return Err(failure) };
        let spent = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        // Throttling is ended by time, and by a count only if the user has given one.
        let throttled = u32::from(self.options.max_retries.is_some());
        let (cost, asked_wait, patience) = match *setback {
            Setback::OutOfTime => return Err(failure),
            Setback::Throttled { wait, .. } => (throttled, wait, self.options.timeout),
            Setback::Diverted => (throttled, Duration::ZERO, self.options.timeout.min(PATIENCE_WITH_PAGES)),
            Setback::Dropped | Setback::ServerError => (1, Duration::ZERO, self.options.timeout),
            // These are more often mistakes than accidents.
            Setback::Unreachable | Setback::NoCredentials => (2, Duration::ZERO, self.options.timeout),
            // A stall has taken long already.
            Setback::Stalled => (4, Duration::ZERO, self.options.timeout),
        };
        self.used += cost;
        if self.used <= self.options.max_retries.unwrap_or(USUAL_RETRIES) && spent + asked_wait < patience {
            let own_wait = backoff(self.failures).min(patience.saturating_sub(spent));
            self.failures += 1;
            return Ok(own_wait.max(asked_wait));
        }
        let cause = match *setback {
            Setback::Throttled { wait, .. } => return Err(Failure::out_of_time(cause, spent, wait)),
            Setback::Diverted => format!("{cause}; check the URL and login, or try later"),
            Setback::NoCredentials => return Err(Failure::Refused(cause.clone())),
            _ => return Err(failure),
        };
        Err(Failure::Transient(*setback, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_is_retried_for_minutes_and_another_failure_seven_times() {
        let waits = |setback| {
            let mut retries = Retries::new(RetryOptions::default());
            let wait = |_| retries.wait_after(Failure::Transient(setback, String::new())).ok();
            (0..60).map_while(wait).collect::<Vec<_>>()
        };
        assert_eq!(waits(Setback::Dropped).len(), 7);
        let throttled = waits(Setback::Throttled { wait: Duration::ZERO, is_rate_limit: false });
        assert!(throttled.iter().sum::<Duration>() > Duration::from_mins(4));
        assert!(throttled.iter().all(|wait| *wait <= LONGEST_BACKOFF));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |text: &str| retry_after(&[(RETRY_AFTER, text.parse().unwrap())].into_iter().collect());
        assert_eq!(wait("120"), Duration::from_mins(2));
        assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Duration::ZERO);
        assert!(wait("Fri, 31 Dec 2100 23:59:59 GMT") > Duration::from_hours(1));
        assert_eq!([wait("soon"), wait("-1"), wait("NaN")], [Duration::ZERO; 3]);
    }
}
