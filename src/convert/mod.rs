//! Writing a collection as an ordinary Zarr v3 store, within a memory budget and resumably.

mod chunking;
mod contents;
mod schedule;
mod settings;
mod slab;
mod sources;
mod store;
mod target;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use schedule::Schedule;
use serde::Serialize;
pub(crate) use settings::{ChunkCompression, ConvertSettings, Lengths, Memory, Preset};
use slab::{Scratch, SlabJob};
use sources::Sources;
use store::{Claim, OutputFile, OutputStore};
use target::{Inputs, Target};

use crate::dataset::{DataType, Variable, unravel};
use crate::decode::Sample;
use crate::parallel::{self, Monitor, Workers};
use crate::read::{Picks, Reader};
use crate::{Error, Result, output, source};

const STAGE: &str = "Converting";

/// What a conversion did.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ConvertReport {
    /// Whether the output already held all of this conversion, so that nothing was written.
    pub was_complete: bool,
    /// The chunks or shards that this run converted, those of coordinates included.
    pub written: u64,
    /// Those that an earlier run had finished.
    pub kept: u64,
    /// The size of both together.
    pub bytes: u64,
    /// How each data variable is laid out.
    pub variables: Vec<Converted>,
}

/// How one converted variable is cut up.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Converted {
    /// Its name.
    pub name: String,
    /// The names of its dimensions.
    pub dimensions: Vec<String>,
    /// Their lengths.
    pub shape: Vec<usize>,
    /// The shape of a chunk.
    pub chunks: Vec<usize>,
    /// The shape of a shard, if it has them.
    pub shards: Option<Vec<usize>>,
}

/// Writes the collection to the folder `output`, or finishes an interrupted run of the same conversion.
///
/// The folder has no Zarr metadata until every chunk is written. One that holds anything but an earlier
/// conversion is refused.
pub(crate) fn convert(
    reader: &Reader,
    output: &Path,
    settings: &ConvertSettings,
    monitor: &dyn Monitor,
) -> Result<ConvertReport> {
    if output.to_str().is_some_and(|text| text.is_empty() || source::is_remote(text)) {
        return Err(Error::usage("the output must be a local folder, such as out.zarr"));
    }
    reader.index().output_path(output).map_err(|error| error.in_file(output.display()))?;
    let (targets, inputs) = plan(reader, settings, monitor)?;
    let readers = readers(reader)?;
    let threads = if let Workers::Waiting(count) = readers { count } else { parallel::threads()? };
    let variables = targets.iter().filter_map(|target| Some((target, target.array.variable()?)));
    let variables =
        variables.map(|(target, variable)| Ok((target, variable, target.schedule(threads, settings)?)));
    let mut variables = variables.collect::<Result<Vec<_>>>()?;
    let report = ConvertReport {
        variables: variables.iter().map(|(target, ..)| describe(target)).collect(),
        ..ConvertReport::default()
    };

    let sources = Sources::examine(reader.index(), &inputs.files, monitor)?;
    let claim = Claim {
        root: output,
        plan: inputs.hasher.digest128(),
        sources: &sources,
        arrays: targets.iter().map(|target| target.array.name.as_str()).collect(),
        overwrite: settings.overwrite,
    };
    let Some(output) = claim.open()? else { return Ok(ConvertReport { was_complete: true, ..report }) };
    let files = targets.iter().map(|target| target.files() as u64).sum();
    let pool = matches!(readers, Workers::Pool).then_some(threads);
    let [written, kept, bytes] = <[AtomicU64; 3]>::default();
    let run = Conversion { reader, sources, output, monitor, pool, files, written, kept, bytes };
    for target in targets.iter().filter(|target| target.array.variable().is_none()) {
        run.coordinate(target)?;
    }
    let kind =
        |(target, _, schedule): &Scheduled<'_>| (schedule.slabs, target.array.data_type == DataType::Float32);
    variables.sort_by_key(kind);
    for group in variables.chunk_by(|a, b| kind(a) == kind(b)) {
        match kind(&group[0]) {
            (at_once, true) => run.variables::<f32>(group, at_once)?,
            (at_once, false) => run.variables::<f64>(group, at_once)?,
        }
    }
    run.tick(STAGE, 0, 0)?;

    let mut group = reader.dataset().metadata();
    for target in &targets {
        group["consolidated_metadata"]["metadata"][&target.array.name] = target.metadata.clone();
    }
    let was_complete = run.output.is_comparing();
    run.output.finish(&group)?;
    if was_complete {
        return Ok(ConvertReport { was_complete, ..report });
    }
    Ok(ConvertReport {
        written: run.written.into_inner(),
        kept: run.kept.into_inner(),
        bytes: run.bytes.into_inner(),
        ..report
    })
}

/// Every output array, and all that decides their content.
fn plan(reader: &Reader, settings: &ConvertSettings, monitor: &dyn Monitor) -> Result<(Vec<Target>, Inputs)> {
    let dataset = reader.dataset();
    let mut inputs = Inputs::default();
    chunking::check_names(dataset, settings)?;
    inputs.hasher.update(format!("{} {:?}", env!("CARGO_PKG_VERSION"), dataset.view()).as_bytes());
    let (mut targets, mut files) = (Vec::new(), 0);
    for array in dataset.arrays() {
        monitor.tick("Planning", targets.len() as u64, dataset.arrays().len() as u64)?;
        output::check_folder_name(&array.name)?;
        let mut target = Target::new(reader, array, settings, &mut inputs)?;
        target.first_file = files;
        files += target.files();
        targets.push(target);
    }
    Ok((targets, inputs))
}

/// The workers that suit the collection's files.
fn readers(reader: &Reader) -> Result<Workers> {
    let index = reader.index();
    for part in 0..index.snapshot().parts.len() {
        if let waiting @ Workers::Waiting(_) = index.workers(index.files(part)?.iter().map(|file| &**file)) {
            return Ok(waiting);
        }
    }
    Ok(Workers::Pool)
}

fn describe(Target { array, chunking, .. }: &Target) -> Converted {
    Converted {
        name: array.name.clone(),
        dimensions: array.dimensions.clone(),
        shape: array.shape.clone(),
        chunks: chunking.chunk.clone(),
        shards: chunking.is_sharded().then(|| chunking.file.clone()),
    }
}

type Scheduled<'a> = (&'a Target, &'a Variable, Schedule);

/// A conversion that is under way.
struct Conversion<'a> {
    reader: &'a Reader,
    sources: Sources,
    output: OutputStore,
    monitor: &'a dyn Monitor,
    /// The size of the pool, unless reads wait on a network.
    pool: Option<usize>,
    files: u64,
    written: AtomicU64,
    kept: AtomicU64,
    bytes: AtomicU64,
}

/// Shows each stage of the work as files of the whole run.
impl Monitor for Conversion<'_> {
    fn tick(&self, _: &str, _: u64, _: u64) -> Result<()> {
        let stage = if self.output.is_comparing() { "Comparing" } else { STAGE };
        self.monitor.tick(stage, self.written.load(Relaxed) + self.kept.load(Relaxed), self.files)
    }
}

impl Conversion<'_> {
    fn workers(&self, count: usize) -> Workers {
        if self.pool == Some(count) { Workers::Pool } else { Workers::Waiting(count) }
    }

    /// Counts a file as done, if an earlier run finished it.
    fn keep(&self, file: &OutputFile) -> bool {
        let Some(size) = self.output.finished_size(file) else { return false };
        self.bytes.fetch_add(size, Relaxed);
        self.kept.fetch_add(1, Relaxed);
        true
    }

    /// Writes one file's elements with `threads`, or compares them with those of a finished conversion.
    fn store(&self, target: &Target, file: &OutputFile, elements: &[u8], threads: usize) -> Result<()> {
        // zarrs shares out a shard with rayon, and threads that wait on a network outnumber the cores, so
        // those go to the pool. Other work stays here, since an allocator keeps memory for each thread.
        let needs_pool = target.chunking.is_sharded() || self.pool.is_none();
        if self.output.is_comparing() {
            parallel::install(|| {
                self.output.compare(&file.key, |bytes| target.decodes_to(bytes, elements, threads))
            })?;
        } else {
            let encode = || target.encode(elements, threads);
            let bytes = if needs_pool { parallel::install(encode) } else { encode() }?;
            self.output.put(file, &bytes)?;
            self.bytes.fetch_add(bytes.len() as u64, Relaxed);
        }
        self.written.fetch_add(1, Relaxed);
        Ok(())
    }

    fn coordinate(&self, target: &Target) -> Result<()> {
        let array = &target.array;
        for at in 0..target.files() {
            let chunk = unravel(at, &array.chunk_counts());
            // A coordinate comes from the index alone.
            let version = self.sources.version_of([]);
            let file = OutputFile { number: target.first_file + at, key: array.chunk_key(&chunk), version };
            if !self.keep(&file) {
                // Every coordinate has eight-byte elements, and is cut along its first dimension only.
                let (picks, mut elements): (Picks, _) =
                    (array.chunk_picks(&chunk), vec![0_u64; chunking::volume(&array.chunks)]);
                let inside = &mut elements[..chunking::volume(&picks.shape())];
                self.reader.read(array, &picks, bytemuck::cast_slice_mut(inside), self)?;
                self.store(target, &file, bytemuck::cast_slice(&elements), 1)?;
            }
            self.tick(STAGE, 0, 0)?;
        }
        Ok(())
    }

    /// Converts variables' slabs in the order of their sources, which are then read, or inflated, once.
    fn variables<T: Sample>(&self, variables: &[Scheduled<'_>], at_once: usize) -> Result<()> {
        let mut slabs: Vec<_> =
            variables.iter().flat_map(|it| (0..it.0.slabs.len()).map(move |slab| (it, slab))).collect();
        slabs.sort_by_key(|((target, ..), slab)| target.slabs[*slab].origin);
        let jobs = slabs.into_iter().map(|((target, variable, schedule), slab)| SlabJob {
            run: self,
            target,
            variable,
            schedule,
            slab,
        });
        parallel::for_each(
            jobs,
            self.workers(at_once),
            (self, STAGE),
            |job, scratch: &mut Scratch<T>, stop| job.convert(scratch, stop),
        )
    }
}
