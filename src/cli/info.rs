//! `gribzarr info`.

use clap::Args;

use super::{Input, print, tell};
use crate::Result;
use crate::report::Overview;

/// Show a collection's variables, axes, grids, missing fields and problems
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr info gfs.gribzarr
  gribzarr info era5/ --time-axis valid --json
  gribzarr info --devices")]
#[command(mut_arg("sources", |sources| sources.required(false).required_unless_present("devices")))]
pub(super) struct Info {
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Show which CPU and GPUs can decode, instead
    #[arg(long, conflicts_with = "sources")]
    devices: bool,
    #[command(flatten)]
    input: Input,
}

impl Info {
    pub(super) fn run(&self) -> Result<()> {
        if self.devices {
            #[cfg(feature = "cuda")]
            return print(&crate::cuda::Devices::find(), self.json);
            #[cfg(not(feature = "cuda"))]
            return Err(crate::Error::usage(
                "this build decodes only on the CPU; build with the cuda feature",
            ));
        }
        let reader = self.input.open()?;
        reader.index().filter_warning()?.inspect(|warning| tell(format_args!("warning: {warning}")));
        print(&Overview::of(&reader)?, self.json)
    }
}
