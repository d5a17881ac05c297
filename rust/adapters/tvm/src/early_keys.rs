//! Decides for how long the reading of a shared object may be reused.
//!
//! Meeting a variable settles it, so an object reads the same each time that it is met. A map's key
//! is the exception: it settles nothing. An *early* key is a variable or dag node that has no number
//! yet, and it stands for its address only until it gets one. So a reading that holds an early key
//! is provisional, and is made again once any such key has been numbered.
//!
//! This needs a careful read, which remembers every object: reading a parent again must not number
//! an unshared variable twice.

use hashbrown::{HashMap, HashSet};

#[derive(Default)]
pub struct EarlyKeys {
    keys: HashSet<u64>,
    now: Clock,
    /// By address. An object that was opened before the first early key has none until it closes.
    memos: HashMap<u64, Memo>,
    aliases: u64,
}

#[derive(Clone, Copy, Default)]
struct Clock {
    /// How many early keys have been numbered.
    numbered: usize,
    /// How many early keys and provisional readings have been used.
    uses: usize,
}

struct Memo {
    /// What the reading is remembered under. A second one gets an odd number, which is no address.
    alias: u64,
    opened: Clock,
    is_provisional: bool,
}

impl EarlyKeys {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn add(&mut self, key: u64) {
        self.keys.insert(key);
        self.now.uses += 1;
    }

    #[inline(always)]
    pub fn note_numbered(&mut self, address: u64) {
        if !self.is_empty() && self.keys.contains(&address) {
            self.now.numbered += 1;
        }
    }

    /// What to look up, and to remember, for an object that is met now.
    #[cold]
    pub fn meet(&mut self, address: u64) -> u64 {
        let fresh = Memo { alias: address, opened: self.now, is_provisional: false };
        let Some(memo) = self.memos.get_mut(&address) else {
            self.memos.insert(address, fresh);
            return address;
        };
        if memo.is_provisional && memo.opened.numbered == self.now.numbered {
            self.now.uses += 1;
        } else if memo.is_provisional {
            self.aliases += 1;
            *memo = Memo { alias: 2 * self.aliases + 1, ..fresh };
        }
        memo.alias
    }

    /// Ends the reading of an object. TVM reads a variable or dag node only once, so that is final.
    #[cold]
    pub fn close(&mut self, address: u64, is_final: bool) {
        let first = Memo { alias: address, opened: Clock::default(), is_provisional: false };
        let memo = self.memos.entry(address).or_insert(first);
        if is_final {
            self.now.uses = memo.opened.uses;
        }
        memo.is_provisional = self.now.uses > memo.opened.uses;
    }
}
