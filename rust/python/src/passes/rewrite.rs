//! Applies plans to SSA nodes, innermost regions first. What does not change is not rebuilt.

use hashbrown::HashMap;
use structhash::passes::{Editor, Merge, Part, Redirect, Traits, Visit};
use structhash::{Result, SchemaId};

use super::describe::Described;
use super::layout::{Layout, field, items};

#[derive(Default)]
pub struct Edits<'a> {
    pub merges: &'a [Merge],
    pub redirects: &'a [Redirect],
    /// What to put in the place of an operation.
    pub splices: HashMap<u32, Vec<SplicedOperation>>,
}

pub enum SplicedOperation {
    /// An operation of the same block, with its own edits applied.
    Old(u32),
    New(Part),
}

struct Rewriter<'a, 'arena> {
    editor: &'a mut Editor<'arena>,
    layout: &'a Layout,
    described: &'a Described,
    /// By value: the one to use for it, or `Part::NONE`.
    values: Vec<Part>,
    /// By definition: the symbol to use for its own.
    symbols: HashMap<u32, Part>,
    regions: Vec<Part>,
    /// Room for the tuple being rebuilt.
    items: Vec<Part>,
}

/// Returns the new root.
pub fn rewrite(
    editor: &mut Editor,
    layout: &Layout,
    described: &Described,
    edits: &Edits,
) -> Result<Part> {
    let Described { program, nodes } = described;
    let mut rewriter = Rewriter {
        editor,
        layout,
        described,
        values: vec![Part::NONE; nodes.values.len()],
        symbols: HashMap::new(),
        regions: nodes.regions.clone(),
        items: Vec::new(),
    };
    // By operation: its new node, or `Part::NONE` if it is removed.
    let mut operations = nodes.operations.clone();
    for &Merge { duplicate, kept } in edits.merges {
        operations[duplicate as usize] = Part::NONE;
        for (old, new) in program.results(duplicate).zip(program.results(kept)) {
            rewriter.values[old as usize] = nodes.values[new as usize];
        }
    }
    for &Redirect { duplicate, kept, is_removed } in edits.redirects {
        let symbol = rewriter.symbol_of(nodes.operations[kept as usize]);
        rewriter.symbols.insert(duplicate, symbol);
        if is_removed {
            operations[duplicate as usize] = Part::NONE;
        }
    }

    let (mut listed, mut blocks) = (Vec::new(), Vec::new());
    for region in program.regions().rev() {
        for operation in program.operations_in(region) {
            let node = &mut operations[operation as usize];
            if *node != Part::NONE {
                *node = rewriter.operation(operation, *node)?;
            }
        }
        blocks.clear();
        for block in program.blocks_of(region) {
            listed.clear();
            for operation in program.operations_of(block) {
                match edits.splices.get(&operation) {
                    None => listed.push(operations[operation as usize]),
                    Some(items) => listed.extend(items.iter().map(|item| match *item {
                        SplicedOperation::Old(other) => operations[other as usize],
                        SplicedOperation::New(node) => node,
                    })),
                }
            }
            listed.retain(|&node| node != Part::NONE);
            blocks.push(rewriter.block(block, &listed)?);
        }
        let node = nodes.regions[region as usize];
        rewriter.regions[region as usize] = match layout.region.read(rewriter.editor, node) {
            Some([old, graph]) => {
                let new = rewriter.editor.with_children(old, &blocks)?;
                layout.region.write(rewriter.editor, node, [new, graph])?
            }
            None => blocks[0],
        };
    }
    Ok(rewriter.regions[0])
}

impl Rewriter<'_, '_> {
    fn symbol_of(&self, definition: Part) -> Part {
        self.layout
            .common_fields(self.editor, definition)
            .map_or(Part::NONE, |all| all[field::SYMBOL])
    }

    fn block(&mut self, block: u32, operations: &[Part]) -> Result<Part> {
        let node = self.described.nodes.blocks[block as usize];
        match self.layout.block.read(self.editor, node) {
            Some([old, arguments, label]) => {
                let new = self.editor.with_children(old, operations)?;
                self.layout.block.write(self.editor, node, [new, arguments, label])
            }
            None if block == 0 => Ok(operations[0]),
            None => self.editor.with_children(node, operations),
        }
    }

    #[inline]
    fn operation(&mut self, operation: u32, node: Part) -> Result<Part> {
        let (program, layout) = (&self.described.program, self.layout);
        let (regions, links) = (program.regions_of(operation), program.links(operation));
        let is_replaced = |&value: &u32| self.values[value as usize] != Part::NONE;
        if regions.is_empty()
            && links.references.is_empty()
            && !program.operands(operation).iter().any(is_replaced)
        {
            return Ok(node);
        }
        let regions = self.regions[regions.start as usize..regions.end as usize].to_vec();
        if let Some(mut fields) = layout.operation.read(self.editor, node) {
            self.redirect(operation, &mut fields[field::HEAD])?;
            self.replace_values(&mut fields[field::OPERANDS], program.operands(operation))?;
            self.replace_values(&mut fields[field::IN_PLACE], &links.in_place)?;
            fields[field::BODY] = self.editor.with_children(fields[field::BODY], &regions)?;
            layout.operation.write(self.editor, node, fields)
        } else if let Some(mut fields) = layout.function.read(self.editor, node) {
            self.redirect(operation, &mut fields[field::HEAD])?;
            fields[field::BODY] = regions.first().copied().unwrap_or(Part::NONE);
            layout.function.write(self.editor, node, fields)
        } else if let Some(mut fields) = layout.global.read(self.editor, node) {
            self.redirect(operation, &mut fields[field::HEAD])?;
            layout.global.write(self.editor, node, fields)
        } else {
            debug_assert!(program.is(operation, Traits::TABLE));
            let [symbol, name, mut attributes, old, mut symbols] =
                layout.module.read(self.editor, node).expect("it was described");
            self.redirect(operation, std::slice::from_mut(&mut attributes))?;
            if regions[0] != old {
                let definitions = self.editor.children(regions[0]).iter();
                let listed: Vec<Part> = definitions.map(|&node| self.symbol_of(node)).collect();
                symbols = self.editor.build(SchemaId::TUPLE, &listed)?;
            }
            layout.module.write(self.editor, node, [symbol, name, attributes, regions[0], symbols])
        }
    }

    #[inline]
    fn replace_values(&mut self, tuple: &mut Part, values: &[u32]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        self.items.clear();
        for (&old, &value) in items(self.editor, *tuple).unwrap_or_default().iter().zip(values) {
            let new = self.values[value as usize];
            self.items.push(if new == Part::NONE { old } else { new });
        }
        *tuple = self.editor.with_children(*tuple, &self.items)?;
        Ok(())
    }

    #[inline]
    fn redirect(&mut self, operation: u32, head: &mut [Part]) -> Result<()> {
        let (Described { program, nodes }, schema) = (self.described, self.layout.symbol.schema);
        let references = &program.links(operation).references;
        if references.is_empty() {
            return Ok(());
        }
        let moved = |target: &u32| {
            let new = *self.symbols.get(target)?;
            let old = self.symbol_of(nodes.operations[*target as usize]);
            Some((self.editor.identity_as(old, schema)?, new))
        };
        let moved: HashMap<u32, Part> = references.iter().filter_map(moved).collect();
        for part in head.iter_mut().filter(|_| !moved.is_empty()) {
            *part = self.editor.transform(*part, |editor, part| -> Result<Visit> {
                let new =
                    editor.identity_as(part, schema).and_then(|identity| moved.get(&identity));
                Ok(match new {
                    None if part.is_open() && editor.view(part).identity().is_none() => {
                        Visit::Enter
                    }
                    _ => Visit::Replace(*new.unwrap_or(&part)),
                })
            })?;
        }
        Ok(())
    }
}
