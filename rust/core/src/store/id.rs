//! A 32-bit reference to a value. Its tag lets a walk skip most children without loading them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Id(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    /// A cell with no variable or dag node in it, so it means the same everywhere.
    Plain = 0,
    /// A cell with a variable or dag node below it.
    Open = 1,
    /// A variable or dag node.
    Named = 2,
    /// `None`, a boolean or a small integer, held in the id itself.
    Immediate = 3,
}

impl Id {
    pub const NONE: Self = Self(0b00_111);
    pub const FALSE: Self = Self(0b01_111);
    pub const TRUE: Self = Self(0b10_111);

    pub fn cell(address: u32, tag: Tag) -> Self {
        Self(address << 2 | tag as u32)
    }

    pub fn small_int(value: i64) -> Option<Self> {
        (-(1 << 28)..1 << 28).contains(&value).then_some(Self((value as u32) << 3 | 0b011))
    }

    pub fn as_small_int(self) -> Option<i64> {
        (self.0 & 0b111 == 0b011).then_some(i64::from(self.0 as i32 >> 3))
    }

    #[inline(always)]
    pub fn tag(self) -> Tag {
        match self.0 & 3 {
            0 => Tag::Plain,
            1 => Tag::Open,
            2 => Tag::Named,
            _ => Tag::Immediate,
        }
    }

    #[inline(always)]
    pub fn is_immediate(self) -> bool {
        self.tag() == Tag::Immediate
    }

    /// Whether the value is, or contains, a variable or dag node.
    #[inline(always)]
    pub fn is_open(self) -> bool {
        matches!(self.tag(), Tag::Open | Tag::Named)
    }

    #[inline(always)]
    pub fn address(self) -> u32 {
        self.0 >> 2
    }
}
