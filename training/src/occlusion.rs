//! The paper's group occlusion map: zero an 18 mm cube at 9 mm steps, and see what the test set loses.

use anyhow::Result;
use rand::prelude::*;
use sulcus_volume::{Template, Volume, spm_grid};
use tch::{Device, Kind, Tensor};

use crate::data::Loader;
use crate::data::maps::{CROP, DIMS};
use crate::network::{Mode, Model};
use crate::progress;
use crate::report::{Scored, THRESHOLD};

const CUBE_VOXELS: usize = 12;
const STEP_VOXELS: usize = 6;

/// Each voxel holds the mean over the cubes that cover it.
pub struct Occlusion {
    pub scans: usize,
    pub accuracy_lost: Volume<f32, Template>,
    /// The fall in the score that the true class gets. It is smoother than accuracy where scans are few.
    pub score_lost: Volume<f32, Template>,
    /// One scan's grey matter, to draw on.
    pub anatomy: Volume<f32, Template>,
}

/// Uses up to `scans` of the labelled scans, each with the networks that scored it.
pub fn map(
    scored: &[Scored],
    scans: usize,
    models: &[Model],
    loader: &Loader,
    pass: usize,
) -> Result<Option<Occlusion>> {
    let labelled: Vec<_> = scored.iter().filter(|scored| scored.sample.class.truth().is_some()).collect();
    let chosen: Vec<_> = labelled.sample(&mut StdRng::seed_from_u64(0), scans).collect();
    let Some(first) = chosen.first() else { return Ok(None) };

    let cubes = cubes();
    let (bar, mut lost) = (progress::bar("Occlusion", chosen.len() * cubes.len()), vec![[0.0; 2]; cubes.len()]);
    for scored in &chosen {
        let models = Scored::models(models, scored.fold);
        let score = |input: &Tensor| {
            let scores: Vec<_> = models.iter().map(|model| model.logits(input, Mode::Score).sigmoid()).collect();
            Tensor::stack(&scores, 0).mean_dim(0, false, Kind::Double)
        };
        loader.stream(&[scored.sample], 1, Device::Cpu, |_, input| {
            let advance = |cubes: usize| bar.inc(cubes as u64);
            let losses = losses(&input, scored.sample.is_positive(), models[0].graph.pool, pass, score, advance)?;
            let sums = lost.as_flattened_mut().iter_mut().zip(losses.as_flattened());
            sums.for_each(|(sum, loss)| *sum += loss / chosen.len() as f64);
            Ok(())
        })?;
    }
    let [accuracy_lost, score_lost] = [0, 1].map(|kind| spread(lost.iter().map(|lost| lost[kind])));
    let anatomy = sulcus_volume::nifti::read(&first.sample.folder.join("wc1.nii.gz"))?.assume_space();
    Ok(Some(Occlusion { scans: chosen.len(), accuracy_lost, score_lost, anatomy }))
}

/// The first voxel of each cube in the crop, along z, y and x.
fn cubes() -> Vec<[usize; 3]> {
    let starts = |axis: usize| (0..DIMS[axis] - STEP_VOXELS).step_by(STEP_VOXELS);
    starts(0).flat_map(|z| starts(1).flat_map(move |y| starts(2).map(move |x| [z, y, x]))).collect()
}

/// For each of [`cubes`], the accuracy and the score that one scan loses.
fn losses(
    input: &Tensor,
    positive: bool,
    pool: usize,
    pass: usize,
    score: impl Fn(&Tensor) -> Tensor,
    advance: impl Fn(usize),
) -> Result<Vec<[f64; 2]>> {
    let inside = |input: &Tensor, cube: [usize; 3]| {
        let range = |axis: usize| [cube[axis], cube[axis] + CUBE_VOXELS].map(|voxel| (voxel / pool) as i64);
        (0..3).fold(input.shallow_clone(), |part, axis| part.slice(axis as i64 + 2, range(axis)[0], range(axis)[1], 1))
    };
    let merit = |score: f64| [f64::from((score >= THRESHOLD) == positive), if positive { score } else { -score }];
    let (cubes, plain) = (cubes(), merit(score(input).double_value(&[0])));
    let filled: Vec<_> = (0..cubes.len()).filter(|&n| inside(input, cubes[n]).any().int64_value(&[]) != 0).collect();
    advance(cubes.len() - filled.len());

    let mut losses = vec![[0.0; 2]; cubes.len()];
    for chunk in filled.chunks(pass) {
        let batch = input.repeat([chunk.len() as i64, 1, 1, 1, 1]);
        for (row, &n) in chunk.iter().enumerate() {
            drop(inside(&batch.narrow(0, row as i64, 1), cubes[n]).zero_());
        }
        for (&n, score) in chunk.iter().zip(Vec::<f64>::try_from(score(&batch))?) {
            losses[n] = [0, 1].map(|kind| plain[kind] - merit(score)[kind]);
        }
        advance(chunk.len());
    }
    Ok(losses)
}

/// Puts a value for each of [`cubes`] on SPM's grid.
fn spread(values: impl Iterator<Item = f64>) -> Volume<f32, Template> {
    let mut sums = Volume::filled(spm_grid(), [0.0_f32; 2]);
    for (cube, value) in cubes().into_iter().zip(values) {
        let along = |axis: usize| {
            let [start, end] = CROP[axis];
            start + cube[2 - axis]..end.min(start + cube[2 - axis] + CUBE_VOXELS)
        };
        for voxel in along(2).flat_map(|z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z]))) {
            let [sum, count] = &mut sums.data[sums.grid.index(voxel)];
            (*sum, *count) = (*sum + value as f32, *count + 1.0);
        }
    }
    sums.map(|[sum, count]| sum / count.max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_peaks_where_the_classifier_looks() {
        let (pool, [x, y, z]) = (2, [40, 70, 34]);
        let at = [z - CROP[2][0], y - CROP[1][0], x - CROP[0][0]].map(|voxel| (voxel / pool) as i64);
        let input = Tensor::zeros([1, 2, 43, 60, 48], tch::kind::FLOAT_CPU);
        drop(input.narrow(2, at[0], 1).fill_(0.9));
        let one_voxel = |input: &Tensor| input.select(1, 0).select(1, at[0]).select(1, at[1]).select(1, at[2]);
        let losses = losses(&input, true, pool, 24, one_voxel, drop).unwrap();
        let [accuracy, score] = [0, 1].map(|kind| spread(losses.iter().map(|lost| lost[kind])));
        assert_eq!(
            [accuracy.at([x, y, z]), accuracy.at([x + 14, y, z]), accuracy.at([120 - x, y, z])],
            [1.0, 0.0, 0.0]
        );
        assert!((score.at([x, y, z]) - 0.9).abs() < 1e-6);
    }
}
