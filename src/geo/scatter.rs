//! Stencils among points that have no rows: a k-d tree of unit vectors, and triangles of near points.

use std::array::from_fn;

use super::locate::Method;
use super::points::{Points, ROUNDING};
use super::stencil::Stencil;
use crate::grid::Place;
use crate::grid::earth::squared_distance;
use crate::{Result, parallel};

/// The most points that are searched one by one.
const LEAF: usize = 8;
/// How many near points are tried as corners at first.
const FEW: usize = 6;
/// How many are tried then: enough for cells ten times as long as they are wide.
const MANY: usize = 24;

type Vector = [f64; 3];

#[derive(Clone, Copy)]
struct Node {
    vector: Vector,
    position: u32,
}

/// The least and the greatest coordinates of some points.
type Extent = [Vector; 2];

pub(super) struct Scatter {
    /// Each part of the list has its splitting point in the middle.
    nodes: Vec<Node>,
    /// The whole list is part 1, and the halves of part `n` are `2n` and `2n + 1`.
    extents: Vec<Extent>,
}

/// Points and their squared distances, nearest first.
type Near = Vec<(f64, Node)>;

impl Scatter {
    pub(super) fn new(points: &Points) -> Result<Self> {
        let mut nodes = vec![Node { vector: [0.0; 3], position: 0 }; points.count()];
        super::fill(&mut nodes, |at| Node { vector: points.place(at).vector(), position: at as u32 })?;
        nodes.retain(|node| node.vector.iter().all(|part| part.is_finite()));
        parallel::install(|| {
            arrange(&mut nodes);
            Ok(())
        })?;
        let mut extents = vec![Extent::default(); 2 * nodes.len().div_ceil(LEAF).next_power_of_two()];
        measure(&nodes, 1, &mut extents);
        Ok(Self { nodes, extents })
    }

    pub(super) fn stencil(&self, place: Place, method: Method) -> Option<Stencil> {
        let target = Some(place.vector()).filter(|vector| vector.iter().all(|part| part.is_finite()))?;
        let &(distance, nearest) = self.near(target, 1).first()?;
        let is_on_point = distance.sqrt().to_degrees() <= ROUNDING / 100.0;
        // Within half the way to its neighbour, a place is in a point's own cell even at an edge.
        let in_cell =
            || self.near(nearest.vector, 2).get(1).is_some_and(|(apart, _)| distance <= apart / 4.0);
        // Further from the nearest point than all its neighbours are, a place is off the grid or in a hole.
        let is_near = || self.near(nearest.vector, MANY).last().is_some_and(|(apart, _)| distance <= *apart);
        let among = |count| triangle(&self.near(target, count), target);
        let enclosed = || among(FEW).or_else(|| is_near().then(|| among(MANY))?);
        match method {
            _ if is_on_point => Some(Stencil::on(nearest.position)),
            Method::Nearest => (in_cell() || enclosed().is_some()).then_some(Stencil::on(nearest.position)),
            Method::Bilinear => enclosed(),
        }
    }

    fn near(&self, target: Vector, count: usize) -> Near {
        let mut near = Vec::with_capacity(count + 1);
        self.search((&self.nodes, 1), target, count, &mut near);
        near
    }

    fn search(&self, (nodes, part): (&[Node], usize), target: Vector, count: usize, near: &mut Near) {
        let is_too_far =
            |near: &Near, distance: f64| near.get(count - 1).is_some_and(|last| last.0 <= distance);
        let offer = |near: &mut Near, node: &Node| {
            let distance = squared_distance(node.vector, target);
            if !is_too_far(near, distance) {
                near.insert(near.partition_point(|known| known.0 <= distance), (distance, *node));
                near.truncate(count);
            }
        };
        let Some((below, middle, above)) = split(nodes) else {
            return nodes.iter().for_each(|node| offer(near, node));
        };
        // The splitting plane says little of which half is nearer to a distant target; their extents do.
        let [below, above] = [(below, 2 * part), (above, 2 * part + 1)]
            .map(|half| (squared_gap(&self.extents[half.1], target), half));
        let (nearer, further) = if below.0 < above.0 { (below, above) } else { (above, below) };
        if !is_too_far(near, nearer.0) {
            self.search(nearer.1, target, count, near);
        }
        offer(near, middle);
        if !is_too_far(near, further.0) {
            self.search(further.1, target, count, near);
        }
    }
}

fn arrange(nodes: &mut [Node]) {
    if nodes.len() <= LEAF {
        return;
    }
    let spread = |axis: usize| {
        let parts = nodes.iter().step_by(nodes.len() / 64 + 1).map(|node| node.vector[axis]);
        parts.clone().fold(f64::MIN, f64::max) - parts.fold(f64::MAX, f64::min)
    };
    let (_, axis) =
        (0..3).map(|axis| (spread(axis), axis)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let (below, _, above) =
        nodes.select_nth_unstable_by(nodes.len() / 2, |a, b| a.vector[axis].total_cmp(&b.vector[axis]));
    rayon::join(|| arrange(below), || arrange(above));
}

/// The halves of a part and the point between them, unless it is a leaf.
fn split(nodes: &[Node]) -> Option<(&[Node], &Node, &[Node])> {
    let middle = nodes.len() / 2;
    (nodes.len() > LEAF).then(|| (&nodes[..middle], &nodes[middle], &nodes[middle + 1..]))
}

/// Notes the extent of a part, and of each part within it.
fn measure(nodes: &[Node], part: usize, extents: &mut [Extent]) -> Extent {
    let join = |a: Extent, b: Extent| {
        [from_fn(|axis| a[0][axis].min(b[0][axis])), from_fn(|axis| a[1][axis].max(b[1][axis]))]
    };
    let extent = match split(nodes) {
        Some((below, middle, above)) => {
            let halves = join(measure(below, 2 * part, extents), measure(above, 2 * part + 1, extents));
            join(halves, [middle.vector; 2])
        }
        None => nodes.iter().map(|node| [node.vector; 2]).reduce(join).unwrap_or_default(),
    };
    extents[part] = extent;
    extent
}

/// No point in the extent is nearer to the target than this.
fn squared_gap([least, greatest]: &Extent, target: Vector) -> f64 {
    let gap = from_fn(|axis| (least[axis] - target[axis]).max(target[axis] - greatest[axis]).max(0.0));
    dot(gap, gap)
}

/// Linear weights in the first triangle of the nearest points that holds the target.
fn triangle(near: &Near, target: Vector) -> Option<Stencil> {
    /// The share of a triangle by which rounding may put a place outside it.
    const SLACK: f64 = 1e-3;
    let mut triples = (2..near.len()).flat_map(|c| (1..c).flat_map(move |b| (0..b).map(move |a| [a, b, c])));
    triples.find_map(|triple| {
        let [a, b, c] = triple.map(|index| near[index].1);
        let [to_a, to_b, to_c] = [a, b, c].map(|node| [0, 1, 2].map(|axis| node.vector[axis] - target[axis]));
        let areas = [(to_b, to_c), (to_c, to_a), (to_a, to_b)].map(|(from, to)| dot(cross(from, to), target));
        let total: f64 = areas.iter().sum();
        let faces_target = [a, b, c].iter().all(|node| dot(node.vector, target) > 0.0);
        (faces_target && areas.iter().all(|area| area / total >= -SLACK) && total != 0.0).then(|| {
            let [_, second, third] = areas.map(|area| (area / total).clamp(0.0, 1.0));
            let along = if third < 1.0 { second / (1.0 - third) } else { 0.0 };
            Stencil::new([a, b, c, c].map(|node| node.position), [along, 0.0, third])
        })
    })
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}
