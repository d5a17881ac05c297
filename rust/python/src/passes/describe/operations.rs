//! Adds the blocks, operations and values of one region, before anything in it is resolved.

use structhash::SchemaId;
use structhash::passes::{Effects, Part, Summary, Traits};

use super::{Describer, NOT_A_TUPLE, Refusal, Result};
use crate::allocator::require_room;
use crate::passes::layout::{FewParts, items};

const NOT_A_VALUE: Refusal = Refusal::Type("has an operand, result or argument that is no Value");
const NOT_A_REGION: Refusal = Refusal::Type("holds something that is no Region of Blocks");

impl Describer<'_, '_> {
    pub(super) fn add_region(&mut self, region: u32) -> Result<()> {
        let (layout, node) = (self.layout, self.nodes.regions[region as usize]);
        let Some([blocks, _]) = layout.region.read(self.editor, node) else {
            self.draft.add_block(region, []);
            self.nodes.blocks.push(node);
            if self.facts.is_some() {
                // A translation is a scope, whose last field is the operation.
                return self
                    .add_operation(self.editor.children(node).last().map_or(node, |&last| last));
            }
            let definitions = if region == 0 { FewParts::from(&[node]) } else { self.items(node)? };
            return definitions.into_iter().try_for_each(|node| self.add_definition(node));
        };
        let first_block = self.nodes.blocks.len() as u32;
        for block in self.items(blocks)? {
            let [operations, arguments, label] =
                layout.block.read(self.editor, block).ok_or(NOT_A_REGION)?;
            let label = self.editor.identity_as(label, layout.label.schema);
            let label = label.ok_or(Refusal::Type("holds a block whose label is no Label"))?;
            if self
                .bindings
                .bind(label, self.nodes.blocks.len())
                .is_some_and(|other| other >= first_block)
            {
                return Err(Refusal::Value(
                    "is in or before a region with two blocks of one label",
                ));
            }
            self.nodes.blocks.push(block);
            self.add_values(arguments)?;
            self.draft.add_block(region, self.classes.iter().copied());
            let operations = self.items(operations)?;
            structhash::require_room_for(128 * operations.len())?;
            self.draft.reserve(operations.len());
            self.nodes.operations.reserve(operations.len());
            self.nodes.values.reserve(operations.len());
            self.bindings.reserve(operations.len());
            operations.into_iter().try_for_each(|node| self.add_operation(node))?;
        }
        Ok(())
    }

    /// Leaves the classes of their types in `self.classes`.
    #[inline(always)]
    fn add_values(&mut self, tuple: Part) -> Result<()> {
        let schema = self.layout.value.schema;
        self.classes.clear();
        require_room()?;
        for position in 0..items(self.editor, tuple).ok_or(NOT_A_TUPLE)?.len() {
            require_room()?;
            let value = items(self.editor, tuple).ok_or(NOT_A_TUPLE)?[position];
            let identity = self.editor.identity_as(value, schema).ok_or(NOT_A_VALUE)?;
            if self
                .bindings
                .bind(identity, self.nodes.values.len())
                .is_some_and(|id| id >= self.horizon)
            {
                return Err(Refusal::Value("defines, or holds, a value that is defined twice"));
            }
            self.nodes.values.push(value);
            let [its_type] = self.layout.value.read(self.editor, value).ok_or(NOT_A_VALUE)?;
            if its_type.is_open() {
                // A value is known by its cell, so its type cannot be rewritten.
                let (class, _) = self.blank(its_type, None)?;
                self.classes.push(class);
                continue;
            } else if its_type != self.last_type.0 {
                self.last_type = (its_type, self.editor.class(its_type)?);
            }
            self.classes.push(self.last_type.1);
        }
        Ok(())
    }

    #[inline(always)]
    fn add_operation(&mut self, node: Part) -> Result<()> {
        let (layout, index) = (self.layout, self.nodes.operations.len());
        self.current = node;
        let fields = layout.operation.read(self.editor, node);
        let fields = fields.ok_or(Refusal::Type("stands in a block, but is no Operation"))?;
        let [symbol, name, opcode, properties, attributes, regions, operands, in_place, ..] =
            fields;
        let [.., successors, results, effects, commutative, terminator, isolated] = fields;
        let is_definition = symbol != Part::NONE || name != Part::NONE;
        let mut traits = Traits::DEFINITION.when(is_definition);
        let (effects, are_graphs) = match self.facts.and_then(|facts| facts.operations.get(index)) {
            Some(&(effects, bits, are_graphs)) => {
                traits = traits | Traits::from_bits(bits);
                (
                    effects.and_then(|bits| Effects::from_bits(bits.into())).unwrap_or_default(),
                    are_graphs,
                )
            }
            None => {
                traits = traits
                    | Traits::COMMUTATIVE.when(flag(commutative)?)
                    | Traits::TERMINATOR.when(flag(terminator)?)
                    | Traits::ISOLATED.when(flag(isolated)?);
                (stated_effects(effects)?, false)
            }
        };

        self.add_values(results)?;
        self.identities.clear();
        for &operand in items(self.editor, operands).ok_or(NOT_A_TUPLE)? {
            self.identities
                .push(self.editor.identity_as(operand, layout.value.schema).ok_or(NOT_A_VALUE)?);
        }
        let mut graphs = Vec::new();
        for &region in items(self.editor, regions).ok_or(NOT_A_TUPLE)? {
            let [_, graph] = layout.region.read(self.editor, region).ok_or(NOT_A_REGION)?;
            graphs.push(are_graphs || flag(graph)?);
            self.nodes.regions.push(region);
        }
        let is_leaf = self.identities.is_empty() && graphs.is_empty() && self.classes.len() == 1;
        traits = traits | Traits::CONSTANT.when(opcode == self.constant && is_leaf);

        let has_items = |tuple| items(self.editor, tuple).is_none_or(|items| !items.is_empty());
        if has_items(in_place) || has_items(successors) || self.callee_in(properties).is_some() {
            self.linked.push(index as u32);
        }
        let properties = if is_definition { self.without_linkage(properties)? } else { properties };
        let summary =
            Summary { head: self.head([opcode, properties, attributes])?, effects, traits };
        let (operands, results) = (self.identities.iter().copied(), self.classes.iter().copied());
        self.draft.add_operation(summary, operands, results, graphs);
        self.nodes.operations.push(node);
        if symbol == Part::NONE { Ok(()) } else { self.define(symbol) }
    }

    fn add_definition(&mut self, node: Part) -> Result<()> {
        require_room()?;
        let layout = self.layout;
        self.current = node;
        let fields = layout.common_fields(self.editor, node);
        let [symbol, _, head @ ..] =
            fields.filter(|_| layout.operation.read(self.editor, node).is_none()).ok_or(
                Refusal::Type("is no Module, Function, Global or Region of structhash.ir.ssa"),
            )?;
        let (mut effects, mut traits) = (Effects::UNKNOWN, Traits::DEFINITION | Traits::ISOLATED);
        let mut is_graph = None;
        if let Some([.., body, stated, _]) = layout.function.read(self.editor, node) {
            effects = stated_effects(stated)?;
            if body != Part::NONE {
                let [blocks, graph] = layout.region.read(self.editor, body).ok_or(NOT_A_REGION)?;
                // With no block it is a declaration all the same.
                if !self.items(blocks)?.is_empty() {
                    effects = Effects::PURE;
                }
                is_graph = Some(flag(graph)?);
                self.nodes.regions.push(body);
            }
        } else if let Some([.., definitions, _]) = layout.module.read(self.editor, node) {
            (traits, is_graph) = (traits | Traits::TABLE, Some(false));
            self.nodes.regions.push(definitions);
        }
        let summary = Summary { head: self.head(head)?, effects, traits };
        self.draft.add_operation(summary, [], [], is_graph);
        self.nodes.operations.push(node);
        self.define(symbol)
    }

    /// Binds the newest operation's symbol.
    fn define(&mut self, symbol: Part) -> Result<()> {
        let identity = self.editor.identity_as(symbol, self.layout.symbol.schema);
        let identity = identity.ok_or(Refusal::Type("has a symbol that is no Symbol"))?;
        // A reference that was moved to the hidden definition would mean this one.
        let hidden = self.bindings.bind(identity, self.nodes.operations.len() - 1);
        self.nodes.pinned.extend(hidden);
        Ok(())
    }

    fn without_linkage(&mut self, properties: Part) -> Result<Part> {
        let Some(linkage) = self.linkage.filter(|_| !properties.is_open()) else {
            return Ok(properties);
        };
        let entries = self.editor.children(properties).as_chunks::<2>().0.iter();
        let kept: Vec<Part> =
            entries.filter(|entry| entry[0] != linkage).flatten().copied().collect();
        Ok(self.editor.build(SchemaId::DICT, &kept)?)
    }

    /// What may hold symbols is left until they are all defined.
    #[inline(always)]
    fn head(&mut self, parts: [Part; 3]) -> Result<[u32; 3]> {
        let (mut head, next) = ([0; 3], self.nodes.operations.len() as u32);
        for (class, part) in head.iter_mut().zip(parts) {
            if !part.is_open() {
                *class = self.editor.class(part)?;
            } else if self.linked.last() != Some(&next) {
                self.linked.push(next);
            }
        }
        Ok(head)
    }
}

#[inline(always)]
fn flag(part: Part) -> Result<bool> {
    match part {
        Part::TRUE => Ok(true),
        Part::FALSE => Ok(false),
        _ => Err(Refusal::Type("has a flag that is neither True nor False")),
    }
}

#[inline(always)]
fn stated_effects(part: Part) -> Result<Effects> {
    match part {
        Part::NONE => Ok(Effects::UNKNOWN),
        _ => (part.small_int().and_then(Effects::from_bits))
            .ok_or(Refusal::Value("has effects that are neither None nor a union of ssa's")),
    }
}
