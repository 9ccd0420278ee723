//! Naming a device, and listing those that are there.

use std::fmt;

use serde::Serialize;

use super::driver::{self, Card};
use super::gpu::Gpu;
use crate::{Error, Result, decode, parallel};

const VARIABLE: &str = "GRIBZARR_DEVICE";

/// Where fields are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    /// On the thread pool.
    Cpu,
    /// On the GPU of this number, or else on the one that is current for the calling thread.
    Cuda(Option<usize>),
}

impl Device {
    /// From `cpu`, `cuda` or `cuda:N`.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        Self::named(name, "device")
    }

    /// What `GRIBZARR_DEVICE` names, if it is set.
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let name = std::env::var_os(VARIABLE).unwrap_or_default();
        let name = name.to_string_lossy();
        (!name.trim().is_empty()).then(|| Self::named(&name, VARIABLE)).transpose()
    }

    fn named(name: &str, setting: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let (kind, number) =
            lower.split_once(':').map_or((&*lower, None), |(kind, number)| (kind, Some(number)));
        match (kind.trim(), number.map(|number| number.trim().parse()).transpose()) {
            ("cpu", Ok(None | Some(0))) => Ok(Self::Cpu),
            ("cuda" | "gpu", Ok(ordinal)) => Ok(Self::Cuda(ordinal)),
            _ => {
                Err(Error::usage(format!("{setting} must be \"cpu\", \"cuda\" or \"cuda:N\", not {name:?}")))
            }
        }
    }

    /// The number of its GPU, once that is known to be usable; `None` for the CPU.
    pub(crate) fn ordinal(self) -> Result<Option<usize>> {
        let Self::Cuda(ordinal) = self else { return Ok(None) };
        let ordinal = ordinal.map_or_else(driver::current_device, Ok)?;
        Card::new(ordinal)?.check()?;
        Ok(Some(ordinal))
    }
}

/// What `gribzarr info --devices` reports.
#[derive(Debug, Serialize)]
pub(crate) struct Devices {
    devices: Vec<Listed>,
}

#[derive(Debug, Serialize)]
struct Listed {
    device: String,
    usable: bool,
    /// What it is, or why it cannot be used.
    detail: String,
}

impl Listed {
    fn new(device: String, detail: Result<String>) -> Self {
        Self { device, usable: detail.is_ok(), detail: detail.unwrap_or_else(|error| error.to_string()) }
    }
}

impl Devices {
    /// Tries the CPU and each GPU, as far as loading the kernels.
    pub(crate) fn find() -> Self {
        let cpu = || Ok(format!("{} threads, {}", parallel::threads()?, decode::instruction_set()?));
        let gpu = |ordinal| {
            let Card { name, memory, capability: (major, minor), .. } = &Gpu::get(ordinal)?.card;
            Ok(format!("{name}, {} MiB, compute capability {major}.{minor}", memory >> 20))
        };
        let mut devices = vec![Listed::new("cpu".into(), cpu())];
        match driver::device_count() {
            Ok(count) => {
                devices
                    .extend((0..count).map(|ordinal| Listed::new(format!("cuda:{ordinal}"), gpu(ordinal))));
            }
            Err(error) => devices.push(Listed::new("cuda".into(), Err(error))),
        }
        Self { devices }
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.devices.iter().try_for_each(|Listed { device, usable, detail }| {
            writeln!(f, "{device:<8}{:<10}{detail}", if *usable { "usable" } else { "unusable" })
        })
    }
}
