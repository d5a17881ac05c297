//! Tells, in constant or logarithmic time, whether a remembered result still holds.
//!
//! A result holds while the innermost outside binding that it used is still in force, and no
//! binding made since hides another. Both tests may say no needlessly, which only costs a walk.

/// The variables that one binder binds together.
pub(super) struct Group {
    /// The number of levels below it.
    base: u32,
    opened_at: u64,
    /// When the newest group that shadows, of this one and those below, was opened.
    shadowed_at: u64,
}

/// The outside bindings that the cell being measured has used so far.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// Levels above this are the cell's own.
    floor: u32,
    /// The lowest level used, where 0 is a free variable.
    outermost: u32,
    /// No outside level above this was used.
    innermost: u32,
    /// Whether meeting the cell again would go differently even under the same bindings.
    unrepeatable: bool,
}

impl Reach {
    #[inline(always)]
    pub fn note_use(&mut self, level: u32) {
        self.outermost = self.outermost.min(level);
        self.innermost = self.innermost.max(if level <= self.floor { level } else { 0 });
    }
}

/// When a result was found, and what it rests on.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    time: u64,
    outermost: u32,
    innermost: u32,
}

const CLOSED: u32 = u32::MAX;

pub(super) struct Scopes {
    pub groups: Vec<Group>,
    levels: u32,
    time: u64,
    pub reach: Reach,
}

impl Scopes {
    #[inline]
    pub fn new(groups: Vec<Group>) -> Self {
        Self { groups, levels: 0, time: 0, reach: Self::nothing_used(0) }
    }

    #[inline]
    fn nothing_used(floor: u32) -> Reach {
        Reach { floor, outermost: CLOSED, innermost: 0, unrepeatable: false }
    }

    /// Records that a group has brought the number of levels to `levels`.
    #[inline]
    pub fn open(&mut self, levels: usize, shadows: bool) {
        self.time += 1;
        let shadowed_at = if shadows { self.time } else { self.shadowed_at() };
        self.groups.push(Group { base: self.levels, opened_at: self.time, shadowed_at });
        self.levels = levels as u32;
    }

    /// Ends the newest group, and returns the number of levels left.
    #[inline]
    pub fn close(&mut self) -> usize {
        self.levels = self.groups.pop().expect("each group is closed once").base;
        self.levels as usize
    }

    #[inline]
    fn shadowed_at(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.shadowed_at)
    }

    #[inline(always)]
    pub fn note_use(&mut self, level: u32) {
        self.reach.note_use(level);
    }

    pub fn note_unrepeatable(&mut self) {
        self.reach.unrepeatable = true;
    }

    /// Starts measuring a cell. Give the result to [`Scopes::end`].
    #[inline]
    pub fn begin(&mut self) -> Reach {
        std::mem::replace(&mut self.reach, Self::nothing_used(self.levels))
    }

    /// Returns what the cell's result rests on, if it may be remembered at all.
    #[inline]
    pub fn end(&mut self, outer: Reach) -> Option<Stamp> {
        let Reach { floor, outermost, innermost, unrepeatable } =
            std::mem::replace(&mut self.reach, outer);
        let outermost = if outermost > floor { CLOSED } else { outermost };
        let stamp = Stamp { time: self.time, outermost, innermost };
        self.rely_on(stamp);
        self.reach.unrepeatable |= unrepeatable;
        (!unrepeatable).then_some(stamp)
    }

    #[inline]
    pub fn holds(&self, stamp: Stamp) -> bool {
        if stamp.outermost == CLOSED {
            return true;
        }
        let unchanged = |group: &Group| group.opened_at <= stamp.time;
        let binding_stands = || {
            let above = self.groups.partition_point(|group| group.base < stamp.innermost);
            above == 0 || unchanged(&self.groups[above - 1])
        };
        stamp.innermost <= self.levels
            && (self.groups.last().is_none_or(unchanged)
                || self.shadowed_at() <= stamp.time && binding_stands())
    }

    /// Makes the cell being measured rest on all that a result inside it rests on.
    #[inline]
    pub fn rely_on(&mut self, stamp: Stamp) {
        let reach = &mut self.reach;
        if stamp.outermost <= reach.floor {
            reach.outermost = reach.outermost.min(stamp.outermost);
            reach.innermost = reach.innermost.max(stamp.innermost.min(reach.floor));
        }
    }
}
