//! What a node's operator is, and what that changes about how the node is read.

use pyo3::prelude::*;

use super::Reader;
use crate::body::{AttributeValue, StepId, is_standard};
use crate::names::Name;
use crate::refusal;

const CONTEXT: &str = "pass its model, or structhash.adapters.onnx.Within(model, part)";

/// Whether a runtime may know the domain's operators, and prefer them to local functions.
pub fn is_runtimes_own(domain: &[u8]) -> bool {
    domain.is_empty() || domain.starts_with(b"ai.onnx") || domain.starts_with(b"com.microsoft")
}

impl Reader<'_, '_> {
    pub(super) fn settle_operator(&mut self, id: StepId) -> PyResult<()> {
        let (step, names) = (&mut self.body.steps[id], &*self.names);
        step.callee =
            self.context.functions.get(&[step.domain, step.op_type, step.overload]).copied();
        if step.callee.is_some() {
            if !is_runtimes_own(names.bytes(step.domain)) {
                (step.op_type, step.overload) = (Name::EMPTY, Name::EMPTY);
            }
            return Ok(());
        }
        let (is_standard, has_model) =
            (is_standard(names.bytes(step.domain)), self.context.opsets.is_some());
        let problem = if step.op_type.is_empty() {
            let label = names.quoted(self.py, step.label);
            format!("the node {label} has no op_type; export the model again")
        } else if is_standard && step.opset.is_some() {
            return self.settle_standard(id);
        } else if is_standard {
            let (op_type, domain) = (names.shown(step.op_type), names.quoted(self.py, step.domain));
            let lack = format!("the meaning of {op_type} depends on the opset of {domain}, which");
            match has_model {
                true => format!(
                    "{lack} the model does not import; add that to its opset_import, or if its file is cut short, copy it again"
                ),
                false => format!("{lack} only its model states; {CONTEXT}"),
            }
        } else if has_model {
            return Ok(());
        } else {
            let [domain, op_type] = [step.domain, step.op_type].map(|name| names.shown(name));
            format!("{domain}::{op_type} may be a function of a model; {CONTEXT}")
        };
        Err(refusal(self.py, problem))
    }

    fn settle_standard(&mut self, id: StepId) -> PyResult<()> {
        let (step, slots) = (&mut self.body.steps[id], &self.body.slots);
        let trim = |range: &mut std::ops::Range<usize>| {
            let last = slots[range.clone()].iter().rposition(Option::is_some);
            range.end = range.start + last.map_or(0, |last| last + 1);
        };
        trim(&mut step.inputs);
        match self.names.bytes(step.op_type) {
            // For others, such as Split, the number of slots may count even when the last are empty.
            b"Attention"
            | b"Dropout"
            | b"GRU"
            | b"LSTM"
            | b"LayerNormalization"
            | b"MaxPool"
            | b"RNN"
            | b"SoftmaxCrossEntropyLoss"
            | b"Unique" => trim(&mut step.outputs),
            b"Constant" if step.domain.is_empty() => {
                if let [Some(value), ..] = slots[step.outputs.clone()]
                    && let Some(&AttributeValue::Weight(weight)) =
                        step.attribute(self.names, b"value")
                {
                    self.body.values[value].constant = Some(weight);
                }
            }
            b"Gradient" => self.mention_gradient(id),
            _ => {}
        }
        Ok(())
    }

    fn mention_gradient(&mut self, id: StepId) {
        for part in self.body.steps[id].attributes.iter().flat_map(|(_, item)| item.parts()) {
            match part {
                AttributeValue::Bytes(name) => {
                    let name = self.names.intern(String::from_utf8_lossy(name).as_bytes());
                    self.body.mentioned.insert(name);
                }
                AttributeValue::Text(text) if self.names.bytes(*text) == b"empty STRINGS" => {}
                _ => self.body.may_mention_any = true,
            }
        }
    }
}
