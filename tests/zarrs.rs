//! The store and the codec, through zarrs, on messages written here from the standard's formula.

use std::path::Path;
use std::sync::Arc;

use gribzarr::zarr::Store;
use gribzarr::zarr::zarrs::array::{Array, ArrayBuilder, ArrayIndices, CodecOptions, data_type};
use gribzarr::zarr::zarrs::group::Group;
use gribzarr::zarr::zarrs::storage::byte_range::ByteRange;
use gribzarr::zarr::zarrs::storage::store::MemoryStore;
use gribzarr::zarr::zarrs::storage::{
    ListableStorageTraits, ReadableStorageTraits, StoreKey, StorePrefix, WritableStorageTraits,
};
use gribzarr::{FloatType, Options, zarr::GribCodec};

const ROWS: u32 = 5;
const COLUMNS: u32 = 8;
/// Step in hours and pressure in hPa. The fourth pair is absent.
const FIELDS: [(u32, u32); 3] = [(0, 850), (0, 500), (6, 850)];

/// `R + X * 2^E`, with the point's number as `X` and `E` at -1.
fn value((step, level): (u32, u32), point: u32) -> f32 {
    (1000 * step + level) as f32 + point as f32 / 2.0
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

fn section(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&words(&[body.len() as u32 + 5])[..], &[number], &body].concat()
}

/// Temperature on a one-degree grid, with templates 3.0, 4.0 and 5.0.
fn message(field @ (step, level): (u32, u32)) -> Vec<u8> {
    let (points, degree) = (words(&[ROWS * COLUMNS]), 1_000_000);
    let first = words(&[COLUMNS, ROWS, 0, u32::MAX, (ROWS - 1) * degree, 0]);
    let last = words(&[0, (COLUMNS - 1) * degree, degree, degree]);
    let surfaces = [&[100, 0][..], &words(&[100 * level]), &[255; 6]].concat();
    let sections = [
        section(1, &[&[0, 98, 0, 0, 4, 0, 1], &2024_u16.to_be_bytes(), &[1, 1, 0, 0, 0, 0, 1]]),
        section(3, &[&[0], &points, &[0, 0, 0, 0, 6], &[255; 15], &first, &[48], &last, &[0]]),
        section(4, &[&[0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1], &words(&[step]), &surfaces]),
        section(5, &[&points, &[0, 0], &value(field, 0).to_be_bytes(), &[0x80, 1, 0, 0, 8, 0]]),
        section(6, &[&[255]]),
        section(7, &[&(0..(ROWS * COLUMNS) as u8).collect::<Vec<_>>()]),
    ]
    .concat();
    [&b"GRIB\0\0\0\x02"[..], &(sections.len() as u64 + 20).to_be_bytes(), &sections, b"7777"].concat()
}

fn store(folder: &Path, options: &Options) -> Arc<Store> {
    let path = folder.join("t.grib2");
    std::fs::write(&path, FIELDS.map(message).concat()).unwrap();
    Arc::new(Store::open(&[path.to_str().unwrap()], options).unwrap())
}

#[test]
fn a_variable_reads_whole_with_nan_for_an_absent_field() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path(), &Options::default());
    let t = Array::open(Arc::clone(&store), "/t").unwrap();
    assert_eq!(t.shape(), [1, 2, 2, 5, 8]);
    let values: Vec<f32> = t.retrieve_array_subset(&t.subset_all()).unwrap();
    let expected: Vec<_> =
        FIELDS.iter().flat_map(|&field| (0..40).map(move |point| value(field, point))).collect();
    assert_eq!(values[..120], expected);
    assert!(values[120..].iter().all(|value| value.is_nan()));

    let latitude = Array::open(store, "/latitude").unwrap();
    assert_eq!(latitude.retrieve_chunk::<Vec<f64>>(&[0]).unwrap(), [4.0, 3.0, 2.0, 1.0, 0.0]);
}

#[test]
fn boxes_and_points_are_decoded_in_part() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = Options::default();
    options.view.dtype = Some(FloatType::Float64);
    let t = Array::open(store(folder.path(), &options), "/t").unwrap();
    let expected =
        |points: &[u32]| points.iter().map(|&at| f64::from(value((6, 850), at))).collect::<Vec<_>>();
    let cutout: Vec<f64> = t.retrieve_array_subset(&[0..1, 1..2, 0..2, 1..3, 6..8]).unwrap();
    assert_eq!(cutout[..4], expected(&[14, 15, 22, 23]));
    assert!(cutout[4..].iter().all(|value| value.is_nan()));

    let decoder = t.partial_decoder(&[0, 1, 0, 0, 0]).unwrap();
    assert!(decoder.supports_partial_decode());
    let points: Vec<ArrayIndices> =
        [[4, 7], [0, 1], [4, 7]].map(|[row, column]| vec![0, 0, 0, row, column]).into();
    let bytes = decoder.partial_decode(&points, &CodecOptions::default()).unwrap().into_fixed().unwrap();
    assert_eq!(*bytes, *bytemuck::cast_slice::<f64, u8>(&expected(&[39, 1, 39])));
    assert!(decoder.partial_decode(&[0..1, 0..1, 0..1, 4..6, 0..1], &CodecOptions::default()).is_err());
}

#[test]
fn the_store_lists_arrays_and_the_chunks_that_exist() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path(), &Options::default());
    let arrays = Group::open(Arc::clone(&store), "/").unwrap().child_arrays().unwrap();
    assert!(
        ["/t", "/step", "/longitude"].iter().all(|path| arrays.iter().any(|it| it.path().as_str() == *path))
    );

    let prefix = |text| StorePrefix::new(text).unwrap();
    let keys = store.list_prefix(&prefix("t/c/")).unwrap();
    let names: Vec<_> = keys.iter().map(StoreKey::as_str).collect();
    assert_eq!(names, ["t/c/0/0/0/0/0", "t/c/0/0/1/0/0", "t/c/0/1/0/0/0"]);
    assert_eq!(
        store.list_dir(&prefix("t/c/0/")).unwrap().prefixes(),
        &[prefix("t/c/0/0/"), prefix("t/c/0/1/")]
    );
    assert_eq!(store.size_prefix(&prefix("t/c/")).unwrap(), 3 * message(FIELDS[0]).len() as u64);
    assert_eq!(store.get_partial(&keys[0], ByteRange::Suffix(4)).unwrap().unwrap(), &b"7777"[..]);
    assert!(store.get_partial(&keys[0], ByteRange::Suffix(1 << 20)).is_err());
}

#[test]
fn a_source_that_has_gone_is_an_error_and_not_nan() {
    let folder = tempfile::tempdir().unwrap();
    let t = Array::open(store(folder.path(), &Options::default()), "/t").unwrap();
    std::fs::remove_file(folder.path().join("t.grib2")).unwrap();
    let error = t.retrieve_chunk::<Vec<f32>>(&[0; 5]).unwrap_err();
    assert!(error.to_string().contains("t.grib2"), "{error}");
}

#[test]
fn the_codec_reads_messages_in_any_store_and_checks_their_shape() {
    let store = Arc::new(MemoryStore::new());
    store.set(&StoreKey::new("c/0/0").unwrap(), message(FIELDS[1]).into()).unwrap();
    let open = |shape: [u64; 2]| {
        let mut builder = ArrayBuilder::new(shape.to_vec(), shape.to_vec(), data_type::float32(), f32::NAN);
        let array =
            builder.array_to_bytes_codec(Arc::new(GribCodec::default())).build(Arc::clone(&store), "/");
        array.unwrap().store_metadata().unwrap();
        Array::open(Arc::clone(&store), "/").unwrap()
    };
    assert_eq!(open([5, 8]).retrieve_chunk::<Vec<f32>>(&[0, 0]).unwrap()[39], value(FIELDS[1], 39));
    assert!(open([5, 8]).store_chunk(&[0, 0], vec![1_f32; 40]).is_err());
    let error = open([8, 5]).retrieve_chunk::<Vec<f32>>(&[0, 0]).unwrap_err();
    assert!(error.to_string().contains("does not fit"), "{error}");
}
