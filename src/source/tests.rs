//! Fetched pieces, locations, folders and compression.

use std::io::Write;

use super::*;
use crate::message::FetchedBytes;

#[test]
fn pieces_hold_every_fetched_range_as_one_run() {
    let mut random = fastrand::Rng::with_seed(3);
    let bytes: Bytes = (0..2000).map(|_| random.u8(..)).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    std::fs::write(&path, &bytes).unwrap();
    for source in [in_memory("file", bytes.clone()), local::open(path.to_str().unwrap()).unwrap()] {
        let mut pieces = Pieces::default();
        for _ in 0..200 {
            pieces.clear();
            let ranges: Vec<_> = (0..12).map(|_| span(random.u64(..1800), random.usize(..200))).collect();
            ranges.chunks(3).for_each(|ranges| pieces.fetch(&*source, ranges, random.u64(..50)).unwrap());
            for range in ranges {
                assert_eq!(
                    pieces.range(range.clone()),
                    Some(&bytes[range.start as usize..range.end as usize])
                );
            }
        }
        let past_the_end = pieces.fetch(&*source, &[0..1, 10..u64::MAX], 0);
        assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::SourceChanged);
    }
}

#[test]
fn locations_are_relative_where_they_can_move_together() {
    for (base, location, stored) in [
        ("/data/gfs.gribzarr", "/data/gfs/a.grib", "../gfs/a.grib"),
        ("/data/gfs.gribzarr", "/data", ".."),
        ("/home/gfs.gribzarr", "/data/a.grib", "/data/a.grib"),
        ("C:/data/x", "C:/data/a.grib", "../a.grib"),
        ("C:/data/x", "D:/data/a.grib", "D:/data/a.grib"),
        ("//host/share/data/x", "//host/share/data/a.grib", "../a.grib"),
        ("//host/share/data/x", "//host/other/data/a.grib", "//host/other/data/a.grib"),
        ("s3://bucket/indexes/x", "s3://bucket/a.grib", "../../a.grib"),
        ("s3://bucket/x", "s3://bucket-2/a.grib", "s3://bucket-2/a.grib"),
        ("https://host/a/x/", "https://host/a/b?file=c/d", "../b?file=c/d"),
        ("/data/x", "https://host/data/a.grib", "https://host/data/a.grib"),
    ] {
        assert_eq!((relative_to(base, location), resolve(base, stored)), (stored.into(), location.into()));
    }
    assert_eq!(resolve("s3://bucket/x", "../../../other/a"), "s3://bucket/other/a");
}

#[test]
fn only_one_of_many_writers_replaces_a_version() {
    let root = tempfile::tempdir().unwrap();
    let storage = Storage::new(&std::collections::BTreeMap::new(), &[]).unwrap();
    for folder in [folder_in_memory(), storage.folder(root.path().join("a/b").to_str().unwrap()).unwrap()] {
        assert!(folder.get("root").unwrap().is_none() && folder.list().unwrap().is_empty());
        folder.put(&[("part".into(), "part".into())]).unwrap();
        assert!(folder.replace("root", "first".into(), None).unwrap());
        assert!(!folder.replace("root", "again".into(), None).unwrap());
        let (_, version) = folder.get("root").unwrap().unwrap();
        let replace = |writer: u8| folder.replace("root", vec![writer].into(), Some(&version)).unwrap();
        let winners: Vec<u8> = std::thread::scope(|scope| {
            let writers: Vec<_> =
                (0..8).map(|writer| scope.spawn(move || replace(writer).then_some(writer))).collect();
            writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect()
        });
        assert_eq!(folder.get("root").unwrap().unwrap().0, winners);
        assert_eq!(folder.open("part", 4).unwrap().read(&[1..3, 0..1]).unwrap(), ["ar", "p"]);
        folder.delete("root").and_then(|()| folder.delete("root")).unwrap();
        assert_eq!(folder.list().unwrap().into_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["part"]);
    }
    let escape = storage.folder(root.path().to_str().unwrap()).unwrap().get("../secret");
    assert_eq!(escape.unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn a_file_cut_while_open_is_an_error() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&[1; 100]).unwrap();
    let source = local::open(file.path().to_str().unwrap()).unwrap();
    file.as_file().set_len(10).unwrap();
    assert_eq!(source.read_into(50, &mut [0; 10]).unwrap_err().kind(), ErrorKind::SourceChanged);
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn inflating_stops_at_the_limit_and_at_what_is_not_grib() {
    let inflate = |plain: &[u8]| {
        Encoding::from(Method::Gzip).inflate_all(&*in_memory("file", gzip(plain).into()), 2 << 20)
    };
    assert_eq!(inflate(&b"GRIB".repeat(1 << 20)).err().map(|error| error.kind()), Some(ErrorKind::Limit));
    assert_eq!(inflate(&b"text".repeat(1 << 20)).unwrap().size(), MAX_PREAMBLE_BYTES);
}

#[test]
fn a_member_with_a_wrong_checksum_is_left_out() {
    let mut file = [gzip(b"GRIB first"), gzip(b"GRIB second")].concat();
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    let inflated = Encoding::from(Method::Gzip).inflate_all(&*in_memory("file", file.into()), 100).unwrap();
    assert_eq!((&inflated.bytes[..], inflated.flaw.is_some()), (&b"GRIB first"[..], true));
}

#[test]
fn a_compressed_tar_is_inflated_past_other_files_up_to_the_limit() {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(3 << 20);
    tar.append_data(&mut header, "manual.pdf", &vec![0; 3 << 20][..]).unwrap();
    let compressed = zstd::encode_all(&tar.into_inner().unwrap()[..], 1).unwrap();
    let outcome = Encoding::from(Method::Zstd).inflate_all(&*in_memory("file", compressed.into()), 2 << 20);
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Limit));
}

#[test]
fn any_stored_list_of_inner_files_is_safe() {
    let mut random = fastrand::Rng::with_seed(4);
    let source = in_memory("container", gzip(&gzip(b"GRIB")).into());
    let offsets = [0, 1, 24, source.size(), INNER_STRIDE, 2 * INNER_STRIDE, u64::MAX];
    let mut offset = || random.choice(offsets).unwrap();
    let reads = (0..3000).filter(|_| {
        let files = [(); 2].map(|()| CompressedFile {
            name: "inner".into(),
            offset: offset(),
            stored: offset()..offset(),
            encoding: Method::Gzip.into(),
            is_chunk: false,
        });
        let (code, text) = Compression::Inner(files.into()).to_stored();
        let plain = Compression::from_stored(code, &text).unwrap().inflate(Arc::clone(&source)).unwrap();
        plain.read_into(offset(), &mut [0; 4]).is_ok()
    });
    assert!((1..3000).contains(&reads.count()));
}

#[test]
fn concurrent_readers_share_one_inflated_copy() {
    let source = in_memory("shared", gzip(&b"GRIB".repeat(100_000)).into());
    let inflate = || Compression::Whole(Method::Gzip).inflate(Arc::clone(&source)).unwrap();
    let copies = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(inflate)).map(|reader| reader.join().unwrap())
    });
    assert!(copies.iter().all(|copy| Arc::ptr_eq(copy, &copies[0])));
}
