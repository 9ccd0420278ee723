//! How hard one server may be pressed: requests at once, requests a minute, and pauses.
//!
//! All requests of a process to one host go through its [`Host`], whichever dataset they are for.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, SemaphorePermit};

use super::failure::{Failure, Setback, backoff};
use super::network::{self, MAX_REQUESTS};
use super::options::Limits;
use crate::source::lock;

/// NOMADS bans an address that makes 120 requests in a minute.
const NOMADS: &str = "nomads.ncep.noaa.gov";
const NOMADS_REQUESTS_PER_MINUTE: f64 = 100.0;
/// A little more than a minute, since a network can bring requests closer together.
const MINUTE: Duration = Duration::from_secs(61);
/// An object store's, which stands in until a server has answered.
const USUAL_LATENCY: Duration = Duration::from_millis(30);
/// What each good reply adds to the concurrency of a host that has throttled.
const RECOVERY_PER_REPLY: f64 = 0.125;
/// The same where 503s come at random.
const QUICK_RECOVERY_PER_REPLY: f64 = 0.5;
/// The weight of the newest reply in the share of replies that are throttles.
const WEIGHT_OF_REPLY: f64 = 1.0 / 32.0;
/// Where a larger share of replies are throttles, they are not taken to come at random.
const LARGEST_RANDOM_SHARE: f64 = 0.5;
/// Where a larger share are refused even one at a time, the limit is on their rate, not on their concurrency.
const SHARE_UNDER_RATE_LIMIT: f64 = 0.2;
/// After this many rounds in which every reply was a throttle, all requests to the host pause.
const ROUNDS_BEFORE_PAUSE: u32 = 3;
/// How long a host is treated gently after it last throttled.
const THROTTLE_MEMORY: Duration = Duration::from_mins(1);
const PRICE_UNDER_UNKNOWN_LIMIT: Duration = Duration::from_millis(500);

/// One server, or one bucket of a cloud.
pub(super) struct Host {
    pub(super) honours_ranges: AtomicBool,
    default_rate: Option<f64>,
    state: Mutex<HostState>,
    /// Requests that cannot start wait here, in order. The first holds the lock.
    queue: tokio::sync::Mutex<()>,
    request_ended: Notify,
}

#[derive(Default)]
struct HostState {
    in_flight: usize,
    /// Whether a request waits, so that new ones must go behind it.
    has_queue: bool,
    last_start: Option<Instant>,
    last_good_reply: Option<Instant>,
    /// The shortest wait for a reply. Longer ones include queues and handshakes.
    quickest: Option<Duration>,
    throttle: Option<Throttle>,
}

/// What a host's throttling has led to.
struct Throttle {
    /// When the last round of throttles began. A round is that of the requests in flight together.
    round_began: Instant,
    concurrency: f64,
    /// The number of rounds since the last good reply.
    rounds: u32,
    paused_until: Instant,
    /// The share of recent replies that were throttles.
    share: f64,
    /// Whether its 503s come however few requests there are, as those of a bucket do that others keep busy.
    /// Lowering the concurrency then only makes the work slow.
    is_random: bool,
    /// Whether it limits the rate of our own requests.
    has_met_rate_limit: bool,
    /// What the host last answered.
    cause: String,
}

impl Throttle {
    fn is_forgotten(&self) -> bool {
        self.round_began.max(self.paused_until).elapsed() > THROTTLE_MEMORY
    }
}

/// The right to have one request in flight. It lasts until the reply has been read.
pub(super) struct RequestTurn {
    host: Arc<Host>,
    started: Instant,
    /// Its share of the connections of the process.
    connection: Option<SemaphorePermit<'static>>,
}

impl Host {
    /// `root` is a URL's scheme and host.
    pub(super) fn new(root: &str) -> Self {
        let url = url::Url::parse(root).ok();
        let is_nomads = url.as_ref().and_then(url::Url::host_str).is_some_and(|name| name == NOMADS);
        Self {
            honours_ranges: false.into(),
            default_rate: is_nomads.then_some(NOMADS_REQUESTS_PER_MINUTE),
            state: Mutex::default(),
            queue: tokio::sync::Mutex::default(),
            request_ended: Notify::new(),
        }
    }

    /// The least time between two requests, if there is a limit on their rate.
    pub(super) fn spacing(&self, limits: &Limits) -> Option<Duration> {
        limits.requests_per_minute.or(self.default_rate).map(|rate| MINUTE.div_f64(rate))
    }

    /// The time that a request uses up under a rate limit, whether that was given or has been met.
    pub(super) fn price_of_request(&self, limits: &Limits) -> Option<Duration> {
        let has_met_limit = || {
            lock(&self.state).throttle.as_ref().is_some_and(|it| it.has_met_rate_limit && !it.is_forgotten())
        };
        self.spacing(limits).or_else(|| has_met_limit().then_some(PRICE_UNDER_UNKNOWN_LIMIT))
    }

    /// How long a reply takes to start, or `None` if there has been no good one.
    pub(super) fn measured_latency(&self) -> Option<Duration> {
        lock(&self.state).quickest
    }

    /// What one more request costs in time.
    pub(super) fn latency(&self, limits: &Limits) -> Duration {
        self.measured_latency()
            .unwrap_or(USUAL_LATENCY)
            .max(self.price_of_request(limits).unwrap_or_default())
    }

    /// Waits until another request may start. Fails if throttling would make that longer than `patience`.
    pub(super) async fn turn(
        self: &Arc<Self>,
        limits: &Limits,
        patience: Duration,
    ) -> Result<RequestTurn, Failure> {
        if self.admit(limits, false).is_err() {
            let arrived = Instant::now();
            let _first_in_line = self.queue.lock().await;
            while let Err(wait) = self.admit(limits, true) {
                lock(&self.state).check_patience(arrived, patience)?;
                tokio::time::timeout(wait, self.request_ended.notified()).await.ok();
            }
        }
        // The turn exists before the wait for a connection, so that it is given back if that is cancelled.
        let mut turn = RequestTurn { host: Arc::clone(self), started: Instant::now(), connection: None };
        turn.connection = network::connection().await;
        Ok(turn)
    }

    /// Learns from how a request ended: with `failure`, or else well.
    pub(super) fn note(&self, turn: &RequestTurn, failure: Option<&Failure>) {
        let mut state = lock(&self.state);
        match failure {
            Some(Failure::Transient(Setback::Throttled { wait, is_rate_limit }, cause)) => {
                let throttle = state.lower(turn.started, *wait, *is_rate_limit);
                throttle.cause.clone_from(cause);
            }
            Some(Failure::Transient(..) | Failure::Fatal(_)) => {}
            _ => {
                let wait = turn.started.elapsed();
                state.last_good_reply = Some(Instant::now());
                state.quickest = Some(state.quickest.map_or(wait, |quickest| quickest.min(wait)));
                if let Some(throttle) = &mut state.throttle {
                    throttle.concurrency +=
                        if throttle.is_random { QUICK_RECOVERY_PER_REPLY } else { RECOVERY_PER_REPLY };
                    throttle.share -= throttle.share * WEIGHT_OF_REPLY;
                    throttle.rounds = 0;
                }
            }
        }
    }

    /// Counts a request as started, or else says how long it is worth waiting before asking again.
    fn admit(&self, limits: &Limits, is_first_in_line: bool) -> Result<(), Duration> {
        let (mut state, now) = (lock(&self.state), Instant::now());
        if state.has_queue && !is_first_in_line {
            return Err(Duration::ZERO);
        }
        state.throttle.take_if(|throttle| throttle.is_forgotten());
        let lowered = state.throttle.as_ref().map_or(MAX_REQUESTS, |throttle| throttle.concurrency as usize);
        let next_start = state.last_start.zip(self.spacing(limits)).map(|(last, spacing)| last + spacing);
        let mut wait = state.pause().max(next_start.map_or(Duration::ZERO, |next| next - now));
        if wait.is_zero() && state.in_flight >= lowered.min(limits.max_concurrency) {
            wait = THROTTLE_MEMORY;
        }
        state.has_queue = !wait.is_zero();
        if state.has_queue {
            return Err(wait);
        }
        state.in_flight += 1;
        state.last_start = Some(now);
        Ok(())
    }
}

impl HostState {
    fn pause(&self) -> Duration {
        self.throttle.as_ref().map_or(Duration::ZERO, |throttle| throttle.paused_until - Instant::now())
    }

    /// Only time without a good reply counts, since a long queue may be moving well.
    fn check_patience(&self, arrived: Instant, patience: Duration) -> Result<(), Failure> {
        let spent = self.last_good_reply.map_or(arrived, |reply| reply.max(arrived)).elapsed();
        match &self.throttle {
            Some(throttle) if throttle.rounds > 0 && spent > patience || self.pause() > patience => {
                let wait = Some(self.pause()).filter(|pause| *pause > patience).unwrap_or_default();
                Err(Failure::out_of_time(&throttle.cause, spent, wait))
            }
            _ => Ok(()),
        }
    }

    /// Halves the concurrency, once for all the requests that were in flight together.
    fn lower(
        &mut self,
        request_started: Instant,
        asked_wait: Duration,
        is_rate_limit: bool,
    ) -> &mut Throttle {
        let (now, in_flight) = (Instant::now(), self.in_flight as f64);
        let first = Throttle {
            round_began: request_started,
            concurrency: in_flight,
            rounds: 0,
            paused_until: now,
            share: 0.0,
            is_random: false,
            has_met_rate_limit: false,
            cause: String::new(),
        };
        let throttle = self.throttle.get_or_insert(first);
        throttle.share += (1.0 - throttle.share) * WEIGHT_OF_REPLY;
        let was_alone = self.in_flight == 1;
        throttle.is_random =
            (throttle.is_random || was_alone) && !is_rate_limit && throttle.share < LARGEST_RANDOM_SHARE;
        let mut wait = asked_wait;
        if request_started >= throttle.round_began {
            if !throttle.is_random {
                throttle.concurrency = (throttle.concurrency.min(in_flight) / 2.0).max(1.0);
            }
            throttle.round_began = now;
            throttle.rounds += 1;
            wait = wait.max(throttle.rounds.checked_sub(ROUNDS_BEFORE_PAUSE).map_or(Duration::ZERO, backoff));
        }
        throttle.paused_until = throttle.paused_until.max(now + wait);
        let is_persistent = was_alone && throttle.share > SHARE_UNDER_RATE_LIMIT;
        throttle.has_met_rate_limit |= is_rate_limit && (throttle.paused_until > now || is_persistent);
        throttle
    }
}

impl Drop for RequestTurn {
    fn drop(&mut self) {
        lock(&self.host.state).in_flight -= 1;
        self.host.request_ended.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nomads_is_asked_less_than_120_times_a_minute_unless_the_user_says_otherwise() {
        let rate = |root, requests_per_minute| {
            let spacing = Host::new(root).spacing(&Limits { requests_per_minute, ..Limits::default() });
            spacing.map(|spacing| (60.0 / spacing.as_secs_f64()) as u32)
        };
        assert_eq!(rate("https://nomads.ncep.noaa.gov", None), Some(98));
        assert_eq!(rate("http://NOMADS.ncep.noaa.gov:80", None), Some(98));
        assert_eq!(rate("https://nomads.ncep.noaa.gov", Some(30.0)), Some(29));
        assert_eq!(rate("https://nomads.ncep.noaa.gov.example.org", None), None);
    }

    #[test]
    fn a_round_of_throttles_halves_the_concurrency_once() {
        let (mut state, started) = (HostState { in_flight: 64, ..HostState::default() }, Instant::now());
        std::thread::sleep(Duration::from_millis(1));
        for _ in 0..10 {
            state.lower(started, Duration::ZERO, false);
        }
        assert_eq!((state.throttle.as_ref().unwrap().concurrency, state.pause()), (32.0, Duration::ZERO));
        for _ in 0..10 {
            state.lower(Instant::now(), Duration::ZERO, false);
        }
        assert_eq!(state.throttle.as_ref().unwrap().concurrency, 1.0);
        assert!(state.pause() > Duration::from_secs(1));
    }
}
