//! The front end for bindings that export no C API, as jaxlib's do. The Python side answers.
//!
//! Only a print shows all of a head, and printing an operation alone takes a copy of it. So a
//! function or module is printed once, and of the operations whose lines are alike only one is read.

use hashbrown::HashMap;
use host::Object;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::frontend::{Entity, Few, Frontend, Head, Holder, List, Result, Shape};
use super::helper::{described_shape, leftover, name_of, pointer_of, require_no_resource};
use super::{prints, text};

type Any<'py> = Bound<'py, PyAny>;

pub struct Portable<'py> {
    helper: Any<'py>,
    /// By a context's address and a head's text. `None` if that does not say it all.
    lines: HashMap<Vec<u8>, Option<usize>>,
    /// The head numbers of what has been entered, by the address of each operation.
    numbers: HashMap<usize, (usize, Any<'py>)>,
    /// The objects that keep the addresses in `lines` in use.
    contexts: HashMap<usize, Any<'py>>,
}

impl<'py> Portable<'py> {
    pub fn new(helper: Any<'py>) -> Self {
        let (lines, numbers, contexts) = Default::default();
        Self { helper, lines, numbers, contexts }
    }

    fn ask<T: for<'a> FromPyObject<'a, 'py>>(&self, question: &str, about: &Any<'py>) -> Result<T> {
        Ok(self
            .helper
            .call_method1(question, (about,))?
            .extract::<T>()
            .map_err(Into::<PyErr>::into)?)
    }
}

impl<'py> Frontend<'py> for Portable<'py> {
    type Handle = Any<'py>;
    type Attribute = Any<'py>;

    const OWNS_VALUES: bool = false;

    fn operation(&mut self, object: &Any<'py>) -> Result<Any<'py>> {
        Ok(object.getattr(intern!(object.py(), "operation"))?)
    }

    fn enter(&mut self, root: &Any<'py>) -> Result<Any<'py>> {
        let printed: Option<(Bound<'py, PyBytes>, Vec<Any<'py>>)> = self.ask("printed", root)?;
        let Some((print, operations)) = printed else { return Ok(root.clone()) };
        let heads = prints::head_lines(print.as_bytes());
        if heads.len() != operations.len() {
            return Ok(root.clone());
        }
        let context = root.getattr(intern!(root.py(), "context"))?;
        let address = self.address(&context)?;
        self.contexts.insert(address, context);
        let context = address.to_le_bytes();
        for (head, operation) in heads.into_iter().zip(operations) {
            let Some([name, first, last]) = head else { continue };
            let mut tables = [first, b"\n", last].concat();
            // Functions that differ only in name share a head.
            if !last.is_empty() && self.ask("has_own_name", &operation)? {
                tables = prints::without_name(tables);
            }
            let next = self.lines.len();
            let number = self.lines.entry([&context, name, &tables].concat());
            let is_whole = || text::number_references(&tables, |_| 0).is_ok();
            if let Some(number) = *number.or_insert_with(|| is_whole().then_some(next)) {
                self.numbers.insert(self.address(&operation)?, (number, operation));
            }
        }
        Ok(root.clone())
    }

    fn leave(&mut self) {
        self.numbers.clear();
    }

    fn address(&self, handle: &Any<'py>) -> Result<usize> {
        Ok(pointer_of(handle)?.addr())
    }

    fn object(&self, _: Entity, handle: &Any<'py>) -> Result<Object> {
        Ok(handle.into())
    }

    fn list(&self, list: List, owner: &Any<'py>) -> Result<Few<Any<'py>>> {
        let py = owner.py();
        let name = match list {
            List::Operands => intern!(py, "operands"),
            List::Results => intern!(py, "results"),
            List::Successors => intern!(py, "successors"),
            List::Regions => intern!(py, "regions"),
            List::Blocks => intern!(py, "blocks"),
            List::Arguments => intern!(py, "arguments"),
            List::Operations => intern!(py, "operations"),
        };
        let members = owner.getattr(name)?;
        // Iterating by index ends in a C++ exception, which costs more than all the rest.
        Ok(match list {
            List::Blocks => members.try_iter()?.collect::<PyResult<_>>(),
            List::Operations => {
                let operation = |view: PyResult<Any<'py>>| view?.getattr(intern!(py, "operation"));
                members.try_iter()?.map(operation).collect()
            }
            _ => (0..members.len()?).map(|index| members.get_item(index)).collect(),
        }?)
    }

    fn type_of(&mut self, value: &Any<'py>) -> Result<Any<'py>> {
        Ok(value.getattr(intern!(value.py(), "type"))?)
    }

    fn location(&self, _: Entity, handle: &Any<'py>) -> Result<Any<'py>> {
        Ok(handle.getattr(intern!(handle.py(), "location"))?)
    }

    fn is_argument(&self, value: &Any<'py>) -> Result<bool> {
        self.ask("is_argument", value)
    }

    fn owner(&self, value: &Any<'py>) -> Result<Option<Any<'py>>> {
        self.ask("owner", value)
    }

    fn parent(&self, operation: &Any<'py>) -> Result<Option<Any<'py>>> {
        self.ask("parent", operation)
    }

    fn may_be_symbol_table(&self, operation: &Any<'py>) -> Result<bool> {
        self.ask("may_be_symbol_table", operation)
    }

    fn symbol_name(&self, operation: &Any<'py>) -> Result<Option<Vec<u8>>> {
        self.ask("symbol_name", operation)
    }

    fn is_commutative(&mut self, operation: &Any<'py>) -> Result<bool> {
        self.ask("is_commutative", operation)
    }

    fn head_number(&mut self, operation: &Any<'py>) -> Result<Option<usize>> {
        Ok(self.numbers.get(&self.address(operation)?).map(|&(number, _)| number))
    }

    fn head(&mut self, operation: &Any<'py>, _: Option<usize>) -> Result<Head<Any<'py>>> {
        type Entries<'py> = Vec<(Any<'py>, Any<'py>)>;
        let py = operation.py();
        let asked = (operation, prints::FEW_ATTRIBUTES, prints::MARKERS);
        let (opcode, properties, attributes, print): (
            Any<'py>,
            Entries<'py>,
            Entries<'py>,
            Vec<u8>,
        ) = self.helper.call_method1(intern!(py, "head"), asked)?.extract()?;
        let is_marked = attributes.len() > prints::FEW_ATTRIBUTES;
        let table = |entries: Entries<'py>| {
            entries
                .into_iter()
                .map(|(key, value)| Ok((name_of(&key)?, value)))
                .collect::<Result<_>>()
        };
        Ok(Head {
            opcode: name_of(&opcode)?,
            tables: [table(properties)?, table(attributes)?],
            printed_properties: leftover(py, &print, is_marked)?,
        })
    }

    fn attribute_address(&self, attribute: &Any<'py>) -> Result<Option<usize>> {
        // The Python side gives the shape itself for what has no object.
        let is_shape = attribute.is_instance_of::<PyTuple>();
        (!is_shape).then(|| self.address(attribute)).transpose()
    }

    fn require_no_resource(
        &self,
        holder: Holder<'_, Any<'py>, Any<'py>>,
        text: &[u8],
    ) -> Result<()> {
        let (Holder::Attribute(holder) | Holder::Properties(holder)) = holder;
        require_no_resource(&self.helper, text, |text| {
            Ok(self.helper.call_method1("require_no_resource", (holder, text)).map(drop)?)
        })
    }

    fn shape(&mut self, attribute: &Any<'py>, parts: &mut Few<Any<'py>>) -> Result<Shape> {
        described_shape(&self.ask::<Any<'py>>("shape", attribute)?, parts)
    }
}
