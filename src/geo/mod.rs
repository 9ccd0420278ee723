//! Stations, boxes, regridding and winds, on any placed grid.
