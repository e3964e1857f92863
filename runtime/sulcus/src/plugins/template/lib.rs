use sulcus_sdk::{Error, GRID, MapKind, Output, Plugin, Scan};

const VOXEL_ML: f64 = 1.5 * 1.5 * 1.5 / 1000.0;
const MIDLINE: usize = GRID[0] / 2;

struct Classifier;

impl Plugin for Classifier {
    fn score(scan: &Scan) -> Result<Output, Error> {
        let (mut left_ml, mut right_ml) = (0.0, 0.0);
        // Each row of a map runs from the right of the head to the left.
        for row in scan.map(MapKind::Mwc1)?.chunks(GRID[0]) {
            right_ml += f64::from(row[..MIDLINE].iter().sum::<f32>()) * VOXEL_ML;
            left_ml += f64::from(row[MIDLINE + 1..].iter().sum::<f32>()) * VOXEL_ML;
        }
        if left_ml + right_ml == 0.0 {
            return Err(Error::not_applicable("The map has no grey matter."));
        }
        Ok(Output::new(left_ml / (left_ml + right_ml))
            .finding("left", "Grey matter on the left", left_ml, "ml")
            .finding("right", "Grey matter on the right", right_ml, "ml"))
    }
}

sulcus_sdk::export!(Classifier);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_map_scores_one_half() {
        let scan = Scan::default().with_map(MapKind::Mwc1, vec![0.5; sulcus_sdk::VOXELS]);
        assert_eq!(Classifier::score(&scan).unwrap().value, 0.5);
    }
}
