//! The lock by which the writers of an index take turns. The system releases it however a writer ends.

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Error, Result, parallel};

/// A writer polls for the lock, since a blocking wait could not be stopped by Ctrl-C.
const POLL: Duration = Duration::from_millis(2);

thread_local! {
    /// The lock that this thread holds, and the process in which it took it.
    static HELD: RefCell<Option<(u32, PathBuf)>> = const { RefCell::new(None) };
}

/// A held lock.
pub(super) struct WriterLock {
    /// Before `file`, so that it is dropped while the descriptor is still ours.
    #[cfg(unix)]
    _kept_from_children: Option<fork::Registration>,
    file: File,
}

impl WriterLock {
    /// Waits for the lock on the file at `path`. Gives `None` if this thread has it already.
    pub(super) fn take(path: &Path) -> Result<Option<Self>> {
        let holder = Some((std::process::id(), path.to_owned()));
        if HELD.with_borrow(|held| *held == holder) {
            return Ok(None);
        }
        let failure = |error: io::Error| Error::io("lock the index", error).in_file(path.display());
        // Windows cannot lock a file that is open only for appending.
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map_err(failure)?;
        let lock = Self {
            #[cfg(unix)]
            _kept_from_children: fork::Registration::of(&file),
            file,
        };
        loop {
            match lock.file.try_lock() {
                Err(TryLockError::WouldBlock) => parallel::check_stop()?,
                // Some cluster file systems are mounted without locks.
                Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::Unsupported => {
                    return Err(failure(error));
                }
                _ => break,
            }
            std::thread::sleep(POLL);
        }
        HELD.set(holder);
        Ok(Some(lock))
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        HELD.set(None);
        self.file.unlock().ok();
    }
}

/// A forked child shares its parent's open files, and their locks with them. If the parent were
/// killed, the child would hold the lock for as long as it lived. So it gives up its share at once.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library has no handler for a fork")]
mod fork {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

    const UNUSED: i32 = -1;
    /// The descriptors of open lock files: one for each thread that is publishing.
    static DESCRIPTORS: [AtomicI32; 64] = [const { AtomicI32::new(UNUSED) }; 64];
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);

    /// One entry of `DESCRIPTORS`. It must be dropped before its file.
    pub(super) struct Registration(&'static AtomicI32);

    impl Registration {
        pub(super) fn of(file: &File) -> Option<Self> {
            if !HAS_HANDLER.swap(true, SeqCst) {
                // SAFETY: the handler uses only atomics and calls that are safe straight after a fork.
                unsafe { libc::pthread_atfork(None, None, Some(give_up_locks)) };
            }
            let take =
                |entry: &&AtomicI32| entry.compare_exchange(UNUSED, file.as_raw_fd(), SeqCst, SeqCst).is_ok();
            DESCRIPTORS.iter().find(take).map(Self)
        }
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            self.0.store(UNUSED, SeqCst);
        }
    }

    extern "C" fn give_up_locks() {
        for descriptor in
            DESCRIPTORS.iter().map(|entry| entry.swap(UNUSED, SeqCst)).filter(|&it| it != UNUSED)
        {
            // SAFETY: a registered descriptor belongs to a `WriterLock`, which only locks it. It is pointed
            // elsewhere and not closed, so the `File` that owns it stays valid.
            unsafe {
                let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
                libc::dup2(null, descriptor);
                libc::close(null);
            }
        }
    }
}
