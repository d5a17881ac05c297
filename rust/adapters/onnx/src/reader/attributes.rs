//! Reads attributes, with their tensors and graphs.

use hashbrown::HashMap;
use host::scalars::twos_complement;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::{Any, Reader};
use crate::body::{AttributeValue, Attributes, GraphId, Port, Sparse, WeightId};
use crate::listing::{Attribute, Content};
use crate::names::Name;
use crate::refusal;
use crate::weight::{OnnxWeight, Weight};

impl<'py> Reader<'_, 'py> {
    /// A function's attributes, with their defaults.
    pub(super) fn parameters(&mut self, source: &Any<'py>) -> PyResult<Attributes> {
        let (required, defaults): (Vec<Any<'py>>, Any<'py>) = self
            .frontend
            .call_method1(pyo3::intern!(self.py, "parameters"), (source,))?
            .extract()?;
        let missing = |name| Ok((self.names.of(name)?, AttributeValue::Missing));
        let required = required.iter().map(missing).collect::<PyResult<Attributes>>()?;
        let defaults = Attribute::all_of(&defaults, self.names)?;
        let (defaults, _) = self.attributes(defaults)?;

        let (mut parameters, mut places) = (Attributes::new(), HashMap::new());
        for (name, item) in required.into_iter().chain(defaults) {
            let place = *places.entry(name).or_insert(parameters.len());
            match parameters.get_mut(place) {
                Some(earlier) => earlier.1 = item,
                None => parameters.push((name, item)),
            }
        }
        Ok(parameters)
    }

    /// The attributes in the order of their names, and their graphs in that order too.
    pub(super) fn attributes(
        &mut self,
        mut listed: Vec<Attribute<'py>>,
    ) -> PyResult<(Attributes, Vec<GraphId>)> {
        if listed.len() > 1 {
            let keyed = |each: Attribute<'py>| Ok((self.names.as_str(self.py, each.name)?, each));
            let mut keyed = listed.into_iter().map(keyed).collect::<PyResult<Vec<_>>>()?;
            let order = |(key, each): &(Name, Attribute<'_>)| {
                (self.names.bytes(*key), self.names.bytes(each.name))
            };
            keyed.sort_by(|a, b| order(a).cmp(&order(b)));
            listed = keyed.into_iter().map(|(_, attribute)| attribute).collect();
        }
        let (mut attributes, mut graphs) = (Attributes::with_capacity(listed.len()), Vec::new());
        for attribute in listed {
            let (name, holds_graphs) = (attribute.name, attribute.holds_graphs());
            if attributes.last().is_some_and(|&(before, _)| before == name) {
                let name = self.names.quoted(self.py, name);
                let problem = format!("the attribute {name} is given twice; remove one");
                return Err(refusal(self.py, problem));
            }
            let mut item = self.attribute(attribute.kind, attribute.content)?;
            if let Some(remark) = attribute.remark {
                let parts = if let AttributeValue::Tuple(items) = item {
                    items.into_vec()
                } else {
                    vec![item]
                };
                item = AttributeValue::Tuple(
                    std::iter::once(AttributeValue::Text(remark)).chain(parts).collect(),
                );
            }
            if holds_graphs {
                graphs.extend(item.graphs());
            }
            attributes.push((name, item));
        }
        Ok((attributes, graphs))
    }

    fn attribute(&mut self, kind: &str, content: Content<'py>) -> PyResult<AttributeValue> {
        let items = match (content, kind.strip_suffix('S')) {
            (Content::Tensor(owner, range), _) => {
                return Ok(AttributeValue::Weight(self.add_weight(Weight::of_wire(owner, range)?)));
            }
            (Content::Plain(mut items), None) => return Ok(items.swap_remove(0)),
            (Content::Plain(items), Some(_)) => items.into_vec(),
            (Content::Object(values), Some(kind)) => {
                values.try_iter()?.map(|value| self.item(kind, &value?)).collect::<PyResult<_>>()?
            }
            (Content::Object(value), None) => return self.item(kind, &value),
        };
        if items.is_empty() {
            return Ok(AttributeValue::Text(self.names.intern(format!("empty {kind}").as_bytes())));
        }
        Ok(AttributeValue::Tuple(items.into()))
    }

    fn item(&mut self, kind: &str, value: &Any<'py>) -> PyResult<AttributeValue> {
        match kind {
            "UNDEFINED" | "TYPE_PROTO" => Ok(AttributeValue::Text(self.names.of(value)?)),
            "INT" => value.extract().map(AttributeValue::Int).or_else(|_| big_int(value)),
            "TENSOR" => self.weight(value).map(AttributeValue::Weight),
            "SPARSE_TENSOR" => self.sparse(value),
            "GRAPH" if self.scopes.is_empty() => {
                self.default_graph(value).map(AttributeValue::Graph)
            }
            "GRAPH" => self.graph(value).map(AttributeValue::Graph),
            _ => {
                let problem =
                    format!("cannot read an attribute of type {kind}; upgrade structhash");
                Err(refusal(self.py, problem))
            }
        }
    }

    /// The default of a function's attribute. What it takes from outside becomes further inputs.
    fn default_graph(&mut self, source: &Any<'py>) -> PyResult<GraphId> {
        self.free = Some(Vec::new());
        let id = self.graph(source)?;
        let mut free = self.free.take().unwrap_or_default();
        free.sort_by_key(|&value| self.names.bytes(self.body.values[value].label));
        let declared = self.names.intern(b"captured");
        let ports = free.into_iter().map(|value| Port { value, declared, default: None });
        self.body.graphs[id].inputs.extend(ports);
        Ok(id)
    }

    /// Takes a serialized tensor or an [`OnnxWeight`].
    pub(super) fn weight(&mut self, listed: &Any<'py>) -> PyResult<WeightId> {
        Ok(self.add_weight(match listed.cast_exact::<PyBytes>() {
            Ok(serialized) => Weight::of_wire(serialized.clone(), 0..serialized.as_bytes().len())?,
            Err(_) => listed.cast_exact::<OnnxWeight>()?.get().0.clone_ref(self.py),
        }))
    }

    fn add_weight(&mut self, weight: Weight) -> WeightId {
        self.body.weights.push(weight);
        self.body.weights.len() - 1
    }

    pub(super) fn sparse(&mut self, listed: &Any<'py>) -> PyResult<AttributeValue> {
        let (shape, indices, values) = listed.extract()?;
        let (indices, values) = (self.weight(&indices)?, self.weight(&values)?);
        Ok(AttributeValue::Sparse(Box::new(Sparse { shape, indices, values })))
    }
}

#[cold]
fn big_int(value: &Any<'_>) -> PyResult<AttributeValue> {
    let value = value.py().import("operator")?.call_method1("index", (value,))?;
    Ok(AttributeValue::BigInt(twos_complement(&value)?[..].into()))
}
