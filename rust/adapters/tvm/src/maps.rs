//! Puts a map's entries in an order that equal maps share.
//!
//! The core's own maps will not do: TVM's keys are not structural, and the order in which the values
//! are read decides the variables' numbers.

use pyo3::exceptions::PyTypeError;
use smallvec::SmallVec;
use structhash::Error;

use super::abi::{Any, index};
use super::pending::{KEY, PendingValue};
use super::plan::{KeyRule, Kind, RecordPlan, Region};
use super::source::{Graph, Stop};

type Entries = SmallVec<[Any; 2], 4>;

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
        children: &mut Vec<PendingValue>,
    ) -> Result<(), Stop> {
        // SAFETY: it is a live map.
        children.try_reserve(2 * unsafe { map.entries() }.len()).map_err(Error::from)?;
        self.in_order(map, |rank, [key, value]| {
            let is_by_value = matches!(rank, Rank::Scalar(..) | Rank::Described(_));
            let key = if is_by_value { key } else { Any::new(KEY, key.bits) };
            children.extend([PendingValue::new(key, region), PendingValue::new(value, region)]);
        })
    }

    pub fn sorted_entries(&mut self, map: Any) -> Result<Entries, Stop> {
        let mut entries = Entries::new();
        self.in_order(map, |_, entry| entries.push(entry))?;
        Ok(entries)
    }

    /// A map's entries as they are stored. They stay alive, whatever then happens to the map.
    #[inline]
    pub fn entries(&mut self, map: Any) -> Entries {
        // SAFETY: it is a live map.
        let entries: Entries = unsafe { map.entries() }.collect();
        self.keep(entries.iter().flatten().copied());
        entries
    }

    #[inline]
    fn in_order(&mut self, map: Any, mut visit: impl FnMut(Rank, [Any; 2])) -> Result<(), Stop> {
        // Ranking a key can run Python code, so the entries are taken first.
        let (entries, mut ranks) = (self.entries(map), SmallVec::<_, 4>::new());
        for (position, &[key, _]) in entries.iter().enumerate() {
            ranks.push((self.rank(key)?, position));
        }
        ranks.sort_unstable();
        ranks.into_iter().for_each(|(rank, position)| visit(rank, entries[position]));
        Ok(())
    }

    fn rank(&mut self, key: Any) -> Result<Rank, Stop> {
        if let Some(rank) = self.rank_by_value(key)? {
            return Ok(rank);
        }
        if let Some(number) = self.number_of(key) {
            return Ok(Rank::Numbered(number));
        }
        if self.gets_number(key) {
            if !self.is_careful {
                return Err(Stop::Careless);
            }
            self.buffers.early_keys.add(key.bits);
        }
        Ok(Rank::Identity(self.description(key)?, key.bits))
    }

    /// What two keys share just when a map takes them for the same.
    pub fn lookup_key(&self, key: Any) -> Result<Rank, Stop> {
        Ok(self.rank_by_value(key)?.unwrap_or(Rank::Identity(String::new(), key.bits)))
    }

    /// `None` for a key that a map finds by its address.
    fn rank_by_value(&self, key: Any) -> Result<Option<Rank>, Stop> {
        // SAFETY: the key is alive.
        if let Some((index, bytes)) = unsafe { key.content() } {
            return Ok(Some(Rank::Scalar(index, SmallVec::from(bytes))));
        }
        if !key.is_object() {
            return Ok(Some(Rank::Scalar(key.index, SmallVec::from(&key.bits.to_be_bytes()))));
        }
        if key.index < index::FIRST_DECLARED {
            return Ok(None);
        }
        let plan = self.plan(key)?;
        match plan.key_rule {
            KeyRule::Identity => Ok(None),
            KeyRule::Fields => Ok(Some(Rank::Described(self.description(key)?))),
            KeyRule::Unknown => Err(PyTypeError::new_err(format!(
                "cannot read a map whose key is a {}, as its __any_equal__ may check anything; \
                 use a plain value as the key",
                plan.type_key
            ))
            .into()),
        }
    }

    /// Whether a value, whose plan has been made if it has one, is a variable or dag node.
    pub fn gets_number(&self, value: Any) -> bool {
        RecordPlan::known(self.py, value)
            .is_some_and(|plan| matches!(plan.kind, Kind::Var | Kind::Dag))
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
