//! A model's input from maps, and its output through an activation.

use rayon::prelude::*;
use sulcus_sdk::GRID;
use sulcus_sdk::bundle::{Activation, Axes, Channels, Model};

/// Crops the maps and lays them out in row-major order, as [`Model::shape`] describes.
pub fn assemble(model: &Model, maps: &[&[f32]]) -> Vec<f32> {
    let (bounds, strides) = (model.bounds(), [1, GRID[0], GRID[0] * GRID[1]]);
    let first: usize = (0..3).map(|axis| bounds[axis][0] * strides[axis]).sum();
    let order = if model.axes == Axes::Xyz { [0, 1, 2] } else { [2, 1, 0] };
    let ([planes, rows, columns], step) =
        (order.map(|axis| bounds[axis][1] - bounds[axis][0]), order.map(|axis| strides[axis]));
    let interleaved = if model.channels == Channels::Last { maps.len() } else { 1 };

    let mut tensor = vec![0.0; maps.len() * planes * rows * columns];
    tensor.par_chunks_mut(rows * columns * interleaved).enumerate().for_each(|(index, plane)| {
        let maps = &maps[index / planes..][..interleaved];
        for (row, out) in plane.chunks_mut(columns * interleaved).enumerate() {
            for (channel, map) in maps.iter().enumerate() {
                let line = &map[first + index % planes * step[0] + row * step[1]..];
                if interleaved == 1 && step[2] == 1 {
                    out.copy_from_slice(&line[..columns]);
                } else {
                    (0..columns).for_each(|column| out[column * interleaved + channel] = line[column * step[2]]);
                }
            }
        }
    });
    tensor
}

pub fn activate(activation: Activation, values: &mut [f32]) {
    match activation {
        Activation::None => {}
        Activation::Sigmoid => values.iter_mut().for_each(|value| *value = 1.0 / (1.0 + (-*value).exp())),
        Activation::Softmax => {
            let largest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            values.iter_mut().for_each(|value| *value = (*value - largest).exp());
            let sum: f32 = values.iter().sum();
            values.iter_mut().for_each(|value| *value /= sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use sulcus_sdk::VOXELS;
    use sulcus_sdk::bundle::Input;

    use super::*;

    #[test]
    fn every_layout_puts_each_voxel_where_its_shape_says() {
        let maps = [1.0, -1.0].map(|sign| (0..VOXELS).map(|index| sign * index as f32).collect::<Vec<_>>());
        let crop = [[3, 8], [10, 14], [118, 121]];
        for (channels, axes) in
            [Channels::First, Channels::Last].into_iter().flat_map(|c| [(c, Axes::Xyz), (c, Axes::Zyx)])
        {
            let model =
                Model { maps: vec![Input::Wc1, Input::Mwc1], crop: Some(crop), channels, axes, ..Model::default() };
            let (tensor, shape) = (assemble(&model, &[&maps[0], &maps[1]]), model.shape().unwrap());
            assert_eq!(tensor.len(), shape.iter().product::<usize>());
            for (mut rest, &value) in tensor.iter().enumerate() {
                let mut at = [0; 5];
                for axis in (0..5).rev() {
                    (at[axis], rest) = (rest % shape[axis], rest / shape[axis]);
                }
                let (channel, [a, b, c]) = if channels == Channels::First {
                    (at[1], [at[2], at[3], at[4]])
                } else {
                    (at[4], [at[1], at[2], at[3]])
                };
                let [i, j, k] = if axes == Axes::Xyz { [a, b, c] } else { [c, b, a] };
                assert_eq!(value, maps[channel][i + 3 + 121 * (j + 10 + 145 * (k + 118))], "{channels:?} {axes:?}");
            }
        }
    }
}
