//! Operations, regions and blocks as SSA nodes.
//!
//! A root is read inside a scope of its own, so all that it defines renames, its results too. A
//! value from outside is a free variable. So is a symbol from outside, and its type is its
//! definition, read as a root in turn.

mod heads;
mod links;
mod packed;
mod roots;
mod variables;

use std::cell::RefCell;
use std::rc::Rc;

use host::{Object, Owned, Purpose};
use pyo3::prelude::*;
use structhash::{Opened, SchemaId};

pub use roots::Translation;

use super::attributes::Attributes;
use super::frontend::{self, Entity, Few, Frontend, List, Result};
use super::lazy::{self, Who, Worker};
use super::symbols::Tables;
use super::vocabulary::{Class, Vocabulary};
use heads::{Head, Table};
use packed::Unopened;
use variables::Variables;

/// How many operations are read between checks for Ctrl-C.
const SIGNAL_INTERVAL: u32 = 1 << 12;

type SsaTerm<H> = lazy::LazyTerm<Work<H>>;

enum Work<H> {
    /// A region to read, with its scope and the number of regions around it.
    Region(H, Rc<Scope<H>>, usize),
    /// The variable for a symbol that is defined outside the root.
    Outside { definition: H, address: usize, who: Who },
}

/// One root, and the variable for each value, block and symbol met in it.
struct Scope<H> {
    root: usize,
    variables: RefCell<Variables<H>>,
}

/// Terms that most operations hold.
struct Common<H> {
    family: SsaTerm<H>,
    none: SsaTerm<H>,
    booleans: [SsaTerm<H>; 2],
    empty_tuple: SsaTerm<H>,
    empty_dict: SsaTerm<H>,
    symbol_key: Owned,
    /// The name of an operation that has the commutative trait although its third operand is a
    /// shift.
    scaled_multiply: Owned,
}

struct Translator<'py, F: Frontend<'py>> {
    py: Python<'py>,
    purpose: Purpose,
    maps_free_values: bool,
    vocabulary: Vocabulary,
    common: Common<F::Handle>,
    attributes: Attributes<F::Attribute>,
    heads: Vec<Option<Head<F::Handle>>>,
    tables: Tables<F::Handle>,
    unopened: Unopened<F::Handle>,
    /// How many values and blocks have been used and not defined.
    undefined: usize,
    operations_read: u32,
    frontend: F,
}

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    #[inline(always)]
    fn record(
        &self,
        class: Class,
        who: Who,
        fields: &[&SsaTerm<F::Handle>],
    ) -> Result<SsaTerm<F::Handle>> {
        SsaTerm::record(self.py, self.vocabulary.layout(class), who, fields)
    }

    #[inline]
    fn tuple(&self, items: &[SsaTerm<F::Handle>]) -> Result<SsaTerm<F::Handle>> {
        SsaTerm::collection(self.py, SchemaId::TUPLE, items)
    }

    /// A tuple of what `read` makes of each member of a list, or `None` if it is empty.
    #[inline(always)]
    fn each(
        &mut self,
        list: List,
        owner: &F::Handle,
        mut read: impl FnMut(&mut Self, &F::Handle) -> Result<SsaTerm<F::Handle>>,
    ) -> Result<Option<SsaTerm<F::Handle>>> {
        let members = self.frontend.list(list, owner)?;
        if members.is_empty() {
            return Ok(None);
        }
        let mut items = Few::with_capacity(members.len());
        for member in &members {
            items.push(read(self, member)?);
        }
        SsaTerm::collection(self.py, SchemaId::TUPLE, &items).map(Some)
    }

    #[inline(always)]
    fn or_empty<'a>(&'a self, tuple: &'a Option<SsaTerm<F::Handle>>) -> &'a SsaTerm<F::Handle> {
        tuple.as_ref().unwrap_or(&self.common.empty_tuple)
    }

    fn name(&self, name: &[u8]) -> Result<SsaTerm<F::Handle>> {
        frontend::name(self.py, name).map(SsaTerm::Ready)
    }

    /// A new node, which knows its object if a mismatch may show it.
    #[inline]
    fn shown(&self, entity: Entity, handle: &F::Handle) -> Result<Who> {
        Ok(match self.purpose {
            Purpose::Mismatch => {
                Who { origin: Some(self.frontend.object(entity, handle)?), ..Who::NEW }
            }
            _ => Who::NEW,
        })
    }

    fn root(
        &mut self,
        operation: &F::Handle,
        origin: Option<Object>,
        shows_name: bool,
    ) -> Result<SsaTerm<F::Handle>> {
        let root = self.frontend.address(operation)?;
        let scope = Rc::new(Scope { root, variables: Variables::new().into() });
        // Only the root can branch to a block outside it.
        for (index, block) in self.frontend.list(List::Successors, operation)?.iter().enumerate() {
            let address = self.frontend.address(block)?;
            let object = self.frontend.object(Entity::Operation, operation)?;
            let block = object.bind(self.py).getattr("successors")?.get_item(index)?;
            let who = self.outsider(address, Some((&block).into()));
            let label = self.record(Class::Label, who, &[&self.common.none])?;
            scope.variables.borrow_mut().define_everywhere(address, &label);
        }
        let entered = self.frontend.enter(operation)?;
        let operation = self.operation(&entered, &scope, shows_name)?;
        self.record(Class::Root, Who { origin, ..Who::NEW }, &[&self.common.family, &operation])
    }

    fn region(
        &mut self,
        region: &F::Handle,
        scope: &Rc<Scope<F::Handle>>,
    ) -> Result<SsaTerm<F::Handle>> {
        // A branch may come before its block.
        let members = self.frontend.list(List::Blocks, region)?;
        let labels = members.iter().map(|block| self.label(block, scope));
        let labels = labels.collect::<Result<Few<_>>>()?;
        let blocks =
            members.iter().zip(&labels).map(|(block, label)| self.block(block, label, scope));
        let blocks = blocks.collect::<Result<Few<_>>>()?;
        let blocks = (!blocks.is_empty()).then(|| self.tuple(&blocks)).transpose()?;
        self.record(Class::Region, Who::NEW, &[self.or_empty(&blocks), &self.common.booleans[0]])
    }

    fn block(
        &mut self,
        block: &F::Handle,
        label: &SsaTerm<F::Handle>,
        scope: &Rc<Scope<F::Handle>>,
    ) -> Result<SsaTerm<F::Handle>> {
        let arguments = self.each(List::Arguments, block, |this, value| {
            this.definition(value, this.vocabulary.binds.arguments, scope)
        })?;
        let operations = match self.vocabulary.packs {
            true => Some(self.packed(block, scope)?),
            false => self.each(List::Operations, block, |this, operation| {
                this.operation(operation, scope, true)
            })?,
        };
        self.record(
            Class::Block,
            Who::NEW,
            &[self.or_empty(&arguments), self.or_empty(&operations), label],
        )
    }

    fn commutes(&mut self, operation: &F::Handle, head: usize) -> Result<bool> {
        let count = self.frontend.list(List::Operands, operation)?.len();
        let has_shift = |py| match &self.read_head(head).opcode {
            SsaTerm::Ready(opcode) => host::with_arena(py, |arena| {
                arena.view(opcode).address() == arena.view(&self.common.scaled_multiply).address()
            }),
            SsaTerm::Later(_) => false,
        };
        Ok(count > 1
            && !(count > 2 && has_shift(self.py))
            && self.frontend.is_commutative(operation)?)
    }

    #[inline(always)]
    fn count_operation(&mut self) -> Result<()> {
        self.operations_read = self.operations_read.wrapping_add(1);
        if self.operations_read.is_multiple_of(SIGNAL_INTERVAL) && host::take_interrupt(self.py) {
            // The handler of Ctrl-C could erase what is being read, so the root is given up before
            // it runs.
            return Err(structhash::Error::Interrupted.into());
        }
        Ok(())
    }

    /// `None` unless it is compared.
    #[inline(always)]
    fn operation_location(
        &mut self,
        operation: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<Option<SsaTerm<F::Handle>>> {
        if !self.vocabulary.wanted.operation_locations {
            return Ok(None);
        }
        let attribute = self.frontend.location(Entity::Operation, operation)?;
        self.attribute(attribute, |_| Ok(Some(operation.clone())), scope).map(Some)
    }

    fn operation(
        &mut self,
        operation: &F::Handle,
        scope: &Rc<Scope<F::Handle>>,
        shows_name: bool,
    ) -> Result<SsaTerm<F::Handle>> {
        self.count_operation()?;
        let operands =
            self.each(List::Operands, operation, |this, value| this.operand(value, scope))?;
        let results = self.each(List::Results, operation, |this, value| {
            this.definition(value, this.vocabulary.binds.results, scope)
        })?;
        let successors =
            self.each(List::Successors, operation, |this, block| this.successor(block, scope))?;
        let regions = self.each(List::Regions, operation, |_, region| {
            Ok(SsaTerm::work(Work::Region(
                region.clone(),
                scope.clone(),
                scope.variables.borrow().depth(),
            )))
        })?;
        let head = self.head(operation)?;
        let commutes = self.vocabulary.wanted.commutativity && self.commutes(operation, head)?;
        let mut linked = |table: usize| match &self.read_head(head).tables[table] {
            Table::Open(open) => self.linked_table(open.clone(), operation, scope).map(Some),
            Table::Empty | Table::Closed(_) => Ok(None),
        };
        let (properties, attributes) = (linked(0)?, linked(1)?);
        let location = self.operation_location(operation, scope)?;
        let (head, mut symbol, mut name) = (self.read_head(head), None, None);
        if let Some(is_compared) = head.shows_name {
            symbol = Some(self.symbol(operation, scope)?);
            if is_compared && shows_name && self.vocabulary.wanted.names {
                name =
                    self.frontend.symbol_name(operation)?.map(|own| self.name(&own)).transpose()?;
            }
        }
        let Common { none, booleans: [no, _], empty_tuple, empty_dict, .. } = &self.common;
        let closed = |table: usize| match &head.tables[table] {
            Table::Closed(dict) => dict,
            Table::Empty | Table::Open(_) => empty_dict,
        };
        let fields = [
            &head.opcode,
            self.or_empty(&operands),
            self.or_empty(&results),
            properties.as_ref().unwrap_or(closed(0)),
            attributes.as_ref().unwrap_or(closed(1)),
            self.or_empty(&regions),
            self.or_empty(&successors),
            &self.common.booleans[usize::from(commutes)],
            symbol.as_ref().unwrap_or(none),
            name.as_ref().unwrap_or(none),
            location.as_ref().unwrap_or(none),
            // Effects and traits follow from the rest, so they are not stated.
            none,
            empty_tuple,
            no,
            no,
        ];
        self.record(Class::Operation, self.shown(Entity::Operation, operation)?, &fields)
    }
}

impl<'py, F: Frontend<'py>> Worker for Translator<'py, F> {
    type Work = Work<F::Handle>;

    fn variable(work: &Self::Work) -> Option<(usize, &Who)> {
        if let Work::Outside { address, who, .. } = work { Some((*address, who)) } else { None }
    }

    fn work(
        &mut self,
        work: &Self::Work,
        children: &mut Vec<SsaTerm<F::Handle>>,
    ) -> Result<Opened> {
        match work {
            Work::Region(region, scope, depth) => {
                scope.variables.borrow_mut().enter(*depth);
                children.push(self.region(region, scope)?);
                Ok(Opened::Child)
            }
            Work::Outside { definition, who, .. } => {
                let fields = self.outside(definition)?;
                let layout = self.vocabulary.layout(Class::Outside);
                children.extend(layout.picks.iter().map(|&at| fields[at as usize].clone()));
                Ok(Opened::Node(layout.schema, who.identity))
            }
        }
    }
}
