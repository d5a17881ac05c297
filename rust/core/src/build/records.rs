//! Building the records that are more than their fields as given: those with roles, ignored fields
//! or an identity.

use smallvec::SmallVec;

use super::{Identity, Ids, Summary, definitions};
use crate::hash::mix;
use crate::store::{HEADER_WORDS, Header, Id, Identities, Nesting, Store, Tag, Who, flag};
use crate::{Error, Kind, Result, SchemaId};

impl Store {
    /// A record's fields in stored order, in `buffer` if they are not so already.
    #[inline(always)]
    fn arrange<'a>(&self, id: SchemaId, fields: &'a [Id], buffer: &'a mut Ids) -> Result<&'a [Id]> {
        let schema = &self.schemas[id];
        let all = schema.slots.len();
        if fields.len() == all && schema.is_stored_as_declared {
            return Ok(fields);
        } else if fields.len() == all {
            buffer.extend(schema.stored_order.iter().map(|&index| fields[index]));
        } else if fields.len() == schema.pattern_lists.start {
            buffer.extend_from_slice(fields);
            buffer.resize(schema.stored_order.len(), Id::NONE);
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
            self.write_with_patterns(id, identity, &mut Ids::from_slice(stored))
        }
    }

    pub(super) fn write_arranged(
        &mut self,
        id: SchemaId,
        identity: Identity,
        stored: &[Id],
    ) -> Result<Id> {
        let (mut header, tag, mut body) = self.lay_out_arranged(id, stored)?;
        let kind = self.schemas[id].declared.kind;
        let key = match identity {
            _ if kind == Kind::Tree => 0,
            Identity::Fresh => self.identities.fresh_key(),
            Identity::External(key) => Identities::external_key(key),
            Identity::Same(existing) => existing.key,
        };
        if kind == Kind::Singleton {
            header.bits |= flag::SPECIAL;
            body.extend([key as u32, (key >> 32) as u32]);
            if id != SchemaId::SYMBOL {
                let hash = mix(header.blind_hash(), key) & self.hash_mask;
                header = Header::new(id, header.bits, header.len, hash);
            }
        }
        let (cell, words) = self.allocate(header, tag, body.len())?;
        words.copy_from_slice(&body);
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

    /// All of a record but its identity.
    #[inline(always)]
    pub(super) fn lay_out_record(
        &mut self,
        id: SchemaId,
        fields: &[Id],
    ) -> Result<(Header, Tag, SmallVec<[u32; 16]>)> {
        let mut buffer = Ids::new();
        let stored = self.arrange(id, fields, &mut buffer)?;
        self.lay_out_arranged(id, stored)
    }

    #[inline(always)]
    fn lay_out_arranged(
        &mut self,
        id: SchemaId,
        stored: &[Id],
    ) -> Result<(Header, Tag, SmallVec<[u32; 16]>)> {
        let (compared, ignored) = stored.split_at(self.schemas[id].compared);
        self.check_introducers(id, compared)?;
        let mut summary = self.summarize(id, compared)?;
        for &child in ignored.iter().filter(|child| !child.is_immediate()) {
            self.header_mut(child).gain_parent();
        }

        let schema = &self.schemas[id];
        let mut body = SmallVec::from_slice(bytemuck::cast_slice(compared));
        body.extend(schema.is_named.then_some(0));
        body.extend_from_slice(bytemuck::cast_slice(ignored));
        let Summary { header, tag, nesting } = &mut summary;
        if !schema.steps.is_empty() {
            header.bits |= flag::SPECIAL;
            if schema.declared.scope {
                header.bits &= !flag::HAS_DEFINITION;
            }
            if definitions::escaping(schema).any(|slot| compared[slot].is_open()) {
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
        body.extend(summary.nesting_words());
        if schema.declared.scope {
            let definitions = self.collect_definitions(id, compared);
            body.push(definitions.len() as u32);
            body.extend_from_slice(&definitions);
        }
        Ok((summary.header, if schema.is_named { Tag::Named } else { summary.tag }, body))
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
        let cell = self.cell(variable);
        let (schema, len, who) = (cell.schema(), cell.len as usize, cell.who());
        let laid_out = self.lay_out_record(schema, fields).and_then(|(header, _, body)| {
            // If only an ignored field led back, the header wrongly says that the type is open.
            if header.has(flag::OPEN_TYPE) { Ok(body) } else { Err(Error::Cycle) }
        });
        let mut body = laid_out.inspect_err(|_| self.release_all(fields))?;
        body[len] = who.0;
        self.pages.get_mut(variable.address())[HEADER_WORDS..][..body.len()].copy_from_slice(&body);
        Ok(())
    }
}
