//! Shared state that survives a fork, as in a data loader's workers.
//!
//! A forked child has only the thread that forked. An ordinary lock that another thread held at that
//! moment stays locked in the child for ever. So state that outlives one call uses one of these:
//!
//! | Type | In the child | For |
//! |---|---|---|
//! | [`Lock`] | The parent's value | Data that is changed in short steps |
//! | [`Once`], [`Lazy`] | The parent's value, or none yet | Tables that are built on first use |
//! | [`PerProcess`] | A new value | Threads, connections, and locks that are held during I/O |

mod lock;
mod once;
mod per_process;

pub use lock::Lock;
pub use once::{Lazy, Once};
pub use per_process::PerProcess;
