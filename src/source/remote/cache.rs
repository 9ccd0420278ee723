//! A map that forgets its oldest entries past a total weight.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Mutex;

use crate::source::lock;

pub(super) struct Cache<K, V> {
    capacity: usize,
    contents: Mutex<Contents<K, V>>,
}

struct Contents<K, V> {
    values: HashMap<K, V>,
    /// Each insertion's key and weight, oldest first.
    order: VecDeque<(K, usize)>,
    weight: usize,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            contents: Mutex::new(Contents { values: HashMap::new(), order: VecDeque::new(), weight: 0 }),
        }
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        lock(&self.contents).values.get(key).cloned()
    }

    pub(super) fn take(&self, key: &K) -> Option<V> {
        lock(&self.contents).values.remove(key)
    }

    /// The value at `key`, which is `value` unless there was one.
    pub(super) fn keep(&self, key: K, value: V, weight: usize) -> V {
        let contents = &mut *lock(&self.contents);
        if let Some(known) = contents.values.get(&key) {
            return known.clone();
        }
        while contents.weight + weight > self.capacity
            && let Some((oldest, freed)) = contents.order.pop_front()
        {
            contents.values.remove(&oldest);
            contents.weight -= freed;
        }
        contents.weight += weight;
        contents.order.push_back((key.clone(), weight));
        contents.values.insert(key, value.clone());
        value
    }
}
