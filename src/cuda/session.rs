//! One call's fields on their way through the lanes.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::buffer::Place;
use super::gpu::{Gpu, lock};
use super::input::TaskInput;
use super::lane::{Claim, Lane, Outcome, ResultAddress};
use crate::decode::Sample;
use crate::{Result, parallel};

/// Values that the CPU has decoded go up this many at a time, and absent ones are filled so.
const UPLOAD_PIECE: usize = 1 << 18;
const FILL_PIECE: usize = 1 << 24;

pub(super) struct Session<'a, T> {
    gpu: &'static Gpu,
    outcome: Arc<Mutex<Outcome>>,
    /// Whether results come back to the host.
    downloads: bool,
    /// Invariant, so that no place which ends before the session can be given to it.
    places: std::marker::PhantomData<fn(Place<'a, T>) -> Place<'a, T>>,
}

impl<'a, T: Sample> Session<'a, T> {
    /// Runs the tasks that `work` adds, and returns the fields that are in doubt.
    ///
    /// However it ends, the device has finished with their places.
    pub(super) fn run(
        gpu: &'static Gpu,
        downloads: bool,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let session = Self { gpu, outcome: Arc::default(), downloads, places: std::marker::PhantomData };
        let outcome = Arc::clone(&session.outcome);
        work(&session)?;
        drop(session);
        let Outcome { doubted, failure } = std::mem::take(&mut *lock(&outcome));
        failure.map_or(Ok(doubted), Err)
    }

    /// Has the kernels fill `place`, which is as long as the task's output.
    pub(super) fn add(&self, field: usize, input: &TaskInput<'_>, place: Place<'a, T>) -> Result<()> {
        assert_eq!(input.task.output_bytes(), place.len() * size_of::<T>(), "a task fills its place");
        if let Some(failure) = &lock(&self.outcome).failure {
            return Err(failure.clone());
        }
        let destination = match place {
            Place::Host(out) => ResultAddress::Host(out.as_mut_ptr().expose_provenance()),
            Place::Device { address, .. } => ResultAddress::Device(address),
        };
        let claim = Claim { outcome: Arc::clone(&self.outcome), field, destination };
        #[allow(unsafe_code, reason = "the device writes the place later")]
        // SAFETY: the place has the room and is ours for `'a`. `run` drops the session before that
        // ends, which completes every lane that serves it.
        self.gpu.with_lane((input, destination), |lane| unsafe { lane.add(input, claim) })
    }

    /// Has `decode` fill `place` on the CPU, through `buffer` if the place is on the device.
    pub(super) fn add_decoded(
        &self,
        place: Place<'a, T>,
        buffer: &mut Vec<T>,
        decode: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        if let Place::Host(out) = place {
            return decode(out);
        }
        buffer.try_reserve_exact(place.len().saturating_sub(buffer.len())).map_err(|_| {
            crate::Error::limit(format!(
                "{} values do not fit in host memory; read less at a time",
                place.len()
            ))
        })?;
        buffer.resize(place.len(), T::NAN);
        decode(buffer)?;
        let mut pieces = buffer.chunks(UPLOAD_PIECE).zip(place.parts(UPLOAD_PIECE));
        pieces.try_for_each(|(values, place)| self.add(0, &TaskInput::decoded(values), place))
    }

    /// Fills `place` with NaN.
    pub(super) fn add_absent(&self, place: Place<'a, T>) -> Result<()> {
        if let Place::Host(out) = place {
            out.fill(T::NAN);
            return Ok(());
        }
        place
            .parts(FILL_PIECE)
            .into_iter()
            .try_for_each(|place| self.add(0, &TaskInput::absent::<T>(place.len()), place))
    }
}

impl<T> Drop for Session<'_, T> {
    fn drop(&mut self) {
        let outcome = &self.outcome;
        // All start before any is waited for.
        let mut busy = Vec::new();
        for cell in &self.gpu.lanes {
            let mut lane = lock(cell);
            if let Some(lane) = lane.as_mut().filter(|lane| lane.serves(outcome) || lane.is_oversized()) {
                lane.submit();
                busy.push(cell);
            }
        }
        let complete = |cell: &&Mutex<Option<Lane>>| {
            let mut lane = lock(cell);
            lane.iter_mut().filter(|lane| lane.serves(outcome)).for_each(Lane::complete);
            lane.take_if(|lane| lane.is_idle() && lane.is_oversized());
        };
        // One thread copies results out more slowly than the device sends them.
        let shared = || {
            busy.par_iter().for_each(complete);
            Ok(())
        };
        if !(self.downloads && busy.len() > 1 && parallel::install(shared).is_ok()) {
            busy.iter().for_each(complete);
        }
    }
}
