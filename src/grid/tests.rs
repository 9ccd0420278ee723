//! Grids from sections written out by hand.
