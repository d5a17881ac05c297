//! `Program`: SSA nodes, described once, with the core's plans for them and a way to apply those.

use host::{GilCell, Owned, Purpose, Settings, from_core};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use structhash::passes::{
    Candidate, Editor, Foldable, Linkage, Merge, Padding, Part, Redirect, Selection, Traits,
};

use super::describe::{Described, Facts, describe};
use super::layout::{self, Layout};
use super::rewrite::{Edits, SplicedOperation, rewrite};
use crate::export::Exporter;
use crate::handle::Handle;
use crate::read::Reader;
use crate::tensor;

type Any<'py> = Bound<'py, PyAny>;
/// An operation, its result's shape, whether it pads, whether it may then crop too, and if that is
/// known, which operand of which operation it pads with.
type FoldableSpec = (u32, Vec<usize>, bool, bool, Option<(u32, usize)>);
/// Members, inputs as (value, user, constant to bind), outputs, and the neighbour.
type GroupSpec = (Vec<u32>, Vec<(u32, u32, Option<u32>)>, Vec<u32>, u32);

/// The groups, the new order of each block that has one, and the constants left unused.
type FusionSpec = (Vec<GroupSpec>, Vec<Vec<u32>>, Vec<u32>);

/// Operations and values go by numbers: a region at a time, and then the regions inside it.
#[pyclass(frozen, module = "structhash._core")]
pub struct Program {
    /// Keeps every part in `described` alive.
    _root: GilCell<Owned>,
    layout: &'static Layout,
    described: Described,
}

/// Lends an editor. What it built and nothing holds is freed afterwards.
fn edit<T>(py: Python<'_>, use_editor: impl FnOnce(&mut Editor) -> T) -> T {
    let result = host::with_arena(py, |arena| use_editor(&mut Editor::new(arena)));
    host::sweep(py);
    result
}

fn export<'py>(py: Python<'py>, part: Option<&Part>) -> PyResult<Any<'py>> {
    let &part = part.ok_or_else(|| PyIndexError::new_err("no such part of the program"))?;
    Exporter::new(py).export(Owned::new(edit(py, |editor| editor.term(part))))
}

impl Program {
    /// The description, if there is memory for a plan and for its Python objects.
    fn to_plan(&self) -> PyResult<&structhash::passes::Program> {
        self.described.program.require_room().map_err(from_core)?;
        Ok(&self.described.program)
    }
}

#[pymethods]
impl Program {
    /// `root` is an SSA node, or with `facts`, an object that an adapter translates into them.
    #[new]
    #[pyo3(signature = (root, facts=None))]
    fn new(root: &Any<'_>, facts: Option<Facts>) -> PyResult<Self> {
        let py = root.py();
        let layout = Layout::get(py)?;
        let root = Reader::new(py, Purpose::Question, Settings::default()).read(root)?;
        let is_node = layout::rebuildable(py);
        // An adapter rewrites its own objects, whatever they are.
        let rebuildable = |schema| facts.is_some() || is_node(schema);
        let described = edit(py, |editor| {
            describe(editor, layout, &rebuildable, facts.as_ref(), editor.part(&root))
        })?;
        Ok(Self { _root: GilCell::new(root), layout, described })
    }

    fn __len__(&self) -> usize {
        self.described.nodes.operations.len()
    }

    fn operation<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Any<'py>> {
        export(py, self.described.nodes.operations.get(index))
    }

    fn value<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Any<'py>> {
        export(py, self.described.nodes.values.get(index))
    }

    fn block<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Any<'py>> {
        export(py, self.described.nodes.blocks.get(index))
    }

    /// The operations with these opcodes.
    fn find(&self, py: Python<'_>, opcodes: Vec<String>) -> PyResult<Vec<u32>> {
        let (program, classes) = (&self.described.program, classes(py, &opcodes)?);
        let has_opcode = |&id: &u32| classes.contains(&program.summary(id).head[0]);
        let is_operation = |&id: &u32| !program.is(id, Traits::DEFINITION);
        Ok(program.operations().filter(has_opcode).filter(is_operation).collect())
    }

    /// The operations that define symbols.
    fn definitions(&self) -> Vec<u32> {
        let program = &self.described.program;
        program.operations().filter(|&id| program.is(id, Traits::DEFINITION)).collect()
    }

    fn plan_cse(&self, py: Python<'_>, only_constants: bool) -> PyResult<Merges> {
        let program = self.to_plan()?;
        let plan = || if only_constants { program.cse_of_constants() } else { program.cse() };
        Ok(Merges(py.detach(plan)))
    }

    /// Takes (definition, is exported, is pinned), and gives (duplicate, kept, is removed).
    fn plan_dedup(
        &self,
        candidates: Vec<(u32, bool, bool)>,
        commutative: bool,
    ) -> PyResult<Vec<(u32, u32, bool)>> {
        let program = self.to_plan()?;
        let candidate = |(definition, is_exported, is_pinned)| {
            let linkage = match is_exported {
                _ if is_pinned || self.described.nodes.pinned.contains(&definition) => {
                    Linkage::Pinned
                }
                true => Linkage::Exported,
                false => Linkage::Private,
            };
            Candidate { definition, linkage }
        };
        let candidates: Vec<_> = candidates.into_iter().map(candidate).collect();
        let redirects = program.dedup(&candidates, commutative).into_iter();
        Ok(redirects.map(|step| (step.duplicate, step.kept, step.is_removed)).collect())
    }

    /// Gives (operation, the constant whose element it repeats).
    fn plan_folds(
        &self,
        constants: Vec<(u32, Any<'_>)>,
        foldables: Vec<FoldableSpec>,
    ) -> PyResult<Vec<(u32, u32)>> {
        let program = self.to_plan()?;
        let constant =
            |(index, content): &(u32, Any<'_>)| Ok((*index, tensor::of_handle(content)?));
        let constants = constants.iter().map(constant).collect::<PyResult<Vec<_>>>()?;
        let foldable = |(operation, shape, pads, may_crop, padding): FoldableSpec| {
            let padding = match padding.and_then(|(user, at)| program.operands(user).get(at)) {
                _ if !pads => Padding::Never,
                Some(&value) if may_crop => Padding::ValueWithCrop(value),
                Some(&value) => Padding::Value(value),
                None if may_crop => return None,
                None => Padding::Unknown,
            };
            Some(Foldable { operation, shape, padding })
        };
        let foldables: Vec<_> = foldables.into_iter().filter_map(foldable).collect();
        let folds = program.fold_splats(&constants, &foldables).into_iter();
        Ok(folds.map(|fold| (fold.operation, fold.constant)).collect())
    }

    /// Gives each block with its groups.
    fn plan_partition(&self, fusible: Vec<bool>) -> PyResult<Vec<(u32, Vec<Vec<u32>>)>> {
        let blocks = self.to_plan()?.partition(&fusible).into_iter();
        Ok(blocks.map(|(block, groups)| (block, groups.iter().map(Vec::from).collect())).collect())
    }

    fn plan_fusion(
        &self,
        py: Python<'_>,
        fusible: Option<Vec<bool>>,
        chains: Vec<Vec<String>>,
        bind_constants: bool,
    ) -> PyResult<FusionSpec> {
        let selection = match fusible {
            Some(fusible) => Selection::Fusible(fusible),
            None => Selection::Chains(
                chains.iter().map(|chain| classes(py, chain)).collect::<PyResult<_>>()?,
            ),
        };
        let fusion = self.to_plan()?.fuse(&selection, bind_constants);
        let groups = fusion.groups.into_iter().map(|group| {
            let inputs = group.inputs.iter().map(|input| (input.value, input.user, input.bound));
            (group.members, inputs.collect(), group.outputs, group.neighbour)
        });
        Ok((groups.collect(), fusion.schedules, fusion.unused))
    }

    /// Returns the root with plans applied. `splices` says what to put in an operation's place: new
    /// nodes, and the numbers of operations of its block.
    #[pyo3(signature = (*, merges=None, redirects=Vec::new(), splices=None))]
    fn rewrite<'py>(
        &self,
        py: Python<'py>,
        merges: Option<&Merges>,
        redirects: Vec<(u32, u32, bool)>,
        splices: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        self.to_plan()?;
        let redirect = |(duplicate, kept, is_removed)| Redirect { duplicate, kept, is_removed };
        let redirects: Vec<_> = redirects.into_iter().map(redirect).collect();
        let merges = merges.map_or(&[][..], |merges| &merges.0);
        let mut edits = Edits { merges, redirects: &redirects, ..Edits::default() };
        let splices = splices.iter().flat_map(|splices| splices.items());
        let splices =
            splices.map(|entry| entry.extract()).collect::<PyResult<Vec<(u32, Vec<Any>)>>>()?;
        for (operation, items) in &splices {
            let item = |item: &Any<'_>| match Handle::of(item.as_borrowed()) {
                Some(node) => Ok(SplicedOperation::New(edit(py, |editor| editor.part(&node.term)))),
                None => item
                    .extract()
                    .map(SplicedOperation::Old)
                    .map_err(|_| PyTypeError::new_err("not a node")),
            };
            edits.splices.insert(*operation, items.iter().map(item).collect::<PyResult<_>>()?);
        }
        let root = edit(py, |editor| {
            rewrite(editor, self.layout, &self.described, &edits).map(|root| editor.term(root))
        });
        Exporter::new(py).export(Owned::new(root.map_err(from_core)?))
    }
}

/// A plan for CSE. It stays in Rust unless its steps are asked for.
#[pyclass(frozen, module = "structhash._core")]
pub struct Merges(Vec<Merge>);

#[pymethods]
impl Merges {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// Gives (duplicate, kept).
    fn steps(&self) -> Vec<(u32, u32)> {
        self.0.iter().map(|merge| (merge.duplicate, merge.kept)).collect()
    }
}

/// Strings are stored once, so an opcode that the program holds has the class that it had there.
fn classes(py: Python<'_>, opcodes: &[String]) -> PyResult<Vec<u32>> {
    let class = |editor: &mut Editor, opcode| {
        editor.arena.str(opcode).map(|term| editor.adopt(term).class_of_its_own())
    };
    let all = |editor: &mut Editor| -> structhash::Result<_> {
        opcodes.iter().map(|opcode| class(editor, opcode.as_str())).collect()
    };
    edit(py, all).map_err(from_core)
}
