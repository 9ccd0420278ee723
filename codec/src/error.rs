//! The one error type, which names the file and offset where it can.

use std::fmt;
use std::sync::Arc;

/// A result whose error is [`Error`].
///
/// ```
/// fn count(bytes: &[u8]) -> gribzarr_codec::Result<usize> {
///     Ok(gribzarr_codec::Record::first(bytes)?.values::<f32>()?.len())
/// }
/// assert!(count(b"no GRIB").is_err());
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller can act on.
///
/// ```
/// let error = gribzarr_codec::Record::first(b"no GRIB").err().unwrap();
/// assert_eq!(error.kind(), gribzarr_codec::ErrorKind::Damaged);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or option makes no sense.
    Usage,
    /// A source does not exist, or holds no GRIB.
    NotFound,
    /// The operating system or a server failed a read or write.
    Io,
    /// GRIB bytes contradict the standard or themselves.
    Damaged,
    /// Valid GRIB that gribzarr cannot decode.
    Unsupported,
    /// Input is past a stated limit.
    Limit,
    /// A source has gone or changed since it was indexed.
    SourceChanged,
    /// An index is damaged, too new, or not an index.
    Index,
    /// An index asked for something that the user has not allowed.
    Denied,
    /// CUDA is unavailable or failed.
    Device,
    /// The user stopped the work.
    Interrupted,
}

/// A failure, with the file and byte offset that caused it where they are known.
///
/// ```
/// use std::error::Error as _;
///
/// let full = std::io::Error::from(std::io::ErrorKind::StorageFull);
/// let error = gribzarr_codec::Error::io("write the index", full).in_file("gfs.gribzarr");
/// assert_eq!(error.file(), Some("gfs.gribzarr"));
/// assert!(error.source().is_some_and(|source| source.is::<std::io::Error>()));
/// ```
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    file: Option<String>,
    offset: Option<u64>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error whose `cause` says what is wrong and, where there is a remedy, what to do.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, cause: cause.into(), file: None, offset: None, source: None }))
    }

    /// An [`ErrorKind::Usage`] error.
    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    /// An [`ErrorKind::Damaged`] error.
    pub fn damaged(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, cause)
    }

    /// An [`ErrorKind::Unsupported`] error.
    pub fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, cause)
    }

    /// An [`ErrorKind::Limit`] error.
    pub fn limit(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, cause)
    }

    /// An [`ErrorKind::Io`] error that says what was attempted, as in "cannot `action`".
    pub fn io(action: &str, error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let error = error.into();
        Self::new(ErrorKind::Io, format!("cannot {action}: {error}")).caused_by(error)
    }

    /// Keeps the error that led to this one, as its `source()`. That error must hold no credentials.
    pub fn caused_by(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Names the file, unless a deeper layer has. The name must hold no credentials.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Names the byte offset, unless a deeper layer has.
    pub fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, without the file and offset.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The byte offset of the message at fault.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file(), self.offset()) {
            (Some(file), Some(offset)) => write!(f, "{file}, offset {offset}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(offset)) => write!(f, "offset {offset}: ")?,
            (None, None) => {}
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
