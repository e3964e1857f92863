//! The shared sets: their outcomes, and their voxels beside dcm2niix's.

use sulcus_tests::{results, sulcus};
use sulcus_volume::{Volume, nifti};

use super::*;

fn volumes_in(folder: &Path) -> Vec<Volume> {
    files(folder).iter().map(|path| nifti::read(path).unwrap().into_ras()).collect()
}

#[track_caller]
fn convert(input: &Path) -> Vec<Volume> {
    let work = TempDir::new().unwrap();
    exits(0, sulcus(work.path()).arg("convert").arg(input).args(["--out", "out"]));
    volumes_in(&work.path().join("out"))
}

/// `-p n` leaves out Philips' private scale.
fn dcm2niix(folder: &Path) -> Vec<Volume> {
    let out = TempDir::new().unwrap();
    exits(0, tool("dcm2niix -b n -p n -z n -f %s -o").arg(out.path()).arg(folder));
    volumes_in(out.path())
}

#[track_caller]
fn assert_same(ours: &[Volume], theirs: &[Volume], what: &str) {
    let same = |a: &Volume, b: &Volume| {
        a.grid.matches(&b.grid) && a.data.iter().zip(&b.data).all(|(a, b)| (a - b).abs() <= 1e-4 + 1e-6 * b.abs())
    };
    assert!(!ours.is_empty() && ours.len() == theirs.len(), "{what}: {} volumes for {}", ours.len(), theirs.len());
    assert!(theirs.iter().all(|wanted| ours.iter().any(|volume| same(volume, wanted))), "{what} differs");
}

/// Writes each file through a tool that takes an input and an output.
fn transcode(line: &str, inputs: &[PathBuf], out: &Path) -> PathBuf {
    fs::create_dir_all(out).unwrap();
    for input in inputs {
        exits(0, tool(line).arg(input).arg(out.join(input.file_name().unwrap())));
    }
    out.into()
}

#[test]
fn every_set_has_its_stated_outcome_and_the_voxels_of_dcm2niix() {
    const BY_QUALITY_CONTROL: &str = "quality control";
    let sets = [
        ("t1_philips_classic_mprage", "done", ""),
        ("t1_siemens_xa30_enhanced_5", "done", ""),
        ("t1_siemens_xa30_enhanced_6", "done", ""),
        ("phantom_t1_ge_irspgr", "refused", BY_QUALITY_CONTROL),
        ("phantom_t1_siemens_xa30_jpegll_fragmented", "refused", BY_QUALITY_CONTROL),
        ("phantom_t1_siemens_xa30_j2k_fragmented", "refused", BY_QUALITY_CONTROL),
        ("t1_2d_siemens_hfs", "refused", "slices_too_thick"),
        ("non_t1_scout3d_siemens", "skipped", "not_t1"),
        ("non_t1_localizer_ge", "skipped", "not_t1"),
        ("non_t1_pd_t2_siemens", "skipped", "not_t1"),
        ("non_t1_fieldmap_philips_enhanced", "skipped", "not_t1"),
        ("non_image_siemens_phoenix", "skipped", "not_an_image"),
        ("ts_nine_syntaxes", "skipped", "not_t1"),
        ("bits_12_signed_unsigned", "skipped", "not_t1"),
    ];
    let work = TempDir::new().unwrap();
    let input = work.path().join("in");
    let Some(folders) = sets.iter().map(|set| dicom_set(set.0, &input)).collect::<Option<Vec<_>>>() else { return };

    let dry_run = exits(0, sulcus(work.path()).args(["select", "in"]));
    assert!(dry_run.contains("6 of 14 would go on") && dry_run.contains("T1, because it is a magnetisation-prepared"));
    assert_eq!(fs::read_dir(work.path()).unwrap().count(), 1, "the dry run wrote something");

    exits(1, sulcus(work.path()).args(["run", "in", "--out", "out"]));
    let all = results(&work.path().join("out"));
    assert_eq!(all.len(), sets.len());
    let result_of =
        |set: &str| &all.iter().find(|(_, result)| result["source"]["path"].as_str().unwrap().contains(set)).unwrap().1;
    for (set, status, code) in sets {
        let result = result_of(set);
        assert_eq!(result["status"], status, "{set}: {}", result["reason"]);
        assert!(
            ["", BY_QUALITY_CONTROL].contains(&code) || result["reason"]["code"] == code,
            "{set}: {}",
            result["reason"]
        );
    }
    let [biased, corrected] = [sets[1].0, sets[2].0].map(|set| result_of(set)["volumes_ml"]["gm"].as_f64().unwrap());
    assert!((biased / corrected - 1.0).abs() < 0.05, "{biased} and {corrected} ml");

    for (folder, (set, ..)) in folders.iter().zip(sets).take(11) {
        if !set.ends_with("fragmented") {
            assert_same(&convert(folder), &dcm2niix(folder), set);
            continue;
        }
        // dcm2niix reads no frame that spans several fragments. It also takes the step from the first two slices,
        // whose rounding here leaves the last 0.01 mm from its stated position, so that comes from the header.
        let (ours, all) = (convert(folder), files(folder));
        let mut theirs = dcm2niix(&transcode("gdcmconv --raw", &all, &work.path().join(set)));
        let last = attribute(&all[all.len() - 1], "ImagePositionPatient").remove(0);
        theirs[0].grid.to_world.offset.x = -last.split('\\').next().unwrap().parse::<f64>().unwrap();
        assert_same(&ours, &theirs, set);
    }
}

#[test]
fn mosaics_decode_alike_in_nine_syntaxes_and_under_junk_bits() {
    let work = TempDir::new().unwrap();
    let Some(nine) = dicom_set("ts_nine_syntaxes", work.path()) else { return };
    let reference =
        |file: &PathBuf, name| dcm2niix(&transcode("cp", std::slice::from_ref(file), &work.path().join(name)));
    let wanted = reference(&files(&nine)[0], "plain");
    files(&nine).iter().for_each(|file| assert_same(&convert(file), &wanted, &file.to_string_lossy()));

    let [signed, clean, junk] = &files(&dicom_set("bits_12_signed_unsigned", work.path()).unwrap())[..] else {
        panic!()
    };
    assert_same(&convert(clean), &reference(clean, "clean"), "unsigned");
    let unsigned = reference(junk, "junk");
    assert_same(&convert(junk), &unsigned, "unsigned under junk");
    let twos_complement = unsigned[0].map(|value| if value >= 2048.0 { value - 4096.0 } else { value });
    assert_same(&convert(signed), &[twos_complement], "signed under junk");
}

#[test]
fn every_transfer_syntax_gives_the_same_pixels() {
    let Some((work, head)) = head() else { return };
    let wanted = convert(&head);
    let encoders = [
        "dcmconv +ti",
        "dcmconv +ti -e",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv -F +tb",
        "dcmconv -F +ti",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +e1 +fs 4",
        "dcmcjpeg +e1 +fs 4 -ot",
        "dcmcjpeg +el +sv 2",
        "dcmcjpeg +el +sv 3",
        "dcmcjpeg +el +sv 4",
        "dcmcjpeg +el +sv 5",
        "dcmcjpeg +el +sv 6",
        "dcmcjpeg +el +sv 7",
        "dcmcjpls",
        "dcmcjpls +fs 4 -ot",
        "dcmcjpls +t1 9 +t2 30 +t3 200 +rs 32",
        "gdcmconv --rle",
        "gdcmconv --jpeg",
        "gdcmconv --jpegls",
        "gdcmconv --j2k",
    ];
    let encode = |line, name: &str| transcode(line, std::slice::from_ref(&head), &work.path().join(name));
    for (index, line) in encoders.iter().enumerate() {
        assert_same(&convert(&encode(line, &index.to_string())), &wanted, line);
    }
    for (encoder, decoder) in [("dcmcjpeg +el +sv 6 +pt 2", "dcmdjpeg"), ("dcmcjpls +en +md 2", "dcmdjpls")] {
        let lossy = encode(encoder, decoder);
        assert_same(
            &convert(&lossy),
            &convert(&transcode(decoder, &files(&lossy), &work.path().join("plain"))),
            encoder,
        );
    }
}

#[test]
fn an_enhanced_scan_as_single_frames_gives_the_same_volume() {
    let Some((work, head)) = head() else { return };
    let split = folder(work.path(), "split");
    exits(0, python("split_frames.py").arg(&head).arg(&split));
    assert_eq!(files(&split).len(), 96);
    assert_same(&convert(&split), &convert(&head), "single frames");
    assert!(exits(0, sulcus(work.path()).arg("select").arg(split)).contains("1 of 1 would go on"));
}
