//! Finds the place that TVM names for two values that differ.
//!
//! TVM's order is led by the left value: it takes the left map's entries as they are stored, and
//! enters containers of different sizes. No translation of one side alone has that order, so this
//! walks the pair as TVM does. It never gives the verdict.

use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use pyo3::prelude::*;
use structhash::{Error, Path};

use super::abi::{Any, index};
use super::library::{Held, Library};
use super::maps::Rank;
use super::pending::PendingValue;
use super::plan::{Kind, RecordPlan, Region};
use super::schemas::Schemas;
use super::source::{Buffers, Graph, Stop};
use super::{Free, Reading, chains, functions};

#[derive(Clone)]
enum Step {
    Attribute(&'static str),
    Label(Rc<str>),
    Item(usize),
    Key(Any),
    MissingItem(usize),
    MissingKey(Any),
}

type Pair = [Any; 2];
/// A map's values by their keys.
type Table = BTreeMap<Rank, Any>;

enum Task {
    Compare(Option<Step>, Pair, Region),
    /// Compares an entry of the left map with its counterpart in the right one.
    Entry([Any; 2], Rc<Table>, Region),
    /// Looks among the entries of a larger right map for a key that the left one lacks.
    ExtraKey(Table, Vec<[Any; 2]>),
    Differ(Option<[Step; 2]>),
    /// Makes two variables or dag nodes partners. The flag says that they may be two objects.
    Bind(Pair, bool),
    /// Records that a pair matched, unless `Walk::rebindings` has changed from this count.
    Remember(Pair, usize),
}

struct Walk<'a, 'py> {
    graph: Graph<'a, 'py>,
    /// Whether maps are read by our rules, for a pair that TVM's let pass.
    is_strict: bool,
    /// A stack of the work that is left, each with the length of `trail` that it starts from.
    tasks: Vec<(usize, Task)>,
    trail: Vec<[Step; 2]>,
    /// For each side, what its variables and dag nodes are bound to.
    partners: [HashMap<u64, Any>; 2],
    /// The left objects that are being compared.
    open: HashSet<u64>,
    /// Union-find over the objects that have matched. The low bit of an address is its side.
    matches: HashMap<u64, u64>,
    /// The keys that were looked up unbound. Binding one makes earlier matches stale.
    early_keys: HashSet<u64>,
    rebindings: usize,
}

/// The two `AccessPath`s.
pub(super) fn locate<'py>(
    py: Python<'py>,
    [left, right]: &[Held; 2],
    reading: Reading,
) -> PyResult<[Bound<'py, PyAny>; 2]> {
    chains::free_unused(py);
    let (schemas, mut is_strict) = (Schemas::get(py)?, false);
    loop {
        let (buffers, free) = (&mut Buffers::default(), &mut Free::new());
        let mut walk = Walk {
            graph: Graph { py, schemas, reading, is_careful: true, buffers, free },
            is_strict,
            tasks: vec![(0, Task::Compare(None, [left.0, right.0], reading.region))],
            trail: Vec::new(),
            partners: Default::default(),
            open: HashSet::new(),
            matches: HashMap::new(),
            early_keys: HashSet::new(),
            rebindings: 0,
        };
        match walk.finds_difference() {
            Ok(false) if !is_strict => is_strict = true,
            Ok(_) => return Ok([walk.access_path(0)?, walk.access_path(1)?]),
            Err(Stop::Careless) => unreachable!("the walk is careful"),
            Err(Stop::Failed(error)) => {
                let place = walk.access_path(0)?.str()?.to_string();
                return Err(error.at(py, place.trim_start_matches("<root>"), &Path::default()));
            }
        }
    }
}

impl<'py> Walk<'_, 'py> {
    fn finds_difference(&mut self) -> Result<bool, Stop> {
        while let Some((depth, task)) = self.tasks.pop() {
            self.trail.truncate(depth);
            if !self.run(task)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the values may still be equal, as do the methods that it calls.
    fn run(&mut self, task: Task) -> Result<bool, Stop> {
        match task {
            Task::Compare(step, pair, region) => {
                self.trail.extend(step.map(|step| [step.clone(), step]));
                self.compare(pair, region)
            }
            Task::Entry([key, value], table, region) => {
                let mapped = self.mapped(0, key);
                let is_taken = key.is_object()
                    && !self.partners[0].contains_key(&key.bits)
                    && self.partners[1].contains_key(&key.bits);
                let found = table.get(&self.graph.lookup_key(mapped)?);
                let Some(&other) = found.filter(|_| !(self.is_strict && is_taken)) else {
                    return self
                        .run(Task::Differ(Some([Step::Key(key), Step::MissingKey(mapped)])));
                };
                self.trail.push([Step::Key(key), Step::Key(mapped)]);
                self.compare([value, other], region)
            }
            Task::ExtraKey(table, entries) => {
                for [key, _] in entries {
                    let mapped = self.mapped(1, key);
                    if !table.contains_key(&self.graph.lookup_key(mapped)?) {
                        self.trail.push([Step::MissingKey(mapped), Step::Key(key)]);
                        break;
                    }
                }
                Ok(false)
            }
            Task::Differ(steps) => {
                self.trail.extend(steps);
                Ok(false)
            }
            Task::Bind([a, b], may_differ) => {
                self.open.remove(&a.bits);
                self.partners[0].insert(a.bits, b);
                self.partners[1].insert(b.bits, a);
                self.graph.buffers.numbered.push(a.bits);
                if self.early_keys.contains(&a.bits) || self.early_keys.contains(&b.bits) {
                    self.matches = HashMap::new();
                    self.rebindings += 1;
                }
                Ok(may_differ || a.bits == b.bits)
            }
            Task::Remember([a, b], rebindings) => {
                self.open.remove(&a.bits);
                let (left, right) = (self.class_of(a.bits), self.class_of(b.bits | 1));
                if rebindings == self.rebindings && left != right {
                    self.matches.insert(left, right);
                }
                Ok(true)
            }
        }
    }

    fn compare(&mut self, pair: Pair, region: Region) -> Result<bool, Stop> {
        let [a, b] = pair;
        let plan = match a.index {
            _ if a.index != b.index => return self.leaves(pair),
            index::FIRST_DECLARED.. => Some(self.graph.plan(a)?),
            index::ARRAY | index::LIST | index::MAP | index::DICT => None,
            // SAFETY: it is held.
            _ if unsafe { a.is_opaque() } => return Err(self.graph.refuse_opaque(a)),
            _ => return self.leaves(pair),
        };
        let last = match plan.map(|plan| (plan, plan.kind)) {
            Some((_, Kind::Singleton)) => return Ok(a.bits == b.bits),
            Some((plan, Kind::Refused)) => return Err(self.graph.refuse(plan)),
            Some((_, kind @ (Kind::Var | Kind::Dag))) => match self.partners[0].get(&a.bits) {
                Some(partner) => return Ok(partner.bits == b.bits),
                None if self.partners[1].contains_key(&b.bits) => return Ok(false),
                None => Task::Bind(pair, kind == Kind::Dag || region != Region::Use),
            },
            _ if self.class_of(a.bits) == self.class_of(b.bits | 1) => return Ok(true),
            _ => Task::Remember(pair, self.rebindings),
        };
        if !self.open.insert(a.bits) {
            return Err(Error::Cycle.into());
        }
        let tasks = match plan {
            Some(plan) => self.fields(plan, pair, region)?,
            None if matches!(a.index, index::MAP | index::DICT) => self.entries(pair, region)?,
            None => self.items(pair, region),
        };
        let depth = self.trail.len();
        self.tasks.extend(tasks.into_iter().chain([last]).rev().map(|task| (depth, task)));
        Ok(true)
    }

    fn leaves(&mut self, pair: Pair) -> Result<bool, Stop> {
        let held = pair.map(|value| self.graph.hold(value));
        Ok(functions::are_equal_values(self.graph.py, &held, self.graph.reading)?)
    }

    fn fields(
        &mut self,
        plan: &'static RecordPlan,
        pair: Pair,
        outer: Region,
    ) -> Result<Vec<Task>, Stop> {
        // As in TVM's hooks, the left side alone picks the order of the fields.
        let (plan, inner) = PendingValue::new(pair[0], outer).inside(plan);
        if let Some(hook) = &plan.pair_hook {
            return self.callbacks(&hook.bind(self.graph.py), pair, inner);
        }
        let mut tasks = Vec::new();
        let fields = plan.slots[..plan.compared].iter().zip(&plan.names);
        for (&slot, name) in fields.filter(|(slot, _)| slot.is_field()) {
            let values =
                [self.graph.field(pair[0], plan, slot)?, self.graph.field(pair[1], plan, slot)?];
            self.graph.keep(values);
            let step = name.as_deref().map(Step::Attribute);
            tasks.push(Task::Compare(step, values, inner.max(slot.region)));
        }
        Ok(tasks)
    }

    /// What a type's hook asks to have compared, when it is run on this pair.
    fn callbacks(
        &mut self,
        hook: &Bound<'py, PyAny>,
        pair: Pair,
        region: Region,
    ) -> Result<Vec<Task>, Stop> {
        type Call<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, u8, String);
        let (py, mut tasks) = (hook.py(), Vec::new());
        let [a, b] = pair.map(|value| self.graph.hold(value).into_python(py));
        let (calls, accepts): (Vec<Call<'py>>, bool) = hook.call1((a?, b?))?.extract()?;
        let library = Library::get(py)?;
        for (left, right, kind, label) in calls {
            let values = [library.convert(&left)?, library.convert(&right)?];
            let (step, pair) = (Step::Label(label.into()), [values[0].0, values[1].0]);
            tasks.push(Task::Compare(Some(step), pair, region.max(Region::new(kind))));
            self.graph.buffers.held.extend(values);
        }
        tasks.extend((!accepts).then_some(Task::Differ(None)));
        Ok(tasks)
    }

    fn items(&mut self, pair: Pair, region: Region) -> Vec<Task> {
        // SAFETY: they are live arrays or lists, and no Python code runs in here.
        let [left, right] = pair.map(|value| unsafe { value.items::<Any>() });
        let mut tasks = Vec::new();
        for (at, (&a, &b)) in left.iter().zip(right).enumerate() {
            self.graph.keep([a, b]);
            tasks.push(Task::Compare(Some(Step::Item(at)), [a, b], region));
        }
        if left.len() != right.len() {
            let at = tasks.len();
            let step = |len| if len > at { Step::Item(at) } else { Step::MissingItem(at) };
            tasks.push(Task::Differ(Some([left.len(), right.len()].map(step))));
        }
        tasks
    }

    fn entries(&mut self, [a, b]: Pair, region: Region) -> Result<Vec<Task>, Stop> {
        let left =
            if self.is_strict { self.graph.sorted_entries(a)? } else { self.graph.entries(a) };
        let right = self.graph.entries(b);
        let table = Rc::new(self.table(&right)?);
        let mut tasks: Vec<_> =
            left.iter().map(|&entry| Task::Entry(entry, Rc::clone(&table), region)).collect();
        if left.len() != right.len() {
            tasks.push(Task::ExtraKey(self.table(&left)?, right.into_vec()));
        }
        Ok(tasks)
    }

    fn table(&mut self, entries: &[[Any; 2]]) -> Result<Table, Stop> {
        entries.iter().map(|&[key, value]| Ok((self.graph.lookup_key(key)?, value))).collect()
    }

    /// What a key of one side stands for on the other.
    fn mapped(&mut self, side: usize, key: Any) -> Any {
        if !key.is_object() {
            return key;
        }
        self.partners[side].get(&key.bits).copied().unwrap_or_else(|| {
            self.early_keys.insert(key.bits);
            key
        })
    }

    fn class_of(&mut self, mut member: u64) -> u64 {
        while let Some(&parent) = self.matches.get(&member) {
            let next = self.matches.get(&parent).copied().unwrap_or(parent);
            self.matches.insert(member, next);
            member = next;
        }
        member
    }

    fn access_path(&self, side: usize) -> PyResult<Bound<'py, PyAny>> {
        let py = self.graph.py;
        let mut path =
            py.import("tvm_ffi.access_path")?.getattr("AccessPath")?.call_method0("root")?;
        let key = |key| self.graph.hold(key).into_python(py);
        for (depth, steps) in (1..).zip(&self.trail) {
            path = match steps[side] {
                Step::Attribute(name) => path.call_method1("attr", (name,)),
                Step::Label(ref label) => path.call_method1("attr", (&**label,)),
                Step::Item(at) => path.call_method1("array_item", (at,)),
                Step::MissingItem(at) => path.call_method1("array_item_missing", (at,)),
                Step::Key(at) => path.call_method1("map_item", (key(at)?,)),
                Step::MissingKey(at) => path.call_method1("map_item_missing", (key(at)?,)),
            }?;
            if depth % chains::PIECE == 0 {
                chains::keep(py, Library::get(py)?.convert(&path)?);
            }
        }
        Ok(path)
    }
}
