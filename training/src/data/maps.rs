//! Reads a result's maps as a network's input.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sulcus_sdk::bundle::{Activation, Axes, Input, Model};
use sulcus_volume::{nifti, spm_grid};

pub const CHANNELS: [Input; 2] = [Input::Wc1, Input::Mwc1];
/// The paper's crop of SPM's grid, along x, y and z.
pub const CROP: [[usize; 2]; 3] = [[12, 108], [13, 133], [16, 102]];
/// The crop's size along z, y and x.
pub const DIMS: [usize; 3] = [CROP[2][1] - CROP[2][0], CROP[1][1] - CROP[1][0], CROP[0][1] - CROP[0][0]];

/// The cropped maps of a result folder: by channel, then z, y and x.
pub fn read(folder: &Path) -> Result<Vec<f32>> {
    let mut values = Vec::with_capacity(CHANNELS.len() * DIMS.iter().product::<usize>());
    for channel in CHANNELS {
        let path = folder.join(format!("{}.nii.gz", channel.name()));
        let map = nifti::read(&path).with_context(|| path.display().to_string())?;
        ensure!(map.grid.assume_space().matches(&spm_grid()), "{} is not on SPM's grid", path.display());
        for z in CROP[2][0]..CROP[2][1] {
            for y in CROP[1][0]..CROP[1][1] {
                values.extend(&map.data[map.grid.index([CROP[0][0], y, z])..][..DIMS[2]]);
            }
        }
    }
    Ok(values)
}

/// Cropped maps, averaged over cubes of `pool` voxels.
pub fn pooled(cropped: &[f32], pool: usize) -> Vec<f32> {
    let ([_, ny, nx], share) = (DIMS, 1.0 / pool.pow(3) as f32);
    let mut out = vec![0.0; cropped.len() / pool.pow(3)];
    for (n, row) in cropped.chunks(nx).enumerate() {
        let start = (n / ny / pool * (ny / pool) + n % ny / pool) * (nx / pool);
        for (out, cell) in out[start..].iter_mut().zip(row.chunks(pool)) {
            *out += cell.iter().sum::<f32>() * share;
        }
    }
    out
}

/// Tells the host to give these ONNX files what [`read`] gives.
pub fn manifest_entry(files: Vec<String>, activation: Activation) -> Model {
    Model { files, maps: CHANNELS.into(), crop: Some(CROP), axes: Axes::Zyx, activation, ..Default::default() }
}
