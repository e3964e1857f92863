//! The way from a T1 scan to its maps.

use std::time::Instant;

use sulcus_volume::Volume;

use crate::intensity::Intensity;
use crate::normalise::{Normalised, warp_to_priors};
use crate::regions::Substance;
use crate::register::{pose::Pose, relief::Relief};
use crate::scan::{at_resolution, cropped, standardised};
use crate::segment::{segment, unpack};
use crate::template::{Template, lattice};
use crate::{Concern, Maps, Native, Options, Origin, Quality, TissueVolumes, inspect, quality, tune};

pub fn run(t1: Volume, options: Options, template: &Template) -> Result<Maps, Concern> {
    let mut clock = Clock { since: Instant::now(), stages: Vec::new() };
    let mut quality = Quality::default();
    let original = t1.grid;
    inspect::geometry(&original, &mut quality)?;
    let scan = standardised(t1);
    let relief = Relief::new(&scan);
    clock.lap("prepare");

    let pose = Pose::find(&relief, &template.appearances);
    quality.check(&quality::LIKENESS, pose.likeness)?;
    clock.lap("pose");
    if tune("POSE", 0.0) > 0.0 {
        return Err(Concern {
            code: format!(
                "{:.3} {:.3} {:.3}",
                pose.likeness,
                pose.fit.affine.linear.determinant(),
                pose.fit.correlation
            ),
            message: format!("{:?}", clock.stages),
        });
    }
    let outline = pose.outline(&relief);
    clock.lap("outline");

    let scan = at_resolution(&cropped(&{ scan }, &pose.fit.affine, &template.outline), 0.0, tune("sigma", 0.6) as f64);
    let coarse = at_resolution(&scan, 2.5, 0.0);
    clock.lap("crop");
    inspect::coverage(&coarse, &original, &crate::register::Warp::new(pose.fit.affine), template, &mut quality)?;
    let intensity = Intensity::estimate(&outline.pull(&scan, lattice()), &template.lattice_priors);
    inspect::contrast(intensity.levels, &mut Quality::default())?;
    clock.lap("bias");
    let rough = segment(&coarse, coarse.grid, &outline, &intensity, template);
    clock.lap("rough");
    let rough = [0, 1].map(|tissue| rough.map(|voxel| unpack(voxel)[tissue]));
    let warp = warp_to_priors(&rough, pose.fit.affine, template);
    inspect::fit(rough.map(|tissue| warp.pull(&tissue, lattice())), template, &mut quality)?;
    clock.lap("warp");
    let seen = warp.pull(&scan, lattice());
    let intensity = intensity.refined(&seen, &template.lattice_priors, &[tune("bias_w", 0.6); 2]);
    inspect::contrast(intensity.levels, &mut quality)?;
    inspect::signal(&seen, &intensity, template, &mut quality)?;
    clock.lap("bias2");
    let tissues = segment(&scan, coarse.grid, &warp, &intensity, template);
    clock.lap("segment");

    let Normalised { densities: [wc1, wc2, wc3], tones, jacobian } = Normalised::new(&tissues, &warp, template);
    let mwc1 = wc1.zip(&jacobian, |density, jacobian| density * jacobian);
    let sums = tissues.data.iter().fold([0u64; 3], |sums, voxel| [0, 1, 2].map(|t| sums[t] + u64::from(voxel[t])));
    let [gm, wm, csf] = sums.map(|sum| sum as f64 / 255.0 * tissues.grid.voxel_ml());
    inspect::map(&mwc1, template, &mut quality)?;
    quality.check(&quality::SMALL, gm + wm + csf)?;
    quality.check(&quality::LARGE, gm + wm + csf)?;
    clock.lap("maps");
    let mut regions_ml = template.atlas.volumes_ml(Substance::Grey, |index| mwc1.data[index]);
    regions_ml.extend(
        template.atlas.volumes_ml(Substance::Solid, |index| (wc1.data[index] + wc2.data[index]) * jacobian.data[index]),
    );
    regions_ml.extend(template.atlas.volumes_ml(Substance::Csf, |index| wc3.data[index] * jacobian.data[index]));
    regions_ml.extend(template.temporal.measure(&tissues, &warp));
    clock.lap("regions");
    let l = intensity.levels;
    quality.measures.insert("det".into(), warp.affine.linear.determinant());
    quality.measures.insert("minj".into(), warp.jacobian().data.iter().fold(9.0f32, |a, b| a.min(*b)).into());

    let cavity = Volume::from_fn(wc1.grid, |v| (wc1.at(v) + wc2.at(v) + wc3.at(v)).min(1.0));
    let t1 = tones.zip(&cavity, |tone, cavity| l.brightness(tone) * cavity);
    let native = options.native_maps.then(|| Native {
        tissues: [0, 1, 2].map(|tissue| tissues.map(|voxel| unpack(voxel)[tissue]).resampled(original)),
        labels: template.atlas.labels_at(&warp.origins(original)),
    });
    Ok(Maps {
        origin: Origin::Sulcus,
        wc1,
        mwc1,
        wc2: Some(wc2),
        wc3: Some(wc3),
        t1: Some(t1),
        native,
        volumes_ml: TissueVolumes { gm, wm: Some(wm), csf: Some(csf), tiv: Some(gm + wm + csf) },
        regions_ml,
        quality,
        seconds: clock.stages,
    })
}

struct Clock {
    since: Instant,
    stages: Vec<(&'static str, f64)>,
}

impl Clock {
    fn lap(&mut self, stage: &'static str) {
        let start = std::mem::replace(&mut self.since, Instant::now());
        self.stages.push((stage, (self.since - start).as_secs_f64()));
    }
}
