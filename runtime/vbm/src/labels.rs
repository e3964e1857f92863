//! Gives each voxel of the scan a label, and each region its volume.
//!
//! The networks claim the deep structures, ventricles, brainstem and cerebellum. What they leave is divided by the
//! tissue fractions, and its grey matter is parcelled by the warped atlas. A region's volume is the sum of its shares
//! of the voxels, and a voxel's label is that of its largest share.

use std::collections::BTreeMap;

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_anatomy::{CLASSES, COARSE_CLASSES, Cranium, Deep, FINE_CLASSES, Shares, Side, Structure};
use sulcus_volume::statistics::ramp;
use sulcus_volume::{FastAffine, Grid, Sampler, Volume};

use crate::regions::{self, Label, Place};
use crate::register::Warp;
use crate::segment::{Tissues, unpack};
use crate::template::Template;

/// Structures that the coarse network measures wherever the fine one does not see.
const COARSE_STRUCTURES: [Structure; 5] = {
    use Structure::*;
    [LateralVentricle, FourthVentricle, Brainstem, CerebellarCortex, CerebellarWhite]
};
/// Structures that lie wholly in the fine network's field. Their volumes are summed on its voxels, which may be
/// finer than the scan's.
const FINE_STRUCTURES: [Structure; 9] = {
    use Structure::*;
    [VentralDiencephalon, TemporalHorn, Hippocampus, Amygdala, Thalamus, Caudate, Putamen, Pallidum, Accumbens]
};
/// The fine network takes over from the coarse one between these distances inside its field, in its voxels.
const HANDOVER_VOXELS: [f32; 2] = [1.0, 4.0];

pub struct Labelled {
    /// On the voxels of the tissues.
    pub labels: Volume<Label>,
    pub regions_ml: BTreeMap<String, f64>,
}

impl Labelled {
    /// `coarse` is a grid of about 2 mm over the same box as `tissues`, along the same axes.
    pub fn new(
        tissues: &Tissues,
        cranium: &Cranium,
        deep: &Deep,
        warp: &Warp,
        coarse: Grid,
        template: &Template,
    ) -> Self {
        let grid = tissues.grid;
        let places = regions::places_at(&template.parcels, &warp.origins(coarse));
        let (to_coarse, claims) = (grid.to_world.then(&coarse.to_world.inverse()), Claims::new(cranium, deep, &grid));
        let nearest = [0, 1, 2].map(|axis| {
            let place = |index| to_coarse.linear[(axis, axis)] * index as f64 + to_coarse.offset[axis];
            Vec::from_iter((0..grid.dims[axis]).map(|index| (place(index).round() as usize).min(coarse.dims[axis] - 1)))
        });

        let [nx, ny, _] = grid.dims;
        let mut labels = Volume::filled(grid, regions::OUTSIDE);
        let slices = labels.data.par_chunks_mut(nx * ny).zip(tissues.data.par_chunks(nx * ny)).enumerate();
        let label_slice = |(k, (labels, tissues)): (usize, (&mut [Label], &[[u8; 4]]))| {
            let mut sums = [0.0; 256];
            for (j, (labels, tissues)) in labels.chunks_mut(nx).zip(tissues.chunks(nx)).enumerate() {
                let places = &places.data[coarse.index([0, nearest[1][j], nearest[2][k]])..];
                label_row(&Row { j, k, tissues, places, nearest: &nearest[0] }, &claims, labels, &mut sums);
            }
            sums
        };
        let sums: Vec<[f32; 256]> = slices.map(label_slice).collect();

        let total_ml = |label: usize| sums.iter().map(|sums| f64::from(sums[label])).sum::<f64>() * grid.voxel_ml();
        let mut regions_ml: BTreeMap<_, _> = template.atlas.names.iter().cloned().zip((1..).map(total_ml)).collect();
        for (structure, side) in
            FINE_STRUCTURES.into_iter().flat_map(|structure| Side::BOTH.map(|side| (structure, side)))
        {
            regions_ml.insert(regions::name(regions::of_structure(structure, side)), deep.volume_ml(structure, side));
        }
        Self { labels, regions_ml }
    }
}

/// One row of the scan's voxels.
struct Row<'a> {
    j: usize,
    k: usize,
    tissues: &'a [[u8; 4]],
    /// The nearest row of the coarse grid, and each voxel's index in it.
    places: &'a [Place],
    nearest: &'a [usize],
}

/// Writes each voxel's label, and adds its shares to `sums`, which go by label.
#[multiversion(targets = "simd")]
fn label_row(row: &Row, claims: &Claims, labels: &mut [Label], sums: &mut [f32; 256]) {
    for (i, (label, &tissue)) in labels.iter_mut().zip(row.tissues).enumerate() {
        if tissue[..3] != [0; 3] {
            let (mut tally, place) = (Tally { sums, largest: (regions::OUTSIDE, 0.0) }, row.places[row.nearest[i]]);
            let rest = claims.award([i, row.j, row.k], place, &mut tally);
            let [grey, white, csf, _] = unpack(tissue);
            // The cavity's edge is where half of a voxel is inside, whatever that half holds.
            let outside = if grey + white + csf < 0.5 { rest } else { 0.0 };
            tally.add(regions::OUTSIDE, outside);
            tally.add(place.cortex, rest * grey);
            tally.add(place.white, rest * white);
            tally.add(regions::CSF, rest * csf);
            *label = tally.largest.0;
        }
    }
}

/// Adds up the shares of one voxel.
struct Tally<'a> {
    sums: &'a mut [f32; 256],
    largest: (Label, f32),
}

impl Tally<'_> {
    #[inline(always)]
    fn add(&mut self, label: Label, share: f32) {
        self.sums[usize::from(label)] += share;
        if share > self.largest.1 {
            self.largest = (label, share);
        }
    }
}

/// One network's output, read at the scan's voxels.
struct Reader<'a> {
    shares: Sampler<'a, Shares>,
    /// Whether any of the measured structures is within a voxel, which is seldom. Only then are the shares read.
    is_near: Volume<bool>,
    to_voxel: FastAffine,
}

impl<'a> Reader<'a> {
    fn new(shares: &'a Volume<Shares>, classes: &[Structure; CLASSES], measured: &[Structure], scan: &Grid) -> Self {
        /// A share of fewer 255ths than this is no sign of a structure.
        const FAINTEST: u8 = 4;
        let mask = classes.map(|class| if measured.contains(&class) { u8::MAX } else { 0 });
        let mut is_near =
            shares.map(|shares| (0..CLASSES).fold(0, |any, class| any | shares[class] & mask[class]) >= FAINTEST);
        // Each voxel then stands for the cell between it and its next neighbours, which is what interpolation reads.
        for stride in [1, shares.grid.dims[0], shares.grid.dims[0] * shares.grid.dims[1]] {
            let next = is_near.data[stride..].to_vec();
            is_near.data.iter_mut().zip(next).for_each(|(near, next)| *near |= next);
        }
        Self { shares: shares.sampler(), is_near, to_voxel: scan.to_world.then(&shares.grid.to_world.inverse()).fast() }
    }

    /// The shares at a position in the network's voxels, unless no measured structure is there.
    #[inline(always)]
    fn at(&self, position @ [x, y, z]: [f32; 3]) -> Option<[f32; CLASSES]> {
        let is_near = self.shares.contains(position)
            && self.is_near.at([x as i32 as usize, y as i32 as usize, z as i32 as usize]);
        if is_near { Some(self.shares.unpacked(position, sulcus_anatomy::unpack)) } else { None }
    }
}

/// What the networks claim of each voxel.
struct Claims<'a> {
    coarse: Reader<'a>,
    fine: [Reader<'a>; 2],
    /// By side and by class of the fine network.
    fine_labels: [[Label; CLASSES]; 2],
    coarse_labels: [[Label; CLASSES]; 2],
}

impl<'a> Claims<'a> {
    fn new(cranium: &'a Cranium, deep: &'a Deep, scan: &Grid) -> Self {
        let fine = [&FINE_STRUCTURES[..], &[Structure::LateralVentricle, Structure::ThirdVentricle]].concat();
        let labels = |classes: &[Structure; CLASSES], measured: &[Structure]| {
            let label = |side, class| {
                if measured.contains(&class) { regions::of_structure(class, side) } else { regions::OUTSIDE }
            };
            Side::BOTH.map(|side| classes.map(|class| label(side, class)))
        };
        Self {
            coarse: Reader::new(&cranium.shares, &COARSE_CLASSES, &COARSE_STRUCTURES, scan),
            fine: deep.sides.each_ref().map(|shares| Reader::new(shares, &FINE_CLASSES, &fine, scan)),
            fine_labels: labels(&FINE_CLASSES, &fine),
            coarse_labels: labels(&COARSE_CLASSES, &COARSE_STRUCTURES),
        }
    }

    /// Adds the networks' structures to the tally, and gives the share of the voxel that is left.
    #[inline(always)]
    fn award(&self, voxel: [usize; 3], place: Place, tally: &mut Tally) -> f32 {
        let (mut claimed, mut fine_weight) = (0.0, 0.0_f32);
        for (side, reader) in Side::BOTH.into_iter().zip(&self.fine) {
            let position = reader.to_voxel.of_voxel(voxel);
            if !reader.shares.contains(position) {
                continue;
            }
            let weight = handover(position, reader.is_near.grid.dims);
            fine_weight = fine_weight.max(weight);
            let Some(mut shares) = reader.at(position) else { continue };
            shares[const { Structure::LateralVentricle.fine() }] *= weight;
            // Both sides see the third ventricle, and each takes its own half.
            shares[const { Structure::ThirdVentricle.fine() }] *= f32::from(place.side == side);
            for (&label, share) in self.fine_labels[side as usize].iter().zip(shares) {
                if label != regions::OUTSIDE && share > 0.0 {
                    tally.add(label, share);
                    claimed += share;
                }
            }
        }
        if let Some(mut shares) = self.coarse.at(self.coarse.to_voxel.of_voxel(voxel)) {
            shares[const { Structure::LateralVentricle.coarse() }] *= 1.0 - fine_weight;
            let mut labels = self.coarse_labels[place.side as usize];
            labels[const { Structure::CerebellarCortex.coarse() }] = place.cerebellum;
            let room = (1.0 - claimed).max(0.0);
            for (label, share) in labels.into_iter().zip(shares) {
                if label != regions::OUTSIDE && share > 0.0 {
                    tally.add(label, share.min(room));
                    claimed += share.min(room);
                }
            }
        }
        (1.0 - claimed).max(0.0)
    }
}

/// The fine network's weight at a position in its field. At the midline the other side's field goes on.
#[inline(always)]
fn handover([x, y, z]: [f32; 3], dims: [usize; 3]) -> f32 {
    let [nx, ny, nz] = dims.map(|count| (count - 1) as f32);
    ramp((nx - x).min(y).min(ny - y).min(z).min(nz - z), HANDOVER_VOXELS[0], HANDOVER_VOXELS[1])
}
