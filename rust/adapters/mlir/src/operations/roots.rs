//! Reads the roots of one call, one after another, with all that they share.

use host::{Owned, Purpose, refusal};
use pyo3::prelude::*;
use structhash::{Arena, Projector, SchemaId, Term};

use super::packed::Unopened;
use super::{Common, SsaTerm, Translator, Work};
use crate::ReadsRoots;
use crate::attributes::Attributes;
use crate::frontend::{self, Frontend, Result};
use crate::lazy::Finisher;
use crate::symbols::Tables;
use crate::vocabulary::{Classes, Request, Vocabulary};

pub struct Translation<'py, F: Frontend<'py>> {
    finisher: Finisher<'py, Work<F::Handle>>,
    projector: Option<Projector>,
    translator: Translator<'py, F>,
}

impl<'py, F: Frontend<'py>> Translation<'py, F> {
    pub fn new(frontend: F, classes: &Classes, request: Request<'py>) -> Result<Self> {
        let (py, vocabulary) = (request.helper.py(), Vocabulary::new(classes, &request)?);
        let family = request.helper.getattr(pyo3::intern!(py, "family"))?.extract::<String>()?;
        let ready = |make: &dyn Fn(&Arena) -> Term| {
            SsaTerm::Ready(Owned::new(host::with_arena(py, |arena| make(arena))))
        };
        let common = Common {
            family: SsaTerm::Ready(frontend::name(py, family.as_bytes())?),
            none: ready(&Arena::none),
            booleans: [false, true].map(|value| ready(&|arena| arena.bool(value))),
            empty_tuple: SsaTerm::collection(py, SchemaId::TUPLE, &[])?,
            empty_dict: SsaTerm::collection(py, SchemaId::DICT, &[])?,
            symbol_key: frontend::name(py, b"sym_name")?,
            scaled_multiply: frontend::name(py, b"tosa.mul")?,
        };
        let projector = vocabulary.later_filter.map(Projector::new);
        let maps_free_values = request.settings.options.map_free_vars;
        let translator = Translator {
            py,
            purpose: request.purpose,
            maps_free_values,
            unopened: Unopened::new(vocabulary.packs && !maps_free_values),
            vocabulary,
            common,
            attributes: Attributes::new(is_kept(request.purpose)),
            heads: Vec::new(),
            tables: Tables::new(),
            undefined: 0,
            operations_read: 0,
            frontend,
        };
        Ok(Self { finisher: Finisher::new(py), projector, translator })
    }

    fn read_root(&mut self, object: &Bound<'py, PyAny>) -> Result<Owned> {
        let Self { finisher, translator, .. } = self;
        let operation = translator.frontend.operation(object)?;
        let is_shown = !matches!(translator.purpose, Purpose::Question | Purpose::Map);
        loop {
            translator.undefined = 0;
            let root = translator.root(&operation, is_shown.then(|| object.into()), true)?;
            let term = finisher.finish(translator, root)?;
            for position in 0.. {
                let Some(definition) = translator.unopened.definition(position) else { break };
                let unopened = translator.root(&definition.clone(), None, false)?;
                finisher.finish(translator, unopened)?;
            }
            if !translator.unopened.settle(translator.attributes.has_met_distinct) {
                return Ok(term);
            }
        }
    }
}

fn is_kept(purpose: Purpose) -> bool {
    !matches!(purpose, Purpose::Question | Purpose::Mismatch)
}

impl<'py, F: Frontend<'py>> ReadsRoots<'py> for Translation<'py, F> {
    fn read(&mut self, object: &Bound<'py, PyAny>) -> Result<Owned> {
        let (py, term) = (object.py(), self.read_root(object));
        self.translator.frontend.leave();
        let term = term?;
        self.translator.require_lasting_identities()?;
        let Some(projector) = &mut self.projector else { return Ok(term) };
        let projected = host::with_arena(py, |arena| projector.project(arena, &term));
        Ok(Owned::new(projected.map_err(|failure| failure.error)?))
    }

    fn forget_operations(&mut self) {
        self.finisher = Finisher::new(self.translator.py);
        self.translator.tables = Tables::new();
        self.translator.unopened.forget_unread();
    }
}

impl<'py, F: Frontend<'py>> Drop for Translation<'py, F> {
    fn drop(&mut self) {
        if let Some(projector) = &mut self.projector {
            host::with_arena(self.translator.py, |arena| projector.clear(arena));
        }
    }
}

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    /// A kept key must not come to match another value that is later put at the same address.
    fn require_lasting_identities(&self) -> Result<()> {
        if self.undefined == 0 || F::OWNS_VALUES || self.maps_free_values || !is_kept(self.purpose)
        {
            return Ok(());
        }
        let message = "this operation uses values or blocks from outside it, which MLIR's bindings \
            give no way to keep alive, so it cannot be kept as a key. Pass a list of operations to \
            sh.dedup, or set map_free_vars=True";
        Err(refusal(self.py, message.into()).into())
    }
}
