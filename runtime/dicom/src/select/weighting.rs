//! Weighs what a header says for and against a T1-weighted image of a head.
//!
//! No name is trusted alone: the timing of the sequence outweighs it, and quality control has the last word
//! when it sees the image.

use crate::read::{Acquisition, Component, Frame};

/// The longitudinal relaxation time of brain tissue, roughly, at 1.5 to 3 T.
const BRAIN_T1_MS: f64 = 1200.0;

/// Words with spaces between them. Each matches a whole word, and `*` at either end stands for any more letters.
type Words = &'static str;

const T1_NAMES: Words = "t1* *3dt1* st1* *mprage* rage *bravo* *spgr* *tfe* tfl* flash* uni mdeft";
const OTHER_CONTRAST_NAMES: Words =
    "t2* *3dt2* pd pdw mtw dir stir dwi* dti* diff* bold *fmri* asl pcasl perf* swi* swan qsm ciss fiesta* fgatir wmn*";
const NOT_ANATOMY_NAMES: Words = "*scout* loc localizer* localiser* survey smartbrain calibration setter b0 b1 map maps \
    *fieldmap* fmap t1map* b0map* b1map* adc mip subtract* inv1 inv2 tof* mra mrv angio*";
const NOT_ANATOMY_KINDS: Words = "localizer map t1map adc fa tracew diffusion perfusion asl fmri mosaic mip mnip minip \
    projection pjn sub subtraction swi screen velocity fat div";
const T1_SEQUENCES: Words = "tfl3d* efgre3d* bravo* *mprage* t1tfe t1ffe *spgr*";
const OTHER_SEQUENCES: Words = "ep* swi* ci3d* tfi* fl3d1r* fm2d* *tof* *fiesta* b t2*";
const OTHER_BODY_PARTS: Words = "*spine abdomen* liver pelvis prostate breast chest heart kidney knee hip shoulder ankle \
    foot wrist hand elbow extremity";

/// The first word of `text` that is one of `words`.
pub(super) fn find(text: &str, words: Words) -> Option<String> {
    let matches = |word: &str, pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => word.contains(pattern.trim_matches('*')),
        (Some(end), None) => word.ends_with(end),
        (None, Some(start)) => word.starts_with(start),
        (None, None) => word == pattern,
    };
    let text = text.to_lowercase();
    let mut found = text.split(|c: char| !c.is_alphanumeric());
    found.find(|word| words.split(' ').any(|pattern| matches(word, pattern))).map(String::from)
}

/// Findings, each with its points: positive for T1, negative against.
#[derive(Debug, Default)]
pub(crate) struct Evidence(Vec<(i32, String)>);

impl Evidence {
    /// `frame` stands for all slices of a stack, whose voxels are at most `coarsest_mm` long.
    pub fn weigh(acquisition: &Acquisition, frame: &Frame, coarsest_mm: Option<f64>) -> Self {
        let mut evidence = Self::of_names(acquisition);
        let uniform = frame.is_of_kind("UNI") || find(&acquisition.name, "uni unit1 uniden").is_some();
        if uniform && acquisition.repetition_ms.is_none_or(|ms| ms > 3000.0) {
            evidence.add(4, "it is the uniform image of an MP2RAGE");
        } else if let Some((points, finding)) = timing(acquisition, frame, coarsest_mm) {
            let times = [("TR", acquisition.repetition_ms), ("TE", frame.echo_ms), ("TI", frame.inversion_ms)];
            let times = times
                .iter()
                .filter_map(|(name, ms)| Some(format!("{name} {} ms", (ms.as_ref()? * 10.0).round() / 10.0)));
            evidence.add(points, format!("{finding} ({})", times.collect::<Vec<_>>().join(", ")));
        }
        if frame.component != Component::Magnitude {
            evidence.add(-12, format!("it is a {:?} image", frame.component).to_lowercase());
        }
        // Philips calls a reformatted volume a PROJECTION IMAGE.
        if let Some(word) = find(&frame.kind.replace("PROJECTION IMAGE", ""), NOT_ANATOMY_KINDS) {
            evidence.add(-12, format!("its image type says {}", word.to_uppercase()));
        }
        if frame.is_of_kind("DERIVED") && !uniform {
            evidence.add(-1, "it is derived");
        }
        if acquisition.angiography {
            evidence.add(-5, "it is marked as angiography");
        }
        match acquisition.stated_contrast.as_str() {
            "T1" => evidence.add(1, "its contrast is stated as T1"),
            "" | "UNKNOWN" | "MIXED" => {}
            other => evidence.add(-3, format!("its contrast is stated as {other}")),
        }
        if find(&acquisition.body_part, OTHER_BODY_PARTS).is_some() {
            evidence.add(-7, format!("its body part is {}", acquisition.body_part));
        }
        evidence
    }

    /// What the names of the series and its sequence say, which is all that a query to a PACS can learn.
    pub fn of_names(acquisition: &Acquisition) -> Self {
        let mut evidence = Self::default();
        let plain = acquisition.name.to_lowercase().replace(['_', '-'], " ").replace("t1 map", "t1map");
        // At the end of a name SUB is a subtraction, and elsewhere a subject.
        let plain = plain.strip_suffix(" sub").map_or(plain.clone(), |rest| format!("{rest} subtraction"));
        let name = |words| find(&plain, words);
        let t1 = name(T1_NAMES);
        if let Some(word) = name(NOT_ANATOMY_NAMES) {
            evidence.add(-8, format!("its name says \"{word}\""));
        } else if let Some(word) = name(OTHER_CONTRAST_NAMES).or(name("*flair*").filter(|_| t1.is_none())) {
            evidence.add(if t1.is_some() { -2 } else { -5 }, format!("its name says \"{word}\""));
        } else if let Some(word) = t1 {
            evidence.add(2, format!("its name says \"{word}\""));
        }
        for (words, points) in [(T1_SEQUENCES, 2), (OTHER_SEQUENCES, -4)] {
            if find(&acquisition.sequence_name, words).is_some() {
                evidence.add(points, format!("its sequence is {}", acquisition.sequence_name));
            }
        }
        evidence
    }

    fn add(&mut self, points: i32, finding: impl Into<String>) {
        self.0.push((points, finding.into()));
    }

    pub fn points(&self) -> i32 {
        self.0.iter().map(|(points, _)| points).sum()
    }

    /// The findings on one side, the weightiest first.
    pub fn findings(&self, for_t1: bool) -> String {
        let mut side: Vec<_> = self.0.iter().filter(|(points, _)| (*points > 0) == for_t1).collect();
        side.sort_by_key(|(points, _)| -points.abs());
        match side.iter().map(|(_, finding)| finding.as_str()).collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => "its header does not say how it is weighted".into(),
            findings => findings,
        }
    }
}

/// The contrast that the sequence's times and flip angle give.
fn timing(acquisition: &Acquisition, frame: &Frame, coarsest_mm: Option<f64>) -> Option<(i32, &'static str)> {
    let (repetition, echo) = (acquisition.repetition_ms?, frame.echo_ms?);
    let (inversion, flip) = (frame.inversion_ms.filter(|&ms| ms > 50.0), acquisition.flip_degrees);
    let spin_echo = !acquisition.gradient_echo && (acquisition.spin_echo || repetition > 250.0 && flip >= Some(60.0));
    Some(match inversion {
        _ if acquisition.echo_planar && (echo > 10.0 || !acquisition.prepared) => (-8, "it is echo-planar"),
        _ if echo > 35.0 => (-8, "its long echo time gives T2 weighting"),
        Some(1600.0..) => (-8, "its inversion time is too long for T1 weighting"),
        Some(..280.0) => (-6, "its inversion time is too short for T1 weighting"),
        Some(..550.0) if !spin_echo && repetition >= 2800.0 => (-6, "its inversion time nulls white matter"),
        Some(_) if spin_echo => (2, "it is an inversion-recovery spin echo"),
        None if spin_echo && repetition <= 1000.0 => (2, "it is a spin echo with short times"),
        None if spin_echo => (-6, "its long repetition time gives proton-density weighting"),
        _ if echo > 12.0 => (-6, "its echo time gives T2* weighting"),
        _ if repetition >= 4000.0 => (-3, "its timing is that of one inversion of an MP2RAGE"),
        _ if inversion.is_some()
            || acquisition.prepared
            || repetition > 1000.0 && flip.is_some_and(|flip| flip < 20.0) =>
        {
            (4, "it is a magnetisation-prepared gradient echo")
        }
        _ if repetition < 4.5 && coarsest_mm >= Some(1.5) => {
            (-5, "it is as quick and coarse as a scout or a field map")
        }
        _ if repetition < 15.0 && flip? > 38.0 => (-5, "its flip angle is that of a balanced steady state"),
        // Past the Ernst angle, a spoiled gradient echo is T1-weighted.
        _ if flip?.to_radians().cos() < (-repetition / BRAIN_T1_MS).exp() => (2, "it is a spoiled gradient echo"),
        _ => (-3, "its small flip angle gives proton-density weighting"),
    })
}
