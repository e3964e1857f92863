//! The occlusion map of Lu et al.: blank one cube of the maps at a time, and see how far the value moves.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use sulcus_vbm::{Atlas, Maps};
use sulcus_volume::{Grid, Template, Volume};

/// 18 mm and 9 mm on SPM's grid.
pub const CUBE_VOXELS: usize = 12;
pub const STEP_VOXELS: usize = 6;
/// A voxel with less grey matter than this, and no T1 signal, is outside the brain.
const EMPTY_DENSITY: f32 = 0.05;

/// A cube's place among the cubes. The first along an axis starts at voxel 0.
pub type Cube = [usize; 3];

fn cube_counts(grid: &Grid<Template>) -> [usize; 3] {
    grid.dims.map(|size| (size - CUBE_VOXELS).div_ceil(STEP_VOXELS) + 1)
}

/// The places in memory of a cube's voxels, in rising order.
fn voxels(grid: Grid<Template>, cube: Cube) -> impl Iterator<Item = usize> + Clone {
    let span =
        move |axis: usize| cube[axis] * STEP_VOXELS..(cube[axis] * STEP_VOXELS + CUBE_VOXELS).min(grid.dims[axis]);
    span(2).flat_map(move |k| span(1).flat_map(move |j| span(0).map(move |i| grid.index([i, j, k]))))
}

fn is_brain(maps: &Maps, index: usize) -> bool {
    maps.wc1.data[index] >= EMPTY_DENSITY || maps.t1.as_ref().is_some_and(|t1| t1.data[index] > 0.0)
}

/// The cubes that hold some brain.
pub fn cubes(maps: &Maps) -> Vec<Cube> {
    let [nx, ny, nz] = cube_counts(&maps.wc1.grid);
    let all = (0..nz).flat_map(|z| (0..ny).flat_map(move |y| (0..nx).map(move |x| [x, y, z])));
    all.filter(|&cube| voxels(maps.wc1.grid, cube).any(|index| is_brain(maps, index))).collect()
}

/// Calls `value` on the maps with each cube blanked in turn, and on the voxels that changed since the call before.
/// Each region loses the share of its grey matter that lay in the cube, so regional plugins feel it too.
pub fn occlude(
    original: &Maps,
    atlas: &Atlas,
    cubes: &[Cube],
    mut value: impl FnMut(&Maps, Range<usize>) -> Result<f64>,
) -> Result<Vec<f64>> {
    let grid = original.wc1.grid;
    let whole = grey_by_label(original, atlas, 0..grid.voxels());
    let (mut maps, mut previous) = (original.clone(), None::<Range<usize>>);
    let mut values = Vec::new();
    for &cube in cubes {
        let inside = voxels(grid, cube);
        let lost = grey_by_label(original, atlas, inside.clone());
        maps.volumes_ml.gm = original.volumes_ml.gm - lost.iter().sum::<f64>() * grid.voxel_ml();
        for (name, (lost, whole)) in atlas.names.iter().zip(lost.iter().zip(&whole).skip(1)) {
            // A ventricle's volume is its CSF, which no blanked map holds.
            if let Some(ml) = maps.regions_ml.get_mut(name).filter(|_| *whole > 0.0 && !name.contains("ventricle")) {
                *ml = original.regions_ml[name] * (1.0 - lost / whole).max(0.0);
            }
        }

        images(&mut maps).for_each(|image| inside.clone().for_each(|index| image.data[index] = 0.0));
        let span = inside.clone().next().unwrap_or(0)..inside.clone().last().map_or(0, |last| last + 1);
        let before = previous.replace(span.clone()).unwrap_or(span.clone());
        values.push(value(&maps, before.start.min(span.start)..before.end.max(span.end))?);
        for (image, source) in images(&mut maps).zip([&original.wc1, &original.mwc1].into_iter().chain(&original.t1)) {
            inside.clone().for_each(|index| image.data[index] = source.data[index]);
        }
    }
    Ok(values)
}

fn images(maps: &mut Maps) -> impl Iterator<Item = &mut Volume<f32, Template>> {
    [&mut maps.wc1, &mut maps.mwc1].into_iter().chain(&mut maps.t1)
}

fn grey_by_label(maps: &Maps, atlas: &Atlas, voxels: impl Iterator<Item = usize>) -> Vec<f64> {
    let mut sums = vec![0.0; atlas.names.len() + 1];
    voxels.for_each(|index| sums[usize::from(atlas.labels.data[index])] += f64::from(maps.mwc1.data[index]));
    sums
}

/// Puts each cube's change at its centre, and interpolates between centres within the brain.
pub fn paint(maps: &Maps, cubes: &[Cube], changes: &[f64]) -> Volume<f32, Template> {
    let grid = maps.wc1.grid;
    let change_of: BTreeMap<_, _> = cubes.iter().zip(changes).collect();
    Volume::from_fn(grid, |voxel| {
        if !is_brain(maps, grid.index(voxel)) {
            return 0.0;
        }
        let at = voxel.map(|v| ((v as f64 - (CUBE_VOXELS - 1) as f64 / 2.0) / STEP_VOXELS as f64).max(0.0));
        let corner = |bits: usize| {
            let cube = [0, 1, 2].map(|axis| at[axis] as usize + (bits >> axis & 1));
            let weight: f64 = (0..3).map(|axis| 1.0 - (at[axis] - cube[axis] as f64).abs()).product();
            change_of.get(&cube).map_or(0.0, |&change| change * weight)
        };
        (0..8).map(corner).sum::<f64>() as f32
    })
}

/// Each region's mean of the map, the largest in size first.
pub fn rank<'a>(map: &Volume<f32, Template>, atlas: &'a Atlas) -> Vec<(&'a str, f64)> {
    let mut sums = vec![(0.0, 0.0); atlas.names.len() + 1];
    for (&label, &value) in atlas.labels.data.iter().zip(&map.data) {
        let (sum, count) = &mut sums[usize::from(label)];
        (*sum, *count) = (*sum + f64::from(value), *count + 1.0);
    }
    let means = sums.iter().skip(1).map(|(sum, count)| sum / f64::max(*count, 1.0));
    let mut ranked: Vec<_> = atlas.names.iter().map(String::as_str).zip(means).collect();
    ranked.sort_by(|(_, a), (_, b)| b.abs().total_cmp(&a.abs()));
    ranked
}

#[cfg(test)]
mod tests {
    use sulcus_vbm::{Origin, TissueVolumes};
    use sulcus_volume::spm_grid;

    use super::*;

    #[test]
    fn a_regional_value_is_traced_to_its_region_and_changed_voxels_are_all_reported() {
        let within = |[i, j, k]: [usize; 3], from: usize| {
            (from..from + 12).contains(&i) && (60..72).contains(&j) && (48..60).contains(&k)
        };
        let labels = Volume::from_fn(spm_grid(), |voxel| u8::from(within(voxel, 30)) + 2 * u8::from(within(voxel, 78)));
        let grey = labels.map(|label| f32::from(label.min(1)));
        let atlas = Atlas { labels, names: vec!["a".into(), "b".into()] };
        let maps = Maps {
            origin: Origin::Sulcus,
            method: sulcus_vbm::METHOD_VERSION,
            labels: None,
            wc1: grey.clone(),
            mwc1: grey.clone(),
            wc2: None,
            wc3: None,
            t1: None,
            native: None,
            volumes_ml: TissueVolumes { gm: 12.0, wm: None, csf: None, tiv: None },
            regions_ml: [("a".into(), 6.0), ("b".into(), 6.0)].into(),
            quality: Default::default(),
            seconds: Vec::new(),
        };

        let (cubes, mut copy) = (cubes(&maps), grey.data);
        assert_eq!(cubes.len(), 2 * 27);
        let changes = occlude(&maps, &atlas, &cubes, |maps, changed| {
            copy[changed.clone()].copy_from_slice(&maps.mwc1.data[changed]);
            assert!(copy == maps.mwc1.data);
            Ok(maps.regions_ml["b"] - 6.0)
        });
        let changes = changes.unwrap();
        assert_eq!(changes.iter().copied().fold(0.0, f64::min), -6.0);
        let ranked = rank(&paint(&maps, &cubes, &changes), &atlas);
        assert!(ranked[0].0 == "b" && ranked[0].1 < -2.0 && ranked[1] == ("a", 0.0), "{ranked:?}");
    }
}
