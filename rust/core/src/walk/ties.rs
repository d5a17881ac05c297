//! Orders the items of a map or set that differ only in which variables they mention.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{Bindings, FreeLists, Name, Occurrence, Occurrences, Scopes};
use crate::schema::Site;
use crate::sorted::try_sort;
use crate::store::{Cell, Id, Place, Store, Tag, flag};
use crate::{Error, Form, Result};

/// Sorts after every real name.
const UNKNOWN: Name = Name::Identity(u64::MAX);

/// The most that settling takes at once for one child.
const BYTES_TO_SETTLE: usize = 96;

/// What an item is sorted by: the names of its variables in order, and then its tensors' content.
/// Tied items have one shape, so their parts correspond.
struct TieKey {
    parts: SmallVec<TieKeyPart, 2>,
    content: usize,
}

enum TieKeyPart {
    One(Name),
    /// A long list of variables, whose names are looked up only as far as a comparison needs.
    Many(Box<Occurrences>),
}

/// The slots of an unordered cell's children, with tied items sorted by what their variables refer to.
pub(super) fn settle_ties(
    store: &Store,
    cell: Cell<'_>,
    (bindings, scopes, lists): (&Bindings, &mut Scopes, &mut FreeLists),
    map_free_vars: bool,
) -> Result<SmallVec<usize, 8>> {
    store.require_room_for(cell.len as usize * BYTES_TO_SETTLE)?;
    let form = store.schema_of(cell).form;
    let slots_of = |index: usize| index * form.stride()..(index + 1) * form.stride();
    let places = store.tail(cell);
    let place = |index: usize| Place(places[index]);
    let items: SmallVec<usize, 8> = (0..cell.len as usize / form.stride()).collect();
    let mut slots = SmallVec::with_capacity(cell.len as usize);
    let mut namer = Namer { store, bindings, scopes, map_free_vars };
    for tied in items.chunk_by(|_, &next| place(next).is_tied()) {
        if let &[index] = tied {
            slots.extend(slots_of(index));
            continue;
        }
        let (mut keys, mut content) = (SmallVec::<TieKey, 4>::with_capacity(tied.len()), 0);
        for &index in tied {
            content += usize::from(!place(index).has_same_content());
            keys.push(TieKey {
                parts: namer.parts(&cell.children()[slots_of(index)], lists)?,
                content,
            });
        }
        let key = |at: u32| &keys[at as usize];
        let mut order: SmallVec<u32, 8> = (0..tied.len() as u32).collect();
        try_sort(&mut order, &mut |a, b| namer.compare(key(a), key(b)))?;
        for &[a, b] in order.array_windows().filter(|_| form == Form::Set) {
            if namer.compare(key(a), key(b))?.is_eq() && namer.has_unknown(key(a))? {
                return Err(Error::UnorderedSet);
            }
        }
        slots.extend(order.iter().flat_map(|&at| slots_of(tied[at as usize])));
    }
    Ok(slots)
}

struct Namer<'a> {
    store: &'a Store,
    bindings: &'a Bindings,
    scopes: &'a mut Scopes,
    map_free_vars: bool,
}

impl Namer<'_> {
    fn name(&mut self, id: Id, site: Site) -> Name {
        let who = self.store.cell(id).who();
        self.bindings.known_name(self.store, who, site, self.map_free_vars).unwrap_or_else(|| {
            // The variable will have a number when this cell is next met, so this order must not be
            // remembered.
            self.scopes.note_unrepeatable();
            UNKNOWN
        })
    }

    fn name_of(&mut self, occurrence: Occurrence) -> Name {
        self.name(occurrence.variable, occurrence.site())
    }

    fn parts(&mut self, item: &[Id], lists: &mut FreeLists) -> Result<SmallVec<TieKeyPart, 2>> {
        let (store, mut parts) = (self.store, SmallVec::new());
        for &id in item.iter().filter(|id| id.is_open()) {
            if id.tag() == Tag::Named {
                parts.push(TieKeyPart::One(self.name(id, Site::Use)));
                if !store.cell(id).who().is_dag() {
                    continue;
                }
            }
            // Definitions were numbered in stored order, so their names settle nothing.
            if store.cell(id).has(flag::CONTEXTUAL | flag::HAS_DEFINITION) {
                parts.push(TieKeyPart::One(UNKNOWN));
                continue;
            }
            store.check_memory()?;
            let free = lists.occurrences.of(store, id)?;
            if free.are_many(store) {
                parts.push(TieKeyPart::Many(Box::new(free)));
            } else {
                parts.extend(
                    free.list()?.into_iter().map(|free| TieKeyPart::One(self.name_of(free))),
                );
            }
        }
        Ok(parts)
    }

    #[inline]
    fn compare(&mut self, a: &TieKey, b: &TieKey) -> Result<Ordering> {
        for parts in a.parts.iter().zip(&b.parts) {
            let order = match parts {
                (TieKeyPart::One(a), TieKeyPart::One(b)) => a.cmp(b),
                (TieKeyPart::Many(a), TieKeyPart::Many(b)) => self.compare_many(a, b)?,
                _ => unreachable!("tied items have one shape"),
            };
            if order.is_ne() {
                return Ok(order);
            }
        }
        Ok(a.content.cmp(&b.content))
    }

    /// Compares two long lists without reading all of them. They mostly differ in their first
    /// entries, or else come from one subterm and share memory that can be skipped.
    fn compare_many(&mut self, a: &Occurrences, b: &Occurrences) -> Result<Ordering> {
        let mut difference =
            |(a, b)| Some(self.name_of(a).cmp(&self.name_of(b))).filter(|order| order.is_ne());
        if let Some(order) = a.first.zip(b.first).and_then(&mut difference) {
            return Ok(order);
        }
        let mut unlike = a.list_unlike(b)?.into_iter().zip(b.list_unlike(a)?);
        Ok(unlike.find_map(difference).unwrap_or(Ordering::Equal))
    }

    fn has_unknown(&mut self, key: &TieKey) -> Result<bool> {
        let mut has_unknown = false;
        for part in &key.parts {
            has_unknown |= match part {
                TieKeyPart::One(name) => *name == UNKNOWN,
                TieKeyPart::Many(free) => {
                    free.list()?.into_iter().any(|it| self.name_of(it) == UNKNOWN)
                }
            };
        }
        Ok(has_unknown)
    }
}
