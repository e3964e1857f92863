use super::*;

fn table(text: &str) -> Result<Table, TableError> {
    Table::parse(text.as_bytes(), Path::new("/data/7/study"))
}

fn age(table: &Table, path: &str) -> Option<f64> {
    table.find(Path::new(path), None).unwrap().and_then(|row| row.age_years)
}

#[test]
fn tables_load_alike_however_they_were_saved() {
    let tsv = "participant_id\tsex\tage\nA\tM\t38.5\nB\tF\tn/a\nC\t\t70\n";
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(tsv.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let forms: [&[u8]; 6] = [
        tsv.as_bytes(),
        &utf16,
        "\u{feff}Participant ID,Sex,Age (years)\r\nA,male,38.5\r\nB,Female,\r\n,,\r\nC,NA,070Y\r\n".as_bytes(),
        b"sep=;\nOur \"cohort;;\n\nparticipant_id;gender;age\nA;m;38,5\nB;f;-\nC;other;70 years",
        b"participant_id, sex, age,\rA, \"M\", 38.5,\rB, F\r# left the study\rC, , 70,\r",
        b",age,participant_id,sex\n0,\"38,5\",A,M\n1,NaN,B,F\n,age,participant_id,sex\n2,70.0,C,\n",
    ];
    for form in forms {
        let table = Table::parse(form, Path::new("/")).unwrap();
        let read: Vec<_> = table.rows().iter().map(|row| (row.person(), row.sex, row.age_years)).collect();
        let expected = [
            ("a".into(), Some(Sex::Male), Some(38.5)),
            ("b".into(), Some(Sex::Female), None),
            ("c".into(), None, Some(70.0)),
        ];
        assert_eq!(read, expected, "{}", String::from_utf8_lossy(form));
    }
}

#[test]
fn ambiguous_tables_name_the_line_and_the_cause() {
    for (text, words) in [
        ("title\nparticipant_id,sex\nA,M\n\nB,2\n", "Line 5 of the participant table: sex is coded as the number 2"),
        ("participant_id,age\nA,20-25\n", "Line 2 of the participant table: age is \"20-25\""),
        ("participant_id,age\nA,456\n", "age is \"456\""),
        ("participant_id,age\nA,38,5\n", "more cells than the header"),
        ("participant_id,age\n\"A,38\nB,40\n", "quotation mark"),
        ("participant_id,notes\nA,\"moved\nB,\n", "quotation mark"),
        ("participant_id,Age,age\nA,1,2\n", "two columns called age"),
        ("name,age\nA,1\n", "no participant_id or file column"),
    ] {
        let message = table(text).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_file_cell_fits_the_end_of_a_path_or_a_folder_above_it() {
    let table = table("file,age\na/t1.nii.gz,1\n.\\b\\t1.nii,2\n../dicom/c,3\n").unwrap();
    assert_eq!(age(&table, "/elsewhere/a/t1.nii.gz"), Some(1.0));
    assert_eq!(age(&table, "/data/7/study/b/t1.NII.GZ"), Some(2.0));
    assert_eq!(age(&table, "/data/7/dicom/c/series/0001.dcm"), Some(3.0));
    assert_eq!(age(&table, "/data/7/study/d/t1.nii.gz"), None);
}

#[test]
fn an_id_fits_whole_words_only() {
    let table = table("participant_id,age\nsub-01,1\n010,2\n002_S_0295,3\n7,4\n1,5\n").unwrap();
    assert_eq!(age(&table, "/data/7/study/sub-01/anat/sub-01_run-1_T1w.nii.gz"), Some(1.0));
    assert_eq!(age(&table, "/data/7/study/wc1010.nii"), Some(2.0));
    assert_eq!(age(&table, "/x/ADNI_002_S_0295_MR_1.nii"), Some(3.0));
    assert_eq!(age(&table, "/data/7/study/sub-011_run-1_T1w.nii"), None);
    assert_eq!(table.find(Path::new("/x/series"), Some("010")).unwrap().unwrap().line, 3);
    assert!(matches!(table.find(Path::new("/x/7/1"), None), Err(TableError::Ambiguous(5, 6))));
}

#[test]
fn visits_are_told_apart_by_session_and_never_guessed() {
    let table = table("participant_id,session_id,age\nsub-A,ses-1,60\nsub-A,2,62\n").unwrap();
    assert_eq!(age(&table, "/x/sub-A/ses-1/anat/sub-A_ses-1_run-2_T1w.nii"), Some(60.0));
    assert_eq!(age(&table, "/x/sub-A_ses-2_T1w.nii"), Some(62.0));
    assert!(matches!(table.find(Path::new("/x/sub-A_T1w.nii"), None), Err(TableError::Ambiguous(2, 3))));
}
