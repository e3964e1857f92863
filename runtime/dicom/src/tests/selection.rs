//! T1 selection on typical protocols of each vendor, and the refusals that a header can give.

use super::*;

/// Description, image type, scanning sequence, sequence name, acquisition type, TR, TE, TI and flip angle.
fn protocol(row: &str) -> Vec<Attributes> {
    let columns = [
        tags::SERIES_DESCRIPTION,
        tags::IMAGE_TYPE,
        tags::SCANNING_SEQUENCE,
        tags::SEQUENCE_NAME,
        tags::MR_ACQUISITION_TYPE,
        tags::REPETITION_TIME,
        tags::ECHO_TIME,
        tags::INVERSION_TIME,
        tags::FLIP_ANGLE,
    ];
    let row = row.replace("O/", "ORIGINAL/PRIMARY/").replace("D/", "DERIVED/SECONDARY/").replace('/', "\\");
    let values: Vec<_> = columns.into_iter().zip(row.split('|').map(str::trim)).collect();
    assert_eq!(values.len(), columns.len(), "{row}");
    all_with(&values)
}

#[track_caller]
fn check(rows: &str, wanted: &str) {
    let judged =
        rows.lines().filter(|row| !row.trim().is_empty()).map(|row| (row, scans(&protocol(row), Arrival::Over)));
    let wrong = judged.filter(|(_, scans)| !outcome(scans).starts_with(wanted));
    let wrong: Vec<_> =
        wrong.map(|(row, scans)| format!("{row}: {} {}", message(&scans[0]), scans[0].chosen_because)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn t1_protocols_are_chosen() {
    let rows = "
        t1_mprage_sag_p2_iso      | O/M/NORM     | GR/IR | *tfl3d1_16ns | 3D | 2300 | 2.98 | 900  | 9
        MPRAGE 7T                 | O/M          | GR/IR | *tfl3d1_ns   | 3D | 4300 | 2.3  | 1000 | 4
        MEMPRAGE RMS              | O/OTHER/MEAN | GR/IR | tfl3d4_16ns  | 3D | 2530 | 1.69 | 1100 | 7
        t1_mp2rage_UNI_Images     | D/M/UNI      | GR/IR | *tfl3d1_16   | 3D | 5000 | 2.98 | 0    | 0
                                  | D/M/UNI      | GR/IR |              | 3D | 5000 | 2.98 | 2500 | 5
        t1_fl3d_sag               | O/M          | GR    | *fl3d1       | 3D | 19   | 4.92 |      | 25
        t1_space_sag              | O/M          | SE    | *spc3d1_42ns | 3D | 700  | 11   |      | 120
        Ax FSPGR BRAVO            | O/OTHER      | GR    |              | 3D | 8.2  | 3.2  | 450  | 12
        3D SPGR                   | O/OTHER      | GR    |              | 3D | 24   | 5    | 0    | 45
        Sag IR-FSPGR              | O/OTHER      | RM/IR |              | 3D | 7.3  | 3    | 400  | 11
        Sag CUBE T1               | O/OTHER      | SE    |              | 3D | 600  | 13   | 0    | 90
        sT1W_3D_TFE               | O/M_FFE/M    | GR    |              | 3D | 8.1  | 3.7  |      | 8
        3D FFE                    | O/M_FFE/M    | GR    |              | 3D | 25   | 4.6  |      | 30
        Sag FFE3D                 | O/OTHER      | GR    | FFE3D        | 3D | 6.2  | 2.7  | 950  | 9
        頭部                      | O/OTHER      | GR    | RSSG         | 3D | 10   | 4    |      | 15
                                  | O/M          | GR    |              | 3D | 2300 | 2.98 |      | 9
                                  | O/M          |       |              |    | 1900 | 2.5  | 900  |
                                  |              |       |              |    |      |      |      |
        Anonymized                | D/           |       |              |    |      |      |      |
        MPRAGE                    | D/           | GR    |              |    | 2300 | 2.98 | 900  | 9
        T2 mislabelled by typist  | O/M          | GR/IR | *tfl3d1_16ns | 3D | 2300 | 2.98 | 900  | 9
        T1 MPRAGE pre contrast    | O/M          | GR/IR |              | 3D | 2300 | 2.98 | 900  | 9
        sub-01_T1w                | O/M          | GR/IR |              | 3D | 2300 | 2.98 | 900  | 9
        sub-01_T1w                |              |       |              |    |      |      |      |
        ABCD_T1w_MPR_vNav         | O/M/NORM     | GR/IR | tfl3d1_16ns  | 3D | 2500 | 2.88 | 1060 | 8
        T1w_MPR_vNav              | O/M/NORM     | GR/IR |              | 3D | 2500 | 2.88 | 1060 | 8
        Stealth brain mapping T1  | O/OTHER      | GR    |              | 3D | 8.2  | 3.2  | 450  | 12
    ";
    check(rows, "score");
}

#[test]
fn other_protocols_are_skipped() {
    let rows = "
        t2_space_sag              | O/M          | SE    | *spc3d1      | 3D | 3200 | 408  |      | 120
        T1 MPRAGE                 | O/M          | SE    |              | 3D | 3200 | 408  |      | 120
                                  | O/M          | SE/IR |              | 3D | 5000 | 387  | 1800 | 120
        Sag 3D FLAIR              |              |       |              |    |      |      |      |
                                  | O/M          | SE    |              | 3D | 2400 | 24   |      | 120
        t1_mp2rage_T1_Images      | D/T1 MAP     | GR/IR | *tfl3d1_16   | 3D | 5000 | 2.98 | 0    | 0
        T1 map                    | D/OTHER      | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        MPRAGE_T1map              | O/M          | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        T1 MPRAGE                 | D/T1_MAP     | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        t1_mp2rage_INV1           | O/M          | GR/IR | *tfl3d1_16   | 3D | 5000 | 2.98 | 700  | 4
                                  | O/M          | GR/IR | *tfl3d1_16   | 3D | 5000 | 2.98 | 700  | 4
                                  | O/M          | GR/IR | *tfl3d1_16   | 3D | 5000 | 2.98 | 2500 | 5
        T1 MPRAGE                 | O/P          | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        T1 post_SUB               | D/SUB        | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        t1_mprage_SUB             | D/M          | GR/IR | *tfl3d1_16   | 3D | 2300 | 2.98 | 900  | 9
        FGATIR                    | O/M          | GR/IR | *tfl3d1_16   | 3D | 3000 | 4.4  | 409  | 8
                                  | O/M          | GR    |              | 3D | 3.15 | 1.37 |      | 8
        SmartBrain                | O/M_FFE/M    | GR    | T1TFE        | 3D | 3.3  | 1.5  |      | 8
        TOF_3D_multi-slab         | O/M          | GR    | *fl3d1r_t70  | 3D | 21   | 3.4  |      | 18
                                  | O/M          | GR    |              | 3D | 28   | 20   |      | 15
        Ax SWAN                   | O/OTHER      | GR    |              | 3D | 40   | 24   |      | 15
                                  | O/M          | GR    |              | 3D | 5.6  | 2.5  |      | 55
                                  | O/M          | GR    |              | 3D | 25   | 2.3  |      | 6
                                  | O/M          | EP    |              | 2D | 800  | 30   |      | 52
        t1_se_tra thin            | O/M          | SE    | *se2d1       | 2D | 500  | 9    |      | 90
    ";
    check(rows, "skip not_t1");
}

#[test]
fn the_header_refuses_or_flags_what_the_models_are_not_made_for() {
    let cases: &[(&[(Tag, &str)], &str)] = &[
        (&[(tags::CONTRAST_BOLUS_AGENT, "Gadovist 7 ml")], "refuse contrast_agent"),
        (&[(tags::CONTRAST_BOLUS_VOLUME, "12")], "refuse contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "Ax 3D T1 +C")], "refuse contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "T1 C+ no fatsat")], "refuse contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "t1_mprage_KM")], "refuse contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "MPRAGE POST GAD")], "refuse contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "MPRAGE post")], "score contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "MPRAGE pre"), (tags::CONTRAST_BOLUS_AGENT, "Dotarem")], "score contrast_agent"),
        (&[(tags::SERIES_DESCRIPTION, "MPRAGE w/o contrast")], "score"),
        (&[(tags::SERIES_DESCRIPTION, "T1 sag+cor")], "score"),
        (&[(tags::CONTRAST_BOLUS_AGENT, "None"), (tags::CONTRAST_BOLUS_VOLUME, "0")], "score"),
        (&[(tags::PATIENT_AGE, "006M")], "refuse infant"),
        (&[(tags::PATIENT_AGE, "000Y"), (tags::PATIENT_BIRTH_DATE, "20231201")], "refuse infant"),
        (&[(tags::PATIENT_AGE, "000Y")], "score age_zero"),
        (&[(tags::PATIENT_AGE, "012Y")], "score child"),
        (&[(tags::LOSSY_IMAGE_COMPRESSION, "01")], "score lossy_compression"),
        (&[(tags::SPACING_BETWEEN_SLICES, "5")], "refuse slices_too_thick"),
        (&[(tags::PIXEL_SPACING, "3\\3")], "refuse slices_too_thick"),
        (&[(tags::SPACING_BETWEEN_SLICES, "5"), (tags::IMAGE_TYPE, "DERIVED\\PRIMARY\\MPR")], "skip not_t1"),
        (&[(tags::IMAGE_ORIENTATION_PATIENT, "0\\0\\0\\0\\0\\0")], "refuse unknown_orientation"),
        (&[(tags::BODY_PART_EXAMINED, "LSPINE")], "skip not_t1"),
        (&[(tags::MODALITY, "CT")], "skip not_mr"),
    ];
    for (changes, wanted) in cases {
        assert_eq!(outcome(&scans(&all_with(changes), Arrival::Over)), *wanted, "{changes:?}");
    }
}

#[test]
fn ages_are_read_as_people_type_them() {
    let cases = [
        ("042Y", "", Some(42.0)),
        ("42", "", Some(42.0)),
        ("***", "", None),
        ("999Y", "19000101", None),
        ("", "20240301", None),
        ("***", "19640301", Some(60.0)),
        ("042Y", "19000101", Some(42.0)),
        ("", "19641340", None),
    ];
    for (age, born, years) in cases {
        let all = [slice(0).with(tags::PATIENT_AGE, age).with(tags::PATIENT_BIRTH_DATE, born)];
        assert_eq!(scans(&all, Arrival::Over)[0].about.age_years, years, "{age} {born}");
    }
}

#[test]
fn rules_beat_the_built_in_choice() {
    let judge = |rules: &str, changes: &[(Tag, &str)]| {
        outcome(&in_memory(&all_with(changes), &serde_json::from_str(rules).unwrap())[0].scans(Arrival::Over))
    };
    let odd = [(tags::ECHO_TIME, "40"), (tags::SERIES_DESCRIPTION, "Our protocol")];
    assert_eq!(judge("{}", &odd), "skip not_t1");
    assert_eq!(judge(r#"{"include": [{"SeriesDescription": "^our", "0028,0010": "^3$"}]}"#, &odd), "score");
    assert_eq!(judge(r#"{"include": [{"SeriesDescription": "^our", "Rows": "^4$"}]}"#, &odd), "skip not_t1");
    assert_eq!(judge(r#"{"include": [{"Modality": "MR"}], "exclude": [{"PatientID": "P1"}]}"#, &[]), "skip excluded");
    assert_eq!(
        judge(r#"{"include": [{"Modality": "MR"}]}"#, &[(tags::PIXEL_SPACING, "3\\3")]),
        "refuse slices_too_thick"
    );
}
