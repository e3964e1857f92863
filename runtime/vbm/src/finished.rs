//! Maps that another tool made.

use std::time::Instant;

use sulcus_volume::{Volume, spm_grid};

use crate::template::{Image, Template};
use crate::{Concern, METHOD_VERSION, Maps, Origin, Quality, TissueVolumes, inspect, quality};

/// A density may pass 1 by this much through rounding and interpolation.
const GREATEST_DENSITY: f32 = 1.1;
/// No adult has less or more.
const GREY_ML: std::ops::Range<f64> = 200.0..1500.0;

pub fn measure(wc1: Volume, mwc1: Volume, template: &Template) -> Result<Maps, Concern> {
    let (start, mut quality) = (Instant::now(), Quality::default());
    let refusal = |finding: &str| Concern {
        code: "not_finished_maps".into(),
        message: format!(
            "{finding} Supply the wc1 and mwc1 of one scan as SPM or DPARSF wrote them, or the T1 scan itself."
        ),
    };
    if !wc1.grid.matches(&mwc1.grid) {
        return Err(refusal("The two maps are on different grids."));
    }
    inspect::geometry(&wc1.grid, &mut quality)?;
    let (wc1, mwc1) = (on_spm_grid(wc1), on_spm_grid(mwc1));
    if wc1.data.iter().any(|&density| density > GREATEST_DENSITY) {
        return Err(refusal("wc1 has values over 1, so it is not a grey-matter density."));
    }
    inspect::map(&mwc1, template, &mut quality)?;
    let gm = mwc1.integral_ml();
    if !GREY_ML.contains(&gm) {
        return Err(refusal(&format!("mwc1 sums to {gm:.0} ml, which is not a brain's grey matter.")));
    }
    let unmatched =
        wc1.zip(
            &mwc1,
            |density, volume| if density < 0.02 && volume > 0.2 || density > 0.5 && volume < 0.02 { 1.0 } else { 0.0 },
        );
    quality.check(&quality::PAIRING, 100.0 * unmatched.integral_ml() / gm)?;

    Ok(Maps {
        origin: Origin::FinishedMaps,
        method: METHOD_VERSION,
        regions_ml: template.atlas.grey_ml(&mwc1),
        wc1,
        mwc1,
        t1: None,
        wc2: None,
        wc3: None,
        labels: None,
        native: None,
        volumes_ml: TissueVolumes { gm, wm: None, csf: None, tiv: None },
        quality,
        seconds: vec![("measure", start.elapsed().as_secs_f64())],
    })
}

fn on_spm_grid(map: Volume) -> Image {
    let mut map: Image = map.map(|value| value.max(0.0)).assume_space();
    if !map.grid.matches(&spm_grid()) {
        return map.resampled(spm_grid());
    }
    map.grid = spm_grid();
    map
}
