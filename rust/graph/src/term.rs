//! A listed graph as a term.
//!
//! The term spells out every node and edge, so whatever order was chosen, equal terms mean equal
//! graphs. A part is a tuple of its wiring, its nodes and a bag of its inner parts. An edge is the
//! position of a node, counted through the enclosing parts from the outermost.

use hashbrown::HashMap;
use structhash::{
    Arena, Error, Field, Identity, Options, Result, Schema, SchemaId, Term, Value, View,
    require_room_for,
};

use crate::Wiring;
use crate::parts::{Labels, Part, parts};

/// The most that ordering takes for one node or operand.
const BYTES_TO_ORDER: usize = 256;

/// The schemas of graphs in one arena. Their fields have names that no filter selects by accident.
#[derive(Clone, Copy, Debug)]
pub struct Graphs {
    pub(crate) graph: SchemaId,
    pub(crate) node: SchemaId,
}

impl Graphs {
    /// Adds the schemas to an arena, unless it has them.
    pub fn define(arena: &mut Arena) -> Result<Self> {
        let graph = [Field::new("<size>"), Field::new("<part>")];
        let node = [Field::new("<label>"), Field::new("<inputs>"), Field::new("<index>").ignored()];
        Ok(Self {
            graph: arena.define(Schema::record("structhash.graph", graph))?,
            node: arena.define(Schema::record("structhash.graph.node", node))?,
        })
    }

    /// A term that stands for a graph, however its nodes are listed. For each node, `inputs` has a
    /// term for those of its operands that are no nodes, and `labels` one for the rest of it.
    pub fn build(
        self,
        arena: &mut Arena,
        wiring: &Wiring,
        labels: &[Term],
        inputs: &[Term],
    ) -> Result<Term> {
        let is_whole = wiring.is_complete() && [labels.len(), inputs.len()] == [wiring.len(); 2];
        if !is_whole || wiring.topological_order().is_err() {
            return Err(Error::Schema("a graph's wiring has a cycle or a missing node".into()));
        }
        require_room_for((wiring.len() + wiring.edges().count()) * BYTES_TO_ORDER)?;
        let mut builder = Builder { arena, graphs: self, wiring, terms: Vec::new() };
        builder.nodes(labels, inputs)?;
        builder.graph(labels, inputs)
    }
}

/// A node's position in the list that its graph was built from.
pub(crate) fn listed_index(node: View<'_>) -> usize {
    match node.unfiltered().child(2).value() {
        Value::Int(index) => index as usize,
        _ => unreachable!("each node is built with its index"),
    }
}

struct Builder<'a> {
    arena: &'a mut Arena,
    graphs: Graphs,
    wiring: &'a Wiring,
    /// All that has been built, which is released however it ends. The nodes come first.
    terms: Vec<Term>,
}

impl Builder<'_> {
    fn keep(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    /// Children are positions in `terms`, and so is the result.
    fn add(&mut self, schema: SchemaId, children: &[usize]) -> Result<usize> {
        let children = children.iter().map(|&child| &self.terms[child]);
        let term = self.arena.transient_node(schema, Identity::Fresh, children)?;
        Ok(self.keep(term))
    }

    fn number(&mut self, number: Option<usize>) -> Result<usize> {
        let term = match number {
            Some(number) => self.arena.int(number as i64)?,
            None => self.arena.none(),
        };
        Ok(self.keep(term))
    }

    fn nodes(&mut self, labels: &[Term], inputs: &[Term]) -> Result<()> {
        for (index, (label, inputs)) in (0..).zip(labels.iter().zip(inputs)) {
            let index = self.arena.int(index)?;
            let fields = [label, inputs, &index];
            let node = self.arena.transient_node(self.graphs.node, Identity::Fresh, fields);
            self.arena.release(index);
            self.keep(node?);
        }
        Ok(())
    }

    fn graph(&mut self, labels: &[Term], inputs: &[Term]) -> Result<Term> {
        let wiring = self.wiring;
        let parts = parts(wiring, |tied| {
            let (variables, uses) = variable_uses(self.arena, labels, inputs)?;
            Ok(Labels { ranks: self.label_ranks(tied)?, variables, uses })
        })?;
        let (mut offsets, mut positions) = (vec![0; parts.len()], vec![0; wiring.len()]);
        for (index, Part { nodes, inner }) in parts.iter().enumerate() {
            let offset = offsets[index];
            nodes.iter().zip(offset..).for_each(|(&node, position)| positions[node] = position);
            offsets[inner.clone()].fill(offset + nodes.len());
        }
        let (mut built, mut wires) = (vec![0; parts.len()], Vec::new());
        for (index, Part { nodes, inner }) in parts.iter().enumerate().rev() {
            wires.clear();
            for &node in nodes {
                let operands = wiring.operands(node);
                let edges = operands.iter().map(|operand| operand.map(|maker| positions[maker]));
                for number in [wiring.ordinal(node), Some(operands.len())].into_iter().chain(edges)
                {
                    wires.push(self.number(number)?);
                }
            }
            let fields = [
                self.add(SchemaId::TUPLE, &wires)?,
                self.add(SchemaId::TUPLE, nodes)?,
                self.add(SchemaId::BAG, &built[inner.clone()])?,
            ];
            built[index] = self.add(SchemaId::TUPLE, &fields)?;
        }
        let size = self.number(Some(wiring.len()))?;
        let graph = self.add(self.graphs.graph, &[size, built[0]])?;
        Ok(self.arena.retain(&self.terms[graph]))
    }

    /// Ranks labels as a bag sorts them: an order that is stable between processes and releases.
    fn label_ranks(&mut self, tied: &[usize]) -> Result<Vec<[usize; 2]>> {
        let bag = self.add(SchemaId::BAG, tied)?;
        let bag = self.arena.view(&self.terms[bag]);
        let sorted: Vec<_> = (0..tied.len()).map(|slot| listed_index(bag.child(slot))).collect();
        let mut ranks = vec![[0; 2]; self.wiring.len()];
        for &[before, node] in sorted.array_windows() {
            let mut differ = |skip_tensor_content| {
                let options = Options { map_free_vars: true, skip_tensor_content };
                let are_equal = self.arena.equal(&self.terms[before], &self.terms[node], options);
                unless_unordered(are_equal.map(|are_equal| !are_equal))
            };
            let in_content = differ(false)?;
            let in_structure = in_content && differ(true)?;
            let [structure, content] = ranks[before];
            ranks[node] =
                [structure + usize::from(in_structure), content + usize::from(in_content)];
        }
        Ok(ranks)
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        self.terms.drain(..).for_each(|term| self.arena.release(term));
    }
}

/// Numbers the free variables. Returns their count, and [`Labels::uses`].
fn variable_uses(
    arena: &mut Arena,
    labels: &[Term],
    inputs: &[Term],
) -> Result<(usize, Vec<[usize; 3]>)> {
    let (mut numbers, mut uses) = (HashMap::new(), Vec::new());
    // By address, since many nodes may share one large label.
    let mut lists = HashMap::<u32, Vec<usize>>::new();
    for (node, (label, inputs)) in labels.iter().zip(inputs).enumerate() {
        let first = uses.len();
        for term in [label, inputs] {
            let address = arena.view(term).address();
            if !lists.contains_key(&address) {
                let variables = unless_unordered(arena.free_vars(term))?.into_iter();
                let list = variables.map(|variable| {
                    let (identity, next) = (arena.view(&variable).identity(), numbers.len());
                    arena.release(variable);
                    *numbers.entry(identity).or_insert(next)
                });
                lists.insert(address, list.collect());
            }
            let list = lists[&address].iter().zip(uses.len() - first..);
            uses.extend(list.map(|(&variable, position)| [node, position, variable]));
        }
    }
    Ok((numbers.len(), uses))
}

/// A set of variables has no order until they are bound, and so tells nothing here.
fn unless_unordered<T: Default>(result: Result<T>) -> Result<T> {
    if matches!(result, Err(Error::UnorderedSet)) { Ok(T::default()) } else { result }
}
