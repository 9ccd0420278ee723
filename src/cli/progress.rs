//! A progress bar for long work.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::Result;
use crate::parallel::Monitor;

/// Quick work shows nothing.
const DELAY: Duration = Duration::from_millis(300);

/// Shows a bar on standard error if that is a terminal, and clears it when dropped.
pub(crate) struct Progress {
    start: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Progress {
    /// Starts the clock.
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), bar: OnceLock::new() }
    }
}

impl Monitor for Progress {
    fn tick(&self, stage: &str, done: u64, total: u64) -> Result<()> {
        if self.start.elapsed() > DELAY {
            let bar = self.bar.get_or_init(|| {
                let style =
                    ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
                ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            });
            if bar.message() != stage {
                bar.set_message(stage.to_owned());
                bar.reset_eta();
            }
            bar.set_length(total);
            bar.set_position(done);
        }
        Ok(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }
}
