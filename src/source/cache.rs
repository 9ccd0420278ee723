//! The one cache: a map that forgets little-used entries past a total weight.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use quick_cache::{Equivalent, Weighter, unsync};

use super::{Lock, PerProcess};
use crate::{Result, parallel};

/// How often a thread that waits for another's load looks whether it should stop.
const STOP_INTERVAL: Duration = Duration::from_millis(50);

/// Values are cloned out, so large ones should be in an `Arc` or `Bytes`.
///
/// A new entry is always kept at first, however heavy it is. A forked child inherits the entries, so a cache
/// of connections belongs in a [`PerProcess`].
pub(crate) struct Cache<K, V> {
    entries: Lock<unsync::Cache<K, (V, u64), StoredWeight>>,
    /// A child must not wait for the loads of its parent's threads.
    loads: PerProcess<Loads<K>>,
}

#[derive(Clone)]
struct StoredWeight;

impl<K, V> Weighter<K, (V, u64)> for StoredWeight {
    fn weight(&self, _: &K, (_, weight): &(V, u64)) -> u64 {
        *weight
    }
}

/// The keys that are being loaded.
struct Loads<K> {
    keys: Mutex<HashSet<K>>,
    ended: Condvar,
}

impl<K> Default for Loads<K> {
    fn default() -> Self {
        Self { keys: Mutex::default(), ended: Condvar::new() }
    }
}

/// The right to load one key, which ends however the load does.
struct Load<'a, K: Eq + Hash> {
    loads: &'a Loads<K>,
    key: &'a K,
}

impl<K: Eq + Hash> Drop for Load<'_, K> {
    fn drop(&mut self) {
        self.loads.keys.lock().unwrap_or_else(PoisonError::into_inner).remove(self.key);
        self.loads.ended.notify_all();
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    /// `capacity` is in the units of the weights: bytes, or 1 for each entry.
    pub(crate) fn new(capacity: u64) -> Self {
        Self {
            entries: Lock::new(unsync::Cache::with_weighter(capacity, StoredWeight)),
            loads: PerProcess::new(),
        }
    }

    pub(crate) fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<V> {
        self.entries.with(|entries| entries.get(key).map(|(value, _)| value.clone()))
    }

    pub(crate) fn remove<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<V> {
        self.entries.with(|entries| entries.remove(key)).map(|(_, (value, _))| value)
    }

    /// The value at `key`, which is `value` unless there was one.
    pub(crate) fn get_or_insert(&self, key: K, value: V, weight: u64) -> V {
        self.entries.with(|entries| {
            if let Some((known, _)) = entries.get(&key) {
                return known.clone();
            }
            // The library never evicts an entry of no weight, and refuses one that nearly fills it.
            let weight = weight.min(entries.capacity() - entries.capacity().div_ceil(16)).max(1);
            entries.insert(key, (value.clone(), weight));
            value
        })
    }

    /// The value at `key`, or else the one that `load` gives, with its weight. Failures are not kept.
    ///
    /// Threads that want one key wait for a single load. So `load` may do I/O, but must not wait for the
    /// thread pool, whose threads may be among those that wait.
    pub(crate) fn get_or_load(&self, key: &K, load: impl FnOnce() -> Result<(V, u64)>) -> Result<V> {
        let _load = loop {
            if let Some(value) = self.get(key) {
                return Ok(value);
            }
            let loads = self.loads.get();
            let mut keys = loads.keys.lock().unwrap_or_else(PoisonError::into_inner);
            if keys.insert(key.clone()) {
                break Load { loads, key };
            }
            drop(loads.ended.wait_timeout(keys, STOP_INTERVAL));
            parallel::check_stop()?;
        };
        // Another thread's load may have ended since the last look.
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let (value, weight) = load()?;
        Ok(self.get_or_insert(key.clone(), value, weight))
    }

    /// Makes room for `more`, up to a capacity of `limit`.
    pub(crate) fn grow(&self, more: u64, limit: u64) {
        self.entries.with(|entries| entries.set_capacity(entries.capacity().saturating_add(more).min(limit)));
    }

    /// Drops every entry, and with them any files that they hold open.
    pub(crate) fn clear(&self) {
        drop(self.entries.with(|entries| entries.drain().collect::<Vec<_>>()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::Error;

    #[test]
    fn the_newest_entry_stays_and_the_rest_fit() {
        let cache = Cache::new(100);
        for key in 0..50 {
            cache.get_or_insert(key, (), if key % 10 == 0 { 1000 } else { 10 });
            assert!(cache.get(&key).is_some());
            assert!((0..50).filter_map(|key| cache.get(&key)).count() <= 10);
        }
    }

    #[test]
    fn threads_share_one_load_but_not_a_failure() {
        let cache = Cache::new(10);
        assert!(cache.get_or_load(&0, || Err(Error::usage("no"))).is_err());
        let loads = AtomicU32::new(0);
        let load = || {
            std::thread::sleep(Duration::from_millis(20));
            Ok((loads.fetch_add(1, Relaxed), 1))
        };
        let values = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| cache.get_or_load(&0, load)))
                .map(|it| it.join().unwrap().unwrap())
        });
        assert_eq!(values, [0; 4]);
    }
}
