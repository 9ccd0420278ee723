//! `gribzarr info`.

use clap::Args;

use super::{Input, print};
use crate::Result;
use crate::report::Overview;

/// Show a collection's variables, axes, grids, missing fields and problems
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr info gfs.gribzarr
  gribzarr info era5/ --time-axis valid --json")]
pub(super) struct Info {
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Info {
    pub(super) fn run(&self) -> Result<()> {
        print(&Overview::of(&self.input.open()?)?, self.json)
    }
}
