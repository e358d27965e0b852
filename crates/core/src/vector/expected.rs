use super::extra::bound_form;
use super::{Dtype, Hashed, Pin, Rejection, Scope, SourceHint, Vector, source};
use crate::encoding::nfc;

/// What a verifier asks of a pin's record, collection or tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding<'a> {
    /// The pin must be bound to this id.
    Exactly(&'a str),
    /// The pin may be unbound, but may not be bound to another id.
    IfBound(&'a str),
    /// Any binding, or none.
    Unchecked,
}

/// What a pin must match. It comes from the verifier, never from the pin.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Expected<'a> {
    source: Option<Hashed<&'a str>>,
    vector: Option<Hashed<Vector<'a>>>,
    model: Option<&'a str>,
    bindings: [(Scope, Binding<'a>); 3],
}

impl<'a> Expected<'a> {
    /// The pin must be for this text and this vector.
    pub fn content(source: &'a str, vector: Vector<'a>) -> Self {
        Self::signature_only().source(source).vector(vector)
    }

    /// Asks nothing beyond a trusted signature, until more is added.
    pub fn signature_only() -> Self {
        let scopes = [Scope::Record, Scope::Collection, Scope::Tenant];
        let bindings = scopes.map(|scope| (scope, Binding::Unchecked));
        Self { source: None, vector: None, model: None, bindings }
    }

    /// The pin must be for this text.
    pub fn source(self, source: &'a str) -> Self {
        self.hashed_source(Hashed::later(source))
    }

    /// As [`Self::source`], for one of a batch.
    pub fn hashed_source(self, source: Hashed<&'a str>) -> Self {
        Self { source: Some(source), ..self }
    }

    /// The pin must be for this vector.
    pub fn vector(self, vector: Vector<'a>) -> Self {
        self.hashed_vector(Hashed::later(vector))
    }

    /// As [`Self::vector`], for one of a batch.
    pub fn hashed_vector(self, vector: Hashed<Vector<'a>>) -> Self {
        Self { vector: Some(vector), ..self }
    }

    /// The pin must name this model.
    pub fn model(self, model: &'a str) -> Self {
        Self { model: Some(model), ..self }
    }

    /// Sets what is asked of one binding.
    pub fn binding(mut self, scope: Scope, binding: Binding<'a>) -> Self {
        self.bindings[scope as usize] = (scope, binding);
        self
    }

    /// The checks that follow the signature, in the format's order.
    pub(crate) fn check(&self, pin: &Pin) -> Result<(), Rejection> {
        if let Some(vector) = self.vector {
            check_vector(pin, vector)?;
        }
        if let Some(text) = self.source.filter(|&text| source::digest_of(text) != pin.source_hash) {
            return Err(Rejection::SourceMismatch {
                hint: SourceHint::find(text.value, pin.source_hash),
            });
        }
        if let Some(model) = self.model.filter(|model| nfc(model) != nfc(&pin.model)) {
            let (signed, expected) = (pin.model.to_string(), model.into());
            return Err(Rejection::ModelMismatch { signed, expected });
        }
        self.bindings.iter().try_for_each(|&(scope, binding)| check_binding(pin, scope, binding))
    }
}

fn check_vector(pin: &Pin, hashed: Hashed<Vector<'_>>) -> Result<(), Rejection> {
    let vector = hashed.value;
    if vector.dimensions() != pin.dim {
        return Err(Rejection::ShapeMismatch { signed: pin.dim, found: vector.dimensions() });
    }
    // First, since hashing hides the wait for memory that the quicker passes would have.
    let digest = hashed.digest(pin.dtype);
    if !hashed.is_plain {
        vector.validate()?;
    }
    // Rounding to f32 first would leave 29 bits of each element free to carry hidden data.
    if pin.dtype == Dtype::F32
        && let Some(index) = vector.first_beyond_f32()
    {
        return Err(Rejection::BitsBeyondF32 { index });
    }
    if digest != pin.vec_hash {
        return Err(Rejection::VectorTampered);
    }
    Ok(())
}

fn check_binding(pin: &Pin, scope: Scope, binding: Binding<'_>) -> Result<(), Rejection> {
    match (binding, pin.extra.binding(scope)) {
        (Binding::Unchecked, _) | (Binding::IfBound(_), None) => Ok(()),
        (Binding::Exactly(id), None) => {
            Err(Rejection::BindingAbsent { scope, expected: id.into() })
        }
        (Binding::Exactly(id) | Binding::IfBound(id), Some(signed)) => {
            if signed == bound_form(id) {
                return Ok(());
            }
            Err(Rejection::BindingMismatch { scope, signed: signed.into(), expected: id.into() })
        }
    }
}
