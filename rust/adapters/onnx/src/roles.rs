//! What each value is to onnxruntime's optimizers and quantizers, where that limits its sharing.
//!
//! They rewrite a constant for one user, and keep the result under its name for all the others. A
//! bias gets the scale of its first layer, a weight gets the axis and type of its first operator, and
//! a fusion is dropped if its operands have another user. So two equal constants are alike to them
//! only if they are used alike, and some never are.

use super::body::{Body, BodyId, StepId, ValueId, is_standard};
use super::names::Names;

/// One way to use a value. A use that no tool treats specially has no role.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A scale, zero point or bias, or whatever else must not gain a user.
    Apart,
    // Each of these is quantized in its own way, or by its own set of quantizers.
    Summand,
    Concatenated,
    Selected,
    Table,
    Data,
    MatMul,
    Gemm,
    TransposedGemm,
    Conv,
    ConvTranspose,
    Attention,
    /// The weight of an operator that is quantized or fused already.
    Packed,
}

/// A set of [`Role`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Uses(u16);

impl Uses {
    fn of(role: Option<Role>) -> Self {
        Self(role.map_or(0, |role| 1 << role as u16))
    }

    fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn is_apart(self) -> bool {
        self.0 & 1 << Role::Apart as u16 != 0
    }
}

/// What a value is computed from. The greatest of a node's operands decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Constants that no quantizer takes, such as shapes.
    Integers,
    Floats,
    /// A function's input, which may be a constant once the function is inlined.
    Argument,
    Varying,
}

/// Equal steps may become one if their classes are equal.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Class {
    uses: Uses,
    /// A quantizer takes only an initializer for a weight.
    is_initializer: bool,
}

pub struct Roles {
    origins: Vec<Origin>,
    uses: Vec<Uses>,
    /// The uses of each input of the body.
    arguments: Vec<Uses>,
}

impl Roles {
    pub fn of<'a>(
        body: &Body,
        names: &Names,
        is_function: bool,
        callee: impl Fn(BodyId) -> Option<&'a Self>,
    ) -> Self {
        let origins = origins(body, names, is_function);
        let apart = Uses::of(Some(Role::Apart));
        let [mut uses, mut direct] = [(); 2].map(|()| vec![Uses::default(); origins.len()]);
        // Users come before makers: inner graphs first, and each from its end.
        for (id, graph) in body.graphs.iter().enumerate() {
            // Inlining may make a scale or a bias of any constant that is returned.
            for output in graph.outputs.iter().filter(|_| is_function || id != body.root()) {
                if origins[output.value] < Origin::Argument {
                    uses[output.value].add(apart);
                }
            }
            for &node in graph.listed.iter().rev() {
                let user = User { body, names, origins: &origins, node };
                let arguments = body.steps[node].callee.and_then(&callee).map(|it| &it.arguments);
                for (slot, value) in body.inputs(node).iter().enumerate() {
                    let Some(value) = *value else { continue };
                    let found = match arguments {
                        _ if origins[value] == Origin::Varying => {
                            Uses::of(user.absorbs(value).then_some(Role::Apart))
                        }
                        Some(arguments) => arguments.get(slot).copied().unwrap_or_default(),
                        None => Uses::of(user.role(slot)),
                    };
                    uses[value].add(found);
                    direct[value].add(found);
                    // Then the order of its users decides how it is quantized.
                    if origins[value] == Origin::Floats && direct[value].0.count_ones() > 1 {
                        uses[value].add(apart);
                    }
                }
                // Folding puts a constant in the place of all that is computed from it.
                let mut folded = Uses::default();
                let known = body.results(node).filter(|&value| origins[value] != Origin::Varying);
                known.for_each(|value| folded.add(uses[value]));
                body.uses(node).for_each(|value| uses[value].add(folded));
            }
        }
        let arguments = body.graphs[body.root()].inputs.iter().map(|input| uses[input.value]);
        Self { arguments: arguments.collect(), origins, uses }
    }

    /// The class of each step, or `None` if it may share its results with no other.
    pub fn classes(&self, body: &Body, repeats: &[(StepId, StepId)]) -> Vec<Option<Class>> {
        let mut classes: Vec<_> = (0..body.steps.len()).map(|id| self.class(body, id)).collect();
        // onnxruntime would itself merge two nodes that stay apart, if their constants became one.
        for &(repeat, first) in repeats.iter().rev() {
            if classes[repeat].is_some() && classes[first].is_some() {
                continue;
            }
            for (own, other) in body.uses(repeat).zip(body.uses(first)) {
                let later = body.values[own].maker.max(body.values[other].maker);
                if let Some(maker) = later
                    && own != other
                    && self.origins[own] == Origin::Floats
                {
                    classes[maker] = None;
                }
            }
        }
        classes
    }

    fn class(&self, body: &Body, step: StepId) -> Option<Class> {
        let mut class = Class::default();
        for value in body.results(step) {
            if self.uses[value].is_apart() {
                return None;
            }
            if self.origins[value] == Origin::Floats && self.uses[value] != Uses::default() {
                class.uses.add(self.uses[value]);
                class.is_initializer = !body.steps[step].is_node();
            }
        }
        Some(class)
    }
}

/// Whether a node is one of those that mark a quantized region, whose shape decides what is fused.
pub fn is_quantizing(body: &Body, names: &Names, node: StepId) -> bool {
    let op_type = |step: StepId| names.bytes(body.steps[step].op_type);
    match op_type(node) {
        b"QuantizeLinear" | b"DequantizeLinear" | b"DynamicQuantizeLinear" => true,
        // It multiplies the scale of an input by that of a weight.
        b"Mul" => body.needs(node).any(|maker| op_type(maker) == b"DynamicQuantizeLinear"),
        _ => false,
    }
}

fn origins(body: &Body, names: &Names, is_function: bool) -> Vec<Origin> {
    let mut origins = vec![Origin::Varying; body.values.len()];
    for input in body.graphs[body.root()].inputs.iter().filter(|_| is_function) {
        origins[input.value] = Origin::Argument;
    }
    for id in body.graphs.iter().rev().flat_map(|graph| graph.steps()) {
        let step = &body.steps[id];
        let own = if holds_floats(body, names, id) { Origin::Floats } else { Origin::Integers };
        let mut origin = body.uses(id).map(|value| origins[value]).fold(own, Origin::max);
        // A layer's input is no constant, so its output is none.
        let is_layer = || {
            let op_type = names.bytes(step.op_type);
            is_product(op_type) || matches!(op_type, b"" | b"Gather") || !step.graphs.is_empty()
        };
        if origin == Origin::Argument && is_layer() {
            origin = Origin::Varying;
        }
        body.results(id).for_each(|value| origins[value] = origin);
    }
    origins
}

fn holds_floats(body: &Body, names: &Names, id: StepId) -> bool {
    let step = &body.steps[id];
    let items = step.tensor.iter().chain(step.attributes.iter().map(|(_, item)| item));
    let is_float = |weight: usize| body.weights[weight].element.name.contains("float");
    let is_named = |name| matches!(names.bytes(name), b"value_float" | b"value_floats");
    items.flat_map(|item| item.weights()).any(is_float)
        || step.attributes.iter().any(|(name, _)| is_named(*name))
}

fn is_product(op_type: &[u8]) -> bool {
    matches!(op_type, b"MatMul" | b"Gemm" | b"Conv" | b"ConvTranspose")
}

/// A node, as a user of its inputs.
struct User<'a> {
    body: &'a Body,
    names: &'a Names,
    origins: &'a [Origin],
    node: StepId,
}

impl User<'_> {
    /// The role of an input that may be a constant.
    fn role(&self, slot: usize) -> Option<Role> {
        let step = &self.body.steps[self.node];
        let (domain, op_type) = (self.names.bytes(step.domain), self.names.bytes(step.op_type));
        if !is_standard(domain) || step.is_plugin {
            return Some(custom_role(domain, op_type, slot));
        }
        Some(match (op_type, slot) {
            _ if is_quantizing(self.body, self.names, self.node) => Role::Apart,
            (b"Conv" | b"ConvTranspose" | b"Gemm" | b"CausalConvWithState", 2)
            | (b"DeformConv" | b"GroupedMatMul" | b"GRU" | b"RNN", 3)
            | (b"BatchNormalization" | b"GroupNormalization" | b"InstanceNormalization", 1..)
            | (b"LayerNormalization" | b"RMSNormalization", 1..)
            // The quantizer rewrites these in place.
            | (b"LSTM", 1..=3)
            | (b"Pad", 2) => Role::Apart,
            (b"ConvInteger" | b"MatMulInteger", 0 | 1) | (b"QLinearConv" | b"QLinearMatMul", 0 | 3) => {
                Role::Packed
            }
            (b"ConvInteger" | b"MatMulInteger" | b"QLinearConv" | b"QLinearMatMul", _) => Role::Apart,
            (b"Add", _) if self.may_become_bias(slot) => Role::Apart,
            (b"Add" | b"Mul", _) => Role::Summand,
            (b"Concat", _) => Role::Concatenated,
            (b"Where", 1 | 2) => Role::Selected,
            (b"Gather", 0) => Role::Table,
            (b"MatMul", 1) => Role::MatMul,
            (b"Gemm", 1) => match step.attribute(self.names, b"transB") {
                Some(flag) if !flag.is_number(0) => Role::TransposedGemm,
                _ => Role::Gemm,
            },
            (b"Conv", 1) => Role::Conv,
            (b"ConvTranspose", 1) => Role::ConvTranspose,
            (op_type, 0) if is_product(op_type) => Role::Data,
            (b"ArgMax" | b"AveragePool" | b"GlobalAveragePool" | b"MaxPool" | b"CumSum", 0)
            | (b"BatchNormalization" | b"InstanceNormalization" | b"LayerNormalization", 0)
            | (b"Clip" | b"LeakyRelu" | b"Relu" | b"Sigmoid" | b"Softmax" | b"TopK", 0)
            | (b"Flatten" | b"Reshape" | b"Squeeze" | b"Transpose" | b"Unsqueeze", 0)
            | (b"GatherElements" | b"Pad" | b"Resize" | b"Slice" | b"Split", 0) => Role::Data,
            _ => return None,
        })
    }

    /// Whether it can be fused into the product that makes this input, as long as it alone uses that.
    fn absorbs(&self, value: ValueId) -> bool {
        let op_type = |step: StepId| self.names.bytes(self.body.steps[step].op_type);
        matches!(op_type(self.node), b"Add" | b"Mul" | b"Div" | b"BatchNormalization")
            && self.body.values[value].maker.is_some_and(|maker| is_product(op_type(maker)))
            && self.operands().any(|other| self.origins[other] != Origin::Varying)
    }

    fn operands(&self) -> impl Iterator<Item = ValueId> {
        self.body.inputs(self.node).iter().flatten().copied()
    }

    /// What is added to a product becomes its bias, also once inlining has brought the two together.
    fn may_become_bias(&self, slot: usize) -> bool {
        let &[Some(first), Some(second)] = self.body.inputs(self.node) else { return false };
        let (own, other) = if slot == 0 { (first, second) } else { (second, first) };
        let maker = |value: ValueId| self.body.values[value].maker;
        let op_type = maker(other).map(|maker| self.names.bytes(self.body.steps[maker].op_type));
        match (self.origins[other], op_type) {
            (Origin::Varying, Some(b"" | b"Identity" | b"Dropout" | b"Cast")) => true,
            (Origin::Varying, Some(op_type)) => is_product(op_type),
            (Origin::Argument, _) => self.origins[own] < Origin::Argument || maker(own).is_none(),
            _ => false,
        }
    }
}

/// Only the weights of onnxruntime's own operators are known to be no scales or biases.
fn custom_role(domain: &[u8], op_type: &[u8], slot: usize) -> Role {
    match (op_type, slot) {
        _ if domain != b"com.microsoft" => Role::Apart,
        (b"Attention", 1) => Role::Attention,
        (
            b"DynamicQuantizeMatMul" | b"MatMulIntegerToFloat" | b"MatMulNBits" | b"QAttention",
            1,
        )
        | (b"FusedConv" | b"FusedGemm" | b"FusedMatMul", 1)
        | (b"GatherBlockQuantized", 0)
        | (b"QGemm", 3) => Role::Packed,
        _ => Role::Apart,
    }
}
