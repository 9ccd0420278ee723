use super::*;

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_file_appears_only_when_it_is_published() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("new/out");
    let draft = Draft::with_bytes(&target, b"first").unwrap();
    assert!(matches!(&names(parent_of(&target))[..], [only] if is_draft(only)));
    draft.publish_new().unwrap();

    drop(Draft::with_bytes(&target, b"abandoned").unwrap());
    let refusal = Draft::with_bytes(&target, b"second").unwrap().publish_new().unwrap_err();
    assert_eq!(refusal.kind(), io::ErrorKind::AlreadyExists);
    assert_eq!(fs::read(&target).unwrap(), b"first");

    Draft::with_bytes(&target, b"third").unwrap().publish().unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"third");
    assert_eq!(names(parent_of(&target)), ["out"]);
}

#[test]
fn a_folder_replaces_a_file_or_folder_whole() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("out");
    fs::write(&target, "").unwrap();
    for name in ["first", "second"] {
        let draft = Draft::folder(&target).unwrap();
        fs::write(draft.path().join(name), name).unwrap();
        draft.publish().unwrap();
        assert_eq!(names(&target), [name]);
        assert_eq!(names(folder.path()), ["out"]);
    }
}

#[test]
fn users_names_are_not_those_of_drafts() {
    for name in [".tmp", ".tmpAbc123", "gribzarr-draft-notes.tmp", "gribzarr-draft-my notes.tmp"] {
        assert!(!is_draft(name), "{name}");
    }
}
