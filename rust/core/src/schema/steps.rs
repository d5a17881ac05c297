//! The program that every walk follows through a record with roles.

use std::ops::Range;

use super::{Field, Role};

/// What an occurrence of a variable does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    Use = 0,
    /// It stands in a `binds` field, where only its type counts.
    Binder = 1,
    /// It stands in a `defines` field, and so refers to its scope's binding.
    Definition = 2,
}

/// The sites of a run of up to 32 children, two bits each, or one site for any number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Modes(u64);

impl Modes {
    pub const USES: Self = Self(0);

    #[inline(always)]
    pub fn all(site: Site) -> Self {
        Self(site as u64 * 0x5555_5555_5555_5555)
    }

    pub(super) fn has_binder(self) -> bool {
        self.0 & Self::all(Site::Binder).0 != 0
    }

    /// The sites of the children from this one on.
    pub fn skip(self, children: usize) -> Self {
        Self(self.0.rotate_right(2 * children as u32))
    }

    #[inline(always)]
    pub fn next(&mut self) -> Site {
        let bits = self.0 & 3;
        self.0 = self.0.rotate_right(2);
        match bits {
            0 => Site::Use,
            1 => Site::Binder,
            _ => Site::Definition,
        }
    }
}

/// One instruction of the program that every walk follows through a record with roles.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Visit(Range<usize>, Modes),
    /// Binds the variables in these children, as one group.
    Bind(Vec<usize>),
    /// Binds the scope's definitions, as one group.
    EnterScope,
    /// Ends the newest group.
    Unbind,
}

pub(super) fn compile_steps(fields: &[&Field], scope: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    if !scope && fields.iter().all(|field| field.role == Role::Plain) {
        return steps;
    }
    let (outside, inside): (Vec<usize>, Vec<usize>) =
        (0..fields.len()).partition(|&slot| !scope || fields[slot].role == Role::DefinesOuter);
    visit_fields(fields, &outside, &mut steps);
    if scope {
        steps.push(Step::EnterScope);
        visit_fields(fields, &inside, &mut steps);
        steps.push(Step::Unbind);
    }
    steps
}

fn visit_fields(fields: &[&Field], slots: &[usize], steps: &mut Vec<Step>) {
    let binders_of = |slot: usize| -> Vec<usize> {
        let sees = |role: &Role| matches!(role, Role::Binds(to) if to.contains(&fields[slot].name));
        (0..fields.len()).filter(|&binder| sees(&fields[binder].role)).collect()
    };
    for group in slots.chunk_by(|&a, &b| binders_of(a) == binders_of(b)) {
        let binders = binders_of(group[0]);
        let binds = !binders.is_empty();
        steps.extend(binds.then_some(Step::Bind(binders)));
        for run in group.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(32)) {
            let site = |slot: usize| match fields[slot].role {
                Role::Plain | Role::Pattern => Site::Use,
                Role::Binds(_) => Site::Binder,
                Role::Defines | Role::DefinesOuter => Site::Definition,
            };
            let modes = run.iter().rev().fold(0, |modes, &slot| modes << 2 | site(slot) as u64);
            steps.push(Step::Visit(run[0]..run[0] + run.len(), Modes(modes)));
        }
        steps.extend(binds.then_some(Step::Unbind));
    }
}
