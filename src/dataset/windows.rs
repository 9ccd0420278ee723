//! Which of a statistic's windows its plain name holds, and what the others are called.
//!
//! A *total* is a window from step 0. A *piece* is any other.

use std::collections::{BTreeMap, BTreeSet};

use crate::index::{Calendar, Window};
use crate::product::calendar::HOUR;

/// The lengths of the buckets in which models such as GFS and NAM collect rain before they start again.
const BUCKETS: [i64; 2] = [6 * HOUR, 3 * HOUR];

/// The span of the one window that a variable holds at each step.
pub(super) type Spans = BTreeMap<i64, i64>;

/// Which of a family's windows a variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Those that [`Windows::plain`] gives.
    Plain,
    /// Every total.
    Total,
    /// Every window of this span.
    Span(i64),
}

/// Every window of a family.
#[derive(Debug)]
pub(super) struct Windows {
    pub(super) all: BTreeSet<Window>,
    pub(super) calendar: Calendar,
}

impl Windows {
    fn is_total(&self, (step, span): Window) -> bool {
        step == span && self.calendar != Calendar::Monthly
    }

    fn is_whole_hours(&self, span: i64) -> bool {
        span % HOUR == 0 || self.calendar == Calendar::Monthly
    }

    /// The roles, other than the plain one, whose variables would hold a window.
    pub(super) fn roles_of(&self, window: Window) -> impl Iterator<Item = Role> {
        [Role::Span(window.1)].into_iter().chain(self.is_total(window).then_some(Role::Total))
    }

    /// The roles that are needed for the windows that the plain name lacks.
    pub(super) fn other_roles(&self, plain: &Spans) -> BTreeSet<Role> {
        let left_over = self.all.iter().copied().filter(|(step, span)| plain.get(step) != Some(span));
        let (totals, pieces): (Vec<_>, Vec<_>) = left_over.partition(|&window| self.is_total(window));
        let mut roles: BTreeSet<_> = pieces.iter().map(|&(_, span)| Role::Span(span)).collect();
        // The first quarter of an hour is no running total if there are other quarters.
        if totals.iter().any(|&(_, span)| self.is_whole_hours(span) || !roles.contains(&Role::Span(span))) {
            roles.insert(Role::Total);
        }
        roles
    }

    /// The windows of the plain name, which keeps those that it had `before` an update.
    pub(super) fn plain(&self, before: Option<&BTreeSet<Window>>) -> Spans {
        let kept: Spans = before.into_iter().flatten().copied().filter(|it| self.all.contains(it)).collect();
        let mut plain = self.usual();
        if kept.iter().any(|(step, span)| *span != 0 && plain.get(step) != Some(span)) {
            // The name went to other windows than it would now, so it goes on with more of their kind.
            let filled = || kept.iter().map(|(&step, &span)| (step, span)).filter(|&(_, span)| span != 0);
            let is_running = filled().all(|window| self.is_total(window));
            let spans: BTreeSet<_> = filled().map(|(_, span)| span).collect();
            let is_alike = |&it: &Window| if is_running { self.is_total(it) } else { spans.contains(&it.1) };
            plain = shortest(self.filled().filter(is_alike));
        }
        plain.extend(kept);
        // An empty window holds nothing, so it takes only a step that no other wants.
        for &(step, _) in self.all.iter().filter(|(_, span)| *span == 0) {
            plain.entry(step).or_insert(0);
        }
        plain
    }

    fn filled(&self) -> impl Iterator<Item = Window> {
        self.all.iter().copied().filter(|&(_, span)| span != 0)
    }

    /// The shortest at each step, but never a longer one in place of a shorter that is missing.
    fn usual(&self) -> Spans {
        let wants_whole_hours = self.wants_whole_hours();
        let rivals = || self.filled().filter(|&(_, span)| self.is_whole_hours(span) || !wants_whole_hours);
        let mut plain = shortest(rivals());
        let beaten = rivals().filter(|&it| !self.is_total(it) && plain[&it.0] != it.1);
        let beaten: BTreeSet<_> = beaten.map(|(_, span)| span).collect();
        plain.retain(|&step, span| self.is_total((step, *span)) || !beaten.contains(span));
        let pieces = plain.iter().map(|(&step, &span)| (step, span)).filter(|&it| !self.is_total(it));
        if let Some(longest) = longest_first_piece(&pieces.collect::<Vec<_>>()) {
            plain.retain(|&step, span| !self.is_total((step, *span)) || *span <= longest);
        }
        plain
    }

    /// Whether parts of an hour give way. They do not to totals that themselves run by parts of an hour.
    fn wants_whole_hours(&self) -> bool {
        let (totals, pieces): (Vec<_>, Vec<_>) = self.filled().partition(|&window| self.is_total(window));
        let spans: BTreeSet<_> = pieces.iter().map(|&(_, span)| span).collect();
        let is_whole = |&(_, span): &Window| self.is_whole_hours(span);
        pieces.iter().any(is_whole)
            || totals.iter().any(is_whole) && totals.iter().all(|it| is_whole(it) || spans.contains(&it.1))
    }
}

/// Takes windows in sorted order.
fn shortest(windows: impl Iterator<Item = Window>) -> Spans {
    let mut spans = Spans::new();
    for (step, span) in windows {
        spans.entry(step).or_insert(span);
    }
    spans
}

/// How long a total may be and still count as the first of these pieces; `None` if there are none.
fn longest_first_piece(pieces: &[Window]) -> Option<i64> {
    let start = |&(step, span): &Window| step - span;
    let earliest = pieces.iter().map(start).min()?;
    let spans = pieces.iter().filter(|piece| start(piece) == earliest).map(|&(_, span)| span);
    let bucket = BUCKETS.into_iter().find(|bucket| pieces.iter().all(|piece| start(piece) % bucket == 0));
    spans.chain(bucket).max()
}
