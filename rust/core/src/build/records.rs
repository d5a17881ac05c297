//! Building the records that are more than their fields as given: those with roles, ignored fields
//! or an identity.

use super::{Identity, Ids, Summary};
use crate::hash::mix;
use crate::store::{HEADER_WORDS, Header, Id, Identities, Nesting, Store, Tag, Who, flag};
use crate::{Error, Kind, Result, SchemaId};

/// All of a record but its identity, ready to be written.
pub(super) struct Record<'a> {
    pub summary: Summary,
    pub compared: &'a [Id],
    /// Empty if they are all `None`.
    ignored: &'a [Id],
    /// Where the nesting, or else the tail, starts in the body.
    children_end: usize,
    /// What it defines, if it is a scope.
    definitions: Option<Vec<u32>>,
}

impl Record<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        let definitions = self.definitions.as_ref().map_or(0, |defined| 1 + defined.len());
        self.children_end + self.summary.nesting_words().len() + definitions
    }

    /// Returns the words after it. Leaves the word for its identity as it is.
    #[inline(always)]
    pub fn write<'w>(&self, body: &'w mut [u32]) -> &'w mut [u32] {
        let (children, mut rest) = body.split_at_mut(self.children_end);
        let (compared, others) = children.split_at_mut(self.compared.len());
        match (compared, self.compared) {
            ([word], [only]) => *word = only.0,
            (words, all) => words.copy_from_slice(bytemuck::cast_slice(all)),
        }
        let ignored = others.iter_mut().skip(usize::from(self.summary.tag == Tag::Named));
        for (index, word) in ignored.enumerate() {
            *word = self.ignored.get(index).unwrap_or(&Id::NONE).0;
        }
        let count = self.definitions.as_ref().map(|defined| defined.len() as u32);
        for word in self.summary.nesting_words().chain(count) {
            *rest.split_off_first_mut().expect("it was counted") = word;
        }
        if let Some(defined) = &self.definitions {
            rest.split_off_mut(..defined.len())
                .expect("they were counted")
                .copy_from_slice(defined);
        }
        rest
    }
}

impl Store {
    /// A record's fields in stored order, in `buffer` if they are not so already. If only the
    /// compared ones are given, it may end after those.
    #[inline(always)]
    pub(super) fn arrange<'a>(
        &self,
        id: SchemaId,
        fields: &'a [Id],
        buffer: &'a mut Ids,
    ) -> Result<&'a [Id]> {
        let schema = &self.schemas[id];
        let all = schema.slots.len();
        if fields.len() == all && !schema.is_stored_as_declared {
            buffer.extend(schema.stored_order.iter().map(|&index| fields[index]));
        } else if fields.len() == schema.pattern_lists.start && !schema.pattern_lists.is_empty() {
            buffer.extend_from_slice_copy(fields);
            buffer.resize(schema.compared, Id::NONE);
        } else if fields.len() == all || fields.len() == schema.pattern_lists.start {
            return Ok(fields);
        } else {
            let (name, given) = (&schema.declared.name, fields.len());
            return Err(Error::Schema(format!("{name} has {all} fields, but {given} were given")));
        }
        Ok(buffer)
    }

    #[inline]
    pub(super) fn write_record(
        &mut self,
        id: SchemaId,
        identity: Identity,
        fields: &[Id],
    ) -> Result<Id> {
        let mut buffer = Ids::new();
        let stored = self.arrange(id, fields, &mut buffer)?;
        if self.schemas[id].pattern_lists.is_empty() {
            self.write_arranged(id, identity, stored)
        } else {
            self.write_with_patterns(id, identity, &mut Ids::from(stored))
        }
    }

    pub(super) fn write_arranged(
        &mut self,
        id: SchemaId,
        identity: Identity,
        stored: &[Id],
    ) -> Result<Id> {
        let record = self.lay_out_record(id, stored)?;
        let Summary { mut header, tag, .. } = record.summary;
        let kind = self.schemas[id].declared.kind;
        let key = match identity {
            _ if kind == Kind::Tree => 0,
            Identity::Fresh => self.identities.fresh_key(),
            Identity::External(key) => Identities::external_key(key),
            Identity::Same(existing) => existing.key,
        };
        let is_singleton = kind == Kind::Singleton;
        if is_singleton {
            header.bits |= flag::SPECIAL;
            if id != SchemaId::SYMBOL {
                let hash = mix(header.blind_hash(), key) & self.hash_mask;
                header = Header::new(id, header.bits, header.len, hash);
            }
        }
        let (cell, body) =
            self.allocate(header, tag, record.len() + 2 * usize::from(is_singleton))?;
        if let [low, high] = record.write(body) {
            (*low, *high) = (key as u32, (key >> 32) as u32);
        }
        if tag == Tag::Named {
            let index = match identity {
                Identity::Same(existing) => self.identities.share(existing.index as usize, key),
                _ => self.identities.acquire(key, cell),
            };
            let who = Who::new(index, kind == Kind::Dag);
            self.pages.get_mut(cell.address())[HEADER_WORDS + header.len as usize] = who.0;
        }
        Ok(cell)
    }

    /// Checks a record and computes its header. The fields must have been through [`Store::arrange`].
    #[inline(always)]
    pub(super) fn lay_out_record<'a>(
        &mut self,
        id: SchemaId,
        stored: &'a [Id],
    ) -> Result<Record<'a>> {
        let (compared, ignored) = stored.split_at(self.schemas[id].compared);
        self.check_introducers(id, compared)?;
        let mut summary = self.summarize(id, compared)?;
        for &child in ignored.iter().filter(|child| !child.is_immediate()) {
            self.header_mut(child).gain_parent();
        }

        let schema = &self.schemas[id];
        let Summary { header, tag, nesting } = &mut summary;
        if !schema.steps.is_empty() {
            header.bits |= flag::SPECIAL;
            if schema.declared.scope {
                header.bits &= !flag::HAS_DEFINITION;
            }
            if schema.escaping.iter().any(|&slot| compared[slot].is_open()) {
                header.bits |= flag::HAS_DEFINITION;
            }
            if schema.binds && *tag == Tag::Open {
                header.bits |= flag::HAS_BINDER;
                *nesting = Nesting {
                    height: nesting.height + 1,
                    binders: nesting.binders.saturating_add(1),
                };
            }
        }
        if schema.declared.kind == Kind::Var && *tag == Tag::Open {
            *header = self.open_type_header(*header);
        }
        if schema.is_named {
            *tag = Tag::Named;
        }
        let children_end = compared.len() + usize::from(schema.is_named) + schema.ignored;
        let definitions = schema.declared.scope.then(|| self.collect_definitions(id, compared));
        Ok(Record { summary, compared, ignored, children_end, definitions })
    }

    /// An open type may lead back to its variable, so nothing in the header can depend on it.
    fn open_type_header(&self, header: Header) -> Header {
        let flags = flag::OPEN_TYPE | flag::CONTEXTUAL | flag::SIZE | header.bits & flag::SPECIAL;
        let hash = mix(self.schemas[header.schema()].seed, 0) & self.hash_mask;
        Header::new(header.schema(), flags, header.len, hash)
    }

    /// Puts the node that a filtered one was made from in its one ignored field.
    #[inline]
    pub(crate) fn keep_unfiltered(&mut self, copy: Id, source: Id) {
        self.retain(source);
        self.header_mut(source).gain_parent();
        let slot = self.cell(copy).len as usize + usize::from(copy.tag() == Tag::Named);
        self.pages.get_mut(copy.address())[HEADER_WORDS + slot] = source.0;
    }

    /// A variable whose type is still being read because it leads back to the variable.
    pub(crate) fn begin_cyclic_variable(&mut self, id: SchemaId, identity: Identity) -> Result<Id> {
        let schema = &self.schemas[id];
        if schema.declared.scope {
            let name = &schema.declared.name;
            return Err(Error::Schema(format!("{name} contains itself, so it cannot be a scope")));
        }
        let variable = self.write_record(id, identity, &vec![Id::NONE; schema.slots.len()])?;
        *self.header_mut(variable) = self.open_type_header(*self.cell(variable));
        self.cyclic.insert(variable);
        Ok(variable)
    }

    /// Gives such a variable its fields. Takes their references, also when it fails.
    pub(crate) fn finish_cyclic_variable(&mut self, variable: Id, fields: &[Id]) -> Result<()> {
        let (schema, mut buffer) = (self.cell(variable).schema(), Ids::new());
        let record = self
            .arrange(schema, fields, &mut buffer)
            .and_then(|stored| self.lay_out_record(schema, stored))
            // If only an ignored field led back, the header wrongly says that the type is open.
            .and_then(|record| match record.summary.header.has(flag::OPEN_TYPE) {
                true => Ok(record),
                false => Err(Error::Cycle),
            })
            .inspect_err(|_| self.release_all(fields))?;
        record.write(&mut self.pages.get_mut(variable.address())[HEADER_WORDS..]);
        Ok(())
    }
}
