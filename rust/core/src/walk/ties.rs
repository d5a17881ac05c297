//! Orders the items of a map or set that differ only in which variables they mention.

use super::{Bindings, FreeLists, Name, Scopes};
use crate::schema::Site;
use crate::store::{Cell, Id, Store, Tag, flag};
use crate::{Error, Form, Result};

/// Sorts after every real name.
const UNKNOWN: Name = Name::Identity(u64::MAX);

/// The children of an unordered cell, with tied items sorted by what their variables refer to.
pub(super) fn settle_ties(
    store: &Store,
    cell: Cell<'_>,
    (bindings, scopes, lists): (&Bindings, &mut Scopes, &mut FreeLists),
    map_free_vars: bool,
) -> Result<Vec<Id>> {
    let form = store.schema_of(cell).form;
    let items: Vec<(&[Id], &u32)> =
        cell.children().chunks(form.stride()).zip(store.tail(cell)).collect();
    let mut children = Vec::with_capacity(cell.len as usize);
    for tied in items.chunk_by(|_, (_, word)| *word & 1 == 1) {
        if let [(item, _)] = tied {
            children.extend_from_slice(item);
            continue;
        }
        let mut keyed = Vec::with_capacity(tied.len());
        for &(item, _) in tied {
            let mut names = Vec::new();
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
            keyed.push((names, item));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        let unsettled =
            |pair: &[(Vec<Name>, &[Id])]| pair[0].0 == pair[1].0 && pair[0].0.contains(&UNKNOWN);
        if form == Form::Set && keyed.windows(2).any(unsettled) {
            return Err(Error::UnorderedSet);
        }
        children.extend(keyed.iter().flat_map(|(_, item)| *item));
    }
    Ok(children)
}
