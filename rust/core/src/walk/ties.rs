//! Orders the items of a map or set that differ only in which variables they mention.

use smallvec::SmallVec;

use super::{Bindings, FreeLists, Name, Scopes};
use crate::schema::Site;
use crate::store::{Cell, Id, Place, Store, Tag, flag};
use crate::{Error, Form, Result};

/// Sorts after every real name.
const UNKNOWN: Name = Name::Identity(u64::MAX);

/// The slots of an unordered cell's children, with tied items sorted by what their variables refer to.
pub(super) fn settle_ties(
    store: &Store,
    cell: Cell<'_>,
    (bindings, scopes, lists): (&Bindings, &mut Scopes, &mut FreeLists),
    map_free_vars: bool,
) -> Result<SmallVec<usize, 8>> {
    let form = store.schema_of(cell).form;
    let slots_of = |index: usize| index * form.stride()..(index + 1) * form.stride();
    let places = store.tail(cell);
    let place = |index: usize| Place(places[index]);
    let items: SmallVec<usize, 8> = (0..cell.len as usize / form.stride()).collect();
    let mut slots = SmallVec::with_capacity(cell.len as usize);
    for tied in items.chunk_by(|_, &next| place(next).is_tied()) {
        if let &[index] = tied {
            slots.extend(slots_of(index));
            continue;
        }
        let (mut keyed, mut content) = (SmallVec::<_, 4>::with_capacity(tied.len()), 0);
        for &index in tied {
            let item = &cell.children()[slots_of(index)];
            content += usize::from(!place(index).has_same_content());
            let mut names = SmallVec::<Name, 2>::new();
            for &id in item.iter().filter(|id| id.is_open()) {
                let mut name = |id: Id, site| {
                    let name =
                        bindings.known_name(store, store.cell(id).who(), site, map_free_vars);
                    if name.is_none() {
                        // It will have a number when this cell is next met.
                        scopes.note_unrepeatable();
                    }
                    names.push(name.unwrap_or(UNKNOWN));
                };
                if id.tag() == Tag::Named {
                    name(id, Site::Use);
                    if !store.cell(id).who().is_dag() {
                        continue;
                    }
                }
                // Definitions were numbered in stored order, so their names settle nothing.
                if store.cell(id).has(flag::CONTEXTUAL | flag::HAS_DEFINITION) {
                    names.push(UNKNOWN);
                } else {
                    lists.of(store, id)?.iter().for_each(|&(id, site)| name(id, site));
                }
            }
            keyed.push(((names, content), index));
        }
        keyed.sort_unstable();
        let mut neighbours = keyed.windows(2).map(|pair| (&pair[0].0, &pair[1].0));
        if form == Form::Set && neighbours.any(|(a, b)| a == b && a.0.contains(&UNKNOWN)) {
            return Err(Error::UnorderedSet);
        }
        slots.extend(keyed.iter().flat_map(|&(_, index)| slots_of(index)));
    }
    Ok(slots)
}
