//! Choosing the groups to outline as functions, and what goes in and out of each.

use super::partition::Dependences;
use super::{Effects, Lists, NONE, Program, Traits};

/// How groups are chosen. A constant is never a member, but an input.
#[derive(Clone, Debug)]
pub enum Selection {
    /// By operation, whether it is fusible. The groups are the connected parts of a partition.
    Fusible(Vec<bool>),
    /// Chains of opcodes, in which each operation is the only user of the one before. Where
    /// matches overlap, the earlier chain wins.
    Chains(Vec<Vec<u32>>),
}

/// A plan to outline groups.
#[derive(Clone, Debug, Default)]
pub struct Fusion {
    /// The groups.
    pub groups: Vec<Group>,
    /// The new order of each block that has a group. Call each group where its last member is.
    pub schedules: Vec<Schedule>,
    /// The constants that have no user left once they are bound.
    pub unused: Vec<u32>,
}

/// All operations of one block, in execution order. The members of a group are together.
pub type Schedule = Vec<u32>;

/// Operations to outline as one function.
#[derive(Clone, Debug)]
pub struct Group {
    /// Its operations, in execution order.
    pub members: Vec<u32>,
    /// Each use of a value from outside, in written order.
    pub inputs: Vec<Input>,
    /// The values to return: those used outside, and all results of the last of a chain.
    pub outputs: Vec<u32>,
    /// The definition to put the function after: the last of the nearest module.
    pub neighbour: u32,
}

/// One use of a value from outside a group.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// The value.
    pub value: u32,
    /// The operation that uses it: a member, or one inside a member.
    pub user: u32,
    /// The constant to copy into the function, rather than pass.
    pub bound: Option<u32>,
}

impl Program {
    /// Plans the outlining of groups from the blocks that run in order inside a module. Nothing
    /// inside a member is grouped again.
    pub fn fuse(&self, selection: &Selection, binds_constants: bool) -> Fusion {
        let analysis = self.analyze();
        let dependences = Dependences::new(self, &analysis.effects);
        let sole_users = self.sole_users();
        let mut fusion = Fusion::default();
        // By operation: the group that it is in, at any depth. By region: its groups' neighbour.
        let mut homes = vec![NONE; self.operations.len()];
        let mut neighbours = vec![NONE; self.regions.len()];
        for region in self.regions().skip(1) {
            let owner = self.regions[region as usize].owner;
            let operations = self.operations_in(region);
            let home = homes[owner as usize];
            operations.clone().for_each(|operation| homes[operation as usize] = home);
            neighbours[region as usize] = if self.is(owner, Traits::TABLE) {
                operations.clone().next_back().unwrap_or(NONE)
            } else if operations.clone().any(|id| self.is(id, Traits::DEFINITION)) {
                NONE // A function of the module would not see these.
            } else {
                neighbours[self.blocks[self.at(owner).block as usize].region as usize]
            };
            let neighbour = neighbours[region as usize];
            if home != NONE || neighbour == NONE {
                continue;
            }
            for block in self.blocks_of(region).filter(|&block| self.is_ordered(block)) {
                let inputs = dependences.of(block);
                let steps = match selection {
                    Selection::Fusible(fusible) => self.connected_parts(block, &inputs, fusible),
                    Selection::Chains(chains) => self.matches(block, &inputs, chains, &sole_users),
                };
                if steps.iter().any(|step| step.is_group) {
                    fusion
                        .schedules
                        .push(steps.iter().flat_map(|step| &step.members).copied().collect());
                }
                for Step { members, .. } in steps.into_iter().filter(|step| step.is_group) {
                    members.iter().for_each(|&id| homes[id as usize] = fusion.groups.len() as u32);
                    fusion.groups.push(Group {
                        members,
                        inputs: vec![],
                        outputs: vec![],
                        neighbour,
                    });
                }
            }
        }

        let bindable = |value: u32| {
            let constant = Some(self.value(value).producer).filter(|&id| id != NONE)?;
            let is_constant = self.is(constant, Traits::CONSTANT)
                && analysis.effects[constant as usize] == Effects::PURE;
            (binds_constants && is_constant && !analysis.is_changed[value as usize])
                .then_some(constant)
        };
        self.connect(&mut fusion, &homes, matches!(selection, Selection::Chains(_)), bindable);
        fusion
    }

    /// Finds each group's inputs and outputs.
    fn connect(
        &self,
        fusion: &mut Fusion,
        homes: &[u32],
        returns_last: bool,
        bindable: impl Fn(u32) -> Option<u32>,
    ) {
        let home = |operation: u32| homes.get(operation as usize).copied().unwrap_or(NONE);
        // By value: whether it is still needed where it is, by something outside its group.
        let mut is_needed = vec![false; self.values.len()];
        self.walk(self.operations_in(0), |user, _| {
            for &value in self.operands(user) {
                let (producer, block) = (self.value(value).producer, self.value(value).block);
                let holder = if producer == NONE { self.region_of(block).owner } else { producer };
                match fusion.groups.get_mut(home(user) as usize) {
                    Some(_) if home(holder) == home(user) => {}
                    Some(group) => {
                        let bound = bindable(value);
                        group.inputs.push(Input { value, user, bound });
                        is_needed[value as usize] |= bound.is_none();
                        fusion.unused.extend(bound);
                    }
                    None => is_needed[value as usize] = true,
                }
            }
        });
        for Group { members, outputs, .. } in &mut fusion.groups {
            for &member in &*members {
                let returns_all = returns_last && Some(&member) == members.last();
                outputs.extend(
                    self.results(member).filter(|&id| returns_all || is_needed[id as usize]),
                );
            }
        }
        fusion.unused.retain(|&constant| !is_needed[self.results(constant).start as usize]);
        fusion.unused.sort_unstable();
        fusion.unused.dedup();
    }

    fn is_groupable(&self, operation: u32) -> bool {
        self.is_movable(operation) && !self.is(operation, Traits::CONSTANT)
    }

    /// Effects connect operations too, so the parts of one group may run in any order.
    fn connected_parts(&self, block: u32, inputs: &Lists, fusible: &[bool]) -> Vec<Step> {
        let first = self.operations_of(block).start;
        let is_fusible = |id: u32| fusible[id as usize] && self.is_groupable(id);
        let dependents = inputs.reversed();
        let (mut is_waiting, mut steps) = (vec![false; inputs.len()], Vec::new());
        for group in self.partition_block(block, inputs, is_fusible).iter() {
            group.iter().for_each(|&member| is_waiting[member as usize] = true);
            for &start in group {
                let (mut pending, mut members) = (vec![start], Vec::new());
                while let Some(member) = pending.pop() {
                    if std::mem::take(&mut is_waiting[member as usize]) {
                        members.push(first + member);
                        pending.extend(inputs[member].iter().chain(&dependents[member]));
                    }
                }
                members.sort_unstable();
                let is_group = is_fusible(first + start);
                steps.extend((!members.is_empty()).then_some(Step { members, is_group }));
            }
        }
        steps
    }

    /// By operation: the one operation of its block that uses its results, or else `NONE`.
    fn sole_users(&self) -> Vec<u32> {
        let mut users = vec![None; self.operations.len()];
        self.each_use(|value, user| {
            if let Some(known) = users.get_mut(value.producer as usize) {
                let is_sole = known.is_none_or(|other| other == user);
                *known =
                    Some(if is_sole && self.at(user).block == value.block { user } else { NONE });
            }
        });
        users.into_iter().map(|user| user.unwrap_or(NONE)).collect()
    }

    /// A match runs where its last operation was, so nothing before that may depend on the others.
    fn matches(
        &self,
        block: u32,
        inputs: &Lists,
        chains: &[Vec<u32>],
        sole_users: &[u32],
    ) -> Vec<Step> {
        let (operations, dependents) = (self.operations_of(block), inputs.reversed());
        let first = operations.start;
        let alone = |operation| Step { members: vec![operation], is_group: false };
        let mut steps: Vec<Step> = operations.clone().map(alone).collect();
        for (chain, start) in
            chains.iter().flat_map(|chain| operations.clone().map(move |id| (chain, id)))
        {
            let is_free = |id: u32| {
                let step = &steps[(id - first) as usize];
                !step.is_group && !step.members.is_empty() && self.is_groupable(id)
            };
            let next = |&id: &u32| Some(sole_users[id as usize]).filter(|&user| user != NONE);
            let members: Vec<u32> = std::iter::successors(Some(start), next)
                .zip(chain)
                .map_while(|(id, &opcode)| {
                    (self.summary(id).head[0] == opcode && is_free(id)).then_some(id)
                })
                .collect();
            let Some(&last) = members.last().filter(|_| members.len() == chain.len()) else {
                continue;
            };
            let mut after =
                members.iter().flat_map(|&id| &dependents[id - first]).map(|at| first + at);
            if after.all(|dependent| dependent > last || members.contains(&dependent)) {
                members.iter().for_each(|&id| steps[(id - first) as usize].members.clear());
                steps[(last - first) as usize] = Step { members, is_group: true };
            }
        }
        steps
    }
}

/// A group, or an operation that stays as it is.
struct Step {
    members: Vec<u32>,
    is_group: bool,
}
