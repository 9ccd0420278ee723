//! Shared state that survives a fork, as in a data loader's workers.
//!
//! A forked child has only the thread that forked. An ordinary lock that another thread held at that
//! moment stays locked in the child for ever. So state that outlives one call uses one of these:
//!
//! | Type | In the child | For |
//! |---|---|---|
//! | [`Lock`] | The parent's value | Data that is changed in short steps |
//! | [`Cache`] | The parent's entries | Whatever can be loaded again |
//! | [`PerProcess`] | A new value | Threads, connections, and locks that are held during I/O |

mod cache;
mod lock;
mod per_process;

pub(crate) use cache::Cache;
pub(crate) use lock::Lock;
pub(crate) use per_process::PerProcess;
