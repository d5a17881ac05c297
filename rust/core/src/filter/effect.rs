//! How a walk reads a schema's own cells so as to see what a filtered copy would hold.

use super::FieldFilter;
use crate::schema::{Compiled, Modes, Step, commuting_slots};
use crate::store::{Cell, Id};
use crate::{Field, Form, Kind, Role};

pub(crate) enum FilterEffect {
    Unchanged,
    /// A map or set, whose copy may be sorted differently.
    Unordered,
    Changed(Change),
    /// The copy may introduce other variables.
    NeedsCopy,
}

pub(crate) struct Change {
    /// The schema's steps without the dropped children, and with a run for each commuting one.
    pub steps: Vec<Step>,
    pub dropped: Vec<usize>,
    /// Positions among the ignored children. The steps do not visit them.
    pub included: Vec<usize>,
    commuting: Vec<(usize, Option<usize>)>,
}

impl Change {
    #[inline(always)]
    pub fn commutes(&self, cell: Cell<'_>, slot: usize) -> bool {
        let is_on = |flag: usize| cell.children()[flag] == Id::TRUE;
        for &(at, flag) in &self.commuting {
            if at == slot {
                return flag.is_none_or(is_on);
            }
        }
        false
    }
}

impl FilterEffect {
    pub(super) fn new(filter: &FieldFilter, schema: &Compiled) -> Self {
        if schema.is_filtered || !schema.pattern_lists.is_empty() {
            return Self::NeedsCopy;
        } else if schema.form.is_unordered() {
            return Self::Unordered;
        } else if schema.form != Form::Record || schema.declared.kind == Kind::Singleton {
            return Self::Unchanged;
        }
        let fields: Vec<&Field> = (0..schema.compared).map(|slot| schema.field(slot)).collect();
        let is_dropped = |&slot: &usize| !filter.compares(&schema.declared, fields[slot]);
        let dropped: Vec<usize> = (0..fields.len()).filter(is_dropped).collect();
        let mut commuting = commuting_slots(&fields);
        commuting.retain(|(_, flag)| filter.commutative && !flag.as_ref().is_some_and(is_dropped));
        let ignored = |&at: &usize| schema.field(schema.compared + at);
        let included: Vec<usize> = (0..schema.ignored)
            .filter(|at| filter.compares(&schema.declared, ignored(at)))
            .collect();
        let mut changed =
            dropped.iter().map(|&slot| fields[slot]).chain(included.iter().map(ignored));
        if changed.any(|field| field.role != Role::Plain) {
            return Self::NeedsCopy;
        } else if dropped.is_empty() && included.is_empty() && commuting.is_empty() {
            return Self::Unchanged;
        }

        let whole = [Step::Visit(0..fields.len(), Modes::USES)];
        let is_apart = |slot| is_dropped(&slot) || commuting.iter().any(|(at, _)| *at == slot);
        let mut steps = Vec::new();
        for step in if schema.steps.is_empty() { &whole[..] } else { &schema.steps } {
            let Step::Visit(range, modes) = step else {
                steps.push(step.clone());
                continue;
            };
            let slots: Vec<usize> = range.clone().collect();
            let runs = slots.chunk_by(|&a, &b| !is_apart(a) && !is_apart(b));
            steps.extend(runs.filter(|run| !is_dropped(&run[0])).map(|run| {
                Step::Visit(run[0]..run[0] + run.len(), modes.skip(run[0] - range.start))
            }));
        }
        Self::Changed(Change { steps, dropped, included, commuting })
    }
}
