//! Which value a name means, in graphs that see those around them.

use hashbrown::{HashMap, HashSet};
use pyo3::prelude::*;

use super::Reader;
use crate::body::{StepId, Value, ValueId};
use crate::listing::{Key, KeyId};
use crate::names::Name;
use crate::refusal;

/// The values of one graph, while its nodes are being read.
#[derive(Default)]
pub struct Scope {
    values: HashMap<KeyId, ValueId>,
    /// Values are numbered as they are listed. Those below this come before the node being read.
    passed: ValueId,
    pub captures: Vec<ValueId>,
    captured: HashSet<ValueId>,
    pub has_early_use: bool,
}

impl Scope {
    pub fn with_room(values: usize) -> Self {
        Self { values: HashMap::with_capacity(values), ..Self::default() }
    }
}

impl<'py> Reader<'_, 'py> {
    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a graph is being read")
    }

    /// `made` is the step that makes it, and which of that one's outputs it is.
    pub(super) fn define(
        &mut self,
        key: Key<'py>,
        label: Name,
        made: Option<(StepId, usize)>,
    ) -> PyResult<ValueId> {
        let id = self.body.values.len();
        if self.scope().values.insert(key.id(), id).is_some() {
            let label = self.names.quoted(self.py, label);
            return Err(refusal(
                self.py,
                format!("the value {label} is defined twice; rename one"),
            ));
        }
        let source = if let Key::Object(value) = key { Some(value.unbind()) } else { None };
        let (maker, slot) = made.unzip();
        let slot = slot.unwrap_or(0);
        self.body.values.push(Value { label, source, maker, slot, constant: None });
        Ok(id)
    }

    /// A default graph takes this value from wherever it is used, so there its name counts.
    fn define_free(&mut self, key: &Key<'py>, label: Name) {
        let id = self.body.values.len();
        let source = if let Key::Object(value) = key { Some(value.clone().unbind()) } else { None };
        self.body.values.push(Value { label, source, maker: None, slot: 0, constant: None });
        self.body.mentioned.insert(label);
        self.scopes[0].values.insert(key.id(), id);
        self.free.get_or_insert_default().push(id);
    }

    /// The value, if the innermost graph defines it.
    pub(super) fn own(&mut self, key: &Key<'py>) -> Option<ValueId> {
        self.scope().values.get(&key.id()).copied()
    }

    /// Says that the values below this one come before what is read next.
    pub(super) fn pass_to(&mut self, value: ValueId) {
        self.scope().passed = value;
    }

    pub(super) fn find(&mut self, key: &Key<'py>) -> PyResult<ValueId> {
        let definition =
            |(depth, scope): (usize, &Scope)| Some((depth, *scope.values.get(&key.id())?));
        let mut definitions = self.scopes.iter().enumerate().rev().filter_map(definition);
        let Some((depth, value)) = definitions.next() else {
            let label = key.label(self.py, self.names)?;
            if self.free.is_some() {
                self.define_free(key, label);
                return self.find(key);
            }
            return Err(refusal(
                self.py,
                format!(
                    "nothing defines the value {}. If a subgraph takes it from the graph around \
                     it, pass that graph; otherwise define it or remove its use",
                    self.names.quoted(self.py, label)
                ),
            ));
        };
        if value >= self.scopes[depth].passed || key.is_empty() {
            if definitions.next().is_some() {
                let label = self.names.quoted(self.py, self.body.values[value].label);
                let problem = "may mean a value of a subgraph or one around it; rename one";
                return Err(refusal(self.py, format!("{label} {problem}")));
            }
            self.scopes[depth].has_early_use = true;
        }
        for scope in self.scopes[depth + 1..].iter_mut().rev() {
            if !scope.captured.insert(value) {
                break;
            }
            scope.captures.push(value);
        }
        Ok(value)
    }
}
