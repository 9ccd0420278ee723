//! The points that give one interpolated value.

/// The position of a corner that the grid does not have.
pub(super) const ABSENT: u32 = u32::MAX;

/// Two pairs of points. A value is blended along each pair and then between the pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stencil {
    /// The positions of the first pair and of the second.
    pub corners: [u32; 4],
    /// How far along the first pair, how far along the second, and how far towards the second.
    pub fractions: [f32; 3],
}

impl Stencil {
    pub(super) const NOWHERE: Self = Self::on(ABSENT);

    pub(super) const fn on(position: u32) -> Self {
        Self { corners: [position; 4], fractions: [0.0; 3] }
    }

    /// Leaves out corners that have no weight, so that they are never read.
    pub(super) fn new(corners: [u32; 4], [first, second, between]: [f64; 3]) -> Self {
        let [a, b, c, d] = corners;
        let ((low, high), between) = narrowed((narrowed((a, b), first), narrowed((c, d), second)), between);
        let (((a, b), first), ((c, d), second)) = (low, high);
        Self { corners: [a, b, c, d], fractions: [first, second, between] }
    }

    pub(super) fn weights(&self) -> [f64; 4] {
        let [first, second, between] = self.fractions.map(f64::from);
        let rest = 1.0 - between;
        [rest * (1.0 - first), rest * first, between * (1.0 - second), between * second]
    }

    /// A place is off a ragged edge once the points that are not there would outweigh the others.
    pub(super) fn if_mostly_present(self) -> Self {
        let absent = self.weights().into_iter().zip(self.corners).filter(|&(_, corner)| corner == ABSENT);
        if absent.map(|(weight, _)| weight).sum::<f64>() > 0.5 { Self::NOWHERE } else { self }
    }
}

fn narrowed<T: Copy>((low, high): (T, T), fraction: f64) -> ((T, T), f32) {
    /// Above the error of projecting a grid's own point, and below that of single precision.
    const NEGLIGIBLE: f64 = 3e-8;
    if fraction < NEGLIGIBLE {
        ((low, low), 0.0)
    } else if fraction > 1.0 - NEGLIGIBLE {
        ((high, high), 0.0)
    } else {
        ((low, high), fraction as f32)
    }
}
