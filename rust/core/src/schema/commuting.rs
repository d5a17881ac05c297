//! Which fields of a schema commute.

use super::{Commutes, Field, Kind, Role, Schema};

/// The position of each commutative field, and of the flag that it depends on. A field whose flag
/// is not among these keeps its order.
pub(crate) fn slots(fields: &[&Field]) -> Vec<(usize, Option<usize>)> {
    let slot = |(slot, field): (usize, &&Field)| match &field.commutes {
        Commutes::Never => None,
        Commutes::Always => Some((slot, None)),
        Commutes::If(flag) => Some((slot, Some(fields.iter().position(|f| f.name == *flag)?))),
    };
    fields.iter().enumerate().filter_map(slot).collect()
}

pub(super) fn check(schema: &Schema) -> Result<(), String> {
    for Field { name, role, commutes, .. } in &schema.fields {
        let is_compared = |flag: &str| schema.fields.iter().any(|f| f.name == flag && !f.ignored);
        match commutes {
            Commutes::Never => {}
            _ if *role != Role::Plain => {
                return Err(format!("{name} introduces variables, so it cannot be commutative"));
            }
            _ if schema.kind == Kind::Var => {
                return Err(format!("{name} is a variable's field, so it cannot be commutative"));
            }
            Commutes::If(flag) if !is_compared(flag) => {
                return Err(format!("{name} commutes if {flag:?}, which is not a compared field"));
            }
            Commutes::Always | Commutes::If(_) => {}
        }
    }
    Ok(())
}
