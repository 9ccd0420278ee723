//! Properties that hold for any grid. The Python tests compare values with `SciPy`, PROJ and DUCC.

use fastrand::Rng;

use super::bounds::Window;
use super::interpolate::interpolate;
use super::locate::stencils;
use super::samples::random_grid;
use super::stencil::ABSENT;
use super::{Bounds, Method, Points, turns};
use crate::grid::Place;

#[test]
fn stencils_on_any_grid_stay_on_it_and_weigh_one() {
    let mut random = Rng::with_seed(6);
    let odd = [f64::NAN, f64::INFINITY, -1e300, 0.0, 90.0].map(|longitude| Place::new(90.0, longitude));
    for grid in (0..6000).filter_map(|_| random_grid(&mut random)) {
        let Some(whole) = Points::whole(&grid) else { continue };
        let own =
            (0..whole.count()).map(|position| whole.place(position)).filter(|at| at.latitude.abs() <= 90.0);
        let own: Vec<_> = own.collect();
        let nudged = own.iter().map(|place| Place::new(place.latitude * 0.99, place.longitude + 0.3));
        let targets = Points::listed(None, nudged.chain(odd).chain([Place::NOWHERE]).collect()).unwrap();
        let part = Points::listed(Some(&grid), own.iter().copied().step_by(2).collect()).unwrap();
        for (source, method) in
            [&whole, &part].into_iter().flat_map(|it| [(it, Method::Nearest), (it, Method::Bilinear)])
        {
            let stencils = stencils(source, &targets, method).unwrap();
            let (corners, fractions): (Vec<_>, Vec<_>) =
                stencils.iter().map(|it| (it.corners, it.fractions)).unzip();
            assert!(corners.as_flattened().iter().all(|&at| at == ABSENT || (at as usize) < source.count()));
            assert!(fractions.as_flattened().iter().all(|part| (0.0..=1.0).contains(part)), "{grid:?}");
            let mut out = vec![0.0_f32; stencils.len()];
            interpolate(&vec![7.0; source.count()], source.count(), (&corners, &fractions), None, &mut out)
                .unwrap();
            for (value, corners) in out.into_iter().zip(corners) {
                assert!(if corners == [ABSENT; 4] { value.is_nan() } else { value == 7.0 }, "{grid:?}");
            }
        }
        assert_eq!(turns(&grid, &targets).unwrap().len(), targets.count());
        let everything =
            Bounds::new([0.0, -90.0, 360.0, 90.0]).unwrap().window(&part, &[part.count()]).unwrap();
        assert_eq!(everything, Window::List(vec![(0..part.count()).collect()]));
    }
}

#[test]
fn fields_and_results_of_the_wrong_sizes_are_refused() {
    let stencils = ([[0; 4]; 2].as_slice(), [[0.0; 3]; 2].as_slice());
    for (values, points, out) in [(5, 2, 4), (4, 2, 3), (4, 0, 4)] {
        assert!(interpolate(&vec![0.0_f32; values], points, stencils, None, &mut vec![0.0; out]).is_err());
    }
}
