//! Puts a map's entries in an order that equal maps share.
//!
//! The core's own maps will not do: TVM's keys are not structural, and the order in which the values
//! are read decides the variables' numbers.

use std::cell::RefCell;
use std::collections::BTreeMap;

use pyo3::exceptions::PyTypeError;
use smallvec::SmallVec;

use super::abi::{Any, index};
use super::item::{Item, KEY};
use super::plan::{KeyRule, Region};
use super::source::{Graph, Stop};

/// For each set of keys, where they stood in the first map that had them. TVM reports the first
/// difference in the left map's order, and any order will do that both sides share.
pub type StoredOrders = RefCell<BTreeMap<Vec<Rank>, Vec<usize>>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Scalar(i32, SmallVec<u8, 32>),
    Described(String),
    Numbered(usize),
    Identity(String, u64),
}

impl Graph<'_, '_> {
    #[inline]
    pub fn push_entries(
        &mut self,
        map: Any,
        region: Region,
        children: &mut Vec<Item>,
    ) -> Result<(), Stop> {
        // Each has its rank, its position and its turn.
        let mut entries = SmallVec::<_, 4>::new();
        // Ranking a key can run Python code, so the entries are taken first.
        // SAFETY: it is a live map.
        let pairs: SmallVec<[Any; 2], 4> = unsafe { map.entries() }.collect();
        for &value in pairs.iter().flatten().filter(|_| self.is_careful) {
            self.buffers.held.push(self.hold(value));
        }
        for (position, &[key, _]) in pairs.iter().enumerate() {
            entries.push((self.rank(key)?, position, position));
        }
        entries.sort_unstable();
        if let Some(orders) = self.reading.for_paths {
            let (keys, positions) = entries.iter().map(|(rank, at, _)| (rank.clone(), *at)).unzip();
            let mut orders = orders.borrow_mut();
            let turns = orders.entry(keys).or_insert(positions);
            entries.iter_mut().zip(turns).for_each(|(entry, turn)| entry.2 = *turn);
            entries.sort_unstable_by_key(|&(_, _, turn)| turn);
        }
        for (rank, position, _) in entries {
            let [key, value] = pairs[position];
            let is_by_value = matches!(rank, Rank::Scalar(..) | Rank::Described(_));
            let key = if is_by_value { key } else { Any::new(KEY, key.bits) };
            children.extend([Item::new(key, region), Item::new(value, region)]);
        }
        Ok(())
    }

    fn rank(&mut self, key: Any) -> Result<Rank, Stop> {
        // SAFETY: the key is alive.
        Ok(match unsafe { key.content() } {
            Some((index, bytes)) => Rank::Scalar(index, SmallVec::from(bytes)),
            None if key.is_object() => self.rank_object(key)?,
            None => Rank::Scalar(key.index, SmallVec::from(&key.bits.to_be_bytes())),
        })
    }

    fn rank_object(&mut self, key: Any) -> Result<Rank, Stop> {
        if key.index >= index::FIRST_DECLARED {
            let plan = self.plan(key)?;
            match plan.key_rule {
                KeyRule::Identity => {}
                KeyRule::Fields => return Ok(Rank::Described(self.description(key)?)),
                KeyRule::Unknown => {
                    return Err(PyTypeError::new_err(format!(
                        "cannot read a map whose key is a {}, as its __any_equal__ may check \
                         anything; use a plain value as the key",
                        plan.type_key
                    ))
                    .into());
                }
            }
        }
        Ok(match self.number_of(key) {
            Some(number) => Rank::Numbered(number),
            None => Rank::Identity(self.description(key)?, key.bits),
        })
    }

    /// The number of a variable or dag node that has been met.
    pub fn number_of(&mut self, object: Any) -> Option<usize> {
        let buffers = &mut *self.buffers;
        let unindexed =
            (buffers.numbers.len()..buffers.numbered.len()).map(|at| (buffers.numbered[at], at));
        buffers.numbers.extend(unindexed);
        buffers.numbers.get(&object.bits).copied()
    }
}
